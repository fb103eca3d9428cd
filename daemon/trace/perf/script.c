/* The text of `perf script`: a header for each sample, and below it a line for each frame. The
 * names that perf found are kept, and binaries name the rest where its addresses allow. */
#include "common/scan.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/perf/script_lines.h"
#include "daemon/trace/perf/values.h"
#include "daemon/trace/tally.h"

enum {
	MAX_FRAMES = 100000,
	MAX_NAME_SIZE = 200,
	/* No library is mapped below the first, and no program below the second. */
	LOWEST_LIBRARY = 1 << 24,
	LOWEST_PROGRAM = 1 << 15,
};
#define LARGEST_FILE (UINT64_C(1) << 32)
#define KERNEL_START (UINT64_C(1) << 63)

/* The first byte of a site's key. Its module follows, and then a line for each function. */
enum site_kind {
	SITE_NAMED = 'n',
	SITE_AT_OFFSET = 'o',
	SITE_IN_CHAIN = 'c', /* Some versions of perf print an offset there, others the address. */
};

struct script {
	struct ts_perf_values values;
	struct ts_string_set events, threads, sites;
	struct ts_u32_vector thread_numbers;	   /* Under the numbers of `threads`. */
	struct ts_sample_frame_vector site_frames; /* Under those of `sites`. */
	bool shows_offsets, shows_addresses;
};

struct pass {
	struct script *script;
	const struct ts_trace *trace;
	struct ts_trace *opening; /* In the first, which has no sink. */
	struct ts_event_sink *sink;
	struct ts_tally strays;

	bool in_sample, follows_user_frame;
	struct ts_sample sample;
	uint32_t event;
	uint64_t period;
	struct ts_sample_frame_vector frames;
	struct ts_buffer key;
	struct ts_buffer inlined; /* The functions so far of the site at `inlined_at`. */
	uint64_t inlined_at;
};

static void pass_deinit(struct pass *pass)
{
	ts_sample_frame_vector_deinit(&pass->frames);
	ts_buffer_deinit(&pass->key);
	ts_buffer_deinit(&pass->inlined);
}

static struct ts_error *add_site(struct pass *pass, enum site_kind kind, struct ts_text module,
				 uint64_t location)
{
	struct script *script = pass->script;
	pass->key.size = 0;
	ts_buffer_char(&pass->key, (char)kind);
	ts_buffer_text(&pass->key, module);
	ts_buffer_text(&pass->key, ts_buffer_view(&pass->inlined));
	pass->inlined.size = 0;
	uint32_t number;
	struct ts_error *err =
		pass->key.failed || pass->inlined.failed
			? &ts_enomem
			: ts_add_name(&script->sites, ts_buffer_view(&pass->key), &number);
	if (err || pass->opening || (pass->sample.is_cut |= pass->frames.size == MAX_FRAMES))
		return err;
	struct ts_sample_frame frame = script->site_frames.data[number];
	if (frame.module != TS_NO_MODULE)
		frame.location = location;
	return ts_sample_frame_vector_append(&pass->frames, frame) ? NULL : &ts_enomem;
}

/* perf may call even the outermost function at an address inlined. */
static struct ts_error *end_inlined(struct pass *pass)
{
	return pass->inlined.size ? add_site(pass, SITE_NAMED, TS_TEXT(""), 0) : NULL;
}

static void note_address(struct script *script, const struct ts_script_frame *frame)
{
	bool is_library = ts_text_find(frame->module, TS_TEXT(".so"));
	script->shows_offsets |= frame->address < (is_library ? LOWEST_LIBRARY : LOWEST_PROGRAM);
	script->shows_addresses |= frame->address >= LARGEST_FILE;
}

static struct ts_error *add_frame(struct pass *pass, const struct ts_script_frame *frame,
				  bool is_in_chain)
{
	struct ts_error *err = frame->address == pass->inlined_at ? NULL : end_inlined(pass);
	bool is_user = frame->address < KERNEL_START || frame->address == UINT64_MAX;
	bool is_caller = pass->follows_user_frame;
	/* As in perf.data, a chain is garbage from the first caller that is in no module. */
	pass->sample.is_cut |= is_caller && !frame->function.size && !frame->module.size;
	if (err || pass->sample.is_cut)
		return err;
	pass->follows_user_frame |= is_user;
	if (frame->function.size) {
		ts_buffer_char(&pass->inlined, '\n');
		ts_buffer_text(&pass->inlined, frame->function);
		pass->inlined_at = frame->address;
	}
	bool is_file = is_user && ts_text_starts_with(frame->module, TS_TEXT("/")) &&
		       !ts_text_starts_with(frame->module, TS_TEXT("//")) &&
		       !ts_text_find(frame->module, TS_TEXT("/perf-"));
	if (is_file && is_in_chain && !frame->is_offset)
		note_address(pass->script, frame);
	if (frame->is_inlined)
		return NULL;
	enum site_kind kind = frame->is_offset ? SITE_AT_OFFSET : SITE_IN_CHAIN;
	if (pass->inlined.size || !is_file || !(is_in_chain || frame->is_offset))
		kind = SITE_NAMED;
	/* Whether or not perf has stepped back from a return address, this byte is in the call. */
	return add_site(pass, kind, frame->module, frame->address - is_caller);
}

static struct ts_error *end_sample(struct pass *pass)
{
	struct ts_error *err = end_inlined(pass);
	if (!err && pass->in_sample && pass->sink) {
		pass->sample.frames = pass->frames.data;
		pass->sample.count = pass->frames.size;
		err = ts_perf_put_sample(&pass->script->values, pass->trace, pass->sink,
					 pass->sample, pass->event, pass->period);
	}
	pass->in_sample = pass->follows_user_frame = false;
	pass->frames.size = 0;
	return err;
}

static struct ts_text shorten(struct ts_text name)
{
	return (struct ts_text){ name.data, name.size < MAX_NAME_SIZE ? name.size : MAX_NAME_SIZE };
}

static struct ts_error *find_thread(struct pass *pass, const struct ts_script_header *header)
{
	struct ts_u32_vector *numbers = &pass->script->thread_numbers;
	const struct ts_text name = shorten(header->name);
	const uint32_t ids[] = { header->pid, header->tid };
	pass->key.size = 0;
	ts_buffer_append(&pass->key, ids, sizeof(ids));
	ts_buffer_text(&pass->key, name);
	uint32_t number;
	struct ts_error *err;
	if ((err = ts_buffer_check(&pass->key)) ||
	    (err = ts_add_name(&pass->script->threads, ts_buffer_view(&pass->key), &number)))
		return err;
	if (number < numbers->size) {
		pass->sample.thread = numbers->data[number];
		return NULL;
	}
	err = ts_trace_add_task(pass->opening, header->pid, header->tid, TS_TEXT(""), name,
				&number);
	return err || ts_u32_vector_append(numbers, number) ? err : &ts_enomem;
}

static struct ts_error *begin_sample(struct pass *pass, const struct ts_script_header *header)
{
	struct script *script = pass->script;
	struct ts_error *err = end_sample(pass);
	if (err || ts_text_starts_with(ts_text_trim(header->rest), TS_TEXT("PERF_RECORD_")) ||
	    ts_text_starts_with(header->event, TS_TEXT("PERF_RECORD_")))
		return err;
	pass->in_sample = true;
	pass->sample = (struct ts_sample){ .time = header->time };
	pass->period = header->period;
	struct ts_text event = header->event.size ? shorten(header->event) : TS_TEXT("period");
	if ((err = ts_add_name(&script->events, event, &pass->event)) ||
	    (err = find_thread(pass, header)))
		return err;
	if (pass->opening) {
		pass->opening->profile.has_times |= header->has_time;
		err = ts_perf_values_count(&script->values, pass->event, pass->period,
					   header->time);
	}
	struct ts_script_frame frame;
	if (err || !ts_script_frame_parse(header->rest, &frame) ||
	    !(frame.module.size || ts_text_find(header->rest, TS_TEXT("[unknown]"))))
		return err;
	return add_frame(pass, &frame, false);
}

static struct ts_error *read_line(struct pass *pass, struct ts_text line, uint64_t number)
{
	struct ts_text text = ts_text_trim(line);
	struct ts_script_header header;
	struct ts_script_frame frame;
	if (!text.size)
		return end_sample(pass);
	if (line.data[0] == '#')
		return NULL;
	/* Without call chains, headers are indented too, but never with a tab. */
	bool is_indented = ts_is_blank(line.data[0]);
	if (line.data[0] != '\t' && ts_script_header_parse(text, &header) &&
	    (header.has_time || header.event.size || !is_indented))
		return begin_sample(pass, &header);
	if (pass->in_sample && is_indented)
		return ts_script_frame_parse(text, &frame) ? add_frame(pass, &frame, true)
							   : NULL; /* Such as a source line. */
	if (!ts_text_find(text, TS_TEXT("PERF_RECORD_")))
		ts_tally_add(&pass->strays, number);
	return end_sample(pass);
}

static struct ts_error *run_pass(struct pass *pass)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = pass->trace->fd };
	struct ts_error *err = NULL;
	for (struct ts_text line; !err && ts_lines_next(&lines, &line);)
		err = read_line(pass, line, lines.number);
	return ts_lines_finish(&lines, err ? err : end_sample(pass));
}

static struct ts_error *add_place(struct ts_trace *trace, struct ts_text module,
				  struct ts_text functions, struct ts_sample_frame *ret)
{
	ts_cleanup(ts_frame_vector_deinit) struct ts_frame_vector frames = { 0 };
	do {
		struct ts_text name = ts_text_next_line(&functions);
		if (!ts_frame_vector_append(&frames,
					    (struct ts_frame){ .function = { name, name } }))
			return &ts_enomem;
	} while (functions.size);
	if (!module.size && !frames.data->function.linkage.size)
		module = TS_TEXT("[unknown]");
	return ts_trace_add_place(trace, module, frames.data, frames.size, ret);
}

static struct ts_error *resolve_site(const struct script *script, struct ts_trace *trace,
				     struct ts_text key, struct ts_sample_frame *ret)
{
	struct ts_text functions = ts_text_skip(key, 1), module = ts_text_next_line(&functions);
	bool has_offsets = script->shows_offsets && !script->shows_addresses;
	if (key.data[0] == SITE_NAMED || (key.data[0] == SITE_IN_CHAIN && !has_offsets))
		return add_place(trace, module, functions, ret);
	struct ts_error *err = ts_trace_add_build(trace, module, TS_TEXT(""), &ret->module);
	if (!err)
		trace->modules.data[ret->module].locations = TS_LOCATION_FILE_OFFSET;
	return err;
}

/* A process goes by the last name of its main thread. */
static struct ts_error *name_processes(struct ts_task_vector *tasks)
{
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set pids = { 0 };
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector names = { 0 };
	for (size_t i = tasks->size; i--;) {
		const struct ts_task *task = &tasks->data[i];
		if (!task->pid || task->pid != task->tid)
			continue;
		uint32_t number = ts_pair_set_add(&pids, 0, task->pid);
		if (number == TS_NOT_FOUND ||
		    (number == names.size && !ts_u32_vector_append(&names, task->name)))
			return &ts_enomem;
	}
	ts_vector_for_each (task, tasks) {
		uint32_t number = ts_pair_set_find(&pids, 0, task->pid);
		if (number < names.size)
			task->process = names.data[number];
	}
	return NULL;
}

static struct ts_error *open_script(struct ts_trace *trace)
{
	struct script *script = trace->state = calloc(1, sizeof(*script));
	ts_cleanup(pass_deinit) struct pass pass = { script, trace, .opening = trace };
	struct ts_error *err = script ? run_pass(&pass) : &ts_enomem;
	if (err || (err = name_processes(&trace->profile.tasks)))
		return err;
	if (!script->values.samples)
		return ts_error_format(
			TS_ERROR_BAD_TRACE,
			"the text has no samples; give what `perf script` prints with "
			"its default fields, or perf.data itself");
	ts_tally_warn(pass.strays, "line", "this is no line of perf script, and is left out",
		      &trace->warnings);
	for (size_t i = 0; i < ts_string_set_size(&script->sites); i++) {
		if (!ts_sample_frame_vector_append(&script->site_frames,
						   (struct ts_sample_frame){ 0 }))
			return &ts_enomem;
		if ((err = resolve_site(script, trace, ts_string_set_get(&script->sites, i),
					ts_vector_last(&script->site_frames))))
			return err;
	}
	for (size_t i = 0; i < script->values.events.size; i++) {
		struct ts_perf_count *event = &script->values.events.data[i];
		event->name = ts_string_set_get(&script->events, i).data;
		event->is_clock = strstr(event->name, "-clock") && event->period > 1;
	}
	return ts_perf_values_choose(&script->values, trace);
}

static struct ts_error *read_script(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	ts_cleanup(pass_deinit) struct pass pass = { trace->state, trace, .sink = sink };
	return run_pass(&pass);
}

static void close_script(void *state)
{
	struct script *script = state;
	if (!script)
		return;
	ts_perf_values_deinit(&script->values);
	ts_string_set_deinit(&script->events);
	ts_string_set_deinit(&script->threads);
	ts_string_set_deinit(&script->sites);
	ts_u32_vector_deinit(&script->thread_numbers);
	ts_sample_frame_vector_deinit(&script->site_frames);
	free(script);
}

static bool is_frame_with_module(struct ts_text text)
{
	struct ts_script_frame frame;
	return ts_script_frame_parse(text, &frame) &&
	       (frame.is_inlined || ts_text_find(text, TS_TEXT(" ([")) ||
		(frame.module.size && frame.function.size) ||
		ts_text_find(text, TS_TEXT("[unknown]")));
}

/* A header, with a frame on its own line or on the next. A title may come before. */
static bool detect_script(struct ts_text head)
{
	bool follows_header = false;
	for (size_t others = 0; head.size && others < 3;) {
		struct ts_text line = ts_text_next_line(&head);
		struct ts_script_header header;
		if (follows_header && line.size && ts_is_blank(line.data[0]) &&
		    is_frame_with_module(line))
			return true;
		follows_header = ts_script_header_parse(line, &header);
		if (follows_header && header.has_time && is_frame_with_module(header.rest))
			return true;
		others += ts_text_trim(line).size && line.data[0] != '#' &&
			  !(follows_header && header.has_time);
	}
	return false;
}

const struct ts_reader ts_perf_script_reader = {
	.kind = "perfscript",
	.title = "perf script's text",
	.yields = TS_FORM_STACKS | TS_FORM_SAMPLES,
	.mixes_builds = true,
	.detect = detect_script,
	.open = open_script,
	.read = read_script,
	.close = close_script,
};
