/* Opens an XRay log of any form, sums up its faults, and gives its calls as a trace's events. */
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/file.h"
#include "daemon/trace/xray/internal.h"

enum {
	FDR_MODE = 1,
	NEWEST_BASIC_VERSION = 3,
	NEWEST_FDR_VERSION = 5,
	/* A later version is recognized, so that it gets the right error. */
	HIGHEST_LIKELY_VERSION = 31,
	SMALL_ID_LIMIT = 1 << 20,
};

const struct ts_xray_log *ts_xray_log_of(const struct ts_trace *trace)
{
	return trace->format == &ts_xray_format ? &((const struct ts_xray_state *)trace->state)->log
						: NULL;
}

struct ts_error *ts_xray_number_thread(struct ts_xray_state *state, uint32_t pid, uint32_t tid,
				       uint32_t *ret)
{
	struct ts_xray_thread_vector *threads = &state->log.threads;
	if ((*ret = ts_pair_set_add(&state->thread_numbers, pid, tid)) < threads->size)
		return NULL;
	if (*ret == TS_MAX_TRACE_THREADS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the log has more than %d threads; check that it is whole",
				       TS_MAX_TRACE_THREADS);
	struct ts_xray_thread thread = { pid, tid };
	return *ret != TS_NOT_FOUND && ts_xray_thread_vector_append(threads, thread) ? NULL
										     : &ts_enomem;
}

struct ts_error *ts_xray_number_by_hash(struct ts_xray_state *state, int32_t id, uint32_t *ret)
{
	struct ts_xray_function_vector *functions = &state->log.functions;
	struct ts_u32_vector *small = &state->small_function_numbers;
	if ((*ret = ts_pair_set_add(&state->function_numbers, 0, (uint32_t)id)) < functions->size)
		return NULL;
	if (*ret == TS_XRAY_MAX_FUNCTIONS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the log has more than %d functions; check that it is whole",
				       TS_XRAY_MAX_FUNCTIONS);
	if (*ret == TS_NOT_FOUND ||
	    !ts_xray_function_vector_append(functions, (struct ts_xray_function){ .id = id }))
		return &ts_enomem;
	if ((uint32_t)id >= SMALL_ID_LIMIT)
		return NULL;
	while (small->size <= (uint32_t)id)
		if (!ts_u32_vector_append(small, 0))
			return &ts_enomem;
	small->data[id] = *ret + 1;
	return NULL;
}

/* There is no magic number: only a small version and a type of 0 or 1 tell the byte order. */
static bool find_binary_header(struct ts_text head, struct ts_cursor *ret)
{
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		*ret = (struct ts_cursor){ .data = (const unsigned char *)head.data,
					   .size = head.size,
					   .big_endian = big_endian };
		struct ts_cursor cursor = *ret;
		uint16_t version = ts_cursor_u16(&cursor), type = ts_cursor_u16(&cursor);
		if (!cursor.failed && version && version <= HIGHEST_LIKELY_VERSION &&
		    type <= FDR_MODE)
			return true;
	}
	return false;
}

static bool holds(struct ts_text head, const char *words)
{
	return head.size && memmem(head.data, head.size, words, strlen(words));
}

/* Whether the first line after YAML's comments and marks begins one of the log's two members. */
static bool begins_as_yaml(struct ts_text head)
{
	while (head.size) {
		struct ts_text line = ts_text_next_line(&head), word;
		while (ts_text_equal(word = ts_text_next_word(&line), TS_TEXT("---")) ||
		       ts_text_equal(word, TS_TEXT("{")))
			continue;
		if (word.size && *word.data != '#' && *word.data != '%')
			return holds(word, "header:") || holds(word, "records:");
	}
	return false;
}

static bool detect_xray(struct ts_text head)
{
	struct ts_cursor cursor;
	return find_binary_header(head, &cursor) ||
	       (begins_as_yaml(head) && holds(head, "header:") &&
		(holds(head, "cycle-frequency:") || holds(head, "records:")));
}

static struct ts_error *read_header(struct ts_xray_state *state)
{
	char bytes[TS_XRAY_HEADER_SIZE];
	struct ts_text head = { bytes, 0 };
	struct ts_cursor cursor;
	struct ts_error *err =
		ts_read_at(state->fd, bytes, sizeof(bytes), 0, "the log", &head.size);
	state->read = ts_xray_read_yaml;
	if (!err && ts_text_starts_with(head, TS_TEXT(ELFMAG)))
		return ts_error_at_offset(TS_ERROR_BAD_TRACE, 0,
					  "this is a program, not an XRay log; check the order of "
					  "the files");
	if (err || !find_binary_header(head, &cursor))
		return err;

	struct ts_xray_log *log = &state->log;
	state->big_endian = cursor.big_endian;
	log->version = ts_cursor_u16(&cursor);
	log->type = ts_cursor_u16(&cursor);
	uint32_t flags = ts_cursor_u32(&cursor);
	log->constant_tsc = flags & 1;
	log->nonstop_tsc = flags & 2;
	log->ticks_per_second = ts_cursor_u64(&cursor);
	uint64_t buffer_size = ts_cursor_u64(&cursor);
	if (head.size < sizeof(bytes))
		return ts_error_at_offset(TS_ERROR_BAD_TRACE, head.size,
					  "the XRay log ends inside its header; record it again");
	int newest = log->type == FDR_MODE ? NEWEST_FDR_VERSION : NEWEST_BASIC_VERSION;
	if (log->version > newest)
		return ts_error_at_offset(TS_ERROR_BAD_TRACE, 0,
					  "the XRay log has version %d, and this tracesym reads up "
					  "to %d in that mode; upgrade it",
					  log->version, newest);
	state->read = log->type == FDR_MODE ? ts_xray_read_fdr : ts_xray_read_basic;
	return log->type == FDR_MODE ? ts_xray_open_fdr(state, buffer_size) : NULL;
}

static struct ts_error *survey_record(void *context, const struct ts_xray_record *record)
{
	struct ts_xray_log *log = context;
	if (!log->record_count++ || record->ticks < log->first_ticks)
		log->first_ticks = record->ticks;
	if (record->ticks > log->last_ticks)
		log->last_ticks = record->ticks;
	if (record->kind < TS_XRAY_CUSTOM_EVENT)
		log->functions.data[record->function].kinds |= 1U << record->kind;
	return NULL;
}

static void sum_up(const struct ts_xray_faults *faults, struct ts_warnings *warnings)
{
	const struct {
		uint64_t count;
		const char *what;
	} kinds[] = {
		{ faults->unmatched_exits, "exits without an entry (a wrapped ring or a fork)" },
		{ faults->unwound_calls,
		  "calls without an exit, ended with their caller (an exception)" },
		{ faults->open_calls, "calls still open at the end" },
		{ faults->steps_back,
		  "steps back in a thread's time (a fork, or processors whose clocks differ)" },
		{ faults->repeated_records, "records that a fork wrote again, counted once" },
		{ faults->stray_arguments, "arguments without a call" },
		{ faults->short_buffers, "buffers whose last records are lost" },
		{ faults->lost_buffers, "buffers lost to damage" },
		{ faults->repeated_buffers,
		  "buffers lost because their thread was idle when the log was flushed" },
	};
	if (faults->cut_at)
		ts_warn(warnings,
			"the log is cut at offset %" PRIu64
			" (%s); the records before that are read",
			faults->cut_at,
			faults->cut_reason ? faults->cut_reason : "the file ends early");
	ts_cleanup(ts_buffer_deinit) struct ts_buffer summary = { 0 };
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		if (kinds[i].count)
			ts_buffer_format(&summary, "%s%s: %" PRIu64, summary.size ? "; " : "",
					 kinds[i].what, kinds[i].count);
	if (summary.size)
		ts_warn(warnings, "%.*s", TS_TEXT_ARGS(ts_buffer_view(&summary)));
}

static struct ts_error *name_module_and_threads(struct ts_trace *trace,
						const struct ts_xray_log *log)
{
	uint32_t number;
	struct ts_error *err = ts_trace_add_module(trace, TS_TEXT(TS_XRAY_MODULE), &number);
	if (!err)
		trace->modules.data[number].locations = TS_LOCATION_XRAY_ID;
	for (size_t i = 0; i < log->threads.size && !err; i++) {
		char label[32];
		snprintf(label, sizeof(label), "%" PRIu32 ":%" PRIu32, log->threads.data[i].pid,
			 log->threads.data[i].tid);
		err = ts_trace_add_thread(trace, ts_text_of(label), &number);
	}
	return err;
}

static struct ts_error *open_xray(struct ts_trace *trace)
{
	static const struct ts_xray_visitor surveyor = { .record = survey_record };
	struct ts_xray_state *state = trace->state = calloc(1, sizeof(*state));
	if (!state)
		return &ts_enomem;
	state->fd = trace->fd;
	state->size = trace->size;
	struct ts_error *err;
	if ((err = read_header(state)) ||
	    (err = ts_xray_walk(trace, TS_XRAY_UNCUT, &surveyor, &state->log)))
		return err;
	if (state->faults.cut_reason && !state->log.record_count)
		return ts_error_at_offset(
			TS_ERROR_BAD_TRACE, state->faults.cut_at,
			"no XRay record follows the header; check that this is the right file");
	state->is_surveyed = true;
	sum_up(&state->faults, &trace->warnings);
	return name_module_and_threads(trace, &state->log);
}

struct feed {
	const struct ts_xray_log *log;
	struct ts_event_sink *sink;
};

static struct ts_error *put_event(const struct feed *feed, const struct ts_xray_call *call,
				  enum ts_event_kind kind)
{
	const struct ts_xray_frame *frame = &call->stack[call->depth - 1];
	struct ts_event event = { .location =
					  (uint32_t)feed->log->functions.data[frame->function].id,
				  .time = kind == TS_EVENT_EXIT ? call->exited : frame->entered,
				  .thread = call->thread,
				  .depth = call->depth,
				  .kind = kind };
	return ts_event_sink_put(feed->sink, event);
}

static struct ts_error *put_entry(void *context, const struct ts_xray_call *call)
{
	return put_event(context, call, TS_EVENT_ENTER);
}

static struct ts_error *put_exit(void *context, const struct ts_xray_call *call)
{
	return put_event(context, call, TS_EVENT_EXIT);
}

static struct ts_error *read_xray(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	static const struct ts_xray_visitor feeder = { .enter = put_entry, .exit = put_exit };
	return ts_xray_walk(trace, TS_XRAY_UNCUT, &feeder,
			    &(struct feed){ ts_xray_log_of(trace), sink });
}

static void close_xray(void *argument)
{
	struct ts_xray_state *state = argument;
	if (!state)
		return;
	ts_xray_thread_vector_deinit(&state->log.threads);
	ts_xray_function_vector_deinit(&state->log.functions);
	ts_pair_set_deinit(&state->thread_numbers);
	ts_pair_set_deinit(&state->function_numbers);
	ts_u32_vector_deinit(&state->small_function_numbers);
	ts_fdr_block_vector_deinit(&state->blocks);
	free(state);
}

const struct ts_trace_format ts_xray_format = {
	.kind = "xray",
	.detect = detect_xray,
	.open = open_xray,
	.read = read_xray,
	.close = close_xray,
};
