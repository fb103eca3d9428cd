/* Lists the stored traces. */
#include "daemon/job/jobs.h"
#include "daemon/job/stored_files.h"
#include "daemon/trace/trace.h"

static void write_trace(struct ts_json *json, const struct ts_file *file)
{
	ts_json_string(json, "trace_id", file->digest.text);
	ts_json_string(json, "name", file->name);
	const char *kind = file->info->kind_name;
	ts_json_string(json, "kind", kind);
	ts_json_string(json, "title", ts_kind_title(kind));
	ts_json_number(json, "size", file->size);
	ts_json_bool(json, "keep", file->keep);
	ts_json_number(json, "stored_at", file->since / TS_MICROSECONDS_A_SECOND);
}

struct ts_error *ts_list_traces(struct ts_request *request, struct ts_reply *reply)
{
	return ts_list_files(request, reply, TS_FILE_TRACE, "traces", write_trace);
}
