/** @file
 * Crash logs: any text, in which some lines hold frames. See docs/crash-logs.md.
 *
 * A log yields lines and no events. Its modules are those that frames use; two may have one name,
 * with different build-ids. A *piece* is a stretch of a log that is still being written, after one
 * line of context, which says what the earlier pieces left behind. */
#ifndef TS_LOG_READER_H
#define TS_LOG_READER_H

#include "common/escapes.h"
#include "daemon/trace/trace.h"

enum ts_log_style {
	TS_LOG_SANITIZER,	 /* #1 0x55f1c8  (/opt/demo+0x11c8), and LLVM's crash handler */
	TS_LOG_THREAD_SANITIZER, /* #1 <null> <null> (demo+0x11c8) */
	TS_LOG_FINISHED,	 /* Either, with a place already. Only its number can change. */
	TS_LOG_GLIBC,		 /* ./demo(main+0x39) [0x55f1c9] */
	TS_LOG_ANDROID,		 /* #01 pc 000011c4  /data/demo (main+52) */
	TS_LOG_MARKUP,		 /* {{{bt:1:0x55f1c9}}} */
	/* The rest are in no stack. */
	TS_LOG_SUMMARY, /* SUMMARY: AddressSanitizer: SEGV (/opt/demo+0x11c8) */
	TS_LOG_PC,	/* {{{pc:0x55f1c9}}} */
	TS_LOG_DATA,	/* {{{data:0x560030}}}, or ThreadSanitizer's global '<null>' */
	TS_LOG_SYMBOL,	/* {{{symbol:_Z4workv}}}. These are the trace's `names`. */
};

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
	struct ts_text span; /* The part of the line that is rewritten. */
	struct ts_log_joint joint;
	uint64_t number;
	/** Of the span: what stands between the number and the name, and what follows the name. */
	struct ts_text lead, tail;
	struct ts_text function;  /* What the log itself calls it. May be empty. */
	uint64_t function_offset; /* Of Android's "(function+offset)". */

	uint32_t module; /* May be TS_NO_MODULE. */
	/* Only for the reader: */
	struct ts_text path, build_id;
	struct ts_text extent;	   /* All of the frame, if that is more than the span. */
	uint64_t container_offset; /* Of the ELF file in an APK. */

	uint64_t address; /* At link time, or else counted from `symbol`. */
	struct ts_text symbol;
	uint64_t runtime_address; /* Of glibc and of markup. */
	bool is_return_address;
	/** A `bt` that only lacks a suffix, and is spelled as sanitizers spell theirs. */
	bool may_be_adjusted;
	bool is_ambiguous; /* It has no module, since processes map its address differently. */
};
TS_DEFINE_VECTOR(ts_log_frame_vector, struct ts_log_frame)

static inline bool ts_log_frame_is_stacked(const struct ts_log_frame *frame)
{
	return frame->style <= TS_LOG_MARKUP;
}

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
	uint64_t text_offset;		 /* Past the context of a piece. */
	struct ts_log_progress progress; /* At the start. */
	struct ts_string_set symbols;	 /* From which frames count their addresses. */
	struct ts_string_set declared;	 /* The modules that markup has named at the end. */
};

/** Whether the module at @p path is glibc, through which signal handlers return. */
bool ts_is_libc(const char *path);

/** A line that holds none of these strings means nothing to the reader. */
extern const struct ts_text ts_log_cues[];
extern const size_t ts_log_cue_count;

const struct ts_log_facts *ts_log_facts(const struct ts_trace *log);

/** Yield all of the text, in order. May be called again and again. */
ts_must_check struct ts_error *ts_log_read(const struct ts_trace *log, ts_log_consumer *consume,
					   void *context);

/** Append the line of context for the piece after this one, without a line end. */
void ts_log_write_context(const struct ts_trace *log, struct ts_log_progress progress,
			  struct ts_buffer *out);

#endif
