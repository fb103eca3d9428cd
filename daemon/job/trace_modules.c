#include "daemon/job/trace_modules.h"

void ts_read_patterns(struct ts_options *options, const char *name, struct ts_patterns **ret)
{
	size_t position = 0;
	for (const char *pattern; (pattern = ts_options_next(options, name, &position));)
		ts_options_fail(options, ts_patterns_add(ret, name, pattern));
}

struct ts_error *ts_write_trace_modules(struct ts_json *json, const struct ts_trace *trace,
					struct ts_patterns *excluded)
{
	ts_json_begin_array(json, "modules");
	ts_vector_for_each (module, &trace->modules) {
		bool is_excluded = false;
		struct ts_error *err =
			ts_patterns_match(excluded, ts_text_of(module->name), &is_excluded);
		if (err)
			return err;
		ts_json_begin_object(json, NULL);
		ts_json_string(json, "name", module->name);
		ts_json_string(json, "build_id", module->build_id);
		if (is_excluded)
			ts_json_bool(json, "excluded", true);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
	return NULL;
}
