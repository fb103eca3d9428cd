#include "daemon/resolve/tasks.h"

#include <string.h>

#include "common/clock.h"
#include "common/lock.h"

enum {
	MAX_TASKS = 256
};

struct task {
	struct task *next;
	struct ts_tasks *tasks;
	const struct ts_task_type *type;
	void *argument;
	struct ts_error *outcome;
	unsigned references; /* Its thread and its waiters. */
	bool done;
	char key[];
};

struct ts_tasks {
	void *context;
	pthread_mutex_t lock;
	pthread_cond_t task_ended;
	struct task *running;
	size_t count;
};

struct ts_error *ts_tasks_create(void *context, struct ts_tasks **ret)
{
	struct ts_tasks *tasks = malloc(sizeof(*tasks));
	if (!tasks)
		return &ts_enomem;
	*tasks = (struct ts_tasks){ .context = context,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .task_ended = PTHREAD_COND_INITIALIZER };
	*ret = tasks;
	return NULL;
}

void ts_tasks_destroy(struct ts_tasks *tasks)
{
	if (!tasks)
		return;
	pthread_mutex_lock(&tasks->lock);
	while (tasks->running)
		pthread_cond_wait(&tasks->task_ended, &tasks->lock);
	pthread_mutex_unlock(&tasks->lock);
	free(tasks);
}

static void release(struct task *task)
{
	if (--task->references)
		return;
	ts_error_destroy(task->outcome);
	free(task);
}

static void *run_task(void *argument)
{
	struct task *task = argument;
	struct ts_tasks *tasks = task->tasks;
	task->outcome = task->type->run(tasks->context, task->argument);
	task->type->destroy(task->argument);

	TS_HOLD(&tasks->lock);
	struct task **link = &tasks->running;
	while (*link != task)
		link = &(*link)->next;
	*link = task->next;
	tasks->count--;
	task->done = true;
	release(task);
	pthread_cond_broadcast(&tasks->task_ended);
	return NULL;
}

static struct ts_error *start(struct ts_tasks *tasks, const char *key,
			      const struct ts_task_type *type, void *argument, struct task **ret)
{
	if (tasks->count == MAX_TASKS)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "%d binaries are waiting to be indexed; try again later",
				       MAX_TASKS);
	size_t key_size = strlen(key) + 1;
	ts_cleanup_free struct task *task = malloc(sizeof(*task) + key_size);
	if (!task)
		return &ts_enomem;
	*task = (struct task){ tasks->running, tasks, type, argument, NULL, 1, false };
	memcpy(task->key, key, key_size);
	pthread_t thread;
	int status = pthread_create(&thread, NULL, run_task, task);
	if (status)
		return ts_error_errno(status, "cannot start a thread");
	pthread_detach(thread);
	tasks->count++;
	*ret = tasks->running = ts_steal(task);
	return NULL;
}

struct ts_error *ts_tasks_await(struct ts_tasks *tasks, const char *key,
				const struct ts_task_type *type, void *argument, int64_t deadline)
{
	TS_HOLD(&tasks->lock);
	struct task *task = tasks->running;
	while (task && strcmp(task->key, key) != 0)
		task = task->next;
	struct ts_error *err = NULL;
	if (task || (err = start(tasks, key, type, argument, &task)))
		type->destroy(argument);
	if (err)
		return err;

	task->references++;
	struct timespec until = ts_timespec(deadline);
	while (!task->done &&
	       !pthread_cond_clockwait(&tasks->task_ended, &tasks->lock, CLOCK_MONOTONIC, &until))
		continue;
	if (!task->done)
		err = ts_error_format(TS_ERROR_PENDING,
				      "it is still being indexed; try again, or raise `wait`");
	else if (task->outcome)
		err = ts_error_copy(task->outcome);
	release(task);
	return err;
}

size_t ts_tasks_running(struct ts_tasks *tasks)
{
	TS_HOLD(&tasks->lock);
	return tasks->count;
}
