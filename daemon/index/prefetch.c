/* A lookup is a chain of some twenty reads, each from memory that the one before points to. Taking
 * one step for many addresses before the next lets the processor wait for all of them together. */
#include "daemon/index/steps.h"

enum {
	LINE_SIZE = 64,
	/* Past these, the processor notices by itself that the reading goes on. */
	MAX_LINES = 16,
	MAX_NAMES = 8 * TS_PREFETCH_COUNT,
	/* A smaller index stays in the processor's cache, and would only be decoded twice. */
	MIN_IMAGE_SIZE = 8 << 20,
};

struct prefetch_batch {
	struct ts_index_reader reader;
	uint32_t names[MAX_NAMES];
	size_t name_count;
};

static void prefetch(const unsigned char *bytes, size_t size)
{
	for (size_t i = 0; i < size + LINE_SIZE - 1 && i < (size_t)MAX_LINES * LINE_SIZE;
	     i += LINE_SIZE)
		__builtin_prefetch(bytes + (i < size ? i : size - 1));
	/* Or else GCC finds that the function has no effect, and drops its calls. */
	__asm__ volatile("");
}

static void prefetch_at(const struct prefetch_batch *batch, uint64_t offset, size_t size)
{
	const struct ts_index_image *image = batch->reader.index->image;
	if (offset && size && offset + size <= image->size)
		prefetch(image->data + offset, size);
}

static void prefetch_entry(const struct prefetch_batch *batch, enum ts_format_table_id id,
			   uint32_t number, size_t size)
{
	if (number)
		prefetch_at(batch,
			    batch->reader.index->footer.tables[id].offset + (number - 1) * size,
			    size);
}

static void add_name(struct prefetch_batch *batch, uint32_t name)
{
	if (!name || batch->name_count == MAX_NAMES)
		return;
	batch->names[batch->name_count++] = name;
	prefetch_at(batch, name, LINE_SIZE);
}

/* Replaces each name by its other spelling, if that is wanted. */
static void prefetch_names(struct prefetch_batch *batch, unsigned flags)
{
	size_t count = batch->name_count;
	batch->name_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct ts_format_name name;
		ts_index_copy(&batch->reader, batch->names[i], &name, sizeof(name));
		if (!name.linkage || !(flags & TS_LOOKUP_NO_DEMANGLED))
			prefetch_at(batch, batch->names[i] + sizeof(name), name.size);
		if (!(flags & TS_LOOKUP_NO_LINKAGE))
			add_name(batch, name.linkage);
	}
}

static void prefetch_ranges(struct prefetch_batch *batch, const uint64_t *addresses, size_t count,
			    struct ts_format_range *ranges)
{
	const unsigned char *places[TS_PREFETCH_COUNT];
	for (size_t i = 0; i < count; i++) {
		if (!(places[i] = ts_find_page(&batch->reader, addresses[i])))
			return;
		prefetch(places[i], offsetof(struct ts_format_page, ranges));
	}
	for (size_t i = 0; i < count; i++)
		prefetch(places[i] = ts_find_range(places[i], addresses[i]), sizeof(*ranges));
	for (size_t i = 0; i < count; i++) {
		memcpy(&ranges[i], places[i], sizeof(*ranges));
		prefetch_at(batch, ranges[i].body, (size_t)4 * LINE_SIZE);
		add_name(batch, ranges[i].name);
	}
}

static void prefetch_calls(struct prefetch_batch *batch, const uint64_t *addresses, size_t count,
			   const struct ts_format_range *ranges)
{
	struct ts_index_reader *reader = &batch->reader;
	struct ts_run runs[TS_PREFETCH_COUNT];
	struct ts_row rows[TS_PREFETCH_COUNT];
	for (size_t i = 0; i < count; i++) {
		runs[i] = ts_find_run(reader, ranges[i].body, addresses[i]);
		if (ts_cursor_left(&runs[i].rows))
			prefetch(runs[i].rows.data + runs[i].rows.position,
				 ts_cursor_left(&runs[i].rows));
	}
	for (size_t i = 0; i < count; i++) {
		rows[i] = ts_replay(reader, runs[i]);
		if (rows[i].call && rows[i].call <= runs[i].calls.size)
			__builtin_prefetch(runs[i].calls.data + rows[i].call - 1);
	}
	for (size_t i = 0; i < count; i++)
		while (rows[i].call && !reader->err)
			add_name(batch, ts_leave_call(reader, &runs[i].calls, &rows[i]));
}

void ts_index_prefetch(const struct ts_index *index, const uint64_t *addresses, size_t count,
		       unsigned flags)
{
	if (count < 2 || index->image->size < MIN_IMAGE_SIZE)
		return;
	struct prefetch_batch batch = { .reader.index = index };
	struct ts_format_range ranges[TS_PREFETCH_COUNT] = { 0 };
	prefetch_ranges(&batch, addresses, count, ranges);
	for (size_t i = 0; i < count && (flags & TS_LOOKUP_SYMBOL); i++)
		prefetch_entry(&batch, TS_TABLE_SYMBOLS, ranges[i].symbol,
			       sizeof(struct ts_format_symbol));
	prefetch_calls(&batch, addresses, count, ranges);
	prefetch_names(&batch, flags);
	prefetch_names(&batch, TS_LOOKUP_NO_LINKAGE);
	/* The lookups meet the same fault, and report it. */
	ts_error_destroy(batch.reader.err);
}
