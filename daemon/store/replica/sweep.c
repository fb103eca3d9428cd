/* Goes through the whole bucket now and then, and deletes what has expired and what a crash left
 * behind. Every replica does, and any number may at once. */
#include <stdio.h>

#include "common/clock.h"
#include "common/random.h"
#include "daemon/store/replica/internal.h"

#define MAX_INTERVAL (6 * (3600 * TS_SECOND))
#define MIN_INTERVAL (TS_SECOND / 2)
#define FIRST_RETRY (10 * TS_SECOND)
#define ABANDONED_AFTER TS_DAY

struct sweep {
	struct ts_replica *replica;
	int64_t began_at;
	/** Hashes of the entries that have a record, and of the files that a space has. */
	struct ts_pair_set living;
	struct ts_u64_vector births; /* Under the numbers of `living`. */
	struct ts_s3_object_vector doomed;
	struct ts_error *failure; /* The first. One bad object must not end the sweep. */
};

static void sweep_deinit(struct sweep *sweep)
{
	ts_pair_set_deinit(&sweep->living);
	ts_u64_vector_deinit(&sweep->births);
	ts_s3_object_vector_deinit(&sweep->doomed);
	ts_error_destroy(sweep->failure);
}

static uint64_t hash_of(const char *name)
{
	return ts_hash_bytes(name, strlen(name));
}

static uint64_t hash_of_file(const struct ts_record *record)
{
	struct ts_object_name name = { "" };
	ts_name_append(&name, "%s %s", record->digest.text, record->space);
	return hash_of(name.text);
}

static bool note_living(struct sweep *sweep, uint64_t hash, int64_t time)
{
	uint32_t number = ts_pair_set_add(&sweep->living, 0, hash);
	if (number == sweep->births.size)
		return ts_u64_vector_append(&sweep->births, time);
	if (number != TS_NOT_FOUND && (uint64_t)time < sweep->births.data[number])
		sweep->births.data[number] = time;
	return number != TS_NOT_FOUND;
}

static struct ts_error *sweep_file(struct sweep *sweep, const struct ts_s3_object *objects,
				   size_t count)
{
	ts_cleanup(ts_holdings_deinit) struct ts_holdings holdings = { 0 };
	const char *digest = objects->name + strlen(TS_FILES_FOLDER);
	snprintf(holdings.digest.text, sizeof(holdings.digest.text), "%s", digest);
	struct ts_error *err = ts_holdings_parse(sweep->replica, objects, count, &holdings);
	if (err)
		return err;
	ts_vector_for_each (record, &holdings.records)
		if (!record->spent &&
		    (!note_living(sweep, hash_of(ts_entry_name(record).text), record->time) ||
		     !note_living(sweep, hash_of_file(record), record->time)))
			return &ts_enomem;
	if (!(err = ts_holdings_delete_spent(sweep->replica, &holdings)))
		err = ts_holdings_collect(sweep->replica, &holdings, holdings.records.size);
	if (!ts_s3_state(sweep->replica->s3).answers)
		return err;
	if (!sweep->failure)
		sweep->failure = ts_steal(err);
	ts_error_destroy(err);
	return NULL;
}

/* How many of the objects belong to the first one's file. */
static size_t count_holdings(const struct ts_s3_object *objects, size_t count)
{
	size_t length = strcspn(objects->name, "."), same = 1;
	while (same < count && strncmp(objects[same].name, objects->name, length) == 0)
		same++;
	return same;
}

static struct ts_error *sweep_files(struct sweep *sweep)
{
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing listing = { .prefix =
										  TS_FILES_FOLDER };
	const struct ts_s3_object_vector *objects = &listing.objects;
	struct ts_error *err = NULL;
	while (!err && !listing.complete &&
	       !(err = ts_s3_list_page(sweep->replica->s3, &listing))) {
		size_t done = 0;
		for (size_t count; !err && done < objects->size; done += count) {
			count = count_holdings(objects->data + done, objects->size - done);
			/* The last file may go on in the next page. */
			if (done + count == objects->size && !listing.complete)
				break;
			err = sweep_file(sweep, objects->data + done, count);
		}
		ts_s3_listing_drop(&listing, done);
	}
	return err;
}

static bool is_dangling(const struct sweep *sweep, const struct ts_s3_object *object,
			const struct ts_s3_object *next)
{
	struct ts_record record;
	struct ts_object_name key;
	if (object->modified > sweep->began_at - TS_UPLOAD_GRACE)
		return false;
	if (ts_entry_parse(object->name, &record))
		return ts_pair_set_find(&sweep->living, 0, hash_of(object->name)) == TS_NOT_FOUND;
	if (!ts_pointer_parse(object->name, &key, &record))
		return false;
	uint32_t file = ts_pair_set_find(&sweep->living, 0, hash_of_file(&record));
	if (file == TS_NOT_FOUND || (uint64_t)record.time < sweep->births.data[file])
		return true;
	/* A later upload gave the file the same key. */
	size_t untimed = strrchr(object->name, '.') - object->name + 1;
	return next && strncmp(next->name, object->name, untimed) == 0;
}

static struct ts_error *delete_doomed(void *context, size_t number)
{
	const struct sweep *sweep = context;
	return ts_s3_delete(sweep->replica->s3, sweep->doomed.data[number].name);
}

static struct ts_error *sweep_signposts(struct sweep *sweep, const char *folder)
{
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing listing = { .prefix = folder };
	struct ts_error *err = NULL;
	while (!err && !listing.complete &&
	       !(err = ts_s3_list_page(sweep->replica->s3, &listing))) {
		/* The last object of a page waits for its successor. */
		size_t size = listing.objects.size,
		       count = listing.complete || !size ? size : size - 1;
		sweep->doomed.size = 0;
		for (size_t i = 0; i < count; i++) {
			const struct ts_s3_object *object = &listing.objects.data[i];
			if (is_dangling(sweep, object, i + 1 < size ? object + 1 : NULL) &&
			    !ts_s3_object_vector_append(&sweep->doomed, *object))
				return &ts_enomem;
		}
		err = ts_s3_for_each(sweep->doomed.size, delete_doomed, sweep);
		ts_s3_listing_drop(&listing, count);
	}
	return err;
}

static struct ts_error *sweep_bucket(struct ts_replica *replica)
{
	ts_cleanup(sweep_deinit) struct sweep sweep = { replica, .began_at = ts_sql_now() };
	struct ts_error *err;
	if ((err = ts_replica_check_format(replica)) || (err = sweep_files(&sweep)) ||
	    (err = sweep_signposts(&sweep, TS_KEYS_FOLDER)) ||
	    (err = sweep_signposts(&sweep, TS_SPACES_FOLDER)) || (err = ts_mirror_prune(replica)) ||
	    (err = ts_s3_abort_uploads(replica->s3, TS_FILES_FOLDER,
				       sweep.began_at - ABANDONED_AFTER)))
		return err;
	return ts_steal(sweep.failure);
}

static int64_t interval_of(const struct ts_store_settings *settings)
{
	int64_t interval = MAX_INTERVAL;
	if (settings->retention && settings->retention / 4 < interval)
		interval = settings->retention / 4;
	if (settings->shared_cache_age && settings->shared_cache_age / 4 < interval)
		interval = settings->shared_cache_age / 4;
	return interval > MIN_INTERVAL ? interval : MIN_INTERVAL;
}

void *ts_sweep_thread(void *argument)
{
	struct ts_replica *replica = argument;
	int64_t interval = interval_of(&replica->store->settings);
	/* The first comes at a random time, so that replicas which start together take turns, but
	 * not while the cache is still cold. */
	int64_t pause = interval / 1000 * (int64_t)(100 + (ts_entropy() % 900));
	for (int64_t retry = FIRST_RETRY; ts_replica_pause(replica, pause);) {
		pause = retry < interval ? retry : interval;
		if (!ts_s3_state(replica->s3).answers)
			continue;
		ts_cleanup_error struct ts_error *err = sweep_bucket(replica);
		ts_s3_note(replica->s3, TS_S3_SWEEP, err);
		/* A failure shows in the status until a sweep succeeds, so the next comes soon. */
		retry = err ? 2 * pause : FIRST_RETRY;
		if (!err)
			pause = interval;
	}
	return NULL;
}
