#include "daemon/trace/dump.h"

#include <stdio.h>

#include "common/file.h"
#include "daemon/trace/mappings.h"
#include "daemon/trace/signals.h"

_Static_assert((int)TS_DUMP_REGISTERS == (int)TS_UNWIND_REGISTERS, "they are copied");
_Static_assert((int)TS_MAX_DUMP_CODE <= (int)TS_MAX_UNWIND_MAPPINGS, "each is a mapping");
_Static_assert((2 * TS_MAX_DUMP_WORDS + 4 * TS_MAX_DUMP_RANGES) * sizeof(uint64_t) <=
		       TS_MAX_UNWIND_STACK,
	       "the memory fits a request");

struct dump {
	struct ts_extract extract;
	/* The trace's numbers of the extract's modules and threads. */
	struct ts_u32_vector modules, threads;
	struct ts_sample_frame anonymous, unmapped;
};

static void close_dump(void *state)
{
	struct dump *dump = state;
	if (!dump)
		return;
	ts_extract_deinit(&dump->extract);
	ts_u32_vector_deinit(&dump->modules);
	ts_u32_vector_deinit(&dump->threads);
	free(dump);
}

static struct ts_error *read_extract(const struct ts_trace *trace, struct ts_extract *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	const size_t size = trace->size < TS_MAX_EXTRACT_SIZE ? trace->size : TS_MAX_EXTRACT_SIZE;
	if (!ts_buffer_reserve(&bytes, size + 1))
		return &ts_enomem;
	struct ts_error *err = ts_read_at(trace->fd, bytes.data, size, 0, "the dump", &bytes.size);
	return err ? err : ts_extract_decode(ts_buffer_view(&bytes), ret);
}

static struct ts_error *add_modules(struct ts_trace *trace, struct dump *dump)
{
	const struct ts_extract *extract = &dump->extract;
	ts_vector_for_each (dumped, &extract->modules) {
		const struct ts_text name = ts_string_set_get(&extract->texts, dumped->name);
		uint32_t number;
		struct ts_error *err = ts_trace_add_build(
			trace, name, ts_string_set_get(&extract->texts, dumped->build_id), &number);
		if (err || !ts_u32_vector_append(&dump->modules, number))
			return err ? err : &ts_enomem;
		struct ts_trace_module *module = &trace->modules.data[number];
		module->locations = TS_LOCATION_LOAD_OFFSET;
		module->code_size = dumped->code_size;
		if (ts_text_equal(name, TS_TEXT(TS_VDSO_MODULE)))
			module->image = ts_buffer_view(&extract->vdso);
	}
	return NULL;
}

static struct ts_error *add_threads(struct ts_trace *trace, struct dump *dump)
{
	const struct ts_extract *extract = &dump->extract;
	ts_vector_for_each (thread, &extract->threads) {
		uint32_t number;
		struct ts_error *err = ts_trace_add_task(
			trace, extract->pid, thread->tid,
			ts_string_set_get(&extract->texts, extract->name),
			ts_string_set_get(&extract->texts, thread->name), &number);
		if (err || !ts_u32_vector_append(&dump->threads, number))
			return err ? err : &ts_enomem;
	}
	trace->saved_stacks = extract->threads.size;
	if ((trace->crash.has_stack = ts_signal_is_crash(extract->signal.number)))
		snprintf(trace->crash.cause, sizeof(trace->crash.cause), "%s",
			 ts_signal_name(extract->signal.number));
	return NULL;
}

static struct ts_error *open_dump(struct ts_trace *trace)
{
	static const struct ts_value values[] = { { "threads", "threads" }, { 0 } };
	struct dump *dump = trace->state = calloc(1, sizeof(*dump));
	struct ts_error *err = dump ? read_extract(trace, &dump->extract) : &ts_enomem;
	if (err || (err = add_modules(trace, dump)) || (err = add_threads(trace, dump)) ||
	    (err = ts_trace_add_unknown(trace, TS_TEXT("[anonymous]"), &dump->anonymous)) ||
	    (err = ts_trace_add_unknown(trace, TS_TEXT(TS_UNMAPPED_CODE), &dump->unmapped)))
		return err;
	trace->values = values;
	if (dump->extract.is_cut)
		ts_warn(&trace->warnings,
			"the %s is cut short, so it may lack stacks and build-ids; copy it again%s",
			trace->reader->kind,
			dump->extract.kind == TS_DUMP_CORE
				? ", or raise the limit on its size (ulimit -c)"
				: "");
	return NULL;
}

static bool list_mappings(const struct dump *dump, struct ts_unwind_mapping_vector *mappings)
{
	ts_vector_for_each (code, &dump->extract.code) {
		struct ts_unwind_mapping mapping = { code->start, code->end,
						     .module = TS_NO_MODULE };
		if (code->module != TS_ANONYMOUS_CODE) {
			mapping.module = dump->modules.data[code->module];
			mapping.location =
				code->start - dump->extract.modules.data[code->module].base;
		}
		if (!ts_unwind_mapping_vector_append(mappings, mapping))
			return false;
	}
	return true;
}

static void write_memory(const struct ts_extract *extract, struct ts_buffer *out)
{
	const struct ts_unwind_memory counts = { extract->stacks.size, extract->words.size,
						 extract->signal_frames.size };
	ts_buffer_append(out, &counts, sizeof(counts));
	ts_buffer_append(out, extract->stacks.data,
			 counts.range_count * sizeof(struct ts_dump_range));
	ts_buffer_append(out, extract->words.data, counts.word_count * sizeof(struct ts_dump_word));
	ts_buffer_append(out, extract->signal_frames.data,
			 counts.signal_frame_count * sizeof(uint64_t));
}

static struct ts_error *read_saved_stacks(const struct ts_trace *trace, struct ts_stack_sink *sink)
{
	const struct dump *dump = trace->state;
	const struct ts_extract *extract = &dump->extract;
	ts_cleanup(
		ts_unwind_mapping_vector_deinit) struct ts_unwind_mapping_vector mappings = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer memory = { 0 };
	write_memory(extract, &memory);
	if (memory.failed || !list_mappings(dump, &mappings))
		return &ts_enomem;
	struct ts_unwind_request request = { .machine = extract->machine,
					     .is_of_dump = true,
					     .mapping_count = mappings.size,
					     .stack_size = memory.size,
					     .known = UINT32_MAX };
	ts_vector_for_each (thread, &extract->threads) {
		request.address = thread->pc;
		memcpy(request.registers, thread->registers, sizeof(request.registers));
		struct ts_error *err =
			sink->consume(sink->context, &request, mappings.data, memory.data);
		if (err)
			return err;
		request.mapping_count = TS_SAME_MAPPINGS;
		request.stack_size = 0;
	}
	return NULL;
}

/* From an address at run time to a place in a module. */
static void locate(const struct dump *dump, struct ts_sample_frame *frame)
{
	const struct ts_dump_code *code =
		ts_extract_find_code(&dump->extract, frame->location - frame->is_return_address);
	if (code && code->module != TS_ANONYMOUS_CODE) {
		frame->module = dump->modules.data[code->module];
		frame->location -= dump->extract.modules.data[code->module].base;
		return;
	}
	frame->module = TS_NO_MODULE;
	frame->location = (code ? dump->anonymous : dump->unmapped).location;
	frame->is_return_address = false;
}

struct ts_error *ts_read_threads(const struct ts_trace *trace, ts_thread_consumer *consume,
				 void *context)
{
	const struct dump *dump = trace->state;
	ts_cleanup(ts_unwound_stacks_deinit) struct ts_unwound_stacks unwound = { .trace = trace };
	ts_cleanup(ts_sample_frame_vector_deinit) struct ts_sample_frame_vector frames = { 0 };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector addresses = { 0 };
	struct ts_error *err = NULL;
	for (size_t i = 0; i < dump->threads.size && !err; i++) {
		struct ts_thread_stack stack = { dump->threads.data[i],
						 .unwound = { .frame_count = 1,
							      .end = TS_UNWIND_NO_PROGRAM,
							      .module = TS_NO_MODULE } };
		const struct ts_sample_frame first = { .location =
							       dump->extract.threads.data[i].pc };
		frames.size = 0;
		if (trace->is_unwound)
			err = ts_unwound_stacks_next(&unwound, &frames, &stack.unwound);
		else if (!ts_sample_frame_vector_append(&frames, first))
			err = &ts_enomem;
		if (err || !ts_u64_vector_reserve(&addresses, frames.size + 1))
			return err ? err : &ts_enomem;
		for (size_t j = 0; j < frames.size; j++) {
			addresses.data[j] = frames.data[j].location;
			locate(dump, &frames.data[j]);
		}
		stack.frames = frames.data;
		stack.addresses = addresses.data;
		if (ts_wants_sample(trace, stack.thread, 0))
			err = consume(context, &stack);
	}
	return err;
}

const struct ts_dump_signal *ts_signal_of(const struct ts_trace *trace)
{
	return &((const struct dump *)trace->state)->extract.signal;
}

struct sampler {
	const struct ts_trace *trace;
	struct ts_event_sink *sink;
	struct ts_sample_frame_vector frames;
};

/* What is omitted in the middle of a stack shows as a cut too. */
static struct ts_error *put_thread(void *context, const struct ts_thread_stack *stack)
{
	struct sampler *sampler = context;
	const size_t count = stack->unwound.frame_count;
	struct ts_sample_frame_vector *frames = &sampler->frames;
	frames->size = 0;
	if (!ts_sample_frame_vector_reserve(frames, count + 1))
		return &ts_enomem;
	for (size_t i = 0; i < count; i++) {
		if (stack->unwound.omitted && i + TS_OUTERMOST_FRAMES == count)
			frames->data[frames->size++] =
				(struct ts_sample_frame){ TS_LOCATION_CUT, .module = TS_NO_MODULE };
		frames->data[frames->size++] = stack->frames[i];
	}
	const struct ts_sample sample = { frames->data, frames->size, &(const uint64_t){ 1 },
					  .thread = stack->thread,
					  .is_cut = stack->unwound.end != TS_UNWIND_COMPLETE };
	return ts_put_sample(sampler->trace, sampler->sink, &sample);
}

static struct ts_error *read_dump(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	struct sampler sampler = { trace, .sink = sink };
	struct ts_error *err = ts_read_threads(trace, put_thread, &sampler);
	ts_sample_frame_vector_deinit(&sampler.frames);
	return err;
}

static bool is_of_core(struct ts_text head)
{
	return ts_extract_kind(head) == TS_DUMP_CORE;
}

static bool is_of_minidump(struct ts_text head)
{
	return ts_extract_kind(head) == TS_DUMP_MINIDUMP;
}

#define DUMP_READER(kind_, title_, detect_)                                                        \
	{ .kind = (kind_),                                                                         \
	  .title = (title_),                                                                       \
	  .yields = TS_FORM_STACKS | TS_FORM_SAMPLES | TS_FORM_THREADS,                            \
	  .mixes_builds = true,                                                                    \
	  .detect = (detect_),                                                                     \
	  .open = open_dump,                                                                       \
	  .read = read_dump,                                                                       \
	  .read_saved_stacks = read_saved_stacks,                                                  \
	  .close = close_dump }

const struct ts_reader ts_core_reader = DUMP_READER("core", "core dump", is_of_core);
const struct ts_reader ts_minidump_reader = DUMP_READER("minidump", "minidump", is_of_minidump);
