/** @file
 * The daemon that a user gets without setting anything up.
 *
 * There is one for each state folder, and that folder says where it is, so that clients with
 * different runtime folders share it:
 *
 *   socket       a link to its socket, whose name ends with its version
 *   VERSION.sock a second socket, for containers that share the folder but not the first one
 *   daemon.lock  its stdin, locked for as long as it lives, so the kernel can tell its pid
 *   start.lock   held by the client that is starting or stopping it
 *   daemon.log   its stderr
 *   spare-N/     further state folders, for when a daemon that cannot be reached holds this one
 */
#ifndef TS_PRIVATE_DAEMON_H
#define TS_PRIVATE_DAEMON_H

#include "common/error.h"

/** Connect to it. With @p may_start, it is started first if it is absent, or replaced if it is of
 * another version or under limits that the caller is not. */
ts_must_check struct ts_error *ts_private_daemon_connect(bool may_start, int *ret);
/** Stop it and wait until it has gone. */
ts_must_check struct ts_error *ts_private_daemon_stop(bool *was_running_ret);

#endif
