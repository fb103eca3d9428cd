/** @file
 * The one rule for `fail_above`, by which every comparison judges. See docs/profiles.md. */
#ifndef TS_VERDICT_H
#define TS_VERDICT_H

#include "common/json_writer.h"
#include "common/vector.h"

/** Of a job that judges its input. */
enum ts_verdict {
	TS_VERDICT_NONE,
	TS_VERDICT_PASSED,
	TS_VERDICT_FAILED,
};

/** What a function, or the whole, weighs on both sides, in one unit. */
struct ts_growth {
	struct ts_text name; /* Borrowed. Empty for the whole. */
	double before, after;
	double self;  /* Of `after`. */
	double noise; /* The difference that chance explains. */
};
TS_DEFINE_VECTOR(ts_growth_vector, struct ts_growth)

/** Set the first three members, and zero the rest. */
struct ts_judge {
	bool is_asked;
	double limit; /* In percent. */
	double whole; /* Of the baseline. */
	struct ts_growth_vector regressions;
	size_t doubts; /* Above the limit, and within the noise. */
};

void ts_judge_deinit(struct ts_judge *judge);
ts_must_check struct ts_error *ts_judge_add(struct ts_judge *judge, struct ts_growth growth);
enum ts_verdict ts_judge_finish(struct ts_judge *judge);

/* These write nothing unless a verdict was asked for. */
void ts_write_verdict(const struct ts_judge *judge, struct ts_buffer *out);
/** The members `passed`, `regressions` and `doubts`. */
void ts_write_verdict_json(const struct ts_judge *judge, struct ts_json *json);

#endif
