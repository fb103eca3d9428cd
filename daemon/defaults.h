/** @file
 * The defaults of the limits suit a large server. These rules lower them on a smaller machine. */
#ifndef TS_DEFAULTS_H
#define TS_DEFAULTS_H

#include "daemon/settings.h"

/** Lower the member of @p settings at @p member, which holds its flag's default, to what suits
 * `settings->machine`. A member that is no such limit stays as it is. */
void ts_default_fit(struct ts_settings *settings, const void *member);

/** Keep this process and its indexers from starting more threads than @p machine can run. Call it
 * before any thread starts. */
void ts_limit_threads(const struct ts_machine *machine);

/** Log the limits that depend on the machine, as they are in force. */
void ts_log_limits(const struct ts_settings *settings);

#endif
