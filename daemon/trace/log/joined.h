/** @file
 * Finds all frames of a line of a log, which may be many lines that were joined: by escapes, as in
 * JSON or syslog, or by any other text. */
#ifndef TS_LOG_JOINED_H
#define TS_LOG_JOINED_H

#include "daemon/trace/log/markup.h"
#include "daemon/trace/log/patterns.h"
#include "daemon/trace/log/state.h"

/** Set the first six members, which are borrowed, and zero the rest. */
struct ts_frame_finder {
	struct ts_markup *markup;
	struct ts_log_state *state;
	struct ts_frame_matcher *matcher; /* May be NULL. */
	ts_markup_consumer *consume;
	void *context;
	/** Where `consume` appends the frames, if it keeps them. Their `joint` is settled there. */
	struct ts_log_frame_vector *frames;

	struct ts_buffer unescaped[TS_MAX_ESCAPINGS];
	size_t line_size;
	bool has_inner_lines;
};

void ts_frame_finder_deinit(struct ts_frame_finder *finder);

/** Pass on the frames of @p line, in order. Their spans lie in it. Their other texts are without
 * escapes, and last until the next call. */
ts_must_check struct ts_error *ts_find_frames(struct ts_frame_finder *finder, struct ts_text line);

#endif
