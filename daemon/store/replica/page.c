/* Brings the catalog up to date for one page of a listing. */
#include "daemon/store/replica/internal.h"

enum {
	MAX_PAGE_SIZE = 1000
};

/* The digests of one space after `start` and up to `end`. */
struct stretch {
	struct ts_replica *replica;
	const char *space, *type, *start;
	struct ts_digest end;
	struct ts_string_set listed, doubtful;
};

static void stretch_deinit(struct stretch *stretch)
{
	ts_string_set_deinit(&stretch->listed);
	ts_string_set_deinit(&stretch->doubtful);
}

static struct ts_error *read_entries(struct stretch *stretch, const struct ts_s3_listing *listing)
{
	ts_vector_for_each (object, &listing->objects) {
		struct ts_record record;
		if (!ts_entry_parse(object->name, &record))
			continue;
		struct ts_text digest = ts_text_of(record.digest.text);
		stretch->end = record.digest;
		if (ts_record_has_expired(&record, &stretch->replica->store->settings))
			continue;
		if (ts_string_set_add(&stretch->listed, digest) == TS_NOT_FOUND ||
		    (!ts_mirror_knows(stretch->replica, &record) &&
		     ts_string_set_add(&stretch->doubtful, digest) == TS_NOT_FOUND))
			return &ts_enomem;
	}
	if (listing->complete)
		stretch->end = (struct ts_digest){ "~" };
	return NULL;
}

static struct ts_error *read_rows(const struct stretch *stretch, struct ts_string_set *digests)
{
	struct ts_session session =
		ts_session_begin(stretch->replica->store->catalog, TS_SESSION_READ);
	ts_collect_texts(&session,
			 ts_query(&session,
				  "SELECT digest FROM files WHERE space = ? AND type = ? AND "
				  "digest > ? AND digest <= ?",
				  ts_sql_text(stretch->space), ts_sql_text(stretch->type),
				  ts_sql_text(stretch->start), ts_sql_text(stretch->end.text)),
			 digests);
	return ts_session_finish(&session);
}

static struct ts_error *doubt_unlisted_rows(struct stretch *stretch)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set rows = { 0 };
	struct ts_error *err = read_rows(stretch, &rows);
	for (size_t i = 0; !err && i < ts_string_set_size(&rows); i++) {
		struct ts_text digest = ts_string_set_get(&rows, i);
		if (ts_string_set_find(&stretch->listed, digest) == TS_NOT_FOUND &&
		    ts_string_set_add(&stretch->doubtful, digest) == TS_NOT_FOUND)
			err = &ts_enomem;
	}
	return err;
}

static struct ts_error *mirror_doubtful(void *context, size_t number)
{
	const struct stretch *stretch = context;
	return ts_mirror_file(stretch->replica, stretch->space, stretch->type,
			      ts_string_set_get(&stretch->doubtful, number).data, TS_S3_PATIENT);
}

static struct ts_error *look_at_space(struct ts_replica *replica, const char *space,
				      const char *type, const char *after, size_t limit)
{
	struct ts_object_name prefix = ts_entries_prefix(space, type), start = prefix;
	ts_name_append(&start, "%.*s", (int)sizeof(struct ts_digest), after);
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing listing = {
		.prefix = prefix.text,
		.after = *after ? start.text : NULL,
		.page_size = limit < MAX_PAGE_SIZE ? limit + 1 : 0
	};
	struct ts_digest reached = { "" };
	for (size_t found = 0; found < limit && !listing.complete;) {
		ts_cleanup(stretch_deinit) struct stretch stretch = {
			replica, space, type, *reached.text ? reached.text : after, .end = reached
		};
		ts_cleanup(ts_string_set_deinit) struct ts_string_set rows = { 0 };
		struct ts_error *err;
		if ((err = ts_s3_list_page(replica->s3, &listing)) ||
		    (err = read_entries(&stretch, &listing)) ||
		    (err = doubt_unlisted_rows(&stretch)) ||
		    (err = ts_s3_for_each(ts_string_set_size(&stretch.doubtful), mirror_doubtful,
					  &stretch)) ||
		    (err = read_rows(&stretch, &rows)))
			return err;
		found += ts_string_set_size(&rows);
		if (strcmp(stretch.end.text, after) > 0)
			reached = stretch.end;
		ts_s3_listing_drop(&listing, listing.objects.size);
	}
	return NULL;
}

struct ts_error *ts_replica_look_at_page(struct ts_store *store, const char *space,
					 const char *type, const char *after, size_t limit)
{
	if (!store->replica)
		return NULL;
	struct ts_error *err = look_at_space(store->replica, space, type, after, limit);
	if (err || strcmp(space, TS_SHARED_SPACE) == 0)
		return err;
	return look_at_space(store->replica, TS_SHARED_SPACE, type, after, limit);
}
