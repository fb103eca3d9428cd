#include "common/dwarf/attributes.h"

#include "common/hash.h"

enum {
	ATTRIBUTE_LLVM_TAG_OFFSET = 0x3e03 /* dwarf.h lacks it. */
};

/* Where an abbreviation's tag is in `.debug_abbrev`. */
struct abbreviation {
	uint64_t code, position;
};

TS_DEFINE_VECTOR(abbreviation_vector, struct abbreviation)

/* What is learned of a unit on its first use. */
struct unit_cache {
	bool has_abbreviations, has_strings;
	uint8_t string_offset_size;
	size_t first_abbreviation, abbreviation_count;
	uint64_t strings_base;
};

struct file {
	const struct ts_dwarf_sections *sections; /* NULL if the file was not given. */
	struct ts_dwarf_unit_vector units;
	struct unit_cache *caches;		  /* One for each unit. */
	size_t last_unit;			  /* Where the last entry was found. */
	struct abbreviation_vector abbreviations; /* Table after table, each sorted by code. */
	struct ts_pair_set tables;		  /* By their offsets. */
	struct ts_u64_vector table_ends;
	struct ts_pair_set signatures; /* Of the type units. */
	struct ts_u64_vector types;    /* The entry of each. */
};

struct ts_dwarf_reader {
	struct file own, shared;
	bool out_of_memory;
};

static struct ts_error *file_init(struct file *file, const struct ts_dwarf_sections *sections)
{
	file->sections = sections;
	struct ts_error *err = ts_dwarf_list_units(sections, &file->units);
	if (err)
		return err;
	ts_vector_for_each (unit, &file->units) {
		if (!ts_dwarf_unit_is_type(unit))
			continue;
		uint32_t number = ts_pair_set_add(&file->signatures, 0, unit->id);
		if (!ts_u64_vector_ensure(&file->types, number, unit->type_entry))
			return &ts_enomem;
	}
	file->caches = calloc(file->units.size + 1, sizeof(*file->caches));
	return file->caches ? NULL : &ts_enomem;
}

static void file_deinit(struct file *file)
{
	ts_dwarf_unit_vector_deinit(&file->units);
	free(file->caches);
	abbreviation_vector_deinit(&file->abbreviations);
	ts_pair_set_deinit(&file->tables);
	ts_u64_vector_deinit(&file->table_ends);
	ts_pair_set_deinit(&file->signatures);
	ts_u64_vector_deinit(&file->types);
}

struct ts_error *ts_dwarf_reader_create(const struct ts_dwarf_sections *sections,
					const struct ts_dwarf_sections *shared,
					struct ts_dwarf_reader **ret)
{
	ts_cleanup(ts_dwarf_reader_destroyp) struct ts_dwarf_reader *reader =
		calloc(1, sizeof(*reader));
	if (!reader)
		return &ts_enomem;
	struct ts_error *err = file_init(&reader->own, sections);
	if (err || (shared && (err = file_init(&reader->shared, shared))))
		return err;
	*ret = ts_steal(reader);
	return NULL;
}

void ts_dwarf_reader_destroy(struct ts_dwarf_reader *reader)
{
	if (!reader)
		return;
	file_deinit(&reader->own);
	file_deinit(&reader->shared);
	free(reader);
}

const struct ts_dwarf_unit_vector *ts_dwarf_reader_units(const struct ts_dwarf_reader *reader)
{
	return &reader->own.units;
}

struct ts_error *ts_dwarf_reader_check(const struct ts_dwarf_reader *reader)
{
	return reader->out_of_memory ? &ts_enomem : NULL;
}

static struct file *file_of(struct ts_dwarf_reader *reader, const struct ts_dwarf_unit *unit)
{
	return unit->sections == reader->own.sections ? &reader->own : &reader->shared;
}

static int compare_codes(const void *left, const void *right)
{
	const struct abbreviation *a = left, *b = right;
	return TS_COMPARE(a->code, b->code);
}

/* This and the next return false if memory runs out. */
static bool append_table(struct file *file, uint64_t offset)
{
	struct abbreviation_vector *all = &file->abbreviations;
	struct ts_cursor table = file->sections->of[TS_DEBUG_ABBREV];
	ts_cursor_seek(&table, offset);
	const size_t first = all->size;
	bool in_order = true;
	for (uint64_t code; (code = ts_cursor_uleb128(&table));) {
		if (!abbreviation_vector_append(all, (struct abbreviation){ code, table.position }))
			return false;
		in_order &= code == all->size - first;
		ts_cursor_uleb128(&table); /* The tag. */
		ts_cursor_u8(&table);	   /* Whether it has children. */
		for (struct ts_attribute_spec next; ts_attribute_spec_read(&table, &next);)
			continue;
	}
	if (!in_order)
		qsort(all->data + first, all->size - first, sizeof(*all->data), compare_codes);
	return ts_u64_vector_append(&file->table_ends, all->size);
}

/* After dwz, many units share one table. */
static bool find_table(struct file *file, uint64_t offset, struct unit_cache *cache)
{
	uint32_t number = ts_pair_set_add(&file->tables, 0, offset);
	if (number == TS_NOT_FOUND ||
	    (number == file->table_ends.size && !append_table(file, offset)))
		return false;
	cache->first_abbreviation = number ? file->table_ends.data[number - 1] : 0;
	cache->abbreviation_count = file->table_ends.data[number] - cache->first_abbreviation;
	cache->has_abbreviations = true;
	return true;
}

static const struct abbreviation *find_abbreviation(struct ts_dwarf_reader *reader,
						    const struct ts_dwarf_unit *unit, uint64_t code)
{
	struct file *file = file_of(reader, unit);
	struct unit_cache *cache = &file->caches[unit - file->units.data];
	if (!cache->has_abbreviations && !reader->out_of_memory)
		reader->out_of_memory = !find_table(file, unit->abbreviations, cache);
	if (!cache->abbreviation_count)
		return NULL;
	const struct abbreviation *table = &file->abbreviations.data[cache->first_abbreviation];
	if (code - 1 < cache->abbreviation_count && table[code - 1].code == code)
		return &table[code - 1];
	return bsearch(&(struct abbreviation){ .code = code }, table, cache->abbreviation_count,
		       sizeof(*table), compare_codes);
}

static enum ts_attribute attribute_of(uint64_t name)
{
	switch (name) {
	case DW_AT_name:
		return TS_AT_NAME;
	case DW_AT_linkage_name:
	case DW_AT_MIPS_linkage_name:
		return TS_AT_LINKAGE_NAME;
	case DW_AT_abstract_origin:
	case DW_AT_specification:
		return TS_AT_ORIGIN;
	case DW_AT_decl_file:
		return TS_AT_FILE;
	case DW_AT_decl_line:
		return TS_AT_LINE;
	case DW_AT_object_pointer:
		return TS_AT_OBJECT;
	case DW_AT_type:
		return TS_AT_TYPE;
	case DW_AT_stmt_list:
		return TS_AT_LINES;
	case DW_AT_comp_dir:
		return TS_AT_BUILD_FOLDER;
	case DW_AT_dwo_name:
	case DW_AT_GNU_dwo_name:
		return TS_AT_DWO_NAME;
	case DW_AT_GNU_dwo_id:
		return TS_AT_DWO_ID;
	case DW_AT_producer:
		return TS_AT_PRODUCER;
	case DW_AT_str_offsets_base:
		return TS_AT_STRINGS_BASE;
	case DW_AT_language:
		return TS_AT_LANGUAGE;
	case DW_AT_location:
		return TS_AT_LOCATION;
	case DW_AT_loclists_base:
		return TS_AT_LOCATIONS_BASE;
	case DW_AT_frame_base:
		return TS_AT_FRAME_BASE;
	case ATTRIBUTE_LLVM_TAG_OFFSET:
		return TS_AT_TAG_OFFSET;
	case DW_AT_byte_size:
		return TS_AT_BYTE_SIZE;
	case DW_AT_count:
		return TS_AT_ELEMENT_COUNT;
	case DW_AT_lower_bound:
		return TS_AT_LOWER_BOUND;
	case DW_AT_upper_bound:
		return TS_AT_UPPER_BOUND;
	default:
		return TS_AT_COUNT;
	}
}

static bool read_in_unit(struct ts_dwarf_reader *reader, const struct ts_dwarf_unit *unit,
			 uint64_t offset, struct ts_dwarf_attributes *ret)
{
	struct ts_cursor values = unit->sections->of[TS_DEBUG_INFO];
	struct ts_cursor table = unit->sections->of[TS_DEBUG_ABBREV];
	values.size = unit->end;
	ts_cursor_seek(&values, offset);
	const struct abbreviation *abbreviation =
		find_abbreviation(reader, unit, ts_cursor_uleb128(&values));
	if (!abbreviation || offset < unit->first_entry)
		return false;
	ts_cursor_seek(&table, abbreviation->position);
	ret->unit = unit;
	ret->offset = offset;
	ret->tag = ts_cursor_uleb128(&table);
	ret->has_children = ts_cursor_u8(&table);
	memset(ret->forms, 0, sizeof(ret->forms));
	for (struct ts_attribute_spec next; ts_attribute_spec_read(&table, &next);) {
		uint64_t value = ts_attribute_spec_value(&next, &values, unit->encoding);
		enum ts_attribute attribute = attribute_of(next.attribute);
		if (attribute != TS_AT_COUNT) {
			ret->forms[attribute] = next.form;
			ret->values[attribute] = value;
		}
	}
	ret->end = values.position;
	return !values.failed && !table.failed;
}

static bool read_in_file(struct ts_dwarf_reader *reader, struct file *file, uint64_t offset,
			 struct ts_dwarf_attributes *ret)
{
	const struct ts_dwarf_unit *units = file->units.data;
	size_t i = file->last_unit;
	if (i == file->units.size || offset < units[i].offset || offset >= units[i].end)
		i = file->last_unit =
			ts_partition_point(at, file->units.size, units[at].end <= offset);
	return i < file->units.size && read_in_unit(reader, &units[i], offset, ret);
}

bool ts_dwarf_read_entry(struct ts_dwarf_reader *reader, uint64_t offset,
			 struct ts_dwarf_attributes *ret)
{
	return read_in_file(reader, &reader->own, offset, ret);
}

bool ts_dwarf_read_root(struct ts_dwarf_reader *reader, const struct ts_dwarf_unit *unit,
			struct ts_dwarf_attributes *ret)
{
	return read_in_unit(reader, unit, unit->first_entry, ret);
}

bool ts_dwarf_descend(struct ts_dwarf_reader *reader, struct ts_dwarf_attributes *entry,
		      uint32_t *depth)
{
	const struct ts_dwarf_unit *unit = entry->unit;
	const unsigned char *bytes = unit->sections->of[TS_DEBUG_INFO].data;
	uint64_t next = entry->end;
	for (*depth += entry->has_children; *depth && next < unit->end && !bytes[next]; next++)
		--*depth;
	return *depth && read_in_unit(reader, unit, next, entry);
}

bool ts_dwarf_can_read(const struct ts_dwarf_reader *reader,
		       const struct ts_dwarf_attributes *entry, enum ts_attribute attribute)
{
	switch (entry->forms[attribute]) {
	case 0:
		return false;
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
	case DW_FORM_ref_sup4:
	case DW_FORM_ref_sup8:
	case DW_FORM_strp_sup:
		return reader->shared.sections;
	default:
		return true;
	}
}

bool ts_dwarf_follow(struct ts_dwarf_reader *reader, const struct ts_dwarf_attributes *entry,
		     enum ts_attribute attribute, struct ts_dwarf_attributes *ret)
{
	const struct ts_dwarf_unit *unit = entry->unit;
	struct file *file = file_of(reader, unit);
	uint64_t value = ts_dwarf_number(entry, attribute);
	switch (entry->forms[attribute]) {
	case DW_FORM_ref1:
	case DW_FORM_ref2:
	case DW_FORM_ref4:
	case DW_FORM_ref8:
	case DW_FORM_ref_udata:
		return value < unit->end && read_in_unit(reader, unit, unit->offset + value, ret);
	case DW_FORM_ref_addr:
		return read_in_file(reader, file, value, ret);
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_ref_sup4:
	case DW_FORM_ref_sup8:
		return read_in_file(reader, &reader->shared, value, ret);
	case DW_FORM_ref_sig8:
		value = ts_pair_set_find(&file->signatures, 0, value);
		return value != TS_NOT_FOUND &&
		       read_in_file(reader, file, file->types.data[value], ret);
	default:
		return false;
	}
}

/* A split unit does not say where its string offsets are: they follow the section's header, which
 * was added in DWARF 5. */
static void find_strings(struct ts_dwarf_reader *reader, const struct ts_dwarf_unit *unit,
			 struct unit_cache *cache)
{
	struct ts_dwarf_attributes root = { 0 };
	cache->has_strings = true;
	cache->string_offset_size = unit->encoding.offset_size;
	if (!ts_dwarf_read_root(reader, unit, &root)) {
		cache->strings_base = UINT64_MAX;
	} else if (root.forms[TS_AT_STRINGS_BASE]) {
		cache->strings_base = root.values[TS_AT_STRINGS_BASE];
	} else if (unit->encoding.version >= 5) {
		struct ts_cursor header = unit->sections->of[TS_DEBUG_STR_OFFSETS];
		cache->string_offset_size = ts_dwarf_enter(&header);
		cache->strings_base = 2 * (uint64_t)cache->string_offset_size;
	}
}

/* Of the places that a wrapped offset may mean, the only one at which a string starts. */
static struct ts_text wrapped_string(struct ts_cursor strings, uint64_t offset)
{
	struct ts_text found = { 0 };
	for (; offset < strings.size; offset += TS_DWARF_32_BIT_SIZE) {
		if ((offset && strings.data[offset - 1]) || !strings.data[offset])
			continue;
		if (found.data)
			return (struct ts_text){ 0 };
		found = ts_dwarf_string_at(strings, offset);
	}
	return found;
}

static struct ts_text indexed_string(struct ts_dwarf_reader *reader,
				     const struct ts_dwarf_unit *unit, uint64_t index)
{
	struct file *file = file_of(reader, unit);
	struct unit_cache *cache = &file->caches[unit - file->units.data];
	if (!cache->has_strings)
		find_strings(reader, unit, cache);
	struct ts_cursor offsets = unit->sections->of[TS_DEBUG_STR_OFFSETS];
	ts_cursor_seek(&offsets, cache->strings_base);
	ts_cursor_take(&offsets,
		       index > UINT32_MAX ? UINT64_MAX : index * cache->string_offset_size);
	uint64_t offset = ts_cursor_uint(&offsets, cache->string_offset_size);
	if (offsets.failed)
		return (struct ts_text){ 0 };
	const struct ts_cursor *strings = &unit->sections->of[TS_DEBUG_STR];
	return cache->string_offset_size == 4 && strings->size > TS_DWARF_32_BIT_SIZE
		       ? wrapped_string(*strings, offset)
		       : ts_dwarf_string_at(*strings, offset);
}

struct ts_text ts_dwarf_text(struct ts_dwarf_reader *reader,
			     const struct ts_dwarf_attributes *entry, enum ts_attribute attribute)
{
	if (!ts_dwarf_can_read(reader, entry, attribute))
		return (struct ts_text){ 0 };
	const struct ts_cursor *sections = entry->unit->sections->of;
	uint64_t value = entry->values[attribute];
	switch (entry->forms[attribute]) {
	case DW_FORM_string:
		return ts_dwarf_string_at(sections[TS_DEBUG_INFO], value);
	case DW_FORM_strp:
		return ts_dwarf_string_at(sections[TS_DEBUG_STR], value);
	case DW_FORM_line_strp:
		return ts_dwarf_string_at(sections[TS_DEBUG_LINE_STR], value);
	case DW_FORM_GNU_strp_alt:
	case DW_FORM_strp_sup:
		return ts_dwarf_string_at(reader->shared.sections->of[TS_DEBUG_STR], value);
	case DW_FORM_strx:
	case DW_FORM_strx1:
	case DW_FORM_strx2:
	case DW_FORM_strx3:
	case DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		return indexed_string(reader, entry->unit, value);
	default:
		return (struct ts_text){ 0 };
	}
}
