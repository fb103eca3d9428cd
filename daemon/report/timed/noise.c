#include "daemon/report/timed/noise.h"

#include <math.h>

enum {
	MIN_CALLS = 5,
	DEVIATIONS = 3,
};

/* How much the cost of recording one call differs from run to run. */
#define HOOK_SECONDS 25e-9
/* The longest that a busy machine is taken to hold up a few calls. */
#define STALL_SECONDS 0.5

bool ts_spread_is_scant(const struct ts_spread *spread)
{
	return spread->count < MIN_CALLS;
}

/* The square of what chance adds to the sum or takes from it. */
static double chance_of(const struct ts_spread *spread)
{
	/* For want of a spread, each call is taken to vary by its own length. */
	if (ts_spread_is_scant(spread))
		return DEVIATIONS * DEVIATIONS * spread->squares;
	double freedom = spread->count - 1;
	double variance =
		fmax(spread->squares - (spread->sum * spread->sum / spread->count), 0) / freedom;
	/* Near Student's t, since the variance is itself an estimate. */
	double factor = DEVIATIONS * (1 + (4 / freedom));
	return factor * factor * variance * spread->count;
}

double ts_chance(const struct ts_spread *before, const struct ts_spread *after, double second)
{
	if (!before->count || !after->count)
		return 0;
	double chance = sqrt(chance_of(before) + chance_of(after));
	if (!second || (!ts_spread_is_scant(before) && !ts_spread_is_scant(after)))
		return chance;
	/* A call's own length would explain any growth of it, however large. */
	return fmin(chance,
		    (DEVIATIONS * fmin(before->sum, after->sum)) + (STALL_SECONDS * second));
}

double ts_noise(const struct ts_spread *before, const struct ts_spread *after, double second)
{
	return ts_chance(before, after, second) +
	       (fmin(before->hooks, after->hooks) * HOOK_SECONDS * second);
}
