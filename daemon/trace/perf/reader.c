/* The samples of perf.data, as stacks. */
#include <linux/perf_event.h>

#include "daemon/trace/mappings.h"
#include "daemon/trace/perf/recording.h"
#include "daemon/trace/tally.h"

enum {
	DEFAULT_MAX_STACK = 127,
	REMAINDER_BATCH = 256 << 10,
};

/* One pass over the samples. */
struct pass {
	struct ts_perf_recording *recording;
	struct ts_error *(*visit)(struct pass *pass, const struct ts_perf_sample *sample);
	struct ts_trace *opening; /* In the first, which adds the modules and threads. */
	const struct ts_trace *trace;
	uint64_t position;
	struct ts_tally damaged;

	struct ts_sample_frame_vector frames;
	bool is_cut;

	struct ts_perf_stack_scanner *scanner;
	bool lacks_callers;

	struct ts_event_sink *events;
	struct ts_unwound_stacks unwound;

	struct ts_stack_sink *stacks;
	struct ts_unwind_mapping_vector mappings;
	uint64_t sent_version;
	struct ts_buffer remainder;
};

static void pass_deinit(struct pass *pass)
{
	ts_sample_frame_vector_deinit(&pass->frames);
	free(pass->scanner);
	ts_buffer_deinit(&pass->remainder);
	ts_unwound_stacks_deinit(&pass->unwound);
	ts_unwind_mapping_vector_deinit(&pass->mappings);
}

static struct ts_error *flush_remainder(struct pass *pass)
{
	struct ts_text batch = ts_buffer_view(&pass->remainder);
	pass->remainder.size = 0;
	return pass->remainder.failed ? &ts_enomem
				      : pass->stacks->keep(pass->stacks->context, batch);
}

/* The remainder has a sample without its stack's bytes. Any other record only keeps its place. */
static struct ts_error *keep_record(struct pass *pass, const struct ts_perf_record *record,
				    const struct ts_perf_sample *sample)
{
	const bool is_big = record->body.big_endian;
	const size_t zeros = sample && sample->stack_position ? sizeof(uint64_t) : 0;
	const size_t kept = zeros ? sample->stack_position : (sample != NULL) * record->body.size;
	const uint32_t type = sample ? TS_PERF_SAMPLE : TS_PERF_FINISHED_ROUND;
	const uint16_t size = sizeof(struct perf_event_header) + kept + zeros;
	const struct perf_event_header header = {
		is_big ? htobe32(type) : htole32(type),
		is_big ? htobe16(record->misc) : htole16(record->misc),
		is_big ? htobe16(size) : htole16(size),
	};
	ts_buffer_append(&pass->remainder, &header, sizeof(header));
	ts_buffer_append(&pass->remainder, record->body.data, kept);
	ts_buffer_repeat(&pass->remainder, 0, zeros);
	return pass->remainder.size < REMAINDER_BATCH ? NULL : flush_remainder(pass);
}

static struct ts_error *visit_record(void *context, struct ts_perf_record *record)
{
	struct pass *pass = context;
	struct ts_perf_sample sample;
	bool is_sample = record->type == TS_PERF_SAMPLE;
	pass->position++;
	if (is_sample &&
	    !(is_sample = ts_perf_sample_parse(&pass->recording->events, record, &sample)))
		ts_tally_add(&pass->damaged, record->offset);
	struct ts_error *err =
		pass->stacks ? keep_record(pass, record, is_sample ? &sample : NULL) : NULL;
	if (err || !is_sample)
		return err;
	if (!pass->recording->has_times)
		sample.time = pass->position;
	return pass->visit(pass, &sample);
}

static struct ts_error *run_pass(struct pass *pass)
{
	const struct ts_trace *trace = pass->trace;
	struct ts_perf_file file = pass->recording->file;
	struct ts_perf_extent remainder = { 0, trace->remainder_size };
	if (trace->is_unwound) {
		file.fd = trace->remainder_fd;
		file.records = (struct ts_perf_extent_vector){ &remainder, 1, 1 };
	}
	return ts_perf_file_walk(&file, visit_record, pass, NULL);
}

static struct ts_error *add_frame(struct pass *pass, struct ts_sample_frame frame)
{
	return ts_sample_frame_vector_append(&pass->frames, frame) ? NULL : &ts_enomem;
}

/* Code without frame pointers leaves garbage in a user's chain, and all that follows is garbage
 * too. The kernel's own is sound, but passes through code that perf does not list. */
static struct ts_error *add_address(struct pass *pass, const struct ts_perf_sample *sample,
				    enum ts_perf_mode mode, uint64_t address,
				    bool is_return_address)
{
	struct ts_perf_recording *recording = pass->recording;
	const struct ts_perf_space *space;
	if (mode != TS_PERF_KERNEL && mode != TS_PERF_USER)
		return is_return_address ? NULL : add_frame(pass, recording->unknown);
	struct ts_error *err = ts_perf_space_at(recording->processes,
						mode == TS_PERF_USER ? sample->pid : TS_KERNEL_PID,
						sample->time, &space);
	if (err)
		return err;
	const struct ts_perf_mapping *mapping =
		ts_perf_space_find(space, address - is_return_address);
	if (!mapping) {
		pass->is_cut = mode == TS_PERF_USER && is_return_address;
		return pass->is_cut ? NULL : add_frame(pass, recording->unknown);
	}
	const struct ts_perf_code *code = &recording->files.all.data[mapping->code];
	if (!code->is_used && pass->opening &&
	    (err = ts_perf_files_use(&recording->files, mapping->code, pass->opening)))
		return err;
	struct ts_sample_frame frame = code->is_used ? code->frame : recording->unknown;
	if (frame.module != TS_NO_MODULE) {
		frame.location = address - mapping->start + mapping->location;
		frame.is_return_address = is_return_address;
	}
	return add_frame(pass, frame);
}

static enum ts_perf_mode mode_of_marker(uint64_t marker)
{
	if (marker == PERF_CONTEXT_KERNEL)
		return TS_PERF_KERNEL;
	return marker == PERF_CONTEXT_USER ? TS_PERF_USER : TS_PERF_MODE_MASK;
}

/* With @p has_saved_stack, only the kernel's part. */
static struct ts_error *add_chain(struct pass *pass, const struct ts_perf_sample *sample,
				  bool has_saved_stack)
{
	const struct ts_perf_event *event = &pass->recording->events.all.data[sample->event];
	struct ts_cursor chain = sample->chain;
	enum ts_perf_mode mode = sample->mode;
	size_t depth = 0, depth_in_mode = 0;
	struct ts_error *err = NULL;
	pass->frames.size = 0;
	pass->is_cut = false;
	while (ts_cursor_left(&chain) && !err && !pass->is_cut) {
		uint64_t address = ts_cursor_u64(&chain);
		if (address < PERF_CONTEXT_MAX) {
			if (mode == TS_PERF_USER && has_saved_stack)
				break;
			err = add_address(pass, sample, mode, address, depth_in_mode++);
			depth++;
		} else {
			/* No marker follows a user's frames, or the user's part lies elsewhere. */
			pass->is_cut = mode == TS_PERF_USER && depth_in_mode;
			mode = mode_of_marker(address);
			pass->is_cut |= mode == TS_PERF_MODE_MASK && depth;
			depth_in_mode = 0;
		}
	}
	pass->is_cut |= depth >= (event->max_stack ? event->max_stack : DEFAULT_MAX_STACK);
	if (err || depth || (has_saved_stack && sample->mode == TS_PERF_USER))
		return err;
	return add_address(pass, sample, sample->mode, sample->address, false);
}

/* It was meant to have callers, in a form that is not read: a branch stack, or the saved stack of
 * another machine or of a 32-bit program. */
static bool lacks_callers(const struct pass *pass, const struct ts_perf_sample *sample)
{
	return sample->mode == TS_PERF_USER &&
	       pass->recording->events.all.data[sample->event].omits_user_chain;
}

static struct ts_error *survey_sample(struct pass *pass, const struct ts_perf_sample *sample)
{
	struct ts_perf_recording *recording = pass->recording;
	struct ts_unwind_request request;
	bool has_saved_stack = ts_perf_unwind_request(recording, sample, &request);
	const struct ts_perf_space *space;
	uint32_t thread;
	struct ts_error *err;
	pass->lacks_callers |= !has_saved_stack && lacks_callers(pass, sample);
	if ((err = ts_perf_values_count(&recording->values, sample->event, sample->period,
					sample->time)) ||
	    (err = ts_perf_thread_at(recording->processes, sample->pid, sample->tid, sample->time,
				     pass->opening, &thread)) ||
	    (err = add_chain(pass, sample, has_saved_stack)) || !has_saved_stack ||
	    (err = add_address(pass, sample, TS_PERF_USER, request.address, false)) ||
	    (err = ts_perf_space_at(recording->processes, sample->pid, sample->time, &space)))
		return err;
	pass->opening->saved_stacks++;
	return ts_perf_scan_stack(pass->scanner, pass->opening, space, sample);
}

static struct ts_error *open_recording(struct ts_trace *trace)
{
	struct ts_perf_recording *recording = trace->state = calloc(1, sizeof(*recording));
	ts_cleanup(pass_deinit) struct pass pass = { recording, survey_sample, trace, trace,
						     .scanner = calloc(1, sizeof(*pass.scanner)) };
	if (!recording || !pass.scanner)
		return &ts_enomem;
	struct ts_error *err = ts_perf_read_metadata(recording, trace);
	if (err || (err = ts_trace_add_unknown(trace, TS_TEXT(""), &recording->unknown)) ||
	    (err = run_pass(&pass)))
		return err;
	ts_tally_warn(pass.damaged, "offset", "a damaged sample is left out", &trace->warnings);
	if (pass.lacks_callers)
		ts_warn(&trace->warnings,
			"some stacks are cut after one frame, since only those of x86-64 and "
			"AArch64 programs are unwound; record with --call-graph fp");
	trace->profile.has_times = recording->has_times;
	for (size_t i = 0; i < recording->values.events.size; i++) {
		recording->values.events.data[i].name = recording->events.all.data[i].name;
		recording->values.events.data[i].is_clock = recording->events.all.data[i].is_clock;
	}
	return ts_perf_values_choose(&recording->values, trace);
}

static struct ts_error *add_unwound(struct pass *pass, const struct ts_perf_sample *sample,
				    const struct ts_unwind_request *request)
{
	struct ts_unwound_stack stack = { .end = TS_UNWIND_NO_PROGRAM };
	struct ts_error *err = NULL;
	if (pass->trace->is_unwound)
		err = ts_unwound_stacks_next(&pass->unwound, &pass->frames, &stack);
	/* While a process execs, the kernel still has the registers of the program before. */
	if (!err && !stack.frame_count && (!pass->frames.size || !pass->trace->is_unwound))
		err = add_address(pass, sample, TS_PERF_USER, request->address, false);
	pass->is_cut = stack.end != TS_UNWIND_COMPLETE;
	return err;
}

static struct ts_error *put_sample(struct pass *pass, const struct ts_perf_sample *sample)
{
	struct ts_perf_recording *recording = pass->recording;
	struct ts_unwind_request request;
	bool has_saved_stack = ts_perf_unwind_request(recording, sample, &request);
	struct ts_sample stack = { .time = sample->time };
	struct ts_error *err;
	if ((err = ts_perf_thread_at(recording->processes, sample->pid, sample->tid, sample->time,
				     NULL, &stack.thread)) ||
	    (err = add_chain(pass, sample, has_saved_stack)) ||
	    (has_saved_stack && (err = add_unwound(pass, sample, &request))))
		return err;
	stack.frames = pass->frames.data;
	stack.count = pass->frames.size;
	stack.is_cut = pass->is_cut || (!has_saved_stack && lacks_callers(pass, sample));
	return ts_perf_put_sample(&recording->values, pass->trace, pass->events, stack,
				  sample->event, sample->period);
}

static struct ts_error *read_recording(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	ts_cleanup(pass_deinit) struct pass pass = { trace->state, put_sample, .trace = trace,
						     .events = sink, .unwound.trace = trace };
	return run_pass(&pass);
}

static struct ts_error *list_mappings(struct pass *pass, const struct ts_perf_space *space)
{
	pass->mappings.size = 0;
	pass->sent_version = space->version;
	ts_vector_for_each (mapping, &space->mappings) {
		const struct ts_perf_code *code = &pass->recording->files.all.data[mapping->code];
		struct ts_unwind_mapping listed = { mapping->start, mapping->end, mapping->location,
						    code->frame.module };
		if (code->is_used && listed.module != TS_NO_MODULE &&
		    !ts_unwind_mapping_vector_append(&pass->mappings, listed))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *put_saved_stack(struct pass *pass, const struct ts_perf_sample *sample)
{
	struct ts_unwind_request request;
	const struct ts_perf_space *space;
	if (!ts_perf_unwind_request(pass->recording, sample, &request))
		return NULL;
	struct ts_error *err =
		ts_perf_space_at(pass->recording->processes, sample->pid, sample->time, &space);
	bool is_same = space->version == pass->sent_version;
	if (err || (!is_same && (err = list_mappings(pass, space))))
		return err;
	request.mapping_count = is_same ? TS_SAME_MAPPINGS : pass->mappings.size;
	return pass->stacks->consume(pass->stacks->context, &request, pass->mappings.data,
				     sample->stack.data);
}

static struct ts_error *read_saved_stacks(const struct ts_trace *trace, struct ts_stack_sink *sink)
{
	ts_cleanup(pass_deinit) struct pass pass = { trace->state, put_saved_stack, .trace = trace,
						     .stacks = sink };
	struct ts_error *err = run_pass(&pass);
	return err ? err : flush_remainder(&pass);
}

static void close_recording(void *state)
{
	struct ts_perf_recording *recording = state;
	if (!recording)
		return;
	ts_perf_file_deinit(&recording->file);
	ts_perf_events_deinit(&recording->events);
	ts_perf_files_deinit(&recording->files);
	ts_perf_processes_destroy(recording->processes);
	ts_perf_values_deinit(&recording->values);
	free(recording);
}

const struct ts_reader ts_perf_reader = {
	.kind = "perf",
	.title = "perf recording",
	.yields = TS_FORM_STACKS | TS_FORM_SAMPLES,
	.mixes_builds = true,
	.detect = ts_is_perf_file,
	.open = open_recording,
	.read = read_recording,
	.read_saved_stacks = read_saved_stacks,
	.close = close_recording,
};
