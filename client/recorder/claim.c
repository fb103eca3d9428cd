#include "client/recorder/claim.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* glibc names it from 2.35 on. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static void *end_for(struct ts_recording_header *shared, enum ts_recording_loss loss)
{
	shared->losses |= loss;
	shared->stopped = true;
	return NULL;
}

/* Asking for the pages turns a full disk into an error, where touching them would be SIGBUS. Linux
 * before 5.14 does not know the request. */
static bool provide_pages(char *base, uint64_t start, uint64_t end)
{
	uint64_t page_size = getpagesize();
	uint64_t first_new = (start + page_size - 1) & -page_size;
	return first_new >= end ||
	       madvise(base + first_new, end - first_new, MADV_POPULATE_WRITE) == 0 ||
	       (errno != EFAULT && errno != ENOMEM);
}

/* Whoever sets the head owns the block, and anyone moves `used` past it. So a process that dies
 * between the two steps holds nobody up, and every block below `used` has a size. */
void *ts_claim_block(struct ts_recording_header *shared, enum ts_block_type type, size_t size)
{
	size = (size + TS_BLOCK_ALIGNMENT - 1) & -(size_t)TS_BLOCK_ALIGNMENT;
	while (!shared->stopped) {
		uint64_t start = shared->used;
		if (start + size > shared->size)
			return end_for(shared, TS_LOSS_FULL);
		if (!provide_pages((char *)shared, start, start + size))
			return end_for(shared, TS_LOSS_NO_SPACE);
		ts_block_head *head = (ts_block_head *)((char *)shared + start);
		bool is_ours = atomic_compare_exchange_strong(head, &(uint64_t){ 0 },
							      TS_BLOCK_HEAD(type, size));
		atomic_compare_exchange_strong(&shared->used, &start, start + TS_BLOCK_SIZE(*head));
		if (is_ours)
			return (void *)head;
	}
	return NULL;
}
