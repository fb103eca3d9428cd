#include "daemon/job/lookup/slices.h"

#include <stdatomic.h>

#include "common/lock.h"
#include "common/parallel.h"
#include "common/processors.h"

enum {
	SLICE_SIZE = 256,
	MIN_SLICES_A_THREAD = 8,
	MAX_THREADS = 16
};

struct slicing {
	struct ts_stream *out;
	size_t count;
	ts_slice_writer *write_slice;
	void *context;
	struct ts_buffer buffers[MAX_THREADS];

	pthread_mutex_t lock;
	pthread_cond_t advanced;
	size_t delivered;
	bool has_failed;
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

/* Waits until all earlier slices are out. Takes @p err over. */
static struct ts_error *deliver(struct slicing *run, size_t number, struct ts_buffer *slice,
				struct ts_error *err)
{
	TS_HOLD(&run->lock);
	while (run->delivered != number)
		pthread_cond_wait(&run->advanced, &run->lock);
	if (run->has_failed)
		ts_error_destroy(ts_steal(err));
	else if (err || (err = pass_on(run->out, slice)))
		run->has_failed = true;
	run->delivered++;
	pthread_cond_broadcast(&run->advanced);
	return err;
}

static struct ts_error *write_and_deliver(void *context, size_t thread, size_t number)
{
	struct slicing *run = context;
	/* A copy, since the threads' buffers share cache lines. */
	struct ts_buffer slice = run->buffers[thread];
	size_t first = number * SLICE_SIZE;
	size_t end = run->count - first < SLICE_SIZE ? run->count : first + SLICE_SIZE;
	struct ts_error *err = run->write_slice(run->context, first, end, &slice);
	err = deliver(run, number, &slice, err ? err : ts_buffer_check(&slice));
	run->buffers[thread] = slice;
	return err;
}

struct ts_error *ts_write_slices(struct ts_stream *out, size_t count, ts_slice_writer *write_slice,
				 void *context)
{
	if (count <= SLICE_SIZE) {
		struct ts_error *err = write_slice(context, 0, count, &out->buffer);
		return err ? err : ts_stream_pump(out);
	}
	struct slicing run = { .out = out,
			       .count = count,
			       .write_slice = write_slice,
			       .context = context,
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .advanced = PTHREAD_COND_INITIALIZER };
	size_t slices = (count + SLICE_SIZE - 1) / SLICE_SIZE;
	size_t threads = 1, cores = ts_processor_count(CPU_SETSIZE);
	for (; threads < MAX_THREADS && helpers_at_work + 1 < cores &&
	       slices / (threads + 1) >= MIN_SLICES_A_THREAD;
	     threads++)
		helpers_at_work++;
	struct ts_error *err = ts_run_tasks((struct ts_threads){ .count = threads }, slices,
					    write_and_deliver, &run);
	helpers_at_work -= threads - 1;
	for (size_t i = 0; i < threads; i++)
		ts_buffer_deinit(&run.buffers[i]);
	return err;
}
