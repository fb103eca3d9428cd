/** @file
 * Frames and answers as text and as JSON. */
#ifndef TS_REPORT_FRAMES_H
#define TS_REPORT_FRAMES_H

#include "common/json_writer.h"
#include "daemon/index/frame.h"

static inline struct ts_text ts_or_unknown(struct ts_text text)
{
	return text.size ? text : TS_TEXT("??");
}

/** "FILE:LINE:COLUMN" */
void ts_write_place(struct ts_buffer *out, const struct ts_frame *frame);

/** As a decimal string, since it may not fit a double. */
static inline void ts_write_u64_json(struct ts_json *json, const char *key, uint64_t value)
{
	ts_json_key(json, key);
	ts_buffer_char(json->out, '"');
	ts_buffer_decimal(json->out, value);
	ts_buffer_char(json->out, '"');
}

/** The member `frames`, and if there are none, any `reason`. */
void ts_write_frames_json(struct ts_json *json, const struct ts_frame *frames, size_t count,
			  enum ts_reason reason);

struct ts_answer_style {
	bool inlines;
	/* The rest shape text, as llvm-symbolizer's flags do. */
	bool gnu, print_address, pretty, basenames, functions;
};

/** What GNU addr2line prints after a file's name. */
static inline void ts_write_addr2line_line(struct ts_buffer *out, const struct ts_frame *frame)
{
	ts_buffer_char(out, ':');
	if (frame->line)
		ts_buffer_decimal(out, frame->line);
	else
		ts_buffer_char(out, '?');
	if (frame->line && frame->discriminator)
		ts_buffer_format(out, " (discriminator %u)", frame->discriminator);
}

/* The parts of ts_write_answer_text(). */

static inline void ts_write_address_text(struct ts_buffer *out, uint64_t address,
					 const struct ts_answer_style *style)
{
	if (style->print_address) {
		ts_buffer_hex(out, address);
		ts_buffer_string(out, style->pretty ? ": " : "\n");
	}
}

static inline void ts_write_function_text(struct ts_buffer *out, const struct ts_frame *frame,
					  bool is_caller, const struct ts_answer_style *style)
{
	if (!style->functions)
		return;
	if (style->pretty && is_caller)
		ts_buffer_string(out, " (inlined by) ");
	ts_buffer_text(out, ts_or_unknown(frame->function.demangled));
	if (style->pretty)
		ts_buffer_string(out, " at ");
	else
		ts_buffer_char(out, '\n');
}

/** The function and its place. */
void ts_write_frame_text(struct ts_buffer *out, struct ts_frame frame, bool is_caller,
			 const struct ts_answer_style *style);

/** What llvm-symbolizer prints for one address. */
void ts_write_answer_text(struct ts_buffer *out, uint64_t given_address,
			  const struct ts_answer *answer, const struct ts_answer_style *style);
/** One element of a lookup's `results`. @p address is the given one at link time. */
void ts_write_answer_json(struct ts_json *json, uint64_t given_address, uint64_t address,
			  const struct ts_answer *answer, const struct ts_answer_style *style);

#endif
