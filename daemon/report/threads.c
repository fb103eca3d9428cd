/* The signal of a dump, and the stack of each thread. The text is in the manner of a sanitizer. */
#include <inttypes.h>

#include "daemon/report/frames.h"
#include "daemon/report/report.h"
#include "daemon/trace/dump.h"
#include "daemon/trace/signals.h"

enum {
	/* The text folds a cycle of calls that repeats for so many frames. */
	MIN_FOLDED_FRAMES = 32,
	MAX_CYCLE = 256,
};

struct listing {
	const struct ts_report *report;
	const struct ts_trace *trace;
	const struct ts_sites *sites;
	struct ts_buffer sentence;
};

static struct ts_text name_in(const struct ts_trace *trace, uint32_t name)
{
	return ts_string_set_get(&trace->names, name);
}

static bool has_crashed(const struct ts_trace *trace, const struct ts_thread_stack *stack)
{
	return trace->crash.has_stack && trace->crash.stack == stack->thread;
}

/* How many frames are left out before the one at @p position. */
static uint32_t omitted_before(const struct ts_thread_stack *stack, size_t position)
{
	return position + TS_OUTERMOST_FRAMES == stack->unwound.frame_count ? stack->unwound.omitted
									    : 0;
}

/* Why the stack ends before its outermost frame. Empty if it does not. */
static struct ts_text explain_end(struct listing *listing, const struct ts_thread_stack *stack)
{
	const uint32_t module = stack->unwound.module;
	const char *name =
		module == TS_NO_MODULE ? "this code" : listing->trace->modules.data[module].name;
	struct ts_buffer *out = &listing->sentence;
	out->size = 0;
	if (stack->unwound.end == TS_UNWIND_NO_PROGRAM)
		ts_buffer_format(out, "the callers cannot be found without the binary of %s", name);
	else if (stack->unwound.end == TS_UNWIND_NO_RULE)
		ts_buffer_string(out, "the callers cannot be found, since the code has no unwind "
				      "tables and no frame pointer");
	else if (stack->unwound.end == TS_UNWIND_SHORT_STACK)
		ts_buffer_string(out, "the rest of the stack is not in the dump");
	else if (stack->unwound.end != TS_UNWIND_COMPLETE)
		ts_buffer_string(out, "no return address follows; the stack begins here, or was "
				      "overwritten");
	return ts_buffer_view(out);
}

static void write_signal_name(struct ts_buffer *out, uint32_t number)
{
	if (ts_signal_name(number))
		ts_buffer_string(out, ts_signal_name(number));
	else
		ts_buffer_format(out, "signal %" PRIu32, number);
}

static void write_title(const struct ts_trace *trace, struct ts_buffer *out)
{
	const struct ts_task *task = trace->profile.tasks.data;
	const struct ts_dump_signal *signal = ts_signal_of(trace);
	const char *code = ts_signal_code_name(signal->number, signal->code);
	ts_buffer_string(out, "Process");
	if (task->pid)
		ts_buffer_format(out, " %" PRIu32, task->pid);
	if (name_in(trace, task->process).size)
		ts_buffer_format(out, " (%.*s)", TS_TEXT_ARGS(name_in(trace, task->process)));
	if (!signal->number) {
		ts_buffer_string(out, " was dumped without a signal\n");
		return;
	}
	ts_buffer_string(out, trace->crash.has_stack ? " crashed with " : " was dumped after ");
	write_signal_name(out, signal->number);
	if (signal->has_code && code)
		ts_buffer_format(out, " (%s)", code);
	if (signal->has_address)
		ts_buffer_format(out, " at address 0x%" PRIx64, signal->address);
	ts_buffer_char(out, '\n');
}

static void write_place(const struct listing *listing, const struct ts_site *site,
			const struct ts_frame *frame)
{
	struct ts_buffer *out = &listing->report->out->buffer;
	if (frame->file.size && frame->line) {
		ts_buffer_text(out, frame->file);
		ts_buffer_format(out, ":%" PRIu32, frame->line);
		if (frame->column)
			ts_buffer_format(out, ":%" PRIu32, frame->column);
		return;
	}
	ts_buffer_char(out, '(');
	ts_buffer_text(out, ts_module_label(listing->trace, site->module, site->location));
	if (site->module != TS_NO_MODULE)
		ts_buffer_format(out, "+0x%" PRIx64, site->address);
	ts_buffer_char(out, ')');
}

/* A line for each function, of which all but the last are inlined. */
static void write_frame(const struct listing *listing, const struct ts_thread_stack *stack,
			size_t position, uint64_t *number)
{
	struct ts_buffer *out = &listing->report->out->buffer;
	const unsigned traits = stack->frames[position].traits;
	const struct ts_site *site = ts_site_of_frame(listing->sites, &stack->frames[position]);
	size_t count;
	const struct ts_frame *frames = ts_site_frames(listing->sites, site, &count);
	for (size_t i = 0; i < count; i++) {
		ts_buffer_format(out, "    #%" PRIu64 " 0x%" PRIx64 " in ", (*number)++,
				 stack->addresses[position]);
		ts_buffer_text(out, ts_or_unknown(frames[i].function.demangled));
		ts_buffer_char(out, ' ');
		write_place(listing, site, &frames[i]);
		if (i + 1 < count)
			ts_buffer_string(out, " [inlined]");
		if (traits & TS_FRAME_OF_SIGNAL)
			ts_buffer_string(out, " [signal frame]");
		if (traits & TS_FRAME_BY_POINTER)
			ts_buffer_string(out, " [by frame pointer]");
		ts_buffer_char(out, '\n');
	}
}

/* How many frames from @p position on only repeat the cycle before them, or 0 if they are few. */
static size_t find_repeats(const struct ts_thread_stack *stack, size_t position, size_t *cycle_ret)
{
	const uint64_t *addresses = stack->addresses;
	const size_t count = stack->unwound.frame_count;
	for (size_t cycle = 1; cycle <= MAX_CYCLE && cycle <= position; cycle++) {
		size_t end = position;
		while (end < count && !omitted_before(stack, end) &&
		       addresses[end] == addresses[end - cycle])
			end++;
		*cycle_ret = cycle;
		if (end - position >= MIN_FOLDED_FRAMES && end - position >= cycle)
			return end - position;
	}
	return 0;
}

static uint64_t count_lines(const struct listing *listing, const struct ts_thread_stack *stack,
			    size_t start, size_t end)
{
	uint64_t total = 0;
	for (size_t i = start, count; i < end; i++, total += count)
		ts_site_frames(listing->sites, ts_site_of_frame(listing->sites, &stack->frames[i]),
			       &count);
	return total;
}

/* The first frame that `depth` and the exclusions leave. */
static size_t find_innermost(const struct listing *listing, const struct ts_thread_stack *stack)
{
	const int64_t depth = listing->report->depth;
	size_t first = stack->unwound.frame_count;
	while (first && !ts_site_of_frame(listing->sites, &stack->frames[first - 1])->is_excluded &&
	       (depth <= 0 || stack->unwound.frame_count - first < (uint64_t)depth))
		first--;
	return first;
}

static struct ts_error *write_thread(void *context, const struct ts_thread_stack *stack)
{
	struct listing *listing = context;
	const struct ts_trace *trace = listing->trace;
	const struct ts_task *task = &trace->profile.tasks.data[stack->thread];
	struct ts_buffer *out = &listing->report->out->buffer;
	ts_buffer_format(out, "\nThread %" PRIu32, task->tid);
	if (name_in(trace, task->name).size)
		ts_buffer_format(out, " (%.*s)", TS_TEXT_ARGS(name_in(trace, task->name)));
	ts_buffer_string(out, has_crashed(trace, stack) ? " crashed:\n" : ":\n");
	const size_t first = find_innermost(listing, stack);
	uint64_t number = count_lines(listing, stack, 0, first);
	for (size_t i = first, cycle; i < stack->unwound.frame_count;) {
		const size_t repeats = find_repeats(stack, i, &cycle);
		if (repeats && i - cycle >= first) {
			const uint64_t lines = count_lines(listing, stack, i, i + repeats);
			ts_buffer_format(out,
					 "    (#%" PRIu64 " to #%" PRIu64
					 " repeat the last %" PRIu64 ")\n",
					 number, number + lines - 1,
					 count_lines(listing, stack, i - cycle, i));
			number += lines;
			i += repeats;
			continue;
		}
		if (omitted_before(stack, i))
			ts_buffer_format(out, "    (%" PRIu32 " frames are left out)\n",
					 omitted_before(stack, i));
		number += omitted_before(stack, i);
		write_frame(listing, stack, i++, &number);
		struct ts_error *err = ts_stream_pump(listing->report->out);
		if (err)
			return err;
	}
	const struct ts_text end = explain_end(listing, stack);
	if (end.size)
		ts_buffer_format(out, "    (%.*s)\n", TS_TEXT_ARGS(end));
	return listing->sentence.failed ? &ts_enomem : ts_stream_pump(listing->report->out);
}

static struct ts_error *list_threads(const struct ts_report *report, ts_thread_consumer *write)
{
	struct listing listing = { report, report->input->trace, .sites = &report->input->sites };
	struct ts_error *err = ts_read_threads(listing.trace, write, &listing);
	ts_buffer_deinit(&listing.sentence);
	return err;
}

struct ts_error *ts_write_threads(const struct ts_report *report)
{
	write_title(report->input->trace, &report->out->buffer);
	return list_threads(report, write_thread);
}

static void write_entry(const struct listing *listing, const struct ts_thread_stack *stack,
			size_t position)
{
	struct ts_json *json = listing->report->json;
	const unsigned traits = stack->frames[position].traits;
	const struct ts_site *site = ts_site_of_frame(listing->sites, &stack->frames[position]);
	ts_json_begin_object(json, NULL);
	ts_json_hex(json, "pc", stack->addresses[position]);
	if (site->module == TS_NO_MODULE) {
		ts_write_frames_json(json, NULL, 0, TS_REASON_NO_MODULE);
	} else {
		const struct ts_trace_module *module = &listing->trace->modules.data[site->module];
		size_t count;
		ts_json_string(json, "module", module->name);
		if (module->build_id)
			ts_json_string(json, "build_id", module->build_id);
		ts_json_hex(json, "address", site->address);
		ts_write_frames_json(json, ts_site_frames(listing->sites, site, &count),
				     site->frame_count, site->reason);
	}
	if (traits & TS_FRAME_OF_SIGNAL)
		ts_json_bool(json, "is_signal_frame", true);
	if (traits & TS_FRAME_BY_POINTER)
		ts_json_bool(json, "by_frame_pointer", true);
	if (omitted_before(stack, position))
		ts_json_number(json, "omitted_before", omitted_before(stack, position));
	ts_json_end_object(json);
}

static struct ts_error *write_thread_json(void *context, const struct ts_thread_stack *stack)
{
	struct listing *listing = context;
	const struct ts_trace *trace = listing->trace;
	const struct ts_task *task = &trace->profile.tasks.data[stack->thread];
	struct ts_json *json = listing->report->json;
	struct ts_error *err = NULL;
	ts_json_begin_object(json, NULL);
	ts_json_number(json, "tid", task->tid);
	ts_json_text(json, "name", name_in(trace, task->name));
	ts_json_bool(json, "crashed", has_crashed(trace, stack));
	ts_json_begin_array(json, "entries");
	for (size_t i = find_innermost(listing, stack); i < stack->unwound.frame_count && !err;
	     i++) {
		write_entry(listing, stack, i);
		err = ts_stream_pump(listing->report->out);
	}
	ts_json_end_array(json);
	const struct ts_text end = explain_end(listing, stack);
	if (end.size)
		ts_json_text(json, "cut", end);
	ts_json_end_object(json);
	return err ? err : ts_buffer_check(&listing->sentence);
}

static void write_signal_json(const struct ts_dump_signal *signal, struct ts_json *json)
{
	const char *code = ts_signal_code_name(signal->number, signal->code);
	if (!signal->number) {
		ts_json_string(json, "signal", NULL);
		return;
	}
	ts_json_begin_object(json, "signal");
	ts_json_number(json, "number", signal->number);
	ts_json_key(json, "name");
	ts_buffer_char(json->out, '"');
	write_signal_name(json->out, signal->number);
	ts_buffer_char(json->out, '"');
	if (signal->has_code && code)
		ts_json_string(json, "code", code);
	if (signal->has_address)
		ts_json_hex(json, "address", signal->address);
	ts_json_end_object(json);
}

struct ts_error *ts_write_threads_json(const struct ts_report *report)
{
	const struct ts_trace *trace = report->input->trace;
	const struct ts_task *task = trace->profile.tasks.data;
	struct ts_json *json = report->json;
	ts_json_begin_object(json, "process");
	ts_json_number(json, "pid", task->pid);
	ts_json_text(json, "name", name_in(trace, task->process));
	ts_json_end_object(json);
	write_signal_json(ts_signal_of(trace), json);
	ts_json_begin_array(json, "threads");
	struct ts_error *err = list_threads(report, write_thread_json);
	ts_json_end_array(json);
	return err;
}
