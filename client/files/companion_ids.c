#include "client/files/companion_ids.h"

#include <elf.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
	MAX_SECTION_BYTES = 256 << 20,
	SMALL_SECTION_BYTES = 8 << 10,
	COMPRESSION_ZSTD = 2, /* Older elf.h lacks it. */
	ZDEBUG_HEADER_BYTES = 12,
};

/* From the DWARF 5 standard and GNU's extension to version 4. */
enum {
	UNIT_SPLIT_COMPILE = 5,
	ATTRIBUTE_NAME = 0x03,
	ATTRIBUTE_PRODUCER = 0x25,
	ATTRIBUTE_DWO_NAME = 0x76,
	ATTRIBUTE_GNU_DWO_NAME = 0x2130,
	ATTRIBUTE_GNU_DWO_ID = 0x2131,
	FORM_DATA2 = 0x05,
	FORM_DATA4 = 0x06,
	FORM_DATA8 = 0x07,
	FORM_STRING = 0x08,
	FORM_DATA1 = 0x0b,
	FORM_FLAG = 0x0c,
	FORM_SDATA = 0x0d,
	FORM_STRP = 0x0e,
	FORM_UDATA = 0x0f,
	FORM_SEC_OFFSET = 0x17,
	FORM_FLAG_PRESENT = 0x19,
	FORM_STRX1 = 0x25,
	FORM_STRX2 = 0x26,
	FORM_STRX3 = 0x27,
	FORM_STRX4 = 0x28,
	FORM_GNU_ADDR_INDEX = 0x1f01,
	FORM_GNU_STR_INDEX = 0x1f02,
};

bool ts_read_debuglink(const struct ts_elf_identity *elf, struct ts_debuglink *ret)
{
	struct ts_elf_extent section;
	if (!ts_elf_identity_find(elf, ".gnu_debuglink", &section))
		return false;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_cursor cursor = ts_elf_identity_read(elf, &section, sizeof(ret->name), &bytes);
	struct ts_text name = ts_cursor_string(&cursor);
	ts_cursor_seek(&cursor, (cursor.position + 3) / 4 * 4);
	ret->crc32 = ts_cursor_u32(&cursor);
	if (cursor.failed || !name.size)
		return false;
	memcpy(ret->name, name.data, name.size + 1);
	return true;
}

/* Whether @p section is .debug_NAME or its compressed form, .zdebug_NAME. */
static bool is_debug_section(const struct ts_elf_extent *section, const char *name)
{
	struct ts_text prefix = ts_text_starts_with(section->name, TS_TEXT(".z"))
					? TS_TEXT(".zdebug_")
					: TS_TEXT(".debug_");
	return section->type != SHT_NOBITS && ts_text_starts_with(section->name, prefix) &&
	       ts_text_equal(ts_text_skip(section->name, prefix.size), ts_text_of(name));
}

/* Each of these fills as much of @p out as it can and returns how much that is. */

static size_t inflate_zlib(struct ts_text packed, char *out, size_t size)
{
	z_stream stream = { .next_in = (const Bytef *)packed.data,
			    .avail_in = packed.size,
			    .next_out = (Bytef *)out,
			    .avail_out = size };
	if (inflateInit(&stream) != Z_OK)
		return 0;
	inflate(&stream, Z_SYNC_FLUSH);
	inflateEnd(&stream);
	return size - stream.avail_out;
}

static size_t inflate_zstd(struct ts_text packed, void *out, size_t size)
{
	ZSTD_DCtx *context = ZSTD_createDCtx();
	ZSTD_inBuffer input = { packed.data, packed.size, 0 };
	ZSTD_outBuffer output = { out, size, 0 };
	while (context && input.pos < input.size && output.pos < size)
		if (ZSTD_isError(ZSTD_decompressStream(context, &output, &input)))
			break;
	ZSTD_freeDCtx(context);
	return output.pos;
}

/* Up to @p limit bytes of a section's contents, inflated if need be. */
static struct ts_cursor read_contents(const struct ts_elf_identity *elf,
				      const struct ts_elf_extent *section, size_t limit,
				      struct ts_buffer *out)
{
	bool has_gnu_header = ts_text_starts_with(section->name, TS_TEXT(".z"));
	if (!has_gnu_header && !(section->flags & SHF_COMPRESSED))
		return ts_elf_identity_read(elf, section, limit, out);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer stored = { 0 };
	struct ts_cursor header = ts_elf_identity_read(elf, section, MAX_SECTION_BYTES, &stored);
	uint32_t method = ts_cursor_u32(&header);
	size_t word = elf->is_64_bit || has_gnu_header ? 8 : 4;
	header.big_endian |= has_gnu_header;
	ts_cursor_seek(&header, has_gnu_header ? 4 : word);
	uint64_t size = ts_cursor_uint(&header, word);
	ts_cursor_seek(&header, has_gnu_header ? ZDEBUG_HEADER_BYTES : 3 * word);
	struct ts_text packed = ts_text_skip(ts_buffer_view(&stored), header.position);
	if (size > limit)
		size = limit;
	out->size = 0;
	if (ts_buffer_reserve(out, size))
		out->size = method == COMPRESSION_ZSTD ? inflate_zstd(packed, out->data, size)
						       : inflate_zlib(packed, out->data, size);
	return (struct ts_cursor){ .data = (const unsigned char *)out->data,
				   .size = out->size,
				   .big_endian = elf->big_endian };
}

/* The contents of .debug_NAME; empty if there is none. */
static struct ts_cursor read_debug_section(const struct ts_elf_identity *elf, const char *name,
					   size_t limit, struct ts_buffer *out)
{
	for (size_t i = 0; i < elf->section_count; i++) {
		struct ts_elf_extent section = ts_elf_identity_section(elf, i);
		if (is_debug_section(&section, name))
			return read_contents(elf, &section, limit, out);
	}
	return (struct ts_cursor){ 0 };
}

bool ts_read_dwz_id(const struct ts_elf_identity *elf, struct ts_id *ret)
{
	for (size_t i = 0; i < elf->section_count; i++)
		if (ts_elf_identity_section(elf, i).flags & SHF_EXECINSTR)
			return false;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_cursor cursor = read_debug_section(elf, "sup", SMALL_SECTION_BYTES, &bytes);
	ts_cursor_u16(&cursor); /* The version. */
	bool is_supplementary = ts_cursor_u8(&cursor);
	ts_cursor_string(&cursor); /* The file's name. */
	uint64_t size = ts_cursor_uleb128(&cursor);
	const unsigned char *checksum = ts_cursor_take(&cursor, size);
	if (checksum && is_supplementary && size && size <= TS_MAX_BUILD_ID_BYTES)
		ts_format_hex_bytes(checksum, size, ret->text);
	else
		*ret = elf->build_id;
	return elf->section_count && ret->text[0];
}

/* Step over a value in one of the forms that compilers give a split unit's own attributes, and
 * return it if it is a number. */
static uint64_t read_value(struct ts_cursor *unit, uint64_t form, size_t offset_size)
{
	static const uint8_t fixed_sizes[] = {
		[FORM_FLAG] = 1,  [FORM_DATA1] = 1, [FORM_DATA2] = 2, [FORM_DATA4] = 4,
		[FORM_DATA8] = 8, [FORM_STRX1] = 1, [FORM_STRX2] = 2, [FORM_STRX4] = 4,
	};
	if (form < sizeof(fixed_sizes) && fixed_sizes[form])
		return ts_cursor_uint(unit, fixed_sizes[form]);
	if (form == FORM_STRX3) {
		uint64_t first = ts_cursor_u8(unit), rest = ts_cursor_u16(unit);
		return unit->big_endian ? first << 16 | rest : rest << 8 | first;
	}
	if (form == FORM_STRP || form == FORM_SEC_OFFSET)
		return ts_cursor_uint(unit, offset_size);
	if (form == FORM_SDATA || form == FORM_UDATA || form == FORM_GNU_ADDR_INDEX ||
	    form == FORM_GNU_STR_INDEX)
		return ts_cursor_uleb128(unit);
	if (form == FORM_STRING)
		ts_cursor_string(unit);
	else if (form != FORM_FLAG_PRESENT)
		ts_cursor_fail(unit);
	return 0;
}

struct unit {
	uint64_t id; /* 0 unless it is a split compilation unit. */
	uint16_t version;
	size_t offset_size;
	struct ts_cursor root, abbreviations;
};

/* An attribute of the unit's first entry. False if it has none. */
static bool read_attribute(struct unit unit, uint64_t wanted, uint64_t *ret)
{
	struct ts_cursor *table = &unit.abbreviations;
	uint64_t wanted_code = ts_cursor_uleb128(&unit.root);
	for (uint64_t code; (code = ts_cursor_uleb128(table));) {
		ts_cursor_uleb128(table); /* The tag. */
		ts_cursor_u8(table);	  /* Whether it has children. */
		for (uint64_t attribute; (attribute = ts_cursor_uleb128(table));) {
			uint64_t form = ts_cursor_uleb128(table);
			if (code != wanted_code)
				continue;
			*ret = read_value(&unit.root, form, unit.offset_size);
			if (attribute == wanted)
				return !unit.root.failed;
		}
		ts_cursor_uleb128(table);
	}
	return false;
}

/* Step over one unit. In version 4 the id is an attribute of its first entry. */
static struct unit take_unit(struct ts_cursor *units, struct ts_cursor abbreviations)
{
	uint64_t size = ts_cursor_u32(units), id;
	struct unit unit = { .offset_size = size == UINT32_MAX ? 8 : 4,
			     .abbreviations = abbreviations };
	if (unit.offset_size == 8)
		size = ts_cursor_u64(units);
	struct ts_cursor *cursor = &unit.root;
	*cursor = *units;
	ts_cursor_take(units, size);
	unit.version = ts_cursor_u16(cursor);
	uint8_t type = 0;
	if (unit.version >= 5) {
		type = ts_cursor_u8(cursor);
		ts_cursor_u8(cursor); /* The size of an address. */
	}
	ts_cursor_seek(&unit.abbreviations, ts_cursor_uint(cursor, unit.offset_size));
	if (type == UNIT_SPLIT_COMPILE)
		unit.id = ts_cursor_u64(cursor);
	if (unit.version < 5 && size && ts_cursor_take(cursor, 1) &&
	    read_attribute(unit, ATTRIBUTE_GNU_DWO_ID, &id))
		unit.id = id;
	return unit;
}

static bool add_id(struct ts_u64_vector *ids, uint64_t id)
{
	return !id || ts_u64_vector_append(ids, id);
}

static struct ts_error *read_package_ids(struct ts_cursor *index, struct ts_u64_vector *ids)
{
	ts_cursor_seek(index, 12); /* Past the version and the numbers of columns and units. */
	for (uint32_t slots = ts_cursor_u32(index); slots && !index->failed; slots--)
		if (!add_id(ids, ts_cursor_u64(index)))
			return &ts_enomem;
	return NULL;
}

struct ts_error *ts_read_dwo_ids(const struct ts_elf_identity *elf, struct ts_u64_vector *ids)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer table = { 0 };
	struct ts_cursor index = read_debug_section(elf, "cu_index", MAX_SECTION_BYTES, &table);
	if (index.size)
		return read_package_ids(&index, ids);

	struct ts_cursor abbreviations =
		read_debug_section(elf, "abbrev.dwo", MAX_SECTION_BYTES, &table);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	/* GCC gives each type unit a section of the same name. */
	for (size_t i = 0; i < elf->section_count; i++) {
		struct ts_elf_extent section = ts_elf_identity_section(elf, i);
		if (!is_debug_section(&section, "info.dwo"))
			continue;
		struct ts_cursor units = read_contents(elf, &section, MAX_SECTION_BYTES, &bytes);
		while (ts_cursor_left(&units))
			if (!add_id(ids, take_unit(&units, abbreviations).id))
				return &ts_enomem;
	}
	return NULL;
}

struct strings {
	struct ts_cursor offsets, bytes;
};

/* A string that the attribute gives by its index, as LLVM does for all. Empty if there is none. */
static struct ts_text read_string(struct unit unit, uint64_t attribute, struct strings strings)
{
	uint64_t index;
	if (!read_attribute(unit, attribute, &index))
		return (struct ts_text){ 0 };
	size_t header_words = unit.version >= 5 ? 2 : 0;
	ts_cursor_seek(&strings.offsets, (header_words + index) * unit.offset_size);
	ts_cursor_seek(&strings.bytes, ts_cursor_uint(&strings.offsets, unit.offset_size));
	return strings.offsets.failed ? (struct ts_text){ 0 } : ts_cursor_string(&strings.bytes);
}

bool ts_read_llvm_dwo_source(const struct ts_elf_identity *elf, const char *path,
			     struct ts_buffer *out)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer info = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer table = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer offsets = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_cursor units = read_debug_section(elf, "info.dwo", MAX_SECTION_BYTES, &info);
	struct ts_cursor abbreviations =
		read_debug_section(elf, "abbrev.dwo", MAX_SECTION_BYTES, &table);
	struct strings strings = {
		read_debug_section(elf, "str_offsets.dwo", MAX_SECTION_BYTES, &offsets),
		read_debug_section(elf, "str.dwo", MAX_SECTION_BYTES, &bytes),
	};
	struct unit unit = { 0 };
	while (!unit.id && ts_cursor_left(&units))
		unit = take_unit(&units, abbreviations);
	struct ts_text producer = read_string(unit, ATTRIBUTE_PRODUCER, strings);
	struct ts_text source = read_string(unit, ATTRIBUTE_NAME, strings);
	if (!unit.id || !source.size || !producer.size ||
	    !memmem(producer.data, producer.size, "clang", strlen("clang")))
		return false;
	/* Both names are relative to the build folder. */
	struct ts_text folder = ts_text_of(path);
	struct ts_text own = read_string(
		unit, unit.version >= 5 ? ATTRIBUTE_DWO_NAME : ATTRIBUTE_GNU_DWO_NAME, strings);
	if (source.data[0] == '/')
		folder.size = 0;
	else if (own.size && own.size < folder.size &&
		 ts_text_equal(ts_text_skip(folder, folder.size - own.size), own))
		folder.size -= own.size;
	else
		return false;
	ts_buffer_text(out, folder);
	ts_buffer_text(out, source);
	ts_buffer_char(out, '\0');
	return !out->failed;
}
