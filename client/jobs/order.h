/** @file
 * What the commands that make an orderfile and check its effect have in common. */
#ifndef TS_ORDER_H
#define TS_ORDER_H

#include "client/client.h"

/** `--target`, `--order-module` and `--page-size`. */
extern const struct ts_flag ts_order_flags[];

/** Send `--target`, if it is given, and add it to @p query. */
ts_must_check struct ts_error *ts_order_add_target(struct ts_client *client,
						   struct ts_buffer *query);
/** Add a sole `-e` as `order_module`. The client binds every module that it finds, so it must say
 * which one the user gave. */
ts_must_check struct ts_error *ts_order_add_module(struct ts_client *client,
						   struct ts_buffer *query);

/** Run the job at @p route, in @p default_format unless the arguments give another. @p trace
 * is NULL, or as in struct ts_job. */
ts_must_check struct ts_error *ts_order_run(struct ts_client *client, const char *route,
					    const char *default_format,
					    struct ts_local_file *trace);

#endif
