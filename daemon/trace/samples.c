#include "daemon/trace/samples.h"

#include "common/module_match.h"

#include <inttypes.h>

enum {
	MAX_PLACE_BYTES = 256 << 20
};

/* A place is the number of its module's label, and then these. Texts are numbers in `names`. */
struct place_frame {
	uint32_t linkage, demangled, file, line, column;
};

bool ts_wants_sample(const struct ts_trace *trace, uint32_t thread, uint64_t time)
{
	const struct ts_sample_cut *cut = &trace->profile.cut;
	return (!cut->threads || cut->threads[thread]) && time >= cut->from &&
	       (!cut->has_end || time <= cut->to);
}

static uint64_t weight_of(const struct ts_trace *trace, const struct ts_sample *sample,
			  size_t value)
{
	if (value != TS_EVERY_VALUE)
		return sample->weights[value];
	for (size_t i = 0; trace->values[i].name; i++)
		if (sample->weights[i])
			return 1;
	return 0;
}

struct ts_error *ts_put_sample(const struct ts_trace *trace, struct ts_event_sink *sink,
			       const struct ts_sample *sample)
{
	uint64_t weight = weight_of(trace, sample, sink->value);
	if (!weight || !ts_wants_sample(trace, sample->thread, sample->time))
		return NULL;
	struct ts_event event = { .thread = sample->thread };
	struct ts_error *err = NULL;
	for (size_t i = sample->count + (sample->is_cut || !sample->count); i-- && !err;) {
		struct ts_sample_frame frame = { TS_LOCATION_CUT, .module = TS_NO_MODULE };
		if (i < sample->count)
			frame = sample->frames[i];
		event.location = frame.location;
		event.module = frame.module;
		event.is_return_address = frame.is_return_address;
		event.weight = i ? 0 : weight;
		event.depth++;
		err = ts_event_sink_put(sink, event);
	}
	return err;
}

static void write_printable(struct ts_buffer *out, struct ts_text text)
{
	for (size_t i = 0; i < text.size; i++) {
		unsigned char c = text.data[i];
		ts_buffer_append(out, c < ' ' || c == '\177' ? "?" : &text.data[i], 1);
	}
}

static struct ts_error *add_text(struct ts_trace *trace, struct ts_text text, uint32_t *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer copy = { 0 };
	write_printable(&copy, text);
	return copy.failed ? &ts_enomem : ts_add_name(&trace->names, ts_buffer_view(&copy), ret);
}

struct ts_error *ts_trace_add_task(struct ts_trace *trace, uint32_t pid, uint32_t tid,
				   struct ts_text process, struct ts_text name, uint32_t *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer label = { 0 };
	write_printable(&label, name);
	ts_buffer_format(&label, "%s%" PRIu32 ":%" PRIu32, name.size ? " " : "", pid, tid);
	struct ts_task task = { .pid = pid, .tid = tid };
	struct ts_error *err;
	if ((err = ts_buffer_check(&label)) ||
	    (err = ts_trace_add_thread(trace, ts_buffer_view(&label), ret)) ||
	    *ret < trace->profile.tasks.size || (err = add_text(trace, process, &task.process)) ||
	    (err = add_text(trace, name, &task.name)))
		return err;
	return ts_task_vector_append(&trace->profile.tasks, task) ? NULL : &ts_enomem;
}

struct ts_error *ts_trace_add_build(struct ts_trace *trace, struct ts_text name,
				    struct ts_text build_id, uint32_t *ret)
{
	/* The module's name ends at the zero, and its key does not. */
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	write_printable(&key, name);
	if (build_id.size) {
		ts_buffer_char(&key, '\0');
		ts_buffer_text(&key, build_id);
	}
	struct ts_error *err;
	if ((err = ts_buffer_check(&key)) ||
	    (err = ts_trace_add_module(trace, key.size ? ts_buffer_view(&key) : TS_TEXT(""), ret)))
		return err;
	struct ts_trace_module *module = &trace->modules.data[*ret];
	if (!build_id.size || module->build_id)
		return NULL;
	return (module->build_id = strndup(build_id.data, build_id.size)) ? NULL : &ts_enomem;
}

struct ts_error *ts_trace_add_place(struct ts_trace *trace, struct ts_text module,
				    const struct ts_frame *frames, size_t count,
				    struct ts_sample_frame *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	uint32_t label = 0;
	struct ts_error *err = add_text(trace, module, &label);
	ts_buffer_text(&key, (struct ts_text){ (const char *)&label, sizeof(label) });
	for (size_t i = 0; i < count && !err; i++) {
		struct ts_name name = frames[i].function;
		struct place_frame kept = { .line = frames[i].line, .column = frames[i].column };
		if (!(err = add_text(trace, name.linkage.size ? name.linkage : name.demangled,
				     &kept.linkage)) &&
		    !(err = add_text(trace, name.demangled.size ? name.demangled : name.linkage,
				     &kept.demangled)))
			err = add_text(trace, frames[i].file, &kept.file);
		ts_buffer_text(&key, (struct ts_text){ (const char *)&kept, sizeof(kept) });
	}
	if (err || (err = ts_buffer_check(&key)))
		return err;
	uint32_t number = ts_string_set_add(&trace->profile.places, ts_buffer_view(&key));
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	if (trace->profile.places.bytes.size > MAX_PLACE_BYTES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the profile has more than %d MiB of named frames; split it",
				       MAX_PLACE_BYTES >> 20);
	*ret = (struct ts_sample_frame){ TS_LOCATION_PLACE + number, .module = TS_NO_MODULE };
	return NULL;
}

struct ts_error *ts_place_frames(const struct ts_trace *trace, uint64_t location,
				 struct ts_frame_vector *frames)
{
	const struct ts_string_set *names = &trace->names;
	if (!(location & TS_LOCATION_PLACE)) {
		struct ts_text name = location == TS_LOCATION_CUT
					      ? TS_TEXT(TS_CUT_NAME)
					      : ts_string_set_get(names, location);
		struct ts_frame frame = { .function = { name, name } };
		return ts_frame_vector_append(frames, frame) ? NULL : &ts_enomem;
	}
	struct ts_text place = ts_string_set_get(&trace->profile.places, (uint32_t)location);
	struct place_frame kept;
	for (size_t at = sizeof(uint32_t); at < place.size; at += sizeof(kept)) {
		memcpy(&kept, place.data + at, sizeof(kept));
		struct ts_frame frame = { .function = { ts_string_set_get(names, kept.linkage),
							ts_string_set_get(names, kept.demangled) },
					  .file = ts_string_set_get(names, kept.file),
					  .line = kept.line,
					  .column = kept.column };
		if (!ts_frame_vector_append(frames, frame))
			return &ts_enomem;
	}
	return NULL;
}

struct ts_text ts_module_label(const struct ts_trace *trace, uint32_t module, uint64_t location)
{
	if (module != TS_NO_MODULE)
		return ts_text_of(trace->modules.data[module].name);
	if (!(location & TS_LOCATION_PLACE))
		return TS_TEXT("");
	uint32_t label;
	memcpy(&label, ts_string_set_get(&trace->profile.places, (uint32_t)location).data,
	       sizeof(label));
	return ts_string_set_get(&trace->names, label);
}

bool ts_value_is_of_memory(const struct ts_value *value)
{
	return strcmp(value->unit, "bytes") == 0 || strcmp(value->unit, "objects") == 0;
}

size_t ts_measure_of(const struct ts_trace *trace, size_t value)
{
	const struct ts_value *own = &trace->values[value];
	return value +
	       (strcmp(own->unit, "samples") == 0 && own[1].name &&
		(strcmp(own[1].unit, "nanoseconds") == 0 || strcmp(own[1].unit, "events") == 0));
}

uint32_t ts_program_module(const struct ts_trace *trace)
{
	uint32_t found = TS_NO_MODULE;
	size_t needed = 0;
	if (trace->modules.size == 1)
		return 0;
	for (uint32_t i = 0; i < trace->modules.size; i++) {
		const struct ts_trace_module *module = &trace->modules.data[i];
		if (!module->is_optional && strcmp(module->name, TS_PROGRAM_MODULE) == 0)
			return i;
		if (!module->is_optional && !needed++)
			found = i;
	}
	if (needed == 1)
		return found;
	found = TS_NO_MODULE;
	for (uint32_t i = 0;
	     ts_trace_yields(trace, TS_FORM_SAMPLES | TS_FORM_TIMED) && i < trace->modules.size;
	     i++) {
		if (!ts_may_be_program(trace->modules.data[i].name))
			continue;
		if (found != TS_NO_MODULE)
			return TS_NO_MODULE;
		found = i;
	}
	return found;
}
