/** @file
 * How a profile's weight is shared among its places, modules and threads. A zeroed one is empty. */
#ifndef TS_SHARES_H
#define TS_SHARES_H

#include "daemon/trace/trace.h"

struct ts_module_share {
	uint64_t self;	/* Of the samples that end in it. */
	uint64_t total; /* Of those that have a frame in it. */
	uint64_t last_sample;
};

struct ts_shares {
	uint64_t total, samples;
	struct ts_u64_vector sites; /* The weight of the samples that end at each. */
	struct ts_module_share *modules;
	uint64_t *threads;
	struct ts_u32_vector open_modules; /* Of the sample that is being added. */
};

ts_must_check struct ts_error *ts_shares_init(struct ts_shares *shares,
					      const struct ts_trace *trace);
void ts_shares_deinit(struct ts_shares *shares);

/** Add the next event, which is at the site with that number. */
ts_must_check struct ts_error *ts_shares_add(struct ts_shares *shares, const struct ts_event *event,
					     uint32_t site);

static inline double ts_percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}

#endif
