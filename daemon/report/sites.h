/** @file
 * The distinct locations of one trace, with their frames. Reports look events up here, so that
 * memory follows the number of locations and not the trace's length. A zeroed table is empty. */
#ifndef TS_SITES_H
#define TS_SITES_H

#include "daemon/index/frame.h"
#include "daemon/report/shares.h"

enum {
	TS_MAX_SITES = 20000000
};

struct ts_site {
	uint64_t location;
	uint64_t address; /* At link time, once it is named. */
	uint32_t module;  /* May be TS_NO_MODULE. */
	uint32_t first_frame, frame_count;
	enum ts_reason reason : 8;
	bool is_return_address;
	bool is_excluded; /* It is left out, with all that it calls. */
	bool is_dropped;  /* So is this, but their weight goes to its caller. */
};
TS_DEFINE_VECTOR(ts_site_vector, struct ts_site)

struct ts_sites {
	struct ts_site_vector all; /* In order of first appearance. */
	struct ts_pair_set numbers;
	struct ts_frame_vector frames; /* Their texts are borrowed from the indexes. */
	struct ts_shares shares;       /* Of a profile. */
};

void ts_sites_deinit(struct ts_sites *sites);

/** Add the locations of the trace's events, as yet without frames. Of a profile, they are those
 * of the samples that have @p value. */
ts_must_check struct ts_error *ts_sites_collect(struct ts_sites *sites,
						const struct ts_trace *trace, size_t value);

static inline uint32_t ts_site_scope(const struct ts_event *event)
{
	return (2 * event->module) + event->is_return_address;
}

/** The number of the site of an event of that trace. */
static inline uint32_t ts_sites_find(const struct ts_sites *sites, const struct ts_event *event)
{
	return ts_pair_set_find(&sites->numbers, ts_site_scope(event), event->location);
}

struct ts_sample_frame;

/** The site of a frame of one of that trace's samples. */
const struct ts_site *ts_site_of_frame(const struct ts_sites *sites,
				       const struct ts_sample_frame *frame);

/** Innermost first. A site without frames gives one empty frame, which prints as `??`. */
const struct ts_frame *ts_site_frames(const struct ts_sites *sites, const struct ts_site *site,
				      size_t *count_ret);

#endif
