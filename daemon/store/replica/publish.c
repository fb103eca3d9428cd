/* Writes an upload to the bucket. The record comes last, so that the file is whole or absent. */
#include <stdio.h>

#include "daemon/store/replica/internal.h"

#define OWNER_KEY "units-of:" TS_DIGEST_PREFIX

bool ts_record_take_owner(struct ts_record *record, const char *key)
{
	bool is_owner = strncmp(key, OWNER_KEY, strlen(OWNER_KEY)) == 0;
	if (is_owner)
		snprintf(record->owner, sizeof(record->owner), "%s", key + strlen(OWNER_KEY));
	return is_owner;
}

static void append_as_utf8(struct ts_buffer *out, struct ts_text text)
{
	while (text.size) {
		size_t length = ts_utf8_length(text);
		ts_buffer_text(out,
			       length ? (struct ts_text){ text.data, length } : TS_TEXT("\ufffd"));
		text = ts_text_skip(text, length ? length : 1);
	}
}

static struct ts_error *make_body(struct ts_publication *publication, struct ts_buffer *body)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer name = { 0 };
	append_as_utf8(&name, ts_text_of(publication->name));
	ts_cleanup_json json_t *object =
		json_pack("{sssisO}", "name", ts_buffer_c_string(&name), "facts_version",
			  publication->facts_version, "facts", publication->facts);
	ts_cleanup_free char *text = json_dumps(object, JSON_COMPACT);
	if (!text)
		return &ts_enomem;
	body->size = 0;
	ts_buffer_string(body, text);
	struct ts_digest digest = ts_digest_of(ts_buffer_view(body));
	memcpy(publication->record.checksum, ts_digest_hex(&digest), TS_CHECKSUM_LENGTH);
	return ts_buffer_check(body);
}

static struct ts_error *ensure_copy(struct ts_replica *replica,
				    const struct ts_publication *publication,
				    const struct ts_holdings *holdings)
{
	const struct ts_record *record = &publication->record;
	const struct ts_copy *copy = ts_holdings_safe_copy(holdings);
	if (copy && copy->bytes->size == record->size)
		return NULL;
	if (publication->fd < 0)
		return ts_error_format(TS_ERROR_MISSING,
				       "the file %s has left the store; upload it again",
				       record->digest.text);
	struct ts_error *err = NULL;
	ts_vector_for_each (other, &holdings->copies)
		if (!err && other->bytes && other->bytes->size != record->size)
			err = ts_copy_condemn(replica, other);
	return err ? err
		   : ts_s3_put_file(replica->s3, ts_new_copy_name(record->digest.text).text,
				    publication->fd, record->size);
}

struct signposts {
	struct ts_s3 *s3;
	const struct ts_publication *publication;
};

/* The entry, and then a pointer for each key. */
static struct ts_error *put_signpost(void *context, size_t number)
{
	const struct signposts *signposts = context;
	const struct ts_publication *publication = signposts->publication;
	struct ts_object_name name =
		number ? ts_pointer_name(ts_string_set_get(publication->keys, number - 1).data,
					 &publication->record)
		       : ts_entry_name(&publication->record);
	return ts_s3_put_text(signposts->s3, name.text, TS_TEXT(""));
}

static bool has_record(const struct ts_holdings *holdings, const struct ts_record *wanted)
{
	ts_vector_for_each (record, &holdings->records)
		if (ts_records_are_akin(record, wanted) && record->time == wanted->time &&
		    record->keep == wanted->keep)
			return true;
	return false;
}

struct ts_error *ts_publish(struct ts_replica *replica, struct ts_publication *publication,
			    struct ts_holdings *holdings, struct ts_buffer *body)
{
	struct ts_record *record = &publication->record;
	struct signposts signposts = { replica->s3, publication };
	size_t key_count = publication->keys ? ts_string_set_size(publication->keys) : 0;
	struct ts_error *err;
	if ((err = make_body(publication, body)) ||
	    (err = ensure_copy(replica, publication, holdings)) || has_record(holdings, record))
		return err;
	/* Only now, or a long upload would be senior to those that were acknowledged meanwhile. */
	if (!record->time)
		record->time = ts_replica_next_time(replica);
	/* Expired records go first, or the new one would bring back their seniority. The copy is
	 * checked again at the end, as collect.c explains. */
	if ((err = ts_holdings_delete_spent(replica, holdings)) ||
	    (err = ts_s3_for_each(1 + key_count, put_signpost, &signposts)) ||
	    (err = ts_s3_put_text(replica->s3, ts_record_name(record).text,
				  ts_buffer_view(body))) ||
	    (err = ts_holdings_read(replica, record->digest.text, holdings)))
		return err;
	return ensure_copy(replica, publication, holdings);
}
