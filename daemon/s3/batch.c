/* Runs the steps of a batch on a few threads. */
#include <stdatomic.h>

#include "common/lock.h"
#include "daemon/s3/s3.h"

enum {
	MAX_THREADS = 8
};

struct batch {
	ts_s3_step *step;
	void *context;
	size_t count;
	atomic_size_t next;
	_Atomic(struct ts_error *) error;
};

static void *work(void *argument)
{
	struct batch *batch = argument;
	for (size_t number; !batch->error && (number = batch->next++) < batch->count;) {
		struct ts_error *none = NULL, *err = batch->step(batch->context, number);
		if (err && !atomic_compare_exchange_strong(&batch->error, &none, err))
			ts_error_destroy(err);
	}
	return NULL;
}

struct ts_error *ts_s3_for_each(size_t count, ts_s3_step *step, void *context)
{
	struct batch batch = { .step = step, .context = context, .count = count };
	pthread_t helpers[MAX_THREADS - 1];
	size_t started = 0;
	while (started + 1 < count && started < TS_ARRAY_SIZE(helpers) &&
	       pthread_create(&helpers[started], NULL, work, &batch) == 0)
		started++;
	work(&batch);
	while (started)
		pthread_join(helpers[--started], NULL);
	return batch.error;
}
