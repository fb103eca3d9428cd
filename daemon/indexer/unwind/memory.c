#include "daemon/indexer/unwind/memory.h"

#include "common/vector.h"

void ts_dump_memory_deinit(struct ts_dump_memory *memory)
{
	ts_buffer_deinit(&memory->bytes);
	*memory = (struct ts_dump_memory){ 0 };
}

struct ts_error *ts_dump_memory_load(struct ts_dump_memory *memory, struct ts_text bytes)
{
	struct ts_unwind_memory counts = { 0 };
	ts_dump_memory_deinit(memory);
	if (bytes.size >= sizeof(counts))
		memcpy(&counts, bytes.data, sizeof(counts));
	const uint64_t words =
		(2 * (counts.range_count + counts.word_count)) + counts.signal_frame_count;
	if ((counts.range_count | counts.word_count | counts.signal_frame_count) > UINT32_MAX ||
	    bytes.size != sizeof(counts) + (words * sizeof(uint64_t)))
		return ts_error_format(
			TS_ERROR_INTERNAL,
			"the unwinder's memory makes no sense; install tracesym again");
	ts_buffer_text(&memory->bytes, bytes);
	if (memory->bytes.failed)
		return &ts_enomem;
	memory->counts = counts;
	memory->ranges = (const void *)(memory->bytes.data + sizeof(counts));
	memory->words = memory->ranges + (2 * counts.range_count);
	memory->signal_frames = memory->words + (2 * counts.word_count);
	return NULL;
}

bool ts_dump_memory_read(const struct ts_dump_memory *memory, uint64_t address, uint64_t *ret)
{
	const uint64_t *ranges = memory->ranges, *words = memory->words;
	size_t i =
		ts_partition_point(at, memory->counts.range_count, ranges[(2 * at) + 1] <= address);
	if (i == memory->counts.range_count || ranges[2 * i] > address || address % sizeof(*ret))
		return false;
	i = ts_partition_point(at, memory->counts.word_count, words[2 * at] < address);
	*ret = i < memory->counts.word_count && words[2 * i] == address ? words[(2 * i) + 1] : 0;
	return true;
}

bool ts_dump_memory_has_signal_frame(const struct ts_dump_memory *memory, uint64_t address)
{
	const size_t count = memory->counts.signal_frame_count;
	size_t i = ts_partition_point(at, count, memory->signal_frames[at] < address);
	return i < count && memory->signal_frames[i] == address;
}
