/** @file
 * The parallel loop: runs numbered tasks on several threads. */
#ifndef TS_PARALLEL_H
#define TS_PARALLEL_H

#include "common/error.h"

enum {
	TS_MAX_THREADS = 32
};

struct ts_threads {
	size_t count; /* From 1 to TS_MAX_THREADS. Fewer run if the system refuses some. */
	/** If set, each has a stack of that size, and the calling thread only waits. Otherwise it
	 * is one of them. */
	size_t stack_size;
};

/** @p thread is below the number of threads, and no two running tasks share it. */
typedef struct ts_error *ts_task_function(void *context, size_t thread, size_t task);

/** Start the tasks in ascending order and wait for them. After the first error, which is returned,
 * no further task starts. */
ts_must_check struct ts_error *ts_run_tasks(struct ts_threads threads, size_t task_count,
					    ts_task_function *function, void *context);

/** Call @p function on a new thread with a stack of that size, and wait. False if none starts. */
bool ts_run_on_stack(size_t stack_size, void *(*function)(void *), void *argument);

#endif
