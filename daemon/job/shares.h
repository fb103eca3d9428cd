/** @file
 * Divides what is scarce among callers. Each may hold half of what the others leave, so some is
 * always left for a newcomer. Thread-safe. */
#ifndef TS_SHARES_H
#define TS_SHARES_H

#include "common/error.h"

enum ts_resource {
	TS_CONNECTIONS,
	TS_BODY_BYTES,
	TS_LONG_JOBS,
	TS_RESOURCE_COUNT
};

struct ts_shares;
/** What one caller holds. */
struct ts_account;

ts_must_check struct ts_error *ts_shares_create(const uint64_t limits[TS_RESOURCE_COUNT],
						struct ts_shares **ret);
/** Accepts NULL. Every account must be closed. */
void ts_shares_destroy(struct ts_shares *shares);

/** The account of that name, which all who open it share. NULL: out of memory. */
struct ts_account *ts_account_open(struct ts_shares *shares, const char *name);
/** Accepts NULL. */
void ts_account_close(struct ts_account *account);
const char *ts_account_name(const struct ts_account *account);

/** Wait until @p deadline (of ts_now(); 0 for not at all) to take @p amount, but only while the
 * caller's queue moves. The error is TS_ERROR_BUSY if the caller's own use is in the way, and else
 * TS_ERROR_OVERLOADED. */
ts_must_check struct ts_error *ts_account_take(struct ts_account *account,
					       enum ts_resource resource, uint64_t amount,
					       int64_t deadline);
/** For a caller who has shown no credentials: it does not wait, and all such callers together get
 * at most three quarters of what the others leave. */
ts_must_check struct ts_error *
ts_account_take_as_stranger(struct ts_account *account, enum ts_resource resource, uint64_t amount);
void ts_account_give_back(struct ts_account *account, enum ts_resource resource, uint64_t amount);

/** The most that one caller can ever hold. */
uint64_t ts_account_ceiling(const struct ts_account *account, enum ts_resource resource);

struct ts_share_usage {
	uint64_t used, limit, waiting;
};

struct ts_share_usage ts_shares_usage(struct ts_shares *shares, enum ts_resource resource);

#endif
