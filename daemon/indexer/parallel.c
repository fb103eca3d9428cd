#include "daemon/indexer/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

struct team {
	ts_task_function *function;
	void *context;
	size_t task_count;
	atomic_size_t next_task, next_thread;
	struct ts_error *_Atomic err;
};

static void *work(void *argument)
{
	struct team *team = argument;
	size_t thread = team->next_thread++;
	for (size_t task; !team->err && (task = team->next_task++) < team->task_count;) {
		struct ts_error *none = NULL, *err = team->function(team->context, thread, task);
		if (err && !atomic_compare_exchange_strong(&team->err, &none, err))
			ts_error_destroy(err);
	}
	return NULL;
}

static bool start_thread(size_t stack_size, void *(*function)(void *), void *argument,
			 pthread_t *ret)
{
	pthread_attr_t attributes;
	if (pthread_attr_init(&attributes))
		return false;
	bool started = !pthread_attr_setstacksize(&attributes, stack_size) &&
		       !pthread_create(ret, &attributes, function, argument);
	pthread_attr_destroy(&attributes);
	return started;
}

struct ts_error *ts_run_tasks(size_t thread_count, size_t task_count, ts_task_function *function,
			      void *context)
{
	struct team team = { .function = function, .context = context, .task_count = task_count };
	pthread_t threads[TS_MAX_THREADS];
	size_t started = 0;
	/* The caller only waits: the size of its own stack is not ours to choose. */
	while (started < thread_count && started < task_count &&
	       start_thread(TS_THREAD_STACK_SIZE, work, &team, &threads[started]))
		started++;
	if (task_count && !started)
		return &ts_enomem;
	while (started)
		pthread_join(threads[--started], NULL);
	return team.err;
}

bool ts_run_on_stack(size_t stack_size, void *(*function)(void *), void *argument)
{
	pthread_t thread;
	return start_thread(stack_size, function, argument, &thread) && !pthread_join(thread, NULL);
}
