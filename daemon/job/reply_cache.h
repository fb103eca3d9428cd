/** @file
 * The cache of symbol results: whole replies of jobs on traces. Single addresses are not cached,
 * because the index answers faster than SQLite can. */
#ifndef TS_REPLY_CACHE_H
#define TS_REPLY_CACHE_H

#include "daemon/job/trace_job.h"

typedef struct ts_error *ts_reply_producer(struct ts_trace_job *job, void *context);

/** Reply with the stored result of the same opened job, or call @p produce, and store its reply if
 * that will be much quicker to read than it was to make. @p produce may depend on the job's
 * options, traces, modules and own parts, and on @p other, which may be NULL. */
ts_must_check struct ts_error *ts_reply_from_cache(struct ts_trace_job *job,
						   const struct ts_binary *other,
						   ts_reply_producer *produce, void *context);

#endif
