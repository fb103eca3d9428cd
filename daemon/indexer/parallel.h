/** @file
 * Runs numbered tasks on several threads. */
#ifndef TS_INDEXER_PARALLEL_H
#define TS_INDEXER_PARALLEL_H

#include "common/error.h"

enum {
	TS_MAX_THREADS = 32,
	/** Each thread's stack. The demangler's recursion is what needs it. */
	TS_THREAD_STACK_SIZE = 8 << 20,
};

/** @p thread is below the number of threads, and no two running tasks share it. */
typedef struct ts_error *ts_task_function(void *context, size_t thread, size_t task);

/** Start the tasks in ascending order and wait for them. The first error stops the rest. */
ts_must_check struct ts_error *ts_run_tasks(size_t thread_count, size_t task_count,
					    ts_task_function *function, void *context);

/** Call @p function on a new thread with a stack of that size, and wait. False if none starts. */
bool ts_run_on_stack(size_t stack_size, void *(*function)(void *), void *argument);

#endif
