#include "client/jobs/samples.h"

#include "client/files/stored.h"
#include "common/file.h"
#include "common/inflater.h"

enum {
	HEAD_SIZE = 16 << 10,
	STEP_SIZE = 1 << 10,
	MAX_COMPRESSED_HEAD = 256 << 10, /* zstd gives nothing before a block is whole. */
};

/* clang-format off */
const struct ts_flag ts_sample_flags[] = {
	{ "value", 0, "NAME", "what a stack weighs: an event, or a value such as calls", TS_JOB },
	{ "process", 0, "PROCESS", "keep a profile's samples of this PID or name", TS_JOB_LIST },
	{ "thread", 0, "THREAD", "keep those of this TID or name", TS_JOB_LIST },
	{ "from", 0, "TIME", "keep those from this long after the first, such as 1.5s", TS_JOB },
	{ "to", 0, "TIME", "keep those up to this long after the first", TS_JOB },
	{ 0 },
};
/* clang-format on */

static struct ts_error *add_to_head(void *context, const char *bytes, size_t size)
{
	struct ts_buffer *head = context;
	size_t room = HEAD_SIZE - head->size;
	ts_buffer_text(head, (struct ts_text){ bytes, size < room ? size : room });
	return ts_buffer_check(head);
}

/* A pprof is nearly always compressed. */
static struct ts_error *read_head(const struct ts_local_file *file, struct ts_buffer *head)
{
	struct ts_inflater *inflater = NULL;
	struct ts_error *err = ts_inflater_create(add_to_head, head, &inflater);
	char step[STEP_SIZE];
	size_t size = STEP_SIZE;
	for (uint64_t offset = 0;
	     !err && size == STEP_SIZE && head->size < HEAD_SIZE && offset < MAX_COMPRESSED_HEAD;
	     offset += size)
		if (!(err = ts_read_at(file->fd, step, STEP_SIZE, offset, file->name, &size)))
			err = ts_inflater_write(inflater, step, size);
	ts_inflater_destroy(inflater);
	return err;
}

struct ts_error *ts_is_profile(struct ts_client *client, const struct ts_local_file *file,
			       bool *ret)
{
	if (file->is_stored) {
		ts_cleanup_json json_t *stored = NULL;
		struct ts_error *err = ts_describe_stored_trace(client, file->name, &stored);
		*ret = json_is_true(json_object_get(stored, "is_profile"));
		return err;
	}
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	ts_buffer_char(&head, '\n'); /* A piece begins with its context, which is empty. */
	/* What is wrong with the file, the job will say better. */
	ts_error_destroy(read_head(file, &head));
	struct ts_http_request request = { .method = "POST",
					   .target = "/v1/symbolize/survey?detect=true",
					   .parts = &(struct ts_body_part){ .text = ts_buffer_view(
										    &head) },
					   .part_count = 1 };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	ts_cleanup_error struct ts_error *err = ts_server_send(client->server, &request, &response);
	ts_cleanup_json json_t *found = err ? NULL : ts_response_json(&response);
	*ret = json_is_true(json_object_get(found, "is_profile"));
	/* What the daemon has against the file, the job will say better. */
	return response.status ? NULL : ts_steal(err);
}
