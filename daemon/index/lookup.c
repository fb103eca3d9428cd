/* From an address to its frames: find the range, replay one run of rows, follow the calls. */
#include <elf.h>
#include <stddef.h>

#include "common/cursor.h"
#include "daemon/index/reader.h"

static uint64_t load_u64(const unsigned char *bytes)
{
	uint64_t value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* The position of the last start that is not above the address, or 0. It does not branch on the
 * data, which no processor could predict. */
static size_t last_start(const unsigned char *starts, size_t count, uint64_t address)
{
	size_t first = 0;
	while (count > 1) {
		size_t half = count / 2;
		first += load_u64(starts + (first + half) * sizeof(uint64_t)) <= address ? half : 0;
		count -= half;
	}
	return first;
}

/* What to add to an offset into an object file's section. False if the section is in doubt. */
static bool find_window(struct ts_index_reader *reader, uint64_t address, uint64_t *base_ret)
{
	*base_ret = 0;
	for (size_t i = 0; i < reader->index->footer.tables[TS_TABLE_WINDOWS].count; i++) {
		struct ts_format_window window;
		ts_index_entry(reader, TS_TABLE_WINDOWS, i, &window, sizeof(window));
		if (address < window.end) {
			*base_ret = window.base;
			return window.base;
		}
	}
	return true;
}

static struct ts_format_range find_range(struct ts_index_reader *reader, uint64_t address,
					 uint64_t *base_ret)
{
	struct ts_format_range range = { .reason = TS_REASON_AMBIGUOUS_SECTION };
	if (!find_window(reader, address, base_ret))
		return range;
	address += *base_ret;
	struct ts_format_table pages = reader->index->footer.tables[TS_TABLE_PAGES];
	uint64_t number = last_start(reader->index->fences, pages.count, address);
	const size_t page_size = sizeof(struct ts_format_page);
	const unsigned char *page =
		ts_index_fetch(reader, pages.offset + number * page_size, page_size);
	if (!page)
		return range;
	size_t position = last_start(page, TS_FORMAT_PAGE_RANGES, address);
	memcpy(&range, page + offsetof(struct ts_format_page, ranges) + position * sizeof(range),
	       sizeof(range));
	if (range.reason >= TS_REASON_COUNT) {
		ts_index_reader_fail(reader);
		range.reason = TS_REASON_NOT_COVERED;
	}
	return range;
}

static inline uint32_t read_number(struct ts_cursor *cursor)
{
	if (cursor->position < cursor->size && cursor->data[cursor->position] < 0x80)
		return cursor->data[cursor->position++];
	return ts_cursor_uleb128(cursor);
}

struct row {
	uint32_t file, line, column, discriminator, call;
};

/* The last row of a run that starts at most `distance` bytes into it. */
static struct row replay(struct ts_cursor *run, uint64_t distance)
{
	struct row row = { 0 };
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
	return row;
}

static struct ts_format_checkpoint checkpoint_at(const unsigned char *checkpoints, size_t position)
{
	struct ts_format_checkpoint checkpoint;
	memcpy(&checkpoint, checkpoints + position * sizeof(checkpoint), sizeof(checkpoint));
	return checkpoint;
}

/* The row of the body at `offset` for an address. `calls_ret` gets the body's calls. */
static struct row find_row(struct ts_index_reader *reader, uint32_t offset, uint64_t address,
			   struct ts_cursor *calls_ret)
{
	struct ts_format_body body;
	ts_index_copy(reader, offset, &body, sizeof(body));
	const unsigned char *checkpoints = ts_index_fetch(reader, offset + sizeof(body), body.size);
	uint64_t table_size = (body.run_count + UINT64_C(1)) * sizeof(struct ts_format_checkpoint);
	if (!checkpoints || !body.run_count || table_size > body.size) {
		ts_index_reader_fail(reader);
		return (struct row){ 0 };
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
		return (struct row){ 0 };
	}
	*calls_ret = (struct ts_cursor){ .data = rows + calls, .size = size - calls };
	struct ts_cursor run = { .data = rows, .size = end, .position = start.position };
	struct row row = replay(&run, distance - start.address);
	if (run.failed)
		ts_index_reader_fail(reader);
	return row;
}

/* Step from a row in an inlined function to the place of its call, and return the callee's name. */
static uint32_t leave_call(struct ts_index_reader *reader, struct ts_cursor *calls, struct row *row)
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

static void add_frame(struct ts_index_reader *reader, uint32_t name, const struct row *row,
		      unsigned flags, struct ts_frame_vector *frames)
{
	struct ts_frame frame = {
		.function = ts_index_name(reader, name, flags),
		.line = row->line,
		.column = row->column,
		.discriminator = row->discriminator,
	};
	if (row->file) {
		struct ts_format_file file;
		ts_index_entry(reader, TS_TABLE_FILES, row->file - 1, &file, sizeof(file));
		frame.file = ts_index_text(reader, file.offset, file.size);
	}
	if (!ts_frame_vector_append(frames, frame) && !reader->err)
		reader->err = &ts_enomem;
}

static void add_frames(struct ts_index_reader *reader, const struct ts_format_range *range,
		       uint64_t address, unsigned flags, struct ts_frame_vector *frames)
{
	struct ts_cursor calls = { 0 };
	struct row row = { 0 };
	if (range->body)
		row = find_row(reader, range->body, address, &calls);
	while (row.call && !reader->err) {
		struct row inner = row;
		add_frame(reader, leave_call(reader, &calls, &row), &inner, flags, frames);
	}
	if (!row.file)
		row.file = range->file;
	add_frame(reader, range->name, &row, flags, frames);
}

static void add_aliases(struct ts_index_reader *reader, const struct ts_format_range *range,
			struct ts_format_symbol symbol, unsigned flags,
			struct ts_name_vector *aliases)
{
	size_t steps_left = reader->index->footer.tables[TS_TABLE_SYMBOLS].count;
	while (symbol.next_alias && symbol.next_alias != range->symbol && !reader->err) {
		if (!steps_left--)
			ts_index_reader_fail(reader);
		ts_index_entry(reader, TS_TABLE_SYMBOLS, symbol.next_alias - 1, &symbol,
			       sizeof(symbol));
		if ((symbol.type != STT_FUNC && symbol.type != STT_GNU_IFUNC) ||
		    symbol.name == range->name)
			continue;
		struct ts_name name = ts_index_name(reader, symbol.name, flags);
		if (!ts_name_vector_append(aliases, name) && !reader->err)
			reader->err = &ts_enomem;
	}
}

static struct ts_name defined_name(struct ts_index_reader *reader,
				   const struct ts_format_range *range)
{
	struct ts_format_symbol symbol = { .next_alias = range->symbol };
	for (unsigned i = 0; i <= range->defined_alias; i++)
		ts_index_entry(reader, TS_TABLE_SYMBOLS, symbol.next_alias - 1, &symbol,
			       sizeof(symbol));
	struct ts_text name = ts_index_name(reader, symbol.name, TS_LOOKUP_NO_DEMANGLED).linkage;
	if (range->defined_size && range->defined_size < name.size)
		name.size = range->defined_size;
	return (struct ts_name){ name, name };
}

struct ts_error *ts_index_lookup(const struct ts_index *index, uint64_t address, unsigned flags,
				 struct ts_answer *answer)
{
	struct ts_index_reader reader = { .index = index };
	uint64_t base;
	struct ts_format_range range = find_range(&reader, address, &base);
	answer->reason = range.reason;
	answer->frames.size = answer->aliases.size = 0;
	answer->symbol = (struct ts_name){ 0 };
	answer->symbol_start = answer->symbol_size = 0;
	if (range.reason == TS_REASON_NONE)
		add_frames(&reader, &range, address + base, flags, &answer->frames);
	if ((flags & TS_LOOKUP_DEFINED_NAME) && range.symbol && answer->frames.size)
		ts_vector_last(&answer->frames)->function = defined_name(&reader, &range);
	if (!range.symbol || !(flags & (TS_LOOKUP_SYMBOL | TS_LOOKUP_ALIASES)))
		return reader.err;

	struct ts_format_symbol symbol;
	ts_index_entry(&reader, TS_TABLE_SYMBOLS, range.symbol - 1, &symbol, sizeof(symbol));
	if (flags & TS_LOOKUP_SYMBOL) {
		answer->symbol = ts_index_name(&reader, symbol.name, flags);
		answer->symbol_start = symbol.address - base;
		answer->symbol_size = symbol.size;
	}
	if (flags & TS_LOOKUP_ALIASES)
		add_aliases(&reader, &range, symbol, flags, &answer->aliases);
	return reader.err;
}

struct ts_error *ts_index_probe(const struct ts_index *index, uint64_t address, enum ts_reason *ret)
{
	struct ts_index_reader reader = { .index = index };
	uint64_t base;
	*ret = find_range(&reader, address, &base).reason;
	return reader.err;
}
