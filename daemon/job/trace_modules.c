#include "daemon/job/trace_modules.h"

#include "daemon/report/frames.h"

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

static void write_value(struct ts_json *json, const struct ts_value *value)
{
	ts_json_begin_object(json, NULL);
	ts_json_string(json, "name", value->name);
	ts_json_string(json, "unit", value->unit);
	ts_json_end_object(json);
}

void ts_write_trace_values(struct ts_json *json, const struct ts_trace *trace)
{
	ts_json_begin_array(json, "values");
	write_value(json, &trace->values[trace->main_value]);
	for (size_t i = 0; trace->values[i].name; i++)
		if (i != trace->main_value)
			write_value(json, &trace->values[i]);
	ts_json_end_array(json);
	if (!ts_trace_yields(trace, TS_FORM_SAMPLES))
		return;
	ts_json_begin_object(json, "profile");
	ts_json_bool(json, "has_times", trace->profile.has_times);
	ts_write_u64_json(json, "duration", trace->profile.duration);
	ts_json_end_object(json);
}
