#include "daemon/json_memory.h"

#include <jansson.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"

#define PATIENCE (30 * TS_SECOND)

static void *allocate(size_t size)
{
	void *memory = malloc(size);
	for (int64_t deadline = memory ? 0 : ts_now() + PATIENCE; !memory; memory = malloc(size)) {
		/* A restart loses nothing, and is better than a wrong answer. */
		if (ts_now() > deadline) {
			ts_log("out of memory for too long; exiting");
			_Exit(EXIT_FAILURE);
		}
		struct timespec pause = ts_timespec(TS_MILLISECOND);
		nanosleep(&pause, NULL);
	}
	return memory;
}

void ts_json_memory_init(void)
{
	json_set_alloc_funcs(allocate, free);
}
