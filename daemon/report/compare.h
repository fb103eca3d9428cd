/** @file
 * What it takes to set the weights of two traces side by side. */
#ifndef TS_COMPARE_H
#define TS_COMPARE_H

#include "daemon/report/report.h"

/** The factor from a weight of @p before to the unit of @p after. 0: they measure other things. */
double ts_scale_between(const struct ts_report *before, const struct ts_report *after);

/** What one sample weighs on average. 0: the weights are exact. */
ts_must_check struct ts_error *ts_weigh_sample(const struct ts_report *report, double *ret);

#endif
