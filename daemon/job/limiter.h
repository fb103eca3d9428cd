/** @file
 * Limits what each caller may hold of what is scarce: half of what the others leave, so that some
 * is always left for a newcomer. Thread-safe. */
#ifndef TS_LIMITER_H
#define TS_LIMITER_H

#include "common/error.h"
#include "common/fair_queue.h"

enum ts_resource {
	TS_CONNECTIONS,
	TS_BODY_BYTES,
	TS_LONG_JOBS,
	TS_RESOURCE_COUNT
};

struct ts_limiter;
/** What one caller holds. */
struct ts_account;

ts_must_check struct ts_error *ts_limiter_create(const uint64_t limits[TS_RESOURCE_COUNT],
						 struct ts_limiter **ret);
/** Accepts NULL. Every account must be closed. */
void ts_limiter_destroy(struct ts_limiter *limiter);

/** The account of that name, which all who open it share. NULL: out of memory. */
struct ts_account *ts_account_open(struct ts_limiter *limiter, const char *name);
/** Accepts NULL. */
void ts_account_close(struct ts_account *account);
const char *ts_account_name(const struct ts_account *account);

/** Take connections or bytes, without waiting. The error is TS_ERROR_BUSY if the caller's own use
 * is in the way, and else TS_ERROR_OVERLOADED. */
ts_must_check struct ts_error *ts_account_take(struct ts_account *account,
					       enum ts_resource resource, uint64_t amount);
/** For a caller who has shown no credentials: all such callers together get at most
 * three quarters of what the others leave. */
ts_must_check struct ts_error *ts_account_take_unauthenticated(struct ts_account *account,
							       enum ts_resource resource,
							       uint64_t amount);
void ts_account_give_back(struct ts_account *account, enum ts_resource resource, uint64_t amount);

/** Queue for a long job's slot until @p deadline (of ts_now()) at most. The errors are the same.
 * Release @p ticket before the account is closed. */
ts_must_check struct ts_error *
ts_account_start_long_job(struct ts_account *account, int64_t deadline, struct ts_ticket *ticket);

/** The most that one caller can ever hold. */
uint64_t ts_account_ceiling(const struct ts_account *account, enum ts_resource resource);

struct ts_resource_usage {
	uint64_t used, limit, waiting;
};

struct ts_resource_usage ts_limiter_usage(struct ts_limiter *limiter, enum ts_resource resource);

#endif
