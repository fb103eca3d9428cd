#include <stdio.h>

#include "common/clock.h"
#include "daemon/store/replica/internal.h"

bool ts_record_is_in(const struct ts_record *record, const char *space, const char *type)
{
	return strcmp(record->space, space) == 0 && strcmp(record->type, type) == 0;
}

bool ts_records_are_akin(const struct ts_record *a, const struct ts_record *b)
{
	return ts_record_is_in(a, b->space, b->type) && strcmp(a->owner, b->owner) == 0;
}

bool ts_record_has_expired(const struct ts_record *record, const struct ts_store_settings *settings)
{
	/* Release 0.1.0 put there what callers had sent for one job, and never meant to publish. */
	if (!record->keep && !record->fetched && strcmp(record->space, TS_SHARED_SPACE) == 0)
		return true;
	int64_t lifetime = record->keep ? settings->retention : settings->shared_cache_age;
	return lifetime && ts_sql_now() - record->time > lifetime / 1000;
}

/* Of akin records, oldest first, the first and the last of each kind say all. The last one's age
 * decides for its kind. Cache stays while there is data, since its pointers count from its time. */
static void mark_spent(struct ts_record *records, size_t count,
		       const struct ts_store_settings *settings)
{
	struct ts_record *first[2] = { 0 }, *last[2] = { 0 };
	for (struct ts_record *record = records; record < records + count; record++) {
		record->spent = true;
		last[record->keep] = record;
		if (!first[record->keep])
			first[record->keep] = record;
	}
	bool has_data = first[true] && last[true] && !ts_record_has_expired(last[true], settings);
	if (has_data)
		first[true]->spent = last[true]->spent = false;
	if (first[false] && last[false] &&
	    (has_data || !ts_record_has_expired(last[false], settings)))
		first[false]->spent = last[false]->spent = false;
}

/* The marks have come before. */
static bool add_copy(struct ts_copy_vector *copies, const struct ts_s3_object *object)
{
	struct ts_object_name mark = ts_mark_name(object->name);
	ts_vector_for_each (copy, copies)
		if (copy->mark && strcmp(copy->mark->name, mark.text) == 0) {
			copy->bytes = object;
			return true;
		}
	return ts_copy_vector_append(copies, (struct ts_copy){ object, NULL });
}

static bool add_object(struct ts_holdings *holdings, const struct ts_s3_object *object)
{
	struct ts_record record;
	uint64_t version;
	if (ts_record_parse(object->name, &record))
		return ts_record_vector_append(&holdings->records, record);
	if (ts_index_parse(object->name, &version))
		return ts_s3_object_vector_append(&holdings->indexes, *object);
	if (ts_is_mark_name(object->name))
		return ts_copy_vector_append(&holdings->copies, (struct ts_copy){ NULL, object });
	return !ts_is_copy_name(object->name) || add_copy(&holdings->copies, object);
}

struct ts_error *ts_holdings_parse(struct ts_replica *replica, const struct ts_s3_object *objects,
				   size_t count, struct ts_holdings *holdings)
{
	for (size_t i = 0; i < count; i++)
		if (!add_object(holdings, &objects[i]))
			return &ts_enomem;
	struct ts_record *records = holdings->records.data;
	for (size_t start = 0, end = 0; start < holdings->records.size; start = end) {
		while (end < holdings->records.size &&
		       ts_records_are_akin(&records[start], &records[end]))
			end++;
		mark_spent(records + start, end - start, &replica->store->settings);
		ts_replica_note_time(replica, records[end - 1].time);
	}
	return NULL;
}

struct ts_error *ts_holdings_read(struct ts_replica *replica, const char *digest,
				  struct ts_holdings *holdings)
{
	struct ts_object_name prefix = ts_holdings_prefix(digest);
	struct ts_holdings fresh = { .began_at = ts_now(), .patience = holdings->patience };
	snprintf(fresh.digest.text, sizeof(fresh.digest.text), "%s", digest);
	ts_holdings_deinit(holdings);
	*holdings = fresh;
	struct ts_s3_listing *listing = &holdings->listing;
	*listing = (struct ts_s3_listing){ .prefix = prefix.text, .patience = fresh.patience };
	struct ts_error *err;
	if (!(err = ts_replica_check_format(replica)) &&
	    !(err = ts_s3_list_all(replica->s3, listing)))
		err = ts_holdings_parse(replica, listing->objects.data, listing->objects.size,
					holdings);
	listing->prefix = NULL;
	return err;
}

void ts_holdings_deinit(struct ts_holdings *holdings)
{
	ts_record_vector_deinit(&holdings->records);
	ts_copy_vector_deinit(&holdings->copies);
	ts_s3_object_vector_deinit(&holdings->indexes);
	ts_s3_listing_deinit(&holdings->listing);
}

const struct ts_copy *ts_holdings_safe_copy(const struct ts_holdings *holdings)
{
	ts_vector_for_each (copy, &holdings->copies)
		if (!copy->mark)
			return copy;
	return NULL;
}

struct ts_standing ts_holdings_standing(const struct ts_holdings *holdings, const char *space,
					const char *type)
{
	struct ts_standing standing = { .born = INT64_MAX, .since = INT64_MAX };
	ts_vector_for_each (record, &holdings->records)
		standing.keep |=
			!record->spent && record->keep && ts_record_is_in(record, space, type);
	ts_vector_for_each (record, &holdings->records) {
		if (record->spent || !ts_record_is_in(record, space, type))
			continue;
		if (!standing.newest || record->time > standing.newest->time)
			standing.newest = record;
		standing.size = record->size;
		if (record->time < standing.born)
			standing.born = record->time;
		if (record->keep == standing.keep && record->time < standing.since)
			standing.since = record->time;
		if (record->keep == standing.keep && record->time > standing.stored_at)
			standing.stored_at = record->time;
	}
	return standing;
}
