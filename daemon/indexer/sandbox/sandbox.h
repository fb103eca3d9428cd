/** @file
 * Confines the indexer to the descriptors that it holds or is sent, so that a binary which takes it
 * over gains nothing else. All of this is for a process that has started no thread yet. */
#ifndef TS_SANDBOX_H
#define TS_SANDBOX_H

#include "common/error.h"

/** Apply every layer that the kernel has. Any other failure is an error, and so is a missing
 * seccomp filter unless @p allows_unconfined. */
ts_must_check struct ts_error *ts_sandbox_enter(bool allows_unconfined);
/** Enter the sandbox, try what each layer forbids, and write to @p fd which of them refused. */
ts_must_check struct ts_error *ts_sandbox_probe(int fd);

/* The layers. Each returns 0 or an errno, and the last two need the first. */

/** No new privileges, no core file, and no life after the parent's. */
int ts_sandbox_limit_process(void);
/** Landlock: no path, no TCP port, and no signal to another process. */
int ts_sandbox_hide_files(void);
/** seccomp: only the system calls of filter.h. */
int ts_sandbox_filter_calls(void);

#endif
