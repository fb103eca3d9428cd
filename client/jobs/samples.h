/** @file
 * What the commands that take sampled profiles share. */
#ifndef TS_CLIENT_SAMPLES_H
#define TS_CLIENT_SAMPLES_H

#include "client/client.h"

/** `--value`, `--process`, `--thread`, `--from` and `--to`. */
extern const struct ts_flag ts_sample_flags[];

/** Ask the daemon whether @p file begins like a profile. */
ts_must_check struct ts_error *ts_is_profile(struct ts_client *client,
					     const struct ts_local_file *file, bool *ret);

#endif
