/** @file
 * Crash logs: any text, in which some lines hold frames. See docs/crash-logs.md.
 *
 * A log yields lines and no events. Its modules are those that frames use; two may have one name,
 * with different build-ids. A *piece* is a stretch of a log that is still being written, after one
 * line of context, which says what the earlier pieces left behind. */
#ifndef TS_LOG_READER_H
#define TS_LOG_READER_H

#include "common/escapes.h"
#include "daemon/index/frame.h"
#include "daemon/trace/log/shapes.h"
#include "daemon/trace/trace.h"

/** How a frame stands in its line, and so how its inlined frames are to follow it. */
struct ts_log_joint {
	/** Between two of them come `after`, `separator` and `before`, escaped like the frame. If
	 * `separator` is empty, each gets a line of the log, and the others are as the log has
	 * them. */
	struct ts_text before, after, separator;
	uint32_t line; /* Among the escaped lines of its string, from 0. */
	uint8_t depth;
	enum ts_escaping escapings[TS_MAX_ESCAPINGS]; /* The outermost first. */
};

/** Its texts are borrowed until the next line. */
struct ts_log_frame {
	enum ts_log_style style;
	enum ts_log_rule rule; /* These two are its shape's, but for a variant. */
	enum ts_log_origin origin;
	struct ts_text span; /* The part of the line that is rewritten. */
	struct ts_log_joint joint;
	uint64_t number;
	uint64_t serial; /* Counts all frames of the log. */
	/** Of the span: what stands between the number and the name, and what follows the name. */
	struct ts_text lead, tail;
	struct ts_text function, place; /* What the log itself says. May be empty. */
	uint64_t function_offset;	/* Of Android's "(function+offset)". */

	uint32_t module; /* May be TS_NO_MODULE. */
	/* Only for the reader: */
	struct ts_text path, build_id;
	struct ts_text extent;	   /* All of the frame, if that is more than the span. */
	uint64_t container_offset; /* Of the ELF file in an APK. */
	bool is_in_kernel_module;  /* So `path` lacks its suffix. */

	uint64_t address; /* Counted from `origin`. */
	struct ts_text symbol;
	uint64_t size;		  /* Of the symbol or the mapping, if the log gives it. */
	uint64_t runtime_address; /* 0 if the log does not give it. */
	uint8_t step;		  /* How far its writer has stepped back, if that is known. */
	bool is_return_address;
	bool is_pc; /* The log says that it is the instruction that ran. */
	/** A `bt` that only lacks a suffix, and is spelled as sanitizers spell theirs. */
	bool may_be_adjusted;
	bool is_ambiguous; /* It has no module, since processes map its address differently. */
	bool is_finished;  /* It has no module, since it has all that an answer could give. */
	bool is_doubtful;  /* Other text looks like it, so only the binary can show it a frame. */

	bool is_aside; /* It is in no stack, as a summary or a register is. */
	bool has_number;
	bool leads; /* A pc that is printed apart, before its stack. */
	bool begins_stack;
	bool repeats_stack; /* The stack before was only the pc that leads this one. */
	bool follows_gap;   /* The log leaves out frames before it. */
};
TS_DEFINE_VECTOR(ts_log_frame_vector, struct ts_log_frame)

/** Whether only the code, and the other frames of its stack, tell what its address means. */
static inline bool ts_log_frame_needs_placing(const struct ts_log_frame *frame)
{
	return frame->origin == TS_FROM_PROCESS || frame->rule == TS_RULE_RETURNS_OR_STEPPED ||
	       frame->rule == TS_RULE_ONLY_RETURNS;
}

/** What the log itself says of a frame. Its function is empty if that may be the wrong one. */
struct ts_frame ts_log_own_frame(const struct ts_log_frame *frame);

/** One line with its frames, or any amount of other text. */
struct ts_log_line {
	struct ts_text text, end;
	struct ts_log_frame_vector frames;
};

typedef struct ts_error *ts_log_consumer(void *context, const struct ts_log_line *line);

/** Whether a stack of markup without a title holds return addresses, or the calls before them. */
enum ts_markup_stack {
	TS_STACK_OF_RETURNS,
	TS_STACK_OF_CALLS,
	TS_STACK_UNKNOWN,
};

/** A frame from backtrace(), as far as it says whether the next was interrupted by a signal. */
enum ts_log_callee {
	TS_CALLEE_OTHER,
	TS_CALLEE_LIBC,
	TS_CALLEE_SIGNAL_RETURN,
	TS_CALLEE_LIKE_SIGNAL_RETURN, /* In a libc without symbols, as x86-64 has it. */
};

/** Hashes of the latest bindings that were found to be other builds, the newest first. */
struct ts_log_mismatches {
	uint64_t keys[4];
};

/** What the frames so far mean for the next. It depends on symbols, so the consumer keeps it. */
struct ts_log_progress {
	uint64_t next_number; /* As written, of a sanitizer's frame that continues the stack. */
	uint64_t added;	      /* The inlined frames that this stack has gained. */
	enum ts_log_callee callee;
	enum ts_markup_stack stack;
	struct ts_log_mismatches mismatches;
};

struct ts_log_facts {
	bool has_android_frames, changes_context;
	bool needs_placing, has_sized_symbols;
	uint64_t sure_frames;
	uint64_t bare_frames; /* Doubtful ones with nothing before them on their lines. */
	uint64_t text_offset; /* Past the context of a piece. */
	struct ts_log_progress progress; /* At the start. */
	struct ts_string_set symbols;	 /* From which frames count their addresses. */
	struct ts_string_set declared;	 /* The modules that later frames may refer to. */
};

/** Whether the module at @p path is glibc, through which signal handlers return. */
bool ts_is_libc(const char *path);

/** A line that holds none of these strings means nothing to the reader. */
extern const struct ts_text ts_log_cues[];
extern const size_t ts_log_cue_count;

/** Read @p log again, and also find the frames of the user's @p patterns, which are copied. */
ts_must_check struct ts_error *ts_log_add_patterns(struct ts_trace *log,
						   const struct ts_string_vector *patterns);

const struct ts_log_facts *ts_log_facts(const struct ts_trace *log);

/** Yield all of the text, in order. May be called again and again. */
ts_must_check struct ts_error *ts_log_read(const struct ts_trace *log, ts_log_consumer *consume,
					   void *context);

/** Append the line of context for the piece after this one, without a line end. */
void ts_log_write_context(const struct ts_trace *log, struct ts_log_progress progress,
			  struct ts_buffer *out);

#endif
