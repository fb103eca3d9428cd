#include "daemon/job/trace_modules.h"

#include "daemon/report/frames.h"

void ts_read_patterns(struct ts_options *options, const char *name, struct ts_patterns **ret)
{
	size_t position = 0;
	for (const char *pattern; (pattern = ts_options_next(options, name, &position));)
		ts_options_fail(options, ts_patterns_add(ret, name, pattern));
}

/* A name need not be UTF-8, which its JSON form is. */
const char *ts_binding_key(const struct ts_trace_module *module, struct ts_buffer *out)
{
	out->size = 0;
	ts_json_escape(out, ts_text_of(module->build_id ? module->build_id : module->name));
	return ts_buffer_c_string(out);
}

struct ts_error *ts_write_trace_modules(struct ts_json *json, const struct ts_trace *trace,
					struct ts_patterns *excluded, const json_t *bindings)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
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
		const json_t *binary = json_object_get(bindings, ts_binding_key(module, &key));
		if (binary)
			ts_json_string(json, "binary", ts_json_member(binary, "digest"));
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
