/** @file
 * Starting, finding and ending a process that outlives the client. */
#ifndef TS_PROCESS_H
#define TS_PROCESS_H

#include <sys/types.h>

#include "common/error.h"

struct ts_detached_process {
	const char *const *arguments; /* The program's path first, NULL last. */
	const char *folder;	      /* Its working folder. */
	const char *lock;	      /* Its stdin, which it holds locked until it ends. */
	const char *log;	      /* Its stdout and stderr. The former log becomes LOG.old. */
};

/** Run a program in a session of its own, with none of the caller's descriptors, so that the
 * caller's pipes close when the caller ends. It is free of the caller's limits and priorities, as
 * far as the caller may lift them. On return it holds its lock, or else it has ended and its log
 * says why. */
ts_must_check struct ts_error *ts_process_detach(const struct ts_detached_process *process);

/** Whether a process holds @p lock. Its pid is 0 if it cannot be seen from here. */
bool ts_process_holding(const char *lock, pid_t *pid_ret);
/** Whether a process is under a hard limit or a niceness that the caller's child would not be. */
bool ts_process_is_more_limited(pid_t pid);
/** Whether a process sees other files under the same paths, as one in a container does. */
bool ts_process_has_other_mounts(pid_t pid);

/** Ask a process to end, kill it if it does not, and wait until it has gone. */
ts_must_check struct ts_error *ts_process_end(pid_t pid);

#endif
