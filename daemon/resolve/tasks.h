/** @file
 * Slow work that requests share: one thread a space and key, which goes on when its waiters give
 * up. */
#ifndef TS_TASKS_H
#define TS_TASKS_H

#include "common/error.h"

struct ts_tasks;

struct ts_task_type {
	struct ts_error *(*run)(void *context, const char *space, void *argument);
	void (*destroy)(void *argument);
};

/** @p context is passed to every task. */
ts_must_check struct ts_error *ts_tasks_create(void *context, size_t limit_per_space,
					       struct ts_tasks **ret);
/** Waits for the running tasks to end. Accepts NULL. */
void ts_tasks_destroy(struct ts_tasks *tasks);

/** Start a task unless the space has one with that key, and return its outcome, or TS_ERROR_PENDING
 * at @p deadline (of ts_now()). Over the limit, the error is TS_ERROR_UNAVAILABLE. Takes @p
 * argument over in any case. */
ts_must_check struct ts_error *ts_tasks_await(struct ts_tasks *tasks, const char *space,
					      const char *key, const struct ts_task_type *type,
					      void *argument, int64_t deadline);
size_t ts_tasks_running(struct ts_tasks *tasks);

#endif
