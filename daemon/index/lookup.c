/* From an address to its frames: find the range, replay one run of rows, follow the calls. */
#include <elf.h>

#include "daemon/index/steps.h"

static inline struct ts_frame frame_of(struct ts_index_reader *reader, uint32_t name,
				       const struct ts_row *row, unsigned flags)
{
	return (struct ts_frame){
		.function = ts_index_name(reader, name, flags),
		.file = ts_path_of(reader, row->file),
		.line = row->line,
		.column = row->column,
		.discriminator = row->discriminator,
	};
}

static void add_frame(struct ts_index_reader *reader, uint32_t name, const struct ts_row *row,
		      unsigned flags, struct ts_frame_vector *frames)
{
	if (!ts_frame_vector_append(frames, frame_of(reader, name, row, flags)) && !reader->err)
		reader->err = &ts_enomem;
}

static void add_frames(struct ts_index_reader *reader, const struct ts_format_range *range,
		       uint64_t address, unsigned flags, struct ts_answer *answer)
{
	struct ts_run run = ts_find_run(reader, range->body, address);
	struct ts_row row = ts_replay(reader, run);
	/* Apart from calls, a body has no line that a split unit could change. */
	if (row.call || !range->body)
		answer->omission = range->omission;
	if (answer->omission == TS_OMISSION_DWO_MISSING) {
		answer->location = frame_of(reader, 0, &row, flags);
		ts_leave_call(reader, &run.calls, &row);
	}
	while (row.call && !reader->err) {
		struct ts_row inner = row;
		add_frame(reader, ts_leave_call(reader, &run.calls, &row), &inner, flags,
			  &answer->frames);
		if (answer->omission)
			row = (struct ts_row){ .call = row.call };
	}
	/* The symbol table tells where the function was compiled, not where it makes a call. */
	if (!row.file && !answer->frames.size)
		row.file = range->file;
	add_frame(reader, range->name, &row, flags, &answer->frames);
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
	struct ts_format_range range = ts_range_at(&reader, address, &base);
	answer->reason = range.reason;
	answer->omission = TS_OMISSION_NONE;
	answer->frames.size = answer->aliases.size = 0;
	answer->symbol = (struct ts_name){ 0 };
	answer->symbol_start = answer->symbol_size = 0;
	if (range.reason == TS_REASON_NONE)
		add_frames(&reader, &range, address + base, flags, answer);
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
	*ret = ts_range_at(&reader, address, &base).reason;
	return reader.err;
}

struct ts_error *ts_index_earlier_line(const struct ts_index *index, uint64_t address,
				       uint64_t *ret)
{
	struct ts_index_reader reader = { .index = index };
	uint64_t base, other_base;
	uint32_t body = ts_range_at(&reader, address, &base).body;
	*ret = address;
	for (uint64_t at = address; body && !reader.err;) {
		struct ts_row row = ts_replay(&reader, ts_find_run(&reader, body, at + base));
		if (row.line)
			*ret = at;
		/* A row without a file is a gap between two sequences of the line table. */
		if (row.line || !row.file || row.offset >= at)
			break;
		at -= row.offset + 1;
		if (ts_range_at(&reader, at, &other_base).body != body || other_base != base)
			break;
	}
	return reader.err;
}
