/** @file
 * Pairs the entries and exits of an XRay log into calls, and cuts the log down to some of them.
 *
 * Each thread comes in its own order of time; threads alternate in runs. An exit ends the nearest
 * open call of its function, and at the same time the calls above that one, which an exception
 * unwound. An exit without such a call ends nothing. A call that is open at the end never exits. */
#ifndef TS_XRAY_WALK_H
#define TS_XRAY_WALK_H

#include "daemon/trace/xray/log.h"

/** The calls to keep. A kept call keeps its true times, even outside the window. */
struct ts_xray_cut {
	const bool *threads;   /* By number. NULL: all. */
	const bool *functions; /* By number: calls of these, and all that they call. NULL: all. */
	uint64_t from, to;     /* Calls that overlap these ticks. */
	uint64_t min_ticks;    /* Calls that last this long. Above 0, events are dropped. */
};

#define TS_XRAY_UNCUT ((struct ts_xray_cut){ .to = UINT64_MAX })

struct ts_xray_frame {
	uint64_t entered;
	uint64_t callee_ticks; /* In the calls that it made, kept or not. */
	uint64_t argument;     /* The first. */
	uint32_t function;
	uint32_t mark; /* The visitor's to set on entry. */
	uint16_t cpu;
	uint8_t kind; /* Of its entry, whose argument a cut log may have lost. */
	bool has_argument;
};

struct ts_xray_call {
	uint32_t thread;
	/** The kept calls that are open, outermost first. This call is the last. */
	struct ts_xray_frame *stack;
	size_t depth;
	/* On exit: */
	uint64_t exited, ticks, self_ticks;
};

/** Any member may be NULL. */
struct ts_xray_visitor {
	/** The kept records as they were logged: uncut, that is every one, paired or not. */
	struct ts_error *(*record)(void *context, const struct ts_xray_record *record);
	/** Comes right after `record` for the entry. */
	struct ts_error *(*enter)(void *context, const struct ts_xray_call *call);
	struct ts_error *(*exit)(void *context, const struct ts_xray_call *call);
};

ts_must_check struct ts_error *ts_xray_walk(const struct ts_trace *trace, struct ts_xray_cut cut,
					    const struct ts_xray_visitor *visitor, void *context);

#endif
