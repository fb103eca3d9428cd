/** @file
 * What the text before a stack says about it: whether it is a crash, and of what. */
#ifndef TS_LOG_TITLES_H
#define TS_LOG_TITLES_H

#include "common/buffer.h"

enum {
	TS_CAUSE_SIZE = 48
};

enum ts_stack_role {
	TS_ROLE_UNKNOWN, /* No title says, as for a bare backtrace. */
	TS_ROLE_CRASH,	 /* Where the signal came, or where a checker found the error. */
	TS_ROLE_OTHER_THREAD,
	TS_ROLE_ALLOCATION, /* Also of a leak. */
	TS_ROLE_FREE,
	TS_ROLE_THREAD_CREATION,
	TS_ROLE_RELATED, /* Any other that explains an error, such as the earlier access of a race.
			  */
};

struct ts_stack_title {
	enum ts_stack_role role;
	/** Counts the crashes of the log so far. A writer may print one crash twice, as its first
	 * frame and then whole: those stacks have the same number. */
	uint64_t report;
	/** Of a crash: "SIGSEGV", or a checker's "heap-use-after-free". Empty if it is not stated.
	 */
	char cause[TS_CAUSE_SIZE];
};

/** A zeroed one is at the start of a log. */
struct ts_title_reader {
	struct ts_buffer text; /* The end of what has come since the last frame. */
	struct ts_stack_title title;
	char cause[TS_CAUSE_SIZE]; /* Of the latest crash. */
	bool lists_threads;	   /* Other threads stand between its first frame and its stack. */
	/* If gdb reported that crash: its number of the thread, and the stacks since. Else 0. */
	uint64_t gdb_thread, gdb_stacks;
};

void ts_title_reader_deinit(struct ts_title_reader *reader);

/** Pass on all text between frames. */
ts_must_check struct ts_error *ts_title_reader_add(struct ts_title_reader *reader,
						   struct ts_text text);
/** Set `title` for the stack that begins here. @p repeats says that the stack before was only the
 * first frame of this one. */
void ts_title_reader_begin_stack(struct ts_title_reader *reader, bool repeats);

/** Call this after each frame. */
static inline void ts_title_reader_clear(struct ts_title_reader *reader)
{
	reader->text.size = 0;
}

/** The API's `role`. */
const char *ts_stack_role_name(enum ts_stack_role role);

#endif
