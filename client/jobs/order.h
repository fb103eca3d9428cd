/** @file
 * What the commands that make an orderfile and check its effect have in common. */
#ifndef TS_ORDER_H
#define TS_ORDER_H

#include "client/client.h"

/** `--target`, `--order-module` and `--page-size`. */
extern const struct ts_flag ts_order_flags[];

/** Run the job at @p route, in @p default_format unless the arguments give another. @p trace
 * is NULL, or as in struct ts_job. */
ts_must_check struct ts_error *ts_order_run(struct ts_client *client, const char *route,
					    const char *default_format,
					    struct ts_local_file *trace);

#endif
