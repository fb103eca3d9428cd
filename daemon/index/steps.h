/** @file
 * The steps from an address to its rows and calls, for a lookup and for the prefetching of many. */
#ifndef TS_INDEX_STEPS_H
#define TS_INDEX_STEPS_H

#include <stddef.h>

#include "common/cursor.h"
#include "daemon/index/reader.h"

static inline uint64_t load_u64(const unsigned char *bytes)
{
	uint64_t value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* The position of the last start that is not above the address, or 0. It does not branch on the
 * data, which no processor could predict. */
static inline size_t last_start(const unsigned char *starts, size_t count, uint64_t address)
{
	size_t first = 0;
	while (count > 1) {
		size_t half = count / 2;
		first += load_u64(starts + (first + half) * sizeof(uint64_t)) <= address ? half : 0;
		count -= half;
	}
	return first;
}

/** The page that holds @p address, or NULL after a failure. */
static inline const unsigned char *ts_find_page(struct ts_index_reader *reader, uint64_t address)
{
	struct ts_format_table pages = reader->index->footer.tables[TS_TABLE_PAGES];
	uint64_t number = last_start(reader->index->fences, pages.count, address);
	const size_t page_size = sizeof(struct ts_format_page);
	return ts_index_fetch(reader, pages.offset + number * page_size, page_size);
}

/** The bytes of its struct ts_format_range. */
static inline const unsigned char *ts_find_range(const unsigned char *page, uint64_t address)
{
	return page + offsetof(struct ts_format_page, ranges) +
	       last_start(page, TS_FORMAT_PAGE_RANGES, address) * sizeof(struct ts_format_range);
}

/* What to add to an address in a section that was moved. False if the section is in doubt. */
static inline bool find_window(struct ts_index_reader *reader, uint64_t address, uint64_t *base_ret)
{
	*base_ret = 0;
	for (size_t i = 0; i < reader->index->footer.tables[TS_TABLE_WINDOWS].count; i++) {
		struct ts_format_window window;
		ts_index_entry(reader, TS_TABLE_WINDOWS, i, &window, sizeof(window));
		if (address < window.end) {
			*base_ret = window.base;
			return window.base != TS_FORMAT_AMBIGUOUS;
		}
	}
	return true;
}

/** The range that holds @p address, to which @p base_ret must be added. */
static inline struct ts_format_range ts_range_at(struct ts_index_reader *reader, uint64_t address,
						 uint64_t *base_ret)
{
	struct ts_format_range range = { .reason = TS_REASON_AMBIGUOUS_SECTION };
	if (!find_window(reader, address, base_ret))
		return range;
	address += *base_ret;
	const unsigned char *page = ts_find_page(reader, address);
	if (!page)
		return range;
	memcpy(&range, ts_find_range(page, address), sizeof(range));
	if (range.reason >= TS_REASON_COUNT || range.omission > TS_OMISSION_OVERLAY) {
		ts_index_reader_fail(reader);
		range = (struct ts_format_range){ .reason = TS_REASON_NOT_COVERED };
	}
	return range;
}

/** The path of the file with that @p number. Empty for 0. */
static inline struct ts_text ts_path_of(struct ts_index_reader *reader, uint32_t number)
{
	if (!number)
		return (struct ts_text){ 0 };
	struct ts_format_file file;
	ts_index_entry(reader, TS_TABLE_FILES, number - 1, &file, sizeof(file));
	return ts_index_text(reader, file.offset, file.size);
}

static inline uint32_t read_number(struct ts_cursor *cursor)
{
	if (cursor->position < cursor->size && cursor->data[cursor->position] < 0x80)
		return cursor->data[cursor->position++];
	return ts_cursor_uleb128(cursor);
}

struct ts_row {
	uint32_t file, line, column, discriminator, call;
	uint64_t offset; /* Of the address, from the row's start. */
};

/** Where in a body an address lies. A zeroed one has no rows. */
struct ts_run {
	struct ts_cursor rows, calls;
	uint64_t distance; /* From the first of the rows. */
};

/** The last row that starts at or before the run's address. */
static inline struct ts_row ts_replay(struct ts_index_reader *reader, struct ts_run found)
{
	struct ts_cursor *run = &found.rows;
	uint64_t distance = found.distance;
	struct ts_row row = { 0 };
	while (ts_cursor_left(run)) {
		uint8_t head = run->data[run->position++];
		uint32_t step = head & TS_ROW_STEP_MASK;
		if (step == TS_ROW_STEP_MASK)
			step = read_number(run);
		if (step > distance)
			break;
		distance -= step;
		uint32_t zigzag = read_number(run);
		row.line += (zigzag >> 1) ^ -(zigzag & 1);
		row.column = read_number(run);
		if (head & TS_ROW_FILE)
			row.file = read_number(run);
		if (head & TS_ROW_CALL)
			row.call = read_number(run);
		row.discriminator = head & TS_ROW_DISCRIMINATOR ? read_number(run) : 0;
	}
	if (run->failed)
		ts_index_reader_fail(reader);
	row.offset = distance;
	return row;
}

static inline struct ts_format_checkpoint checkpoint_at(const unsigned char *checkpoints,
							size_t position)
{
	struct ts_format_checkpoint checkpoint;
	memcpy(&checkpoint, checkpoints + position * sizeof(checkpoint), sizeof(checkpoint));
	return checkpoint;
}

/** The run for @p address in the body at @p offset, if there is one. */
static inline struct ts_run ts_find_run(struct ts_index_reader *reader, uint32_t offset,
					uint64_t address)
{
	if (!offset)
		return (struct ts_run){ 0 };
	struct ts_format_body body;
	ts_index_copy(reader, offset, &body, sizeof(body));
	const unsigned char *checkpoints = ts_index_fetch(reader, offset + sizeof(body), body.size);
	uint64_t table_size = (body.run_count + UINT64_C(1)) * sizeof(struct ts_format_checkpoint);
	if (!checkpoints || !body.run_count || table_size > body.size) {
		ts_index_reader_fail(reader);
		return (struct ts_run){ 0 };
	}
	uint64_t distance = address - body.start;
	size_t first = 0;
	for (size_t count = body.run_count; count > 1; count -= count / 2)
		first += checkpoint_at(checkpoints, first + count / 2).address <= distance
				 ? count / 2
				 : 0;

	const unsigned char *rows = checkpoints + table_size;
	size_t size = body.size - table_size;
	struct ts_format_checkpoint start = checkpoint_at(checkpoints, first);
	uint32_t end = checkpoint_at(checkpoints, first + 1).position;
	uint32_t calls = checkpoint_at(checkpoints, body.run_count).position;
	if (start.position > end || end > calls || calls > size) {
		ts_index_reader_fail(reader);
		return (struct ts_run){ 0 };
	}
	return (struct ts_run){
		.rows = { .data = rows, .size = end, .position = start.position },
		.calls = { .data = rows + calls, .size = size - calls },
		.distance = distance - start.address,
	};
}

/** Step from a row in an inlined function to the place of its call, and return the callee's name.
 */
static inline uint32_t ts_leave_call(struct ts_index_reader *reader, struct ts_cursor *calls,
				     struct ts_row *row)
{
	uint32_t name = 0;
	ts_cursor_seek(calls, row->call - 1);
	const unsigned char *bytes = ts_cursor_take(calls, sizeof(name));
	if (bytes)
		memcpy(&name, bytes, sizeof(name));
	uint32_t distance = read_number(calls);
	if (distance >= row->call)
		ts_cursor_fail(calls);
	row->call = distance ? row->call - distance : 0;
	row->file = read_number(calls);
	row->line = read_number(calls);
	row->column = read_number(calls);
	row->discriminator = read_number(calls);
	if (calls->failed)
		ts_index_reader_fail(reader);
	return name;
}

#endif
