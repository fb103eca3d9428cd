/* Counts what each space holds, for the quotas and the status, from a listing of all entries. */
#include "common/clock.h"
#include "daemon/store/replica/internal.h"

/* A count stays in use for this many times as long as it took, which bounds what counting costs. */
enum {
	REST_FACTOR = 20
};

void ts_census_deinit(struct ts_census *census)
{
	ts_string_set_deinit(&census->spaces);
	ts_tally_vector_deinit(&census->tallies);
}

static struct ts_tally *tally_of(struct ts_census *census, const char *space)
{
	if (!ts_tally_vector_reserve(&census->tallies, 1))
		return NULL;
	uint32_t number = ts_string_set_add(&census->spaces, ts_text_of(space));
	if (number == census->tallies.size)
		census->tallies.data[census->tallies.size++] = (struct ts_tally){ 0 };
	return number == TS_NOT_FOUND ? NULL : &census->tallies.data[number];
}

static void count_file(struct ts_tally *tally, const char *type, int64_t sign)
{
	*(strcmp(type, TS_FILE_BINARY) == 0 ? &tally->binaries : &tally->traces) += sign;
}

static void count_data(struct ts_tally *tally, uint64_t size, int64_t sign)
{
	tally->data_bytes += sign * (int64_t)size;
	tally->charged_bytes += sign * (int64_t)(size > TS_LEAST_CHARGE ? size : TS_LEAST_CHARGE);
	if ((int64_t)size > tally->largest_file)
		tally->largest_file = (int64_t)size;
}

void ts_census_note(struct ts_replica *replica, const char *space, const char *type,
		    const struct ts_standing *before, const struct ts_standing *after)
{
	TS_HOLD(&replica->lock);
	struct ts_tally *tally = tally_of(&replica->census, space);
	if (!tally)
		return;
	count_file(tally, type, (after->newest != NULL) - (before->newest != NULL));
	if (after->keep != before->keep)
		count_data(tally, after->keep ? after->size : before->size, after->keep ? 1 : -1);
}

/* The entries of one file come in a row. @p counted is the latest file, and says if it is data. */
static bool count_entry(struct ts_census *census, const struct ts_record *entry,
			struct ts_record *counted)
{
	struct ts_tally *tally = tally_of(census, entry->space);
	if (!tally)
		return false;
	if (strcmp(entry->digest.text, counted->digest.text) != 0 ||
	    !ts_record_is_in(entry, counted->space, counted->type)) {
		*counted = *entry;
		counted->keep = false;
		count_file(tally, entry->type, 1);
	}
	if (entry->keep && !counted->keep)
		count_data(tally, entry->size, 1);
	counted->keep |= entry->keep;
	return true;
}

static struct ts_error *count(struct ts_replica *replica, struct ts_census *census)
{
	ts_cleanup(
		ts_s3_listing_deinit) struct ts_s3_listing listing = { .prefix = TS_SPACES_FOLDER };
	struct ts_record counted = { 0 }, entry;
	struct ts_error *err = NULL;
	while (!listing.complete && !(err = ts_s3_list_page(replica->s3, &listing))) {
		ts_vector_for_each (object, &listing.objects)
			if (ts_entry_parse(object->name, &entry) &&
			    !ts_record_has_expired(&entry, &replica->store->settings) &&
			    !count_entry(census, &entry, &counted))
				return &ts_enomem;
		ts_s3_listing_drop(&listing, listing.objects.size);
	}
	return err;
}

static bool wait_until_wanted(struct ts_replica *replica)
{
	TS_HOLD(&replica->lock);
	while (!replica->census_wanted && !replica->stopping)
		pthread_cond_wait(&replica->changed, &replica->lock);
	return !replica->stopping;
}

void *ts_census_thread(void *argument)
{
	struct ts_replica *replica = argument;
	while (wait_until_wanted(replica)) {
		int64_t began_at = ts_now();
		ts_cleanup(ts_census_deinit) struct ts_census census = { 0 };
		ts_cleanup_error struct ts_error *err = count(replica, &census);
		ts_s3_note(replica->s3, TS_S3_COUNT, err);
		TS_HOLD(&replica->lock);
		if (!err) {
			struct ts_census old = replica->census;
			replica->census = census;
			census = old;
			replica->census_began_at = began_at;
			replica->census_duration = ts_now() - began_at;
		}
		replica->census_wanted = false;
		pthread_cond_broadcast(&replica->changed);
	}
	return NULL;
}

/* Under the replica's lock. */
static void renew_if_old(struct ts_replica *replica)
{
	int64_t lifetime = REST_FACTOR * replica->census_duration;
	int64_t delay = ts_replica_delay(replica->store);
	/* A small bucket's count that happened to be slow does not stretch the delay. */
	if (lifetime > delay && replica->census_duration < delay / 2)
		lifetime = delay;
	if (replica->census_began_at && ts_now() - replica->census_began_at < lifetime)
		return;
	replica->census_wanted = true;
	pthread_cond_broadcast(&replica->changed);
	/* A request waits for a new count only if that is quick. */
	int64_t max_wait = replica->store->settings.object_store_timeout / 2;
	if (replica->census_duration > max_wait || !ts_s3_state(replica->s3).answers)
		return;
	struct timespec until = ts_timespec(ts_now() + max_wait);
	while (replica->census_wanted && pthread_cond_clockwait(&replica->changed, &replica->lock,
								CLOCK_MONOTONIC, &until) == 0)
		continue;
}

static void add_tally(struct ts_tally *sum, const struct ts_tally *tally)
{
	/* Another replica's upload may be deleted here before it was counted. */
	sum->binaries += tally->binaries > 0 ? tally->binaries : 0;
	sum->traces += tally->traces > 0 ? tally->traces : 0;
	sum->data_bytes += tally->data_bytes > 0 ? tally->data_bytes : 0;
	sum->charged_bytes += tally->charged_bytes > 0 ? tally->charged_bytes : 0;
	if (tally->largest_file > sum->largest_file)
		sum->largest_file = tally->largest_file;
}

struct ts_tallies ts_replica_tallies(struct ts_store *store, const char *space)
{
	struct ts_replica *replica = store->replica;
	struct ts_tallies tallies = { 0 };
	TS_HOLD(&replica->lock);
	renew_if_old(replica);
	for (size_t i = 0; i < replica->census.tallies.size; i++) {
		const char *name = ts_string_set_get(&replica->census.spaces, i).data;
		const struct ts_tally *tally = &replica->census.tallies.data[i];
		add_tally(&tallies.all, tally);
		if (strcmp(name, space) == 0)
			add_tally(&tallies.own, tally);
		else if (strcmp(name, TS_SHARED_SPACE) == 0)
			add_tally(&tallies.shared, tally);
	}
	return tallies;
}
