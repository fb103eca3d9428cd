#include "client/jobs/hold.h"

#include "client/path.h"

enum {
	LARGE_JOB_SIZE = 64 << 20
};

void ts_job_hold_take(struct ts_job_hold *hold)
{
	if (hold->was_asked_for)
		return;
	hold->was_asked_for = true;
	ts_cleanup_json json_t *reply = NULL;
	ts_cleanup_error struct ts_error *err =
		ts_server_call(hold->server, "POST", "/v1/holds", &reply);
	struct ts_id id;
	if (!err && !(err = ts_id_parse(ts_text_of(ts_json_member(reply, "id")), &id)))
		hold->id = id;
}

static uint64_t size_with_modules(const struct ts_local_trace *trace)
{
	uint64_t size = trace->file.status.st_size;
	size_t i;
	const json_t *module;
	json_array_foreach (json_object_get(trace->description, "modules"), i, module) {
		const char *path = ts_json_member(module, "name");
		struct stat status;
		if (path && stat(path, &status) == 0)
			size += status.st_size;
	}
	return size;
}

void ts_job_hold_take_if_large(struct ts_job_hold *hold, const struct ts_local_trace_vector *traces)
{
	uint64_t size = 0;
	ts_vector_for_each (trace, traces)
		size += size_with_modules(trace);
	if (size >= LARGE_JOB_SIZE)
		ts_job_hold_take(hold);
}

void ts_job_hold_release(struct ts_job_hold *hold)
{
	ts_cleanup_free char *target =
		*hold->id.text ? ts_path_format("/v1/holds/%s", hold->id.text) : NULL;
	if (target)
		ts_error_destroy(ts_server_call(hold->server, "DELETE", target, NULL));
}
