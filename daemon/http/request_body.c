#include "daemon/http/request_body.h"

#include <inttypes.h>
#include <strings.h>

#include "common/decoder.h"
#include "common/dump/filter.h"
#include "common/scan.h"
#include "daemon/http/multipart.h"
#include "daemon/job/publishing.h"

enum {
	MAX_TEXT_SIZE = 128 << 20,
	MAX_FIELD_BYTES = 16 << 20,
	MAX_PARTS = 2000,
};

struct ts_request_body {
	struct ts_request *request;
	enum {
		INTO_TEXT,
		INTO_FILE,
		INTO_PARTS
	} destination;
	enum ts_spool_purpose purpose;
	struct ts_inflater *inflater;
	struct ts_decoder decoder; /* Of text. A file is stored as it came. */
	uint64_t limit, size, file_bytes;

	struct ts_multipart_parser multipart;
	/* The part that is arriving: a file, which may be compressed in itself, or an option. */
	char *field;
	uint64_t field_bytes;
	struct ts_inflater *file_inflater;
	struct ts_dump_filter filter; /* Of any file, so that no heap reaches the disk. */
	struct ts_buffer value;
};

static struct ts_error *count(const struct ts_request_body *body, uint64_t *total, uint64_t size)
{
	if ((*total += size) <= body->limit)
		return NULL;
	return ts_error_format(TS_ERROR_TOO_LARGE,
			       "the body is larger than the limit of %" PRIu64 " bytes; %s",
			       body->limit,
			       body->destination == INTO_TEXT ? "split the request"
							      : "raise the daemon's --max-upload");
}

/* Called before bytes are passed on, so a zstd window is counted before much of it is touched. */
static struct ts_error *hold_memory(const struct ts_request_body *body, uint64_t text_size)
{
	return ts_request_hold_memory(
		body->request, text_size + body->field_bytes + ts_inflater_memory(body->inflater) +
				       ts_inflater_memory(body->file_inflater) +
				       ts_sieve_memory(body->filter.sieve));
}

static struct ts_error *write_spool(void *context, const char *bytes, size_t size)
{
	return ts_spool_write(((struct ts_part *)context)->spool, bytes, size);
}

static struct ts_error *begin_file(struct ts_request_body *body, const char *field,
				   const char *name)
{
	struct ts_request *request = body->request;
	if (request->parts.size == MAX_PARTS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the request has more than %d files; upload them one by one",
				       MAX_PARTS);
	if (!ts_part_vector_append(&request->parts, (struct ts_part){ 0 }))
		return &ts_enomem;
	struct ts_part *part = ts_vector_last(&request->parts);
	body->filter = (struct ts_dump_filter){ write_spool, .context = part };
	if (!(part->field = strdup(field)) || !(part->file_name = strdup(name)))
		return &ts_enomem;
	const char *space = body->purpose == TS_SPOOL_CACHE ? request->caller.space
							    : ts_data_space(&request->caller);
	return ts_spool_create_for(request->service->store, space, body->purpose, &part->spool);
}

static struct ts_error *write_file(void *context, const char *bytes, size_t size)
{
	struct ts_request_body *body = context;
	struct ts_error *err = count(body, &body->file_bytes, size);
	if (err || (err = hold_memory(body, 0)))
		return err;
	return ts_dump_filter_write(&body->filter, bytes, size);
}

/* Of several files, the error must say which is damaged. */
static struct ts_error *name_file(const struct ts_request_body *body, struct ts_error *err)
{
	const char *name = ts_vector_last(&body->request->parts)->file_name;
	bool is_damage =
		err && (err->code == TS_ERROR_BAD_REQUEST || err->code == TS_ERROR_BAD_ENCODING);
	return is_damage && *name ? ts_error_prefix(err, "%.255s", name) : err;
}

static struct ts_error *end_file(struct ts_request_body *body)
{
	struct ts_error *err = NULL;
	if (body->file_inflater)
		err = name_file(body,
				ts_dump_filter_end_inflater(&body->filter, body->file_inflater));
	if (!err)
		err = ts_dump_filter_finish(&body->filter);
	struct ts_part *part = ts_vector_last(&body->request->parts);
	part->refusal = ts_steal(body->filter.refusal);
	ts_dump_filter_deinit(&body->filter);
	if (err || part->spool->size || !*part->field || *part->file_name)
		return err ? err : ts_spool_finish(part->spool);
	/* This is what a browser sends when no file was chosen. */
	ts_part_deinit(part);
	body->request->parts.size--;
	return NULL;
}

static struct ts_error *end_part(struct ts_request_body *body)
{
	struct ts_error *err = NULL;
	if (body->file_inflater)
		err = end_file(body);
	else if (body->field && !(err = ts_buffer_check(&body->value)))
		ts_options_add(&body->request->options, ts_text_of(body->field),
			       ts_buffer_view(&body->value));
	ts_inflater_destroy(ts_steal(body->file_inflater));
	free(ts_steal(body->field));
	body->value.size = 0;
	return err;
}

static struct ts_error *begin_part(void *context, const char *field, const char *file_name)
{
	struct ts_request_body *body = context;
	struct ts_error *err = end_part(body);
	if (err || !(body->field = strdup(field)))
		return err ? err : &ts_enomem;
	if (!file_name || (err = begin_file(body, field, file_name)))
		return err;
	return ts_inflater_create(write_file, body, &body->file_inflater);
}

static struct ts_error *write_part(void *context, const char *bytes, size_t size)
{
	struct ts_request_body *body = context;
	if (body->file_inflater)
		return name_file(body, ts_inflater_write(body->file_inflater, bytes, size));
	if ((body->field_bytes += size) > MAX_FIELD_BYTES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the field %.60s is too long; give a file part a file name",
				       body->field);
	ts_buffer_append(&body->value, bytes, size);
	return NULL;
}

static struct ts_error *write_inflated(void *context, const char *bytes, size_t size)
{
	struct ts_request_body *body = context;
	if (body->destination == INTO_FILE)
		return write_file(body, bytes, size);
	struct ts_error *err = count(body, &body->size, size);
	if (err || !size ||
	    (err = hold_memory(body, body->destination == INTO_TEXT ? body->size : 0)))
		return err;
	if (body->destination == INTO_PARTS)
		return ts_multipart_parser_write(&body->multipart, bytes, size);
	struct ts_buffer *text = &body->request->text;
	size_t start = text->size;
	ts_buffer_append(text, bytes, size);
	return text->failed ? &ts_enomem : ts_decode(&body->decoder, text, start, false);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
	const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
	return value ? value : "";
}

uint64_t ts_announced_size(struct MHD_Connection *connection)
{
	uint64_t size;
	return ts_parse_decimal(ts_text_of(header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH)),
				&size)
		       ? size
		       : 0;
}

static bool is_media_type(const char *value, const char *type)
{
	return ts_text_is_word((struct ts_text){ value, strcspn(value, "; \t") }, type);
}

/* The inflater goes by the bytes, so the header only has to name something that it knows. */
static struct ts_error *check_encoding(const char *encoding)
{
	static const char *const known[] = { "", "identity", "gzip", "x-gzip", "zstd" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(known); i++)
		if (strcasecmp(encoding, known[i]) == 0)
			return NULL;
	return ts_error_format(TS_ERROR_BAD_ENCODING,
			       "Content-Encoding %.60s is not supported; use gzip or zstd",
			       encoding);
}

static struct ts_error *choose_destination(struct ts_request_body *body,
					   struct MHD_Connection *connection,
					   enum ts_body_kind kind)
{
	static const struct ts_multipart_handler handler = { begin_part, write_part };
	const char *type = header(connection, MHD_HTTP_HEADER_CONTENT_TYPE);
	bool keeps =
		kind == TS_BODY_UPLOAD && ts_options_bool(&body->request->options, "keep", true);
	body->purpose = keeps ? TS_SPOOL_DATA : TS_SPOOL_CACHE;
	body->request->is_json = is_media_type(type, "application/json");
	if (is_media_type(type, MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA)) {
		if (kind == TS_BODY_TEXT)
			return ts_error_format(TS_ERROR_BAD_REQUEST,
					       "this route takes no multipart body; send JSON");
		body->destination = INTO_PARTS;
		if (body->purpose == TS_SPOOL_DATA)
			body->purpose = TS_SPOOL_EITHER;
		return ts_multipart_parser_init(&body->multipart, type, &handler, body);
	}
	if (kind != TS_BODY_TEXT && !body->request->is_json) {
		body->destination = INTO_FILE;
		uint64_t announced = ts_announced_size(connection);
		struct ts_error *err;
		if ((err = count(body, &announced, 0)) || (err = begin_file(body, "", "")))
			return err;
		return ts_spool_expect(body->request->parts.data[0].spool, announced);
	}
	body->limit = kind == TS_BODY_TEXT ? MAX_TEXT_SIZE : TS_MAX_JSON_SIZE;
	return NULL;
}

struct ts_error *ts_request_body_create(struct MHD_Connection *connection, enum ts_body_kind kind,
					uint64_t max_upload, struct ts_request *request,
					struct ts_request_body **ret)
{
	ts_cleanup(ts_request_body_destroyp) struct ts_request_body *body = malloc(sizeof(*body));
	if (!body)
		return &ts_enomem;
	*body = (struct ts_request_body){ .request = request, .limit = max_upload };
	uint64_t announced = ts_announced_size(connection);
	struct ts_error *err;
	if ((err = check_encoding(header(connection, MHD_HTTP_HEADER_CONTENT_ENCODING))) ||
	    (err = choose_destination(body, connection, kind)) ||
	    (err = count(body, &announced, 0)) ||
	    (err = hold_memory(body, body->destination == INTO_TEXT ? announced : 0)) ||
	    (err = ts_inflater_create(write_inflated, body, &body->inflater)))
		return err;
	*ret = ts_steal(body);
	return NULL;
}

void ts_request_body_destroy(struct ts_request_body *body)
{
	if (!body)
		return;
	ts_multipart_parser_deinit(&body->multipart);
	ts_inflater_destroy(body->inflater);
	ts_inflater_destroy(body->file_inflater);
	ts_dump_filter_deinit(&body->filter);
	ts_decoder_deinit(&body->decoder);
	ts_buffer_deinit(&body->value);
	free(body->field);
	free(body);
}

struct ts_error *ts_request_body_write(struct ts_request_body *body, const char *bytes, size_t size)
{
	return ts_inflater_write(body->inflater, bytes, size);
}

struct ts_error *ts_request_body_finish(struct ts_request_body *body)
{
	struct ts_error *err = body->destination == INTO_FILE
				       ? ts_dump_filter_end_inflater(&body->filter, body->inflater)
				       : ts_inflater_finish(body->inflater);
	if (err || (body->destination == INTO_PARTS &&
		    (err = ts_multipart_parser_finish(&body->multipart))))
		return err;
	struct ts_buffer *text = &body->request->text;
	if (body->destination == INTO_TEXT)
		return ts_decode(&body->decoder, text, text->size, true);
	return body->destination == INTO_FILE ? end_file(body) : end_part(body);
}
