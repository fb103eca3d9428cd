#include "daemon/trace/trace.h"

#include <limits.h>

enum {
	MAX_NAME_BYTES = 64 << 20
};

void ts_trace_close(struct ts_trace *trace)
{
	if (!trace)
		return;
	(trace->reader->close ? trace->reader->close : free)(trace->state);
	ts_vector_for_each (module, &trace->modules) {
		free(module->name);
		free(module->build_id);
	}
	ts_trace_module_vector_deinit(&trace->modules);
	ts_string_set_deinit(&trace->module_names);
	ts_string_set_deinit(&trace->threads);
	ts_string_set_deinit(&trace->names);
	ts_task_vector_deinit(&trace->profile.tasks);
	ts_string_set_deinit(&trace->profile.places);
	free(trace->profile.cut.threads);
	free(trace->profile.dropped_functions);
	ts_warnings_deinit(&trace->warnings);
	close(trace->fd);
	free(trace);
}

struct ts_error *ts_event_sink_flush(struct ts_event_sink *sink)
{
	size_t count = sink->count;
	sink->count = 0;
	return sink->consume(sink->context, sink->batch, count);
}

struct ts_error *ts_trace_find_value(const struct ts_trace *trace, const char *name, size_t *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer names = { 0 };
	for (*ret = 0; trace->values[*ret].name; ++*ret) {
		if (name ? strcmp(trace->values[*ret].name, name) == 0 : *ret == trace->main_value)
			return NULL;
		ts_buffer_format(&names, "%s%s", *ret ? ", " : "", trace->values[*ret].name);
	}
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "the trace has no value '%.60s'; choose from: %.*s", name,
			       TS_TEXT_ARGS(ts_buffer_view(&names)));
}

struct ts_error *ts_trace_read(const struct ts_trace *trace, size_t value,
			       ts_event_consumer *consume, void *context)
{
	struct ts_event_sink sink = { .consume = consume, .context = context, .value = value };
	struct ts_error *err = trace->reader->read(trace, &sink);
	return err ? err : ts_event_sink_flush(&sink);
}

static struct ts_error *add_label(struct ts_string_set *names, struct ts_text name, size_t limit,
				  const char *what, uint32_t *ret)
{
	if (name.size > PATH_MAX)
		return ts_error_format(TS_ERROR_TOO_LARGE, "a %s's name is longer than %d bytes",
				       what, PATH_MAX);
	if ((*ret = ts_string_set_add(names, name)) == TS_NOT_FOUND)
		return &ts_enomem;
	if (*ret >= limit)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the trace has more than %zu %ss; split it", limit, what);
	return NULL;
}

struct ts_error *ts_trace_add_module(struct ts_trace *trace, struct ts_text name, uint32_t *ret)
{
	struct ts_error *err =
		add_label(&trace->module_names, name, TS_MAX_TRACE_MODULES, "module", ret);
	if (err || *ret < trace->modules.size)
		return err;
	struct ts_trace_module module = { .name = strndup(name.data, name.size) };
	if (module.name && ts_trace_module_vector_append(&trace->modules, module))
		return NULL;
	free(module.name);
	return &ts_enomem;
}

struct ts_error *ts_trace_add_thread(struct ts_trace *trace, struct ts_text label, uint32_t *ret)
{
	return add_label(&trace->threads, label, TS_MAX_TRACE_THREADS, "thread", ret);
}

struct ts_error *ts_add_name(struct ts_string_set *names, struct ts_text name, uint32_t *ret)
{
	if ((*ret = ts_string_set_add(names, name)) == TS_NOT_FOUND)
		return &ts_enomem;
	if (names->bytes.size <= MAX_NAME_BYTES)
		return NULL;
	return ts_error_format(TS_ERROR_TOO_LARGE,
			       "the trace has more than %d MiB of distinct names; split it",
			       MAX_NAME_BYTES >> 20);
}
