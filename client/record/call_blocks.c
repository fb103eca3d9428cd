#include "client/record/call_blocks.h"

static int compare_keys(const void *a, const void *b)
{
	return TS_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

struct ts_error *ts_list_call_blocks(const struct ts_recording *recording,
				     struct ts_u64_vector *offsets)
{
	struct ts_error *err = ts_recording_list(recording, TS_BLOCK_CALLS, offsets);
	if (err)
		return err;
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set threads = { 0 };
	ts_vector_for_each (offset, offsets) {
		const struct ts_calls_block *block = ts_recording_at(recording, *offset);
		uint32_t thread = ts_pair_set_add(&threads, block->pid, block->tid);
		if (thread == TS_NOT_FOUND)
			return &ts_enomem;
		*offset = (uint64_t)thread << 32 | *offset / TS_BLOCK_ALIGNMENT;
	}
	ts_vector_sort(offsets, compare_keys);
	ts_vector_for_each (key, offsets)
		*key = (*key & UINT32_MAX) * TS_BLOCK_ALIGNMENT;
	return NULL;
}
