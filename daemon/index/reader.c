#include "daemon/index/reader.h"

void ts_index_reader_fail(struct ts_index_reader *reader)
{
	if (!reader->err)
		reader->err = ts_error_format(
			TS_ERROR_DAMAGED,
			"the stored index is damaged; delete the binary and upload it again");
}

const unsigned char *ts_index_load(struct ts_index_reader *reader, uint64_t offset, uint64_t size)
{
	struct ts_index_image *image = reader->index->image;
	if (offset + size > image->size)
		ts_index_reader_fail(reader);
	for (uint64_t block = offset / TS_INDEX_BLOCK_SIZE;
	     image->loaded && !reader->err && block * TS_INDEX_BLOCK_SIZE < offset + size; block++)
		if (!atomic_load_explicit(&image->loaded[block], memory_order_acquire))
			reader->err = image->load(image, block);
	return reader->err ? NULL : image->data + offset;
}

static struct ts_error *read_footer(struct ts_index *index)
{
	struct ts_index_reader reader = { .index = index };
	struct ts_format_footer *footer = &index->footer;
	if (index->image->size >= sizeof(*footer))
		ts_index_copy(&reader, index->image->size - sizeof(*footer), footer,
			      sizeof(*footer));
	struct ts_format_table fences = footer->tables[TS_TABLE_FENCES];
	if (footer->magic != TS_FORMAT_MAGIC || footer->version != TS_INDEX_VERSION ||
	    !fences.count || fences.count != footer->tables[TS_TABLE_PAGES].count ||
	    footer->listed_symbols > footer->tables[TS_TABLE_SYMBOLS].count)
		ts_index_reader_fail(&reader);
	/* Callers size their memory by the counts, so none may exceed what the image can hold. */
	for (size_t i = 0; i < TS_TABLE_COUNT; i++)
		if (footer->tables[i].count > index->image->size / sizeof(uint64_t))
			ts_index_reader_fail(&reader);
	index->fences = ts_index_load(&reader, fences.offset, fences.count * sizeof(uint64_t));
	return reader.err;
}

struct ts_error *ts_index_create(struct ts_index_image *image, struct ts_index **ret)
{
	ts_cleanup_free struct ts_index *index = calloc(1, sizeof(*index));
	if (!index)
		return &ts_enomem;
	index->image = image;
	struct ts_error *err = read_footer(index);
	if (err)
		return err;
	const struct ts_format_footer *footer = &index->footer;
	index->info = (struct ts_index_info){
		.machine = footer->machine,
		.type = footer->type,
		.address_size = footer->address_size,
		.big_endian = footer->big_endian,
		.is_stripped = footer->is_stripped,
		.has_program = footer->has_program,
		.section_count = footer->tables[TS_TABLE_SECTIONS].count,
		.symbol_count = footer->listed_symbols,
		.stub_count = footer->tables[TS_TABLE_SYMBOLS].count - footer->listed_symbols,
		.sled_count = footer->tables[TS_TABLE_SLEDS].count,
	};
	*ret = ts_steal(index);
	return NULL;
}

void ts_index_destroy(struct ts_index *index)
{
	free(index);
}

const struct ts_index_info *ts_index_info(const struct ts_index *index)
{
	return &index->info;
}

struct ts_error *ts_index_file_offset(const struct ts_index *index, uint64_t offset,
				      uint64_t *address_ret, enum ts_reason *reason_ret)
{
	struct ts_index_reader reader = { .index = index };
	*reason_ret = index->footer.has_program ? TS_REASON_OUTSIDE_SEGMENTS : TS_REASON_NO_PROGRAM;
	if (!index->footer.has_program)
		return NULL;
	for (size_t i = 0; i < index->footer.tables[TS_TABLE_SEGMENTS].count && !reader.err; i++) {
		struct ts_format_segment segment;
		ts_index_entry(&reader, TS_TABLE_SEGMENTS, i, &segment, sizeof(segment));
		if (offset < segment.offset || offset - segment.offset >= segment.size)
			continue;
		*address_ret = segment.address + (offset - segment.offset);
		*reason_ret = TS_REASON_NONE;
		if (segment.executable)
			break;
	}
	return reader.err;
}

struct ts_error *ts_index_code_offset(const struct ts_index *index, uint64_t address,
				      uint64_t *offset_ret, bool *found_ret)
{
	struct ts_index_reader reader = { .index = index };
	size_t count =
		index->footer.has_program ? index->footer.tables[TS_TABLE_SEGMENTS].count : 0;
	*found_ret = false;
	for (size_t i = 0; i < count && !*found_ret && !reader.err; i++) {
		struct ts_format_segment segment;
		ts_index_entry(&reader, TS_TABLE_SEGMENTS, i, &segment, sizeof(segment));
		*found_ret = segment.executable && address - segment.address < segment.size;
		*offset_ret = segment.offset + (address - segment.address);
	}
	return reader.err;
}

struct ts_error *ts_index_load_address(const struct ts_index *index, uint64_t *ret)
{
	struct ts_index_reader reader = { .index = index };
	struct ts_format_segment segment = { 0 };
	if (index->footer.tables[TS_TABLE_SEGMENTS].count)
		ts_index_entry(&reader, TS_TABLE_SEGMENTS, 0, &segment, sizeof(segment));
	*ret = segment.address;
	return reader.err;
}

struct ts_error *ts_index_code_size(const struct ts_index *index, uint64_t *ret)
{
	struct ts_index_reader reader = { .index = index };
	*ret = 0;
	for (size_t i = 0; i < index->footer.tables[TS_TABLE_SEGMENTS].count && !reader.err; i++) {
		struct ts_format_segment segment = { 0 };
		ts_index_entry(&reader, TS_TABLE_SEGMENTS, i, &segment, sizeof(segment));
		*ret += segment.executable ? segment.size : 0;
	}
	return reader.err;
}

struct ts_error *ts_index_code_mapping(const struct ts_index *index, uint64_t size,
				       uint64_t *address_ret, bool *found_ret)
{
	static const uint64_t page_sizes[] = { 4 << 10, 16 << 10, 64 << 10 };
	struct ts_index_reader reader = { .index = index };
	size_t matches = 0;
	for (size_t i = 0; i < index->footer.tables[TS_TABLE_SEGMENTS].count && !reader.err; i++) {
		struct ts_format_segment segment;
		ts_index_entry(&reader, TS_TABLE_SEGMENTS, i, &segment, sizeof(segment));
		for (size_t j = 0; segment.executable && j < TS_ARRAY_SIZE(page_sizes); j++) {
			uint64_t mask = page_sizes[j] - 1, start = segment.address & ~mask;
			if (((segment.address + segment.size + mask) & ~mask) - start != size)
				continue;
			*address_ret = start;
			matches++;
			break;
		}
	}
	*found_ret = matches == 1;
	return reader.err;
}

struct ts_error *ts_index_section(const struct ts_index *index, size_t number,
				  struct ts_section *ret)
{
	struct ts_index_reader reader = { .index = index };
	struct ts_format_section section;
	ts_index_entry(&reader, TS_TABLE_SECTIONS, number, &section, sizeof(section));
	*ret = (struct ts_section){
		.name = ts_index_name(&reader, section.name, 0).linkage,
		.address = section.address,
		.size = section.size,
		.flags = section.flags,
	};
	return reader.err;
}

struct ts_error *ts_index_symbol(const struct ts_index *index, size_t number, struct ts_symbol *ret)
{
	struct ts_index_reader reader = { .index = index };
	struct ts_format_symbol symbol;
	ts_index_entry(&reader, TS_TABLE_SYMBOLS, number, &symbol, sizeof(symbol));
	*ret = (struct ts_symbol){
		.name = ts_index_name(&reader, symbol.name, 0),
		.value = symbol.value,
		.address = symbol.address,
		.size = symbol.size,
		.section = symbol.section,
		.type = symbol.type,
		.binding = symbol.binding,
	};
	return reader.err;
}

struct ts_error *ts_index_sled(const struct ts_index *index, size_t number, struct ts_sled *ret)
{
	struct ts_index_reader reader = { .index = index };
	struct ts_format_sled sled;
	ts_index_entry(&reader, TS_TABLE_SLEDS, number, &sled, sizeof(sled));
	*ret = (struct ts_sled){
		.address = sled.address,
		.function = sled.function,
		.id = sled.id,
		.kind = sled.kind,
		.version = sled.version,
		.always_instrument = sled.always_instrument,
	};
	return reader.err;
}
