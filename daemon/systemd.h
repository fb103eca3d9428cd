/** @file
 * What the daemon takes from a service manager, if it has one. */
#ifndef TS_SYSTEMD_H
#define TS_SYSTEMD_H

#include "common/error.h"

/** The listening sockets that were passed in: their number, and the first descriptor. */
size_t ts_systemd_sockets(int *first_ret);
/** The first folder of $STATE_DIRECTORY, or NULL. The caller frees it. */
char *ts_systemd_state_folder(void);
/** How often to report health; 0 if nobody listens. */
int64_t ts_systemd_watchdog_period(void);

#endif
