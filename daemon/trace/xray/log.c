/* Opens an XRay log in basic, FDR or YAML form, and sums up its faults. */
#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/file.h"
#include "common/module_match.h"
#include "common/scan.h"
#include "common/timed_trace.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/xray/internal.h"
#include "daemon/trace/xray/map.h"

enum {
	FDR_MODE = 1,
	NEWEST_BASIC_VERSION = 3,
	NEWEST_FDR_VERSION = 5,
	/* A later version is recognized, so that it gets the right error. */
	HIGHEST_LIKELY_VERSION = 31,
	/* The higher bits of an id number the shared library, from 1. */
	FUNCTION_BITS = 24,
};

/* There is no magic number: only a small version and a type of 0 or 1 tell the byte order. */
static bool find_binary_header(struct ts_text head, struct ts_cursor *ret)
{
	for (int big_endian = 0; big_endian < 2; big_endian++) {
		*ret = ts_cursor_of(head);
		ret->big_endian = big_endian;
		struct ts_cursor cursor = *ret;
		uint16_t version = ts_cursor_u16(&cursor), type = ts_cursor_u16(&cursor);
		if (!cursor.failed && version && version <= HIGHEST_LIKELY_VERSION &&
		    type <= FDR_MODE)
			return true;
	}
	return false;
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
			return ts_text_find(word, TS_TEXT("header:")) ||
			       ts_text_find(word, TS_TEXT("records:"));
	}
	return false;
}

static bool detect_xray(struct ts_text head)
{
	struct ts_cursor cursor;
	return find_binary_header(head, &cursor) ||
	       (begins_as_yaml(head) && ts_text_find(head, TS_TEXT("header:")) &&
		(ts_text_find(head, TS_TEXT("cycle-frequency:")) ||
		 ts_text_find(head, TS_TEXT("records:"))));
}

static struct ts_error *read_header(struct ts_xray_state *state)
{
	char bytes[TS_XRAY_HEADER_SIZE];
	struct ts_text head = { bytes, 0 };
	struct ts_cursor cursor;
	struct ts_error *err =
		ts_read_at(state->fd, bytes, sizeof(bytes), 0, "the log", &head.size);
	state->log.read = ts_xray_read_yaml;
	if (!err && ts_text_starts_with(head, TS_TEXT(ELFMAG)))
		return ts_error_at_offset(TS_ERROR_BAD_TRACE, 0,
					  "this is a program, not an XRay log; check the order of "
					  "the files");
	/* Any other is read as text, so this names a compression that libyaml would not. */
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	if (err || !find_binary_header(head, &cursor))
		return err ? err : ts_read_head(state->fd, &text);

	struct ts_timed_trace *log = &state->log;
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
	state->log.read = log->type == FDR_MODE ? ts_xray_read_fdr : ts_xray_read_basic;
	return log->type == FDR_MODE ? ts_xray_open_fdr(state, buffer_size) : NULL;
}

static void sum_up(const struct ts_xray_state *state, struct ts_warnings *warnings)
{
	const struct ts_timed_faults *calls = &state->log.faults;
	const struct ts_xray_faults *faults = &state->faults;
	const struct {
		uint64_t count;
		const char *what;
	} kinds[] = {
		{ calls->unmatched_exits, "exits without an entry (a wrapped ring or a fork)" },
		{ calls->unwound_calls,
		  "calls without an exit, whose end is estimated (an exception)" },
		{ calls->open_calls, "calls still open at the end" },
		{ calls->steps_back,
		  "steps back in a thread's time (a fork, or processors whose clocks differ)" },
		{ calls->repeated_records, "records that a fork wrote again, counted once" },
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

extern const struct ts_reader ts_timed_reader;

static struct ts_error *add_module(struct ts_trace *trace, const char *name, uint32_t *ret)
{
	struct ts_error *err = ts_trace_add_module(trace, ts_text_of(name), ret);
	if (!err)
		trace->modules.data[*ret].locations = TS_LOCATION_XRAY_ID;
	return err;
}

/* The program comes first, even if none of its own functions ran. */
static struct ts_error *add_modules(struct ts_trace *trace, struct ts_timed_trace *log)
{
	uint32_t modules[(INT32_MAX >> FUNCTION_BITS) + 1] = { 0 };
	struct ts_error *err = add_module(trace, TS_XRAY_MODULE, &modules[0]);
	ts_vector_for_each (function, &log->functions) {
		int32_t library = function->id > 0 ? function->id >> FUNCTION_BITS : 0;
		if (err || !library)
			continue;
		if (!modules[library]) {
			char name[sizeof(TS_NUMBERED_LIBRARY "-2147483648")];
			snprintf(name, sizeof(name), TS_NUMBERED_LIBRARY "%" PRId32, library);
			err = add_module(trace, name, &modules[library]);
		}
		function->module = modules[library];
		function->location = function->id & ((1 << FUNCTION_BITS) - 1);
	}
	return err;
}

static struct ts_error *open_xray(struct ts_trace *trace)
{
	/* What `record --kind xray` writes is an XRay log to whoever names the kind. */
	char magic[sizeof(TS_TIMED_MAGIC)];
	struct ts_text head = { magic, 0 };
	struct ts_error *err =
		ts_read_at(trace->fd, magic, sizeof(magic), 0, "the log", &head.size);
	if (err)
		return err;
	if (ts_timed_reader.detect(head)) {
		trace->reader = &ts_timed_reader;
		return trace->reader->open(trace);
	}

	struct ts_xray_state *state = trace->state = calloc(1, sizeof(*state));
	if (!state)
		return &ts_enomem;
	state->fd = trace->fd;
	state->size = trace->size;
	state->log.may_lack_exits = true;
	if ((err = read_header(state)) || (err = ts_timed_open(trace, &state->log)))
		return err;
	if (state->faults.cut_reason && !state->log.record_count)
		return ts_error_at_offset(
			TS_ERROR_BAD_TRACE, state->faults.cut_at,
			"no XRay record follows the header; check that this is the right file");
	sum_up(state, &trace->warnings);
	return add_modules(trace, &state->log);
}

static void close_xray(void *argument)
{
	struct ts_xray_state *state = argument;
	if (!state)
		return;
	ts_timed_deinit(&state->log);
	ts_fdr_block_vector_deinit(&state->blocks);
	free(state);
}

const struct ts_reader ts_xray_reader = {
	.kind = "xray",
	.title = "XRay log",
	.yields = TS_FORM_TIMED | TS_FORM_STACKS | TS_FORM_CALLS,
	.detect = detect_xray,
	.open = open_xray,
	.read = ts_timed_read_events,
	.close = close_xray,
};
