/* Uploads files, the large ones in parts. */
#include <stdio.h>

#include "common/log.h"
#include "daemon/s3/request.h"

/* S3 takes at most 10,000 parts, of at least 5 MiB each but for the last. */
enum {
	MIN_PART_SIZE = 16 << 20,
	MAX_PARTS = 10000
};

struct multipart_upload {
	struct ts_s3 *s3;
	const char *name, *id;
	int fd;
	uint64_t size, part_size;
	size_t part_count;
	char (*etags)[sizeof(((struct ts_s3_request *)NULL)->etag)];
};

static struct ts_error *send_part(void *context, __attribute__((unused)) size_t thread,
				  size_t index)
{
	struct multipart_upload *upload = context;
	uint64_t offset = index * upload->part_size, left = upload->size - offset;
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = {
		.method = "PUT",
		.name = upload->name,
		.fd = upload->fd,
		.offset = offset,
		.size = left < upload->part_size ? left : upload->part_size
	};
	char number[24];
	snprintf(number, sizeof(number), "%zu", index + 1);
	ts_query_add(&request.query, "partNumber", number);
	ts_query_add(&request.query, "uploadId", upload->id);
	struct ts_error *err = ts_s3_perform(upload->s3, &request);
	if (!err && (!*request.etag || strpbrk(request.etag, "<>&")))
		return ts_s3_nonsense("ETag");
	memcpy(upload->etags[index], request.etag, sizeof(request.etag));
	return err;
}

static struct ts_error *complete(const struct multipart_upload *upload)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer body = { 0 };
	ts_buffer_string(&body, "<CompleteMultipartUpload "
				"xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
	for (size_t i = 0; i < upload->part_count; i++)
		ts_buffer_format(&body, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>",
				 i + 1, upload->etags[i]);
	ts_buffer_string(&body, "</CompleteMultipartUpload>");
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = {
		.method = "POST",
		.name = upload->name,
		.text = ts_buffer_view(&body),
		.expected = "CompleteMultipartUploadResult"
	};
	ts_query_add(&request.query, "uploadId", upload->id);
	struct ts_error *err = body.failed ? &ts_enomem : ts_s3_perform(upload->s3, &request);
	/* If only the reply to an earlier attempt was lost, the upload is gone because it is done.
	 */
	bool has_arrived = false;
	if (err && err->code == TS_ERROR_NOT_FOUND)
		ts_log_error(ts_s3_has(upload->s3, upload->name, upload->size, &has_arrived));
	if (has_arrived)
		ts_error_destroy(ts_steal(err));
	return err;
}

static struct ts_error *abort_upload(struct ts_s3 *s3, const char *name, const char *id,
				     enum ts_s3_retries retries)
{
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = {
		.method = "DELETE",
		.name = name,
		.retries = retries,
		.own_permission = "s3:AbortMultipartUpload"
	};
	ts_query_add(&request.query, "uploadId", id);
	return ts_error_unless(ts_s3_perform(s3, &request), TS_ERROR_NOT_FOUND);
}

static struct ts_error *put_in_parts(struct multipart_upload *upload)
{
	ts_cleanup(ts_s3_request_deinit) struct ts_s3_request start = {
		.method = "POST", .name = upload->name, .expected = "InitiateMultipartUploadResult"
	};
	ts_query_add(&start.query, "uploads", "");
	struct ts_error *err = ts_s3_perform(upload->s3, &start);
	if (err || !(upload->id = ts_json_member(start.document, "UploadId")))
		return err ? err : ts_s3_nonsense("UploadId");
	if ((err = ts_run_tasks(TS_S3_THREADS, upload->part_count, send_part, upload)) ||
	    (err = complete(upload)))
		ts_error_destroy(
			abort_upload(upload->s3, upload->name, upload->id, TS_S3_UNLESS_DOWN));
	if (err && err->code == TS_ERROR_NOT_FOUND)
		err->code = TS_ERROR_UNAVAILABLE;
	return err;
}

struct ts_error *ts_s3_put_file(struct ts_s3 *s3, const char *name, int fd, uint64_t size)
{
	if (size <= MIN_PART_SIZE) {
		ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = {
			.method = "PUT", .name = name, .fd = fd, .size = size
		};
		return ts_s3_perform(s3, &request);
	}
	struct multipart_upload upload = { .s3 = s3, .name = name, .fd = fd, .size = size };
	upload.part_size = size / MAX_PARTS < MIN_PART_SIZE ? MIN_PART_SIZE : size / MAX_PARTS + 1;
	upload.part_count = (size + upload.part_size - 1) / upload.part_size;
	ts_cleanup_free void *etags = calloc(upload.part_count, sizeof(*upload.etags));
	upload.etags = etags;
	return etags ? put_in_parts(&upload) : &ts_enomem;
}

static struct ts_error *abort_listed(struct ts_s3 *s3, const json_t *page, const char *prefix)
{
	const json_t *uploads = json_object_get(page, "Upload");
	struct ts_error *err = NULL;
	for (size_t i = 0; !err && i < json_array_size(uploads); i++) {
		const json_t *upload = json_array_get(uploads, i);
		ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
		const char *name = ts_s3_name_of(s3, ts_s3_listed_key(page, upload, &key), prefix);
		/* SeaweedFS says that it has encoded these keys, and has not. */
		if (!name)
			name = ts_s3_name_of(s3, ts_json_member(upload, "Key"), prefix);
		const char *id = ts_json_member(upload, "UploadId");
		if (name && id)
			err = abort_upload(s3, name, id, TS_S3_RETRY);
	}
	return err;
}

/* An aborted upload leaves the listing, so the first page is always the next. */
struct ts_error *ts_s3_abort_uploads(struct ts_s3 *s3, const char *prefix)
{
	for (ts_cleanup_json json_t *previous = NULL;;) {
		ts_cleanup(ts_s3_request_deinit) struct ts_s3_request request = {
			.method = "GET",
			.own_permission = "s3:ListBucketMultipartUploads",
			.expected = "ListMultipartUploadsResult"
		};
		ts_query_add(&request.query, "encoding-type", "url");
		ts_s3_query_add_name(s3, &request.query, "prefix", prefix);
		ts_query_add(&request.query, "uploads", "");
		struct ts_error *err;
		if ((err = ts_s3_perform(s3, &request)) ||
		    (err = abort_listed(s3, request.document, prefix)))
			return err;
		const char *truncated = ts_json_member(request.document, "IsTruncated");
		if (!truncated || strcmp(truncated, "true") != 0)
			return NULL;
		if (json_equal(previous, request.document))
			return ts_s3_nonsense("list of uploads");
		json_decref(previous);
		previous = json_incref(request.document);
	}
}
