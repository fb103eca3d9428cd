#include "daemon/job/lookup/slices.h"

#include <stdatomic.h>

#include "common/lock.h"
#include "common/processors.h"

enum {
	SLICE_SIZE = 256,
	MIN_SLICES_A_THREAD = 8,
	MAX_THREADS = 16
};

struct run {
	struct ts_stream *out;
	size_t count;
	ts_slice_writer *write_slice;
	void *context;
	atomic_size_t unclaimed; /* The first item that no thread has taken. */

	pthread_mutex_t lock;
	pthread_cond_t advanced;
	size_t delivered;
	struct ts_error *error;
};

/* Over all requests: when they alone keep the cores busy, helpers would only get in their way. */
static atomic_size_t helpers_at_work;

static struct ts_error *pass_on(struct ts_stream *out, struct ts_buffer *slice)
{
	if (out->buffer.size || slice->size < TS_STREAM_CHUNK_SIZE) {
		ts_buffer_text(&out->buffer, ts_buffer_view(slice));
	} else {
		struct ts_buffer empty = out->buffer;
		out->buffer = *slice;
		*slice = empty;
	}
	slice->size = 0;
	return ts_stream_pump(out);
}

/* Waits for the slice's turn. Takes @p err over, and says whether the run goes on. */
static bool deliver(struct run *run, size_t first, struct ts_buffer *slice, struct ts_error *err)
{
	TS_HOLD(&run->lock);
	while (run->delivered != first && !run->error)
		pthread_cond_wait(&run->advanced, &run->lock);
	if (run->error)
		ts_error_destroy(err);
	else
		run->error = err ? err : pass_on(run->out, slice);
	run->delivered += SLICE_SIZE;
	pthread_cond_broadcast(&run->advanced);
	return !run->error;
}

static void *work(void *argument)
{
	struct run *run = argument;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer slice = { 0 };
	for (size_t first; (first = atomic_fetch_add(&run->unclaimed, SLICE_SIZE)) < run->count;) {
		size_t end = run->count - first < SLICE_SIZE ? run->count : first + SLICE_SIZE;
		struct ts_error *err = run->write_slice(run->context, first, end, &slice);
		if (!deliver(run, first, &slice, err ? err : ts_buffer_check(&slice)))
			break;
	}
	return NULL;
}

struct ts_error *ts_write_slices(struct ts_stream *out, size_t count, ts_slice_writer *write_slice,
				 void *context)
{
	if (count <= SLICE_SIZE) {
		struct ts_error *err = write_slice(context, 0, count, &out->buffer);
		return err ? err : ts_stream_pump(out);
	}
	struct run run = { .out = out,
			   .count = count,
			   .write_slice = write_slice,
			   .context = context,
			   .lock = PTHREAD_MUTEX_INITIALIZER,
			   .advanced = PTHREAD_COND_INITIALIZER };
	pthread_t helpers[MAX_THREADS - 1];
	size_t started = 0, cores = ts_processor_count(CPU_SETSIZE);
	while (started < TS_ARRAY_SIZE(helpers) && helpers_at_work + 1 < cores &&
	       count / (started + 2) >= SLICE_SIZE * MIN_SLICES_A_THREAD &&
	       pthread_create(&helpers[started], NULL, work, &run) == 0) {
		started++;
		helpers_at_work++;
	}
	work(&run);
	for (size_t i = 0; i < started; i++)
		pthread_join(helpers[i], NULL);
	helpers_at_work -= started;
	return run.error;
}
