/** @file
 * The modules of a log. Frames spell them by path, build-id and place in an APK, and several
 * spellings may be one module. A zeroed table is empty. */
#ifndef TS_LOG_MODULES_H
#define TS_LOG_MODULES_H

#include "daemon/trace/log/log.h"

struct ts_log_modules {
	struct ts_string_set spellings;
	struct ts_u32_vector numbers; /* Of each spelling's module, once they are settled. */
	struct ts_pair_set sure;      /* The spellings of frames that are not doubtful. */
	struct ts_string_set paths;   /* That the log mentions apart from its frames. */
};

void ts_log_modules_deinit(struct ts_log_modules *modules);

/** Note the module of @p frame, if it has one. */
ts_must_check struct ts_error *ts_log_modules_note(struct ts_log_modules *modules,
						   const struct ts_log_frame *frame);
/** Give @p trace its modules, after the last frame. */
ts_must_check struct ts_error *ts_log_modules_settle(struct ts_log_modules *modules,
						     struct ts_trace *trace);
/** The number of the module of a frame that was noted, or TS_NO_MODULE. */
uint32_t ts_log_modules_find(const struct ts_log_modules *modules,
			     const struct ts_log_frame *frame);

#endif
