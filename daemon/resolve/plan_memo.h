/** @file
 * Recent plans, which spare a request the catalog, in bounded memory. Every function may be called
 * from any thread. */
#ifndef TS_PLAN_MEMO_H
#define TS_PLAN_MEMO_H

#include "daemon/resolve/plan.h"

struct ts_plan_memo;

/** It holds about @p byte_limit bytes, or one plan that is larger. */
ts_must_check struct ts_error *ts_plan_memo_create(size_t byte_limit, struct ts_plan_memo **ret);
/** Accepts NULL. */
void ts_plan_memo_destroy(struct ts_plan_memo *memo);

/** A new reference, or NULL if the plan has expired or is of another version of the catalog. */
struct ts_plan *ts_plan_memo_recall(struct ts_plan_memo *memo, const char *key,
				    uint64_t catalog_version);
void ts_plan_memo_add(struct ts_plan_memo *memo, const char *key, struct ts_plan *plan,
		      uint64_t catalog_version, int64_t lifetime);
void ts_plan_memo_forget(struct ts_plan_memo *memo, const char *key);

#endif
