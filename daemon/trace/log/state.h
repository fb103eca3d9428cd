/** @file
 * What the lines of a log so far mean for the next, apart from markup: the stack that is open, its
 * title, and the modules that the report has listed. A zeroed state is that of the first line. */
#ifndef TS_LOG_STATE_H
#define TS_LOG_STATE_H

#include "daemon/trace/log/log.h"

/** A module that a report lists apart from its frames. */
struct ts_listed_module {
	enum ts_log_style style; /* Of the frames that refer to it. */
	uint64_t start, size;	 /* In the process. 0 if they are not given. */
	char *path, *build_id;	 /* Either may be empty. */
};
TS_DEFINE_VECTOR(ts_listed_module_vector, struct ts_listed_module)

enum ts_log_title {
	TS_TITLE_NONE,
	TS_TITLE_BACKTRACE,
	TS_TITLE_NATIVE_FRAMES, /* The JVM's. */
};

struct ts_log_state {
	/* Of the last frame in a stack: */
	enum ts_log_style style;
	uint64_t number;
	bool has_number, leads;
	bool is_titled; /* Its stack stands under a title. */
	uint64_t pc;	/* What led its stack, or 0. */

	enum ts_log_title title; /* If one has come since. */
	/** Lines since that frame or title, up to 2, and its place among the escaped lines. */
	uint64_t distance, inner_line;
	bool expects_pc; /* Redis has written "EIP:", and not yet the frame below it. */
	bool has_shards; /* So its bare addresses are Seastar's. */
	struct ts_listed_module_vector modules;
	bool has_changed; /* Set by all but frames. */

	/* The rest does not pass from piece to piece. */
	uint64_t serial;
	uint32_t present_inner_line;
	enum ts_log_style in_line;   /* Of the frame before, in the same stretch of a line. */
	struct ts_text following;    /* The text after the line, as far as it has been read. */
	struct ts_string_set *paths; /* If not NULL, gets those that the log mentions. */
};

void ts_log_state_deinit(struct ts_log_state *state);

/** Call this for each line, and once for any run of lines that is skipped. */
static inline void ts_log_next_line(struct ts_log_state *state)
{
	state->distance += state->distance < 2;
}

/** Whether the present line comes right after the last frame or title. */
bool ts_log_is_adjacent(const struct ts_log_state *state);
/** Whether @p frame stands in a stack under a title such as "Backtrace:". */
bool ts_log_is_titled(const struct ts_log_state *state, const struct ts_log_frame *frame);

/** Settle the frame's place in its stack, and whether it is a return address. */
void ts_log_follow_frame(struct ts_log_state *state, struct ts_log_frame *frame);
/** Note what a line without frames says. */
ts_must_check struct ts_error *ts_log_follow_text(struct ts_log_state *state, struct ts_text line);

/** Past 1,024 of them, no more are kept. */
ts_must_check struct ts_error *ts_log_list_module(struct ts_log_state *state,
						  struct ts_listed_module place,
						  struct ts_text path, struct ts_text build_id);
void ts_log_forget_modules(struct ts_log_state *state, enum ts_log_style style);

/** Append words, each with a blank after it. */
void ts_log_state_write(const struct ts_log_state *state, struct ts_buffer *out);
/** The inverse, off @p text. Clears @p is_valid_ret if that is something else. */
ts_must_check struct ts_error *ts_log_state_restore(struct ts_log_state *state,
						    struct ts_text *text, bool *is_valid_ret);

#endif
