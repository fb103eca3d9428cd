/* Finds the buffers of an FDR log and puts them in order of time. The runtime writes its ring in
 * the order of the slots, which after a wrap is another. It also writes a buffer twice for each
 * one that a thread has not given back. */
#include "daemon/trace/xray/fdr.h"

enum {
	MAX_BLOCKS = 20000000,
	COMPARED_AT_ONCE = 64 << 10,
	PREAMBLE_SIZE = 5 * TS_FDR_METADATA_SIZE
};

struct finder {
	struct ts_xray_state *state;
	struct ts_window window;
	uint64_t buffer_size;
};

static bool take(struct ts_window *window, struct ts_fdr_block *block, enum ts_fdr_tag tag,
		 struct ts_cursor *fields)
{
	bool found = ts_fdr_metadata_at(window, block->start, tag, fields);
	block->start += found ? TS_FDR_METADATA_SIZE : 0;
	return found;
}

static bool read_preamble(struct finder *finder, struct ts_fdr_block *block)
{
	struct ts_window *window = &finder->window;
	struct ts_cursor fields;
	if (!take(window, block, TS_FDR_NEW_BUFFER, &fields))
		return false;
	block->tid = ts_cursor_u32(&fields);
	if (!take(window, block, TS_FDR_WALL_TIME, &fields))
		return false;
	block->seconds = ts_cursor_u64(&fields);
	block->microseconds = ts_cursor_u32(&fields);
	/* Older versions have no pid; these stand-ins are LLVM's. */
	block->pid = finder->state->log.version == 1 ? 0 : block->tid;
	if (take(window, block, TS_FDR_PID, &fields))
		block->pid = ts_cursor_u32(&fields);
	if (!take(window, block, TS_FDR_NEW_CPU, &fields))
		return false;
	block->cpu = ts_cursor_u16(&fields);
	block->ticks = ts_cursor_u64(&fields);
	return block->start <= block->end;
}

/* Version 1 states no length, but ends each buffer with a record. */
static void find_end_of_buffer(struct ts_window *window, struct ts_fdr_block *block)
{
	struct ts_cursor fields;
	window->end = block->end;
	for (uint64_t offset = block->start;
	     ts_window_at(window, offset, TS_FDR_FUNCTION_SIZE, &fields);) {
		uint8_t tag = ts_cursor_u8(&fields);
		if (tag == TS_FDR_END_OF_BUFFER || tag == TS_FDR_NEW_BUFFER) {
			block->end = offset;
			return;
		}
		offset += tag & 1 ? TS_FDR_METADATA_SIZE : TS_FDR_FUNCTION_SIZE;
		offset += tag == TS_FDR_CUSTOM_EVENT ? ts_cursor_u32(&fields) : 0;
	}
	block->is_cut = true;
}

static bool starts_buffer(struct finder *finder, uint64_t offset)
{
	struct ts_cursor fields;
	if (finder->state->log.version > 1) {
		if (!ts_fdr_metadata_at(&finder->window, offset, TS_FDR_EXTENTS, &fields))
			return false;
		offset += TS_FDR_METADATA_SIZE;
	}
	return ts_fdr_metadata_at(&finder->window, offset, TS_FDR_NEW_BUFFER, &fields) &&
	       ts_fdr_metadata_at(&finder->window, offset + TS_FDR_METADATA_SIZE, TS_FDR_WALL_TIME,
				  &fields);
}

/* The file's size if there is none. */
static uint64_t seek_buffer(struct finder *finder, uint64_t offset)
{
	struct ts_cursor ahead;
	finder->window.end = finder->state->size;
	for (; ts_window_at(&finder->window, offset, PREAMBLE_SIZE - 2 * TS_FDR_METADATA_SIZE,
			    &ahead);
	     offset++)
		if (starts_buffer(finder, offset))
			return offset;
	return finder->state->size;
}

/* Returns where the next buffer starts. */
static uint64_t skip_damage(struct finder *finder, uint64_t offset)
{
	struct ts_xray_state *state = finder->state;
	uint64_t next = seek_buffer(finder, offset + 1);
	if (next < state->size)
		state->faults.lost_buffers++;
	else
		state->faults.cut_at = offset;
	return next;
}

/* Leaves `block` empty if there is none at @p offset. Returns where the next one starts. */
static uint64_t read_block(struct finder *finder, uint64_t offset, struct ts_fdr_block *block)
{
	uint64_t size = finder->state->size;
	struct ts_fdr_block found = { .start = offset, .end = size };
	struct ts_cursor fields;
	finder->window.end = size - offset < PREAMBLE_SIZE ? size : offset + PREAMBLE_SIZE;
	bool has_extents = finder->state->log.version > 1;
	if (has_extents) {
		if (!take(&finder->window, &found, TS_FDR_EXTENTS, &fields))
			return skip_damage(finder, offset);
		uint64_t length = ts_cursor_u64(&fields);
		if (!length)
			return found.start;
		found.is_cut = length > size - found.start;
		found.end = found.is_cut ? size : found.start + length;
	}
	if (!read_preamble(finder, &found))
		return skip_damage(finder, offset);
	if (!has_extents)
		find_end_of_buffer(&finder->window, &found);
	/* A length past the end of the file is damage, not a cut, if another buffer follows. */
	if (found.is_cut && (found.end = seek_buffer(finder, found.start)) < size) {
		found.is_cut = false;
		finder->state->faults.short_buffers++;
	}
	*block = found;
	if (has_extents)
		return found.end;
	/* What is left of the buffer may hold old records. */
	bool is_padded = finder->buffer_size > found.end - offset &&
			 finder->buffer_size <= size - offset &&
			 (offset + finder->buffer_size == size ||
			  starts_buffer(finder, offset + finder->buffer_size));
	return is_padded ? offset + finder->buffer_size : seek_buffer(finder, found.end);
}

static int compare_times(const void *first, const void *second)
{
	const struct ts_fdr_block *a = first, *b = second;
	const uint64_t keys[][2] = {
		{ a->seconds, b->seconds }, { a->microseconds, b->microseconds },
		{ a->ticks, b->ticks },	    { a->pid, b->pid },
		{ a->tid, b->tid },	    { a->start, b->start }
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(keys); i++)
		if (keys[i][0] != keys[i][1])
			return keys[i][0] < keys[i][1] ? -1 : 1;
	return 0;
}

static uint64_t size_of(const struct ts_fdr_block *block)
{
	return block->end - block->start;
}

/* One copy may be shorter: its thread wrote on meanwhile, or the file is cut. */
static bool are_copies(struct ts_window windows[2], const struct ts_fdr_block *a,
		       const struct ts_fdr_block *b)
{
	if (a->seconds != b->seconds || a->microseconds != b->microseconds ||
	    a->ticks != b->ticks || a->pid != b->pid || a->tid != b->tid || a->cpu != b->cpu)
		return false;
	uint64_t size = size_of(a) < size_of(b) ? size_of(a) : size_of(b);
	windows[0].end = a->start + size;
	windows[1].end = b->start + size;
	for (uint64_t done = 0; done < size; done += COMPARED_AT_ONCE) {
		size_t part = size - done < COMPARED_AT_ONCE ? size - done : COMPARED_AT_ONCE;
		struct ts_cursor left, right;
		if (!ts_window_at(&windows[0], a->start + done, part, &left) ||
		    !ts_window_at(&windows[1], b->start + done, part, &right) ||
		    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): both were read.
		    memcmp(left.data, right.data, part) != 0)
			return false;
	}
	return true;
}

/* Sorting has put the copies of a buffer side by side. The longest one stays. */
static struct ts_error *drop_copies(struct ts_xray_state *state)
{
	struct ts_window windows[2] = { { .fd = state->fd }, { .fd = state->fd } };
	struct ts_fdr_block *kept = state->blocks.data;
	for (size_t i = 1; i < state->blocks.size; i++) {
		const struct ts_fdr_block *block = &state->blocks.data[i];
		if (!are_copies(windows, kept, block)) {
			*++kept = *block;
			continue;
		}
		state->faults.repeated_buffers++;
		if (size_of(block) > size_of(kept))
			*kept = *block;
		else if (block->is_cut)
			state->faults.cut_at = block->end;
	}
	state->blocks.size = kept + 1 - state->blocks.data;
	struct ts_error *err =
		windows[0].error ? ts_steal(windows[0].error) : ts_steal(windows[1].error);
	ts_window_deinit(&windows[0]);
	ts_window_deinit(&windows[1]);
	return err;
}

struct ts_error *ts_xray_open_fdr(struct ts_xray_state *state, uint64_t buffer_size)
{
	struct finder finder = { state,
				 { .fd = state->fd, .big_endian = state->big_endian },
				 buffer_size };
	struct ts_error *err = NULL;
	for (uint64_t offset = TS_XRAY_HEADER_SIZE; offset < state->size && !err;) {
		struct ts_fdr_block block = { 0 };
		offset = read_block(&finder, offset, &block);
		if (state->blocks.size == MAX_BLOCKS)
			err = ts_error_at_offset(
				TS_ERROR_TOO_LARGE, offset,
				"the log has more than %d buffers; record with larger ones",
				MAX_BLOCKS);
		else if (block.end && !ts_fdr_block_vector_append(&state->blocks, block))
			err = &ts_enomem;
		else
			err = ts_steal(finder.window.error);
	}
	ts_window_deinit(&finder.window);
	if (err || !state->blocks.size)
		return err;
	ts_vector_sort(&state->blocks, compare_times);
	return drop_copies(state);
}
