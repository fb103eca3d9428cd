#include "daemon/report/timed/noise.h"

#include <math.h>

enum {
	MIN_CALLS = 5,
	DEVIATIONS = 3,
};

/* How much the cost of recording one call differs from run to run. */
#define HOOK_SECONDS 25e-9

bool ts_spread_is_scant(const struct ts_spread *spread)
{
	return spread->count < MIN_CALLS;
}

double ts_spread_chance(const struct ts_spread *spread)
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

double ts_noise(const struct ts_spread *before, const struct ts_spread *after, double second)
{
	if (!before->count || !after->count)
		return 0;
	return sqrt(ts_spread_chance(before) + ts_spread_chance(after)) +
	       (fmin(before->hooks, after->hooks) * HOOK_SECONDS * second);
}
