/* Lists, reads, writes and deletes whole objects. */
#include "common/scan.h"
#include "daemon/s3/request.h"

enum {
	MAX_TEXT_SIZE = 64 << 20
};

void ts_s3_query_add_name(const struct ts_s3 *s3, struct ts_buffer *query, const char *parameter,
			  const char *name)
{
	if (!name)
		return;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	ts_buffer_format(&key, "%s%s", s3->address.prefix, name);
	ts_query_add(query, parameter, ts_buffer_c_string(&key));
	query->failed |= key.failed;
}

/* XML cannot hold every key, so listings are asked to encode them, as forms do. */
const char *ts_s3_listed_key(const json_t *page, const json_t *entry, struct ts_buffer *key)
{
	const char *text = ts_json_member(entry, "Key");
	if (!text ||
	    !ts_text_equal(ts_text_of(ts_json_member(page, "EncodingType")), TS_TEXT("url")))
		return text;
	for (size_t length; *text; text += length) {
		ts_percent_decode(key, (struct ts_text){ text, length = strcspn(text, "+") });
		if (text[length++] != '+')
			break;
		ts_buffer_char(key, ' ');
	}
	return ts_buffer_c_string(key) && strlen(key->data) == key->size ? key->data : NULL;
}

const char *ts_s3_name_of(const struct ts_s3 *s3, const char *key, const char *prefix)
{
	struct ts_text name = ts_text_of(key);
	bool fits = ts_scan(&name, ts_text_of(s3->address.prefix)) &&
		    ts_text_starts_with(name, ts_text_of(prefix));
	return fits ? name.data : NULL;
}

static struct ts_error *add_object(const struct ts_s3 *s3, struct ts_s3_listing *listing,
				   const json_t *page, const json_t *entry)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer decoded = { 0 };
	const char *key = ts_s3_listed_key(page, entry, &decoded);
	if (!key && decoded.size) /* No name of ours holds a zero byte. */
		return ts_buffer_check(&decoded);
	const char *name = ts_s3_name_of(s3, key, listing->prefix);
	struct ts_s3_object object = { 0 };
	if (!name || !ts_parse_decimal(ts_text_of(ts_json_member(entry, "Size")), &object.size))
		return ts_s3_nonsense("Key and Size");
	if ((object.name = strdup(name)) && ts_s3_object_vector_append(&listing->objects, object))
		return NULL;
	free(object.name);
	return &ts_enomem;
}

/* A page that ends early must never pass for the whole, or files would seem to be gone. */
static struct ts_error *note_end(struct ts_s3_listing *listing, const json_t *page)
{
	const char *truncated = ts_json_member(page, "IsTruncated");
	const char *token = ts_json_member(page, "NextContinuationToken");
	if ((listing->complete = truncated && strcmp(truncated, "false") == 0))
		return NULL;
	if (!token || !*token || (listing->token && strcmp(token, listing->token) == 0))
		return ts_s3_nonsense("NextContinuationToken");
	free(listing->token);
	return (listing->token = strdup(token)) ? NULL : &ts_enomem;
}

struct ts_error *ts_s3_list_page(struct ts_s3 *s3, struct ts_s3_listing *listing)
{
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = {
		.method = "GET", .retries = listing->retries, .expected = "ListBucketResult"
	};
	ts_query_add(&request.query, "continuation-token", listing->token);
	ts_query_add(&request.query, "encoding-type", "url");
	ts_query_add(&request.query, "list-type", "2");
	ts_s3_query_add_name(s3, &request.query, "prefix", listing->prefix);
	struct ts_error *err = ts_s3_perform(s3, &request);
	if (err && err->code == TS_ERROR_NOT_FOUND)
		err->code = TS_ERROR_UNAVAILABLE;
	const json_t *entries = json_object_get(request.document, "Contents");
	for (size_t i = 0; !err && i < json_array_size(entries); i++)
		err = add_object(s3, listing, request.document, json_array_get(entries, i));
	if (!err)
		err = note_end(listing, request.document);
	if (err && request.document)
		ts_s3_note(s3, TS_S3_LIST, err);
	return err;
}

static struct ts_error *list_first(struct ts_s3 *s3, struct ts_s3_listing *listing)
{
	struct ts_error *err = NULL;
	while (!err && !listing->complete && !listing->objects.size)
		err = ts_s3_list_page(s3, listing);
	return err;
}

struct ts_error *ts_s3_has_prefix(struct ts_s3 *s3, const char *prefix, enum ts_s3_retries retries,
				  bool *ret)
{
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing listing = { prefix,
									  .retries = retries };
	struct ts_error *err = list_first(s3, &listing);
	*ret = listing.objects.size;
	return err;
}

/* A HEAD would be cheaper, but its 404 does not say whether the object or the bucket is missing. */
struct ts_error *ts_s3_has(struct ts_s3 *s3, const char *name, uint64_t size, bool *ret)
{
	ts_cleanup(ts_s3_listing_deinit) struct ts_s3_listing listing = { .prefix = name };
	struct ts_error *err = list_first(s3, &listing);
	*ret = listing.objects.size && strcmp(listing.objects.data[0].name, name) == 0 &&
	       listing.objects.data[0].size == size;
	return err;
}

void ts_s3_listing_drop(struct ts_s3_listing *listing, size_t count)
{
	struct ts_s3_object_vector *objects = &listing->objects;
	for (size_t i = 0; i < count; i++)
		free(objects->data[i].name);
	objects->size -= count;
	if (objects->size)
		memmove(objects->data, objects->data + count,
			objects->size * sizeof(*objects->data));
}

void ts_s3_listing_deinit(struct ts_s3_listing *listing)
{
	ts_s3_listing_drop(listing, listing->objects.size);
	ts_s3_object_vector_deinit(&listing->objects);
	free(ts_steal(listing->token));
}

struct ts_error *ts_s3_get(struct ts_s3 *s3, const char *name, enum ts_s3_retries retries,
			   ts_s3_sink *sink, void *context)
{
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = {
		.method = "GET", .name = name, .retries = retries, .sink = sink, .context = context
	};
	return ts_s3_perform(s3, &request);
}

static struct ts_error *append_text(void *context, const void *bytes, size_t size)
{
	struct ts_buffer *out = context;
	ts_buffer_append(out, bytes, size);
	return out->size > MAX_TEXT_SIZE ? ts_s3_nonsense("size") : ts_buffer_check(out);
}

struct ts_error *ts_s3_get_text(struct ts_s3 *s3, const char *name, enum ts_s3_retries retries,
				struct ts_buffer *out)
{
	return ts_s3_get(s3, name, retries, append_text, out);
}

struct ts_error *ts_s3_put_text(struct ts_s3 *s3, const char *name, enum ts_s3_retries retries,
				struct ts_text text)
{
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = { "PUT", name,
									  .retries = retries,
									  .text = text };
	return ts_s3_perform(s3, &request);
}

struct ts_error *ts_s3_delete(struct ts_s3 *s3, const char *name, enum ts_s3_retries retries)
{
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = { "DELETE", name,
									  .retries = retries };
	return ts_error_unless(ts_s3_perform(s3, &request), TS_ERROR_NOT_FOUND);
}
