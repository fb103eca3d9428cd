#include "client/jobs/samples.h"

#include <errno.h>

enum {
	HEAD_SIZE = 16 << 10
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

struct ts_error *ts_is_profile(struct ts_client *client, const struct ts_local_file *file,
			       bool *ret)
{
	char head[HEAD_SIZE] = "\n"; /* A piece begins with its context, which is empty. */
	ssize_t size = pread(file->fd, head + 1, sizeof(head) - 1, 0);
	if (size < 0)
		return ts_error_errno(errno, "cannot read %s", file->name);
	struct ts_http_request request = { .method = "POST",
					   .target = "/v1/symbolize/survey?detect=true",
					   .parts = &(struct ts_body_part){ .text = { head,
										      size + 1 } },
					   .part_count = 1 };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	ts_cleanup_error struct ts_error *err = ts_server_send(client->server, &request, &response);
	ts_cleanup_json json_t *found = err ? NULL : ts_response_json(&response);
	*ret = json_is_true(json_object_get(found, "is_profile"));
	/* What the daemon has against the file, the job will say better. */
	return response.status ? NULL : ts_steal(err);
}
