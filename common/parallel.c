#include "common/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

struct loop {
	ts_task_function *function;
	void *context;
	size_t task_count;
	atomic_size_t next_task, next_thread;
	struct ts_error *_Atomic err;
};

static void *work(void *argument)
{
	struct loop *loop = argument;
	size_t thread = loop->next_thread++;
	for (size_t task; !loop->err && (task = loop->next_task++) < loop->task_count;) {
		struct ts_error *none = NULL, *err = loop->function(loop->context, thread, task);
		if (err && !atomic_compare_exchange_strong(&loop->err, &none, err))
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
	bool started = (!stack_size || !pthread_attr_setstacksize(&attributes, stack_size)) &&
		       !pthread_create(ret, &attributes, function, argument);
	pthread_attr_destroy(&attributes);
	return started;
}

struct ts_error *ts_run_tasks(struct ts_threads threads, size_t task_count,
			      ts_task_function *function, void *context)
{
	struct loop loop = { .function = function, .context = context, .task_count = task_count };
	pthread_t helpers[TS_MAX_THREADS];
	bool takes_part = !threads.stack_size;
	size_t wanted = threads.count < task_count ? threads.count : task_count, started = 0;
	while (started + takes_part < wanted && started < TS_ARRAY_SIZE(helpers) &&
	       start_thread(threads.stack_size, work, &loop, &helpers[started]))
		started++;
	if (takes_part)
		work(&loop);
	else if (task_count && !started)
		return &ts_enomem;
	while (started)
		pthread_join(helpers[--started], NULL);
	return loop.err;
}

bool ts_run_on_stack(size_t stack_size, void *(*function)(void *), void *argument)
{
	pthread_t thread;
	return start_thread(stack_size, function, argument, &thread) && !pthread_join(thread, NULL);
}
