#include "daemon/resolve/tasks.h"

#include <string.h>
#include <sys/queue.h>

#include "common/cancel.h"
#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "daemon/store/spaces.h"

enum {
	/* So many spaces may fill their shares at once. */
	MAX_FULL_SPACES = 4
};

/* For how long an outcome that nobody waited for is kept for a caller who polls. */
#define OUTCOME_LIFETIME (10 * TS_SECOND)

struct task {
	LIST_ENTRY(task) siblings;
	struct ts_tasks *tasks;
	const struct ts_task_type *type;
	void *argument;
	struct ts_error *outcome;
	unsigned waiters;
	bool listed;
	int64_t ended_at; /* 0 while it runs. */
	const char *key;  /* Follows the space. */
	char space[];
};

struct ts_tasks {
	void *context;
	pthread_mutex_t lock;
	pthread_cond_t task_ended;
	LIST_HEAD(, task) listed;
	size_t running, limit_per_space;
};

struct ts_error *ts_tasks_create(void *context, size_t limit_per_space, struct ts_tasks **ret)
{
	struct ts_tasks *tasks = malloc(sizeof(*tasks));
	if (!tasks)
		return &ts_enomem;
	*tasks = (struct ts_tasks){ .context = context,
				    .limit_per_space = limit_per_space,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .task_ended = PTHREAD_COND_INITIALIZER };
	*ret = tasks;
	return NULL;
}

/* For a task that has ended. The last of its waiters frees it. */
static void forget(struct task *task)
{
	if (task->listed)
		LIST_REMOVE(task, siblings);
	task->listed = false;
	if (task->waiters)
		return;
	ts_error_destroy(task->outcome);
	free(task);
}

static void forget_outcomes(struct ts_tasks *tasks, int64_t before)
{
	for (struct task *task = LIST_FIRST(&tasks->listed), *next; task; task = next) {
		next = LIST_NEXT(task, siblings);
		if (task->ended_at && task->ended_at < before)
			forget(task);
	}
}

void ts_tasks_destroy(struct ts_tasks *tasks)
{
	if (!tasks)
		return;
	pthread_mutex_lock(&tasks->lock);
	while (tasks->running)
		pthread_cond_wait(&tasks->task_ended, &tasks->lock);
	pthread_mutex_unlock(&tasks->lock);
	forget_outcomes(tasks, INT64_MAX);
	free(tasks);
}

static void *run_task(void *argument)
{
	struct task *task = argument;
	struct ts_tasks *tasks = task->tasks;
	task->outcome = task->type->run(tasks->context, task->space, task->argument);
	task->type->destroy(task->argument);

	TS_HOLD(&tasks->lock);
	tasks->running--;
	task->ended_at = ts_now();
	if (!task->waiters && task->outcome)
		ts_log("%s", task->outcome->message);
	pthread_cond_broadcast(&tasks->task_ended);
	return NULL;
}

/* A space's first task is always let in, so that others cannot shut it out. */
static struct ts_error *admit(const struct ts_tasks *tasks, const char *space)
{
	size_t own = 0;
	for (const struct task *task = LIST_FIRST(&tasks->listed); task;
	     task = LIST_NEXT(task, siblings))
		own += !task->ended_at && ts_spaces_share_limits(task->space, space);
	if (own >= tasks->limit_per_space)
		return ts_error_format(
			TS_ERROR_UNAVAILABLE,
			"%zu of your binaries are still to be fetched or indexed; try "
			"again later, or raise the daemon's --max-index-queue",
			own);
	if (own && tasks->running / MAX_FULL_SPACES >= tasks->limit_per_space)
		return ts_error_format(
			TS_ERROR_UNAVAILABLE,
			"too many binaries are waiting to be indexed; try again later");
	return NULL;
}

static struct ts_error *start(struct ts_tasks *tasks, const char *space, const char *key,
			      const struct ts_task_type *type, void *argument, struct task **ret)
{
	struct ts_error *err;
	if ((err = ts_cancel_check()) || (err = admit(tasks, space)))
		return err;
	size_t space_size = strlen(space) + 1, key_size = strlen(key) + 1;
	ts_cleanup_free struct task *task = malloc(sizeof(*task) + space_size + key_size);
	if (!task)
		return &ts_enomem;
	*task = (struct task){ .tasks = tasks, .type = type, .argument = argument, .listed = true };
	memcpy(task->space, space, space_size);
	task->key = memcpy(task->space + space_size, key, key_size);
	pthread_t thread;
	int status = pthread_create(&thread, NULL, run_task, task);
	if (status)
		return ts_error_errno(status, "cannot start a thread");
	pthread_detach(thread);
	tasks->running++;
	LIST_INSERT_HEAD(&tasks->listed, task, siblings);
	*ret = ts_steal(task);
	return NULL;
}

struct ts_error *ts_tasks_await(struct ts_tasks *tasks, const char *space, const char *key,
				const struct ts_task_type *type, void *argument, int64_t deadline)
{
	TS_HOLD(&tasks->lock);
	forget_outcomes(tasks, ts_now() - OUTCOME_LIFETIME);
	struct task *task = LIST_FIRST(&tasks->listed);
	while (task && (strcmp(task->key, key) != 0 || strcmp(task->space, space) != 0))
		task = LIST_NEXT(task, siblings);
	struct ts_error *err = NULL;
	if (task || (err = start(tasks, space, key, type, argument, &task)))
		type->destroy(argument);
	if (err)
		return err;

	task->waiters++;
	while (!task->ended_at && ts_now() < deadline && !ts_is_cancelled()) {
		struct timespec until = ts_timespec(ts_cancel_wake_time(deadline));
		pthread_cond_clockwait(&tasks->task_ended, &tasks->lock, CLOCK_MONOTONIC, &until);
	}
	if (!task->ended_at)
		err = ts_error_format(
			TS_ERROR_PENDING,
			"it is still being fetched or indexed; try again, or raise `wait`");
	else if (task->outcome)
		err = ts_error_copy(task->outcome);
	task->waiters--;
	if (task->ended_at)
		forget(task);
	return err;
}

size_t ts_tasks_running(struct ts_tasks *tasks)
{
	TS_HOLD(&tasks->lock);
	return tasks->running;
}
