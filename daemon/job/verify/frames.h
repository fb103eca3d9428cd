/** @file
 * Compares one frame of a crash log with its module's binary, without regard to its neighbours. */
#ifndef TS_VERIFY_FRAMES_H
#define TS_VERIFY_FRAMES_H

#include "daemon/job/log_symbols.h"
#include "daemon/job/verify/code.h"

enum ts_frame_place {
	TS_PLACE_UNKNOWN, /* Outside code, in code that cannot be read, or where no call need be. */
	TS_PLACE_SIGNAL_RETURN,
	TS_PLACE_CALL,
	TS_PLACE_NO_CALL,
};

struct ts_frame_check {
	uint64_t address;		  /* At link time. */
	struct ts_code_function function; /* Zero if it is in none. */
	struct ts_code_function target;	  /* Of a direct call. Only a function's has a size. */
	enum ts_frame_place place;
	bool gets_name, is_outside_code;
	bool may_be_outermost; /* In a program's entry point, or where libc starts a thread. */
	bool has_symbol;       /* The log gives its function and offset, and the binary agrees. */
	/** Completes "the frame ...", if no writer could have printed it for this binary. */
	const char *fault;
};

/** Set `input`, `symbols` and the store of `code`, and zero the rest. */
struct ts_frame_checker {
	const struct ts_job_trace *input;
	struct ts_log_symbols *symbols;
	struct ts_code code;
	struct ts_answer answer;
};

void ts_frame_checker_deinit(struct ts_frame_checker *checker);

/** The frame's module must have a binary. Without @p reads_code, only symbols are compared. */
ts_must_check struct ts_error *ts_check_frame(struct ts_frame_checker *checker,
					      const struct ts_log_frame *frame, bool reads_code,
					      struct ts_frame_check *ret);

/** Whether the function of a lookup with TS_LOOKUP_SYMBOL and TS_LOOKUP_ALIASES may be the one that
 * some writer spells as @p logged. */
bool ts_may_be_called(const struct ts_answer *answer, struct ts_text logged);
/** Of the part of a name that all writers spell alike. 0 if there is none. */
uint64_t ts_hash_stem(struct ts_text name);

/* These serve the frames of profiles too. */

/** The return address of a writer that steps back into the call: by one byte on x86, and on AArch64
 * by one byte or by the instruction. */
uint64_t ts_after_step_back(const struct ts_index *index, uint64_t address);
/** Of a lookup with TS_LOOKUP_SYMBOL. Zero if it found none. */
struct ts_code_function ts_function_in(const struct ts_answer *answer);
/** Whether the module is the C library or the vdso, where signal handlers return to. */
bool ts_may_hold_signal_return(const char *path);

#endif
