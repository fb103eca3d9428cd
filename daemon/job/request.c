#include "daemon/job/request.h"

#include <inttypes.h>

#include "common/clock.h"

#define DEFAULT_WAIT (300 * TS_SECOND)
#define MAX_WAIT (3600 * TS_SECOND)

/* Smaller requests are never refused for what larger ones hold. */
enum {
	MAX_UNCOUNTED_MEMORY = 256 << 10,
	MAX_SHORT_JOB_INPUT = 256 << 10,
	/* Half of the descriptors that the default limit sets aside for a connection. */
	LENT_FILES_A_CONNECTION = 4,
};

void ts_part_deinit(struct ts_part *part)
{
	ts_error_destroy(part->refusal);
	free(part->field);
	free(part->file_name);
	ts_spool_destroy(part->spool);
}

void ts_request_drop_body(struct ts_request *request)
{
	ts_vector_for_each (part, &request->parts)
		ts_part_deinit(part);
	ts_part_vector_deinit(&request->parts);
	ts_lent_files_deinit(&request->lent_files);
	ts_account_give_back(request->account, TS_CONNECTIONS, request->held_connections);
	request->held_connections = 0;
	ts_buffer_deinit(&request->text);
	ts_account_give_back(request->account, TS_BODY_BYTES, request->held_memory);
	request->held_memory = 0;
}

void ts_request_deinit(struct ts_request *request)
{
	ts_options_deinit(&request->options);
	ts_request_drop_body(request);
	ts_ticket_release(&request->long_job);
}

struct ts_error *ts_request_hold_memory(struct ts_request *request, uint64_t size)
{
	if (size <= MAX_UNCOUNTED_MEMORY || size <= request->held_memory)
		return NULL;
	uint64_t ceiling = ts_account_ceiling(request->account, TS_BODY_BYTES);
	if (size > ceiling)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the body needs more than %" PRIu64
				       " bytes of memory; split the request, or raise the daemon's "
				       "--body-memory-limit",
				       ceiling);
	struct ts_error *err =
		ts_account_take(request->account, TS_BODY_BYTES, size - request->held_memory);
	if (!err)
		request->held_memory = size;
	return err;
}

struct ts_error *ts_request_hold_descriptors(struct ts_request *request, uint64_t count)
{
	uint64_t connections = count / LENT_FILES_A_CONNECTION;
	struct ts_error *err =
		connections ? ts_account_take(request->account, TS_CONNECTIONS, connections) : NULL;
	if (!err)
		request->held_connections += connections;
	return err;
}

struct ts_error *ts_request_add_input(struct ts_request *request, uint64_t size)
{
	if ((request->input_size += size) <= MAX_SHORT_JOB_INPUT ||
	    request->long_job.state != TS_TICKET_WAITING)
		return NULL;
	return ts_account_start_long_job(request->account, ts_request_deadline(request),
					 &request->long_job);
}

int64_t ts_request_deadline(struct ts_request *request)
{
	int64_t wait = ts_options_duration(&request->options, "wait", DEFAULT_WAIT);
	return ts_now() + (wait < MAX_WAIT ? wait : MAX_WAIT);
}

void ts_reply_deinit(struct ts_reply *reply)
{
	ts_warnings_deinit(&reply->warnings);
	ts_buffer_deinit(&reply->out.buffer);
	if (reply->file.name)
		ts_closep(&reply->file.fd);
	free(reply->file.name);
}

uint64_t ts_reply_unresolved(const struct ts_reply *reply)
{
	uint64_t total = 0;
	for (size_t reason = TS_REASON_NONE + 1; reason < TS_REASON_COUNT; reason++)
		total += reply->head.misses[reason];
	return total;
}

struct ts_json ts_reply_begin_json(struct ts_reply *reply)
{
	struct ts_json json = { &reply->out.buffer, false };
	reply->head.media_type = TS_MEDIA_JSON;
	ts_json_begin_object(&json, NULL);
	return json;
}

struct ts_error *ts_reply_end_json(struct ts_reply *reply, struct ts_json *json)
{
	ts_json_end_object(json);
	ts_buffer_char(json->out, '\n');
	return ts_buffer_check(&reply->out.buffer);
}
