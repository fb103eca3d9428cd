/** @file
 * The memory of one index: a range of addresses that fills from the store, block by block. Readers
 * keep pointers into it, so a block's bytes never change or move. Any thread may call. */
#ifndef TS_PAGED_IMAGE_H
#define TS_PAGED_IMAGE_H

#include <pthread.h>

#include "daemon/index/index.h"
#include "daemon/store/indexes.h"
#include "daemon/store/scratch.h"

enum {
	TS_BLOCK_LOCK_COUNT = 16
};

struct ts_paged_image {
	struct ts_index_image view;
	atomic_uint_fast64_t bytes; /* In memory. */
	atomic_bool spilled;	    /* It holds a scratch file. */

	const struct ts_stored_index *stored;
	atomic_uint_fast64_t *total;
	unsigned char *memory;
	atomic_bool *present;
	bool *in_file;
	struct ts_scratch file;
	pthread_mutex_t block_locks[TS_BLOCK_LOCK_COUNT];
};

/** @p total follows `bytes`. The caller sets `view.load`, and calls ts_paged_image_deinit() even
 * after an error. */
ts_must_check struct ts_error *ts_paged_image_init(struct ts_paged_image *image,
						   const struct ts_stored_index *stored,
						   atomic_uint_fast64_t *total);
/** Accepts a zeroed one. */
void ts_paged_image_deinit(struct ts_paged_image *image);

/** Bring a block into memory, unless it is there. */
ts_must_check struct ts_error *ts_paged_image_load(struct ts_paged_image *image, size_t block);

/** Give the memory back while the image is being read. From then on a scratch file lies behind the
 * same addresses, from which the kernel brings back whatever a reader still points to. */
ts_must_check struct ts_error *ts_paged_image_shed(struct ts_paged_image *image);

#endif
