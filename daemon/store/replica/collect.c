/* Deletes what nothing needs any more, safely against an upload of the same bytes.
 *
 * An upload writes its record, then lists, and sends a new copy unless it sees one without a mark.
 * Collection writes a copy's mark, then lists, and deletes the copy only if it sees no record, or
 * another copy without a mark. Each writes before it reads, so at least one sees the other. A
 * copy's name is never used again, so a deletion may arrive however late.
 *
 * A listing is no snapshot. A mark is listed before its copy and deleted after it, so a listing
 * that comes too late for the mark is too late for the copy as well. */
#include "daemon/index/index.h"
#include "daemon/store/replica/internal.h"

struct deletion {
	struct ts_replica *replica;
	struct ts_record_vector records;
};

static struct ts_error *delete_record(void *context, size_t number)
{
	const struct deletion *deletion = context;
	const struct ts_record *record = &deletion->records.data[number];
	struct ts_error *err = ts_s3_delete(deletion->replica->s3, ts_record_name(record).text);
	return err ? err : ts_s3_delete(deletion->replica->s3, ts_entry_name(record).text);
}

struct ts_error *ts_holdings_delete_spent(struct ts_replica *replica,
					  const struct ts_holdings *holdings)
{
	struct deletion deletion = { .replica = replica };
	struct ts_error *err = NULL;
	ts_vector_for_each (record, &holdings->records)
		if (record->spent && !ts_record_vector_append(&deletion.records, *record))
			err = &ts_enomem;
	if (!err)
		err = ts_s3_for_each(deletion.records.size, delete_record, &deletion);
	ts_record_vector_deinit(&deletion.records);
	return err;
}

static bool is_needed(const struct ts_holdings *holdings)
{
	ts_vector_for_each (record, &holdings->records)
		if (!record->spent)
			return true;
	return false;
}

struct ts_error *ts_copy_condemn(struct ts_replica *replica, const struct ts_copy *copy)
{
	if (copy->mark)
		return NULL;
	return ts_s3_put_text(replica->s3, ts_mark_name(copy->bytes->name).text, TS_TEXT(""));
}

static bool has_mark(const struct ts_holdings *holdings, const struct ts_s3_object *mark)
{
	ts_vector_for_each (copy, &holdings->copies)
		if (copy->mark && strcmp(copy->mark->name, mark->name) == 0)
			return true;
	return false;
}

/* The marks are those of an earlier listing than the records. */
static struct ts_error *delete_condemned(struct ts_replica *replica, const char *digest)
{
	ts_cleanup(ts_holdings_deinit) struct ts_holdings marked = { 0 };
	ts_cleanup(ts_holdings_deinit) struct ts_holdings after = { 0 };
	struct ts_error *err;
	if ((err = ts_holdings_read(replica, digest, &marked)) ||
	    (err = ts_holdings_read(replica, digest, &after)) ||
	    (after.records.size && !ts_holdings_safe_copy(&after)))
		return err;
	ts_vector_for_each (copy, &after.copies)
		if (copy->mark && has_mark(&marked, copy->mark) &&
		    ((copy->bytes && (err = ts_s3_delete(replica->s3, copy->bytes->name))) ||
		     (err = ts_s3_delete(replica->s3, copy->mark->name))))
			return err;
	return NULL;
}

static struct ts_error *collect_copies(struct ts_replica *replica,
				       const struct ts_holdings *holdings, bool at_once)
{
	const struct ts_copy *safe = ts_holdings_safe_copy(holdings);
	bool needed = is_needed(holdings), has_marks = false;
	if (needed && !safe)
		return NULL;
	ts_vector_for_each (copy, &holdings->copies) {
		if (!copy->mark &&
		    (needed ? copy == safe
			    : !at_once && copy->bytes->modified > ts_sql_now() - TS_UPLOAD_GRACE))
			continue;
		struct ts_error *err = ts_copy_condemn(replica, copy);
		if (err)
			return err;
		has_marks = true;
	}
	return has_marks ? delete_condemned(replica, holdings->digest.text) : NULL;
}

static bool have_one_key(const struct ts_s3_object *a, const struct ts_s3_object *b)
{
	return strncmp(a->name, b->name, strrchr(a->name, '.') - a->name + 1) == 0;
}

static uint64_t version_of(const struct ts_s3_object *index)
{
	uint64_t version;
	return ts_index_parse(index->name, &version) ? version : 0;
}

/* Whatever is deleted here in error is only made again. */
static bool is_outdated(const struct ts_replica *replica, const struct ts_holdings *holdings,
			const struct ts_s3_object *index)
{
	if (index > holdings->indexes.data && have_one_key(index, index - 1))
		return true;
	int64_t cache_age = replica->store->settings.shared_cache_age / 1000;
	if (!cache_age || index->modified > ts_sql_now() - cache_age)
		return false;
	if (version_of(index) < TS_INDEX_VERSION)
		return true;
	ts_vector_for_each (other, &holdings->indexes)
		if (other->modified > index->modified && !have_one_key(index, other) &&
		    version_of(other) == version_of(index))
			return true;
	return false;
}

struct ts_error *ts_holdings_collect(struct ts_replica *replica, const struct ts_holdings *holdings,
				     bool at_once)
{
	bool needed = is_needed(holdings);
	struct ts_error *err;
	ts_vector_for_each (index, &holdings->indexes)
		if ((!needed || is_outdated(replica, holdings, index)) &&
		    (err = ts_s3_delete(replica->s3, index->name)))
			return err;
	return collect_copies(replica, holdings, at_once);
}
