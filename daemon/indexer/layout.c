#include "daemon/indexer/layout.h"

TS_DEFINE_VECTOR(section_vector, struct ts_format_section)
TS_DEFINE_VECTOR(segment_vector, struct ts_format_segment)
TS_DEFINE_VECTOR(window_vector, struct ts_format_window)
TS_DEFINE_VECTOR(sled_vector, struct ts_format_sled)

static struct ts_format_table write_symbols(struct ts_thread_writer *writer,
					    const struct ts_symbols *symbols)
{
	struct ts_format_table table = { .count = symbols->all.size };
	char *out = ts_index_stream_reserve(
		writer->bodies, symbols->all.size * sizeof(struct ts_format_symbol), &table.offset);
	for (size_t i = 0; out && i < symbols->all.size; i++) {
		const struct ts_binary_symbol *symbol = &symbols->all.data[i];
		struct ts_format_symbol entry = {
			.value = symbol->elf.value,
			.address = symbol->elf.address,
			.size = symbol->elf.size,
			.name = symbol->name,
			.section = symbol->elf.section,
			.next_alias = symbol->next_alias,
			.type = symbol->elf.type,
			.binding = symbol->elf.binding,
		};
		out = mempcpy(out, &entry, sizeof(entry));
	}
	return table;
}

static struct ts_error *write_sections(struct ts_thread_writer *writer, const struct ts_elf *elf,
				       struct ts_format_table *ret)
{
	ts_cleanup(section_vector_deinit) struct section_vector entries = { 0 };
	ts_vector_for_each (section, &elf->sections) {
		struct ts_format_section entry = {
			.address = section->address,
			.size = section->header.sh_size,
			.flags = section->header.sh_flags,
			.name = ts_builder_name(writer, ts_text_of(section->name)),
		};
		if (!section_vector_append(&entries, entry))
			return &ts_enomem;
	}
	*ret = ts_index_put_vector(writer->bodies, &entries);
	return NULL;
}

/* An object file has no segments, so its sections stand in for them. A debug file's have only their
 * places in memory. Overlays come first and count as code, so that their segments do not win. */
static struct ts_error *write_segments(struct ts_thread_writer *writer,
				       const struct ts_elf *program, bool has_program,
				       struct ts_format_table *ret)
{
	ts_cleanup(segment_vector_deinit) struct segment_vector entries = { 0 };
	if (!segment_vector_reserve(&entries, program->segments.size + program->sections.size + 1))
		return &ts_enomem;
	/* The first entry gives the load address, even if it is empty. */
	ts_vector_for_each (segment, &program->segments)
		if (segment->p_type == PT_LOAD && program->overlays.size && !entries.size)
			entries.data[entries.size++] =
				(struct ts_format_segment){ .address = segment->p_vaddr };
	ts_vector_for_each (section, &program->sections)
		if ((program->header.e_type == ET_REL || section->shift) && section->data &&
		    (section->header.sh_flags & SHF_ALLOC))
			entries.data[entries.size++] = (struct ts_format_segment){
				section->header.sh_offset, section->header.sh_size,
				section->address, ts_elf_is_code(section) || section->shift
			};
	ts_vector_for_each (segment, &program->segments)
		if (segment->p_type == PT_LOAD)
			entries.data[entries.size++] = (struct ts_format_segment){
				segment->p_offset,
				has_program ? segment->p_filesz : segment->p_memsz,
				segment->p_vaddr, (segment->p_flags & PF_X) != 0
			};
	*ret = ts_index_put_vector(writer->bodies, &entries);
	return NULL;
}

/* Of sections that all start at 0: the offsets that several have, and those of the longest. */
struct rivals {
	struct ts_format_window several, longest;
};

static void add_rival(struct rivals *rivals, const struct ts_elf_section *section)
{
	struct ts_format_window window = { section->header.sh_size, section->address };
	if (window.base == rivals->longest.base)
		return;
	if (window.end > rivals->several.end)
		rivals->several.end =
			window.end < rivals->longest.end ? window.end : rivals->longest.end;
	if (window.end > rivals->longest.end)
		rivals->longest = window;
}

/* A small address in an object file is an offset into .text, or else into the only code section
 * that is long enough, or else into the only such section with variables. */
static struct ts_format_table write_windows(struct ts_thread_writer *writer,
					    const struct ts_symbols *symbols)
{
	struct ts_format_window text = { 0 };
	struct rivals code = { .several.base = TS_FORMAT_AMBIGUOUS }, data = { 0 };
	ts_vector_for_each (section, &symbols->elf->sections) {
		if (!ts_elf_is_code(section))
			continue;
		if (!text.end && strcmp(section->name, ".text") == 0)
			text = (struct ts_format_window){ section->header.sh_size,
							  section->address };
		add_rival(&code, section);
	}
	ts_vector_for_each (extent, &symbols->extents) {
		const struct ts_elf_section *section =
			&symbols->elf->sections.data[symbols->all.data[extent->item].elf.section];
		if (!ts_elf_is_code(section))
			add_rival(&data, section);
	}
	struct ts_format_window windows[] = { text, code.several, code.longest, data.several,
					      data.longest };
	return ts_index_put_table(writer->bodies, windows, TS_ARRAY_SIZE(windows),
				  sizeof(*windows));
}

/* Who has each address: an item is an overlay's section, or TS_NOT_FOUND for several. Most
 * addresses that are looked up were executed, so code comes before data. */
static bool settle_overlays(const struct ts_elf *elf, struct ts_span_vector *ret)
{
	ts_cleanup_spans struct ts_span_vector claims = { 0 };
	if (!ts_span_vector_reserve(&claims, 2 * elf->overlays.size))
		return false;
	uint64_t reaches[2] = { 0 };
	ts_vector_for_each (overlay, &elf->overlays) {
		struct ts_span claim = *overlay;
		claim.rank = ts_elf_is_code(&elf->sections.data[claim.item]);
		claims.data[claims.size++] = claim;
		uint64_t *reach = &reaches[claim.rank];
		claim.item = TS_NOT_FOUND;
		claim.end = claim.end < *reach ? claim.end : *reach;
		if (claim.start < claim.end)
			claims.data[claims.size++] = claim;
		*reach = overlay->end > *reach ? overlay->end : *reach;
	}
	return ts_spans_flatten(claims.data, claims.size, ret);
}

static struct ts_error *write_overlay_windows(struct ts_thread_writer *writer,
					      const struct ts_elf *elf, struct ts_format_table *ret)
{
	ts_cleanup_spans struct ts_span_vector settled = { 0 };
	ts_cleanup(window_vector_deinit) struct window_vector windows = { 0 };
	if (!settle_overlays(elf, &settled) || !window_vector_reserve(&windows, 2 * settled.size))
		return &ts_enomem;
	ts_vector_for_each (span, &settled) {
		uint64_t base = span->item == TS_NOT_FOUND ? TS_FORMAT_AMBIGUOUS
							   : elf->sections.data[span->item].shift;
		windows.data[windows.size++] = (struct ts_format_window){ .end = span->start };
		windows.data[windows.size++] = (struct ts_format_window){ span->end, base };
	}
	*ret = ts_index_put_vector(writer->bodies, &windows);
	return NULL;
}

struct xray_map {
	const struct ts_elf *program;
	uint64_t address;
	struct ts_cursor cursor;
	struct ts_dynamic_relocations relocations;
};

/* From version 2 an address counts from its own field. Before, it is absolute, and in a
 * position-independent file left for the dynamic linker to fill in. */
static uint64_t read_sled_address(struct xray_map *map, uint8_t version)
{
	uint64_t field = map->address + map->cursor.position;
	uint64_t value = ts_cursor_uint(&map->cursor, map->program->address_size);
	if (version >= 2)
		return map->program->address_size == 4 ? (uint32_t)(field + value) : field + value;
	return ts_dynamic_pointer(&map->relocations, field, value);
}

static struct ts_error *read_sleds(struct xray_map *map, struct sled_vector *sleds)
{
	const size_t word = map->program->address_size;
	struct ts_format_sled sled = { 0 };
	while (ts_cursor_left(&map->cursor) >= 4 * word) {
		const unsigned char *details = map->cursor.data + map->cursor.position + 2 * word;
		uint64_t previous = sled.function;
		sled.kind = details[0];
		sled.always_instrument = details[1] != 0;
		sled.version = details[2];
		sled.address = read_sled_address(map, sled.version);
		sled.function = read_sled_address(map, sled.version);
		sled.id += !sled.id || sled.function != previous;
		ts_cursor_take(&map->cursor, 2 * word);
		if (!sled_vector_append(sleds, sled))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *write_sleds(struct ts_thread_writer *writer, const struct ts_elf *program,
				    struct ts_damage *damage, struct ts_format_table *ret)
{
	const struct ts_elf_section *section = ts_elf_section_named(program, TS_XRAY_MAP_SECTION);
	/* Ids are given by the linker's order, so an object file has none yet. */
	if (!section || program->header.e_type == ET_REL)
		return NULL;
	struct xray_map map = { program, section->address,
				.cursor = ts_elf_cursor(program, section) };
	ts_cleanup(sled_vector_deinit) struct sled_vector sleds = { 0 };
	struct ts_error *err = ts_dynamic_relocations_init(&map.relocations, program);
	if (!err)
		err = read_sleds(&map, &sleds);
	ts_dynamic_relocations_deinit(&map.relocations);
	if (!err && ts_cursor_left(&map.cursor))
		ts_damage_note(damage,
			       "the XRay map ends in the middle of an entry, which was left out");
	*ret = ts_index_put_vector(writer->bodies, &sleds);
	return err;
}

struct ts_error *ts_layout_write(struct ts_thread_writer *writer, const struct ts_elf *program,
				 const struct ts_symbols *symbols, struct ts_damage *damage,
				 struct ts_format_footer *footer)
{
	struct ts_format_table *tables = footer->tables;
	footer->machine = program->header.e_machine;
	footer->type = program->header.e_type;
	footer->address_size = program->address_size;
	footer->big_endian = program->big_endian;
	footer->has_program = ts_elf_holds_code(program);
	footer->is_stripped = symbols->is_stripped;
	footer->listed_symbols = symbols->listed_count;
	tables[TS_TABLE_SYMBOLS] = write_symbols(writer, symbols);
	if (program->header.e_type == ET_REL)
		tables[TS_TABLE_WINDOWS] = write_windows(writer, symbols);
	struct ts_error *err = write_sections(writer, symbols->elf, &tables[TS_TABLE_SECTIONS]);
	if (!err && symbols->elf->overlays.size)
		err = write_overlay_windows(writer, symbols->elf, &tables[TS_TABLE_WINDOWS]);
	if (!err)
		err = write_segments(writer, program, footer->has_program,
				     &tables[TS_TABLE_SEGMENTS]);
	return err ? err : write_sleds(writer, program, damage, &tables[TS_TABLE_SLEDS]);
}
