/** @file
 * How far two runs of one program may differ in the time of a function's calls. See docs/xray.md.
 */
#ifndef TS_TIMED_NOISE_H
#define TS_TIMED_NOISE_H

#include <stdbool.h>

/** Some calls' times in one run. A zeroed one has none. */
struct ts_spread {
	double count, sum, squares;
	double hooks; /* The recorded calls that these times include. */
};

static inline void ts_spread_add(struct ts_spread *spread, double time, double hooks)
{
	spread->count++;
	spread->sum += time;
	spread->squares += time * time;
	spread->hooks += hooks;
}

/** Whether there are too few calls to show their own spread. */
bool ts_spread_is_scant(const struct ts_spread *spread);
/** The difference of the two sums that chance explains. @p second is the length of a second in the
 * unit of the times, or 0. */
double ts_chance(const struct ts_spread *before, const struct ts_spread *after, double second);
/** The same, with what the cost of recording explains. */
double ts_noise(const struct ts_spread *before, const struct ts_spread *after, double second);

#endif
