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

/* Step over a value in one of the forms that compilers give a split unit's own attributes. */
static void skip_value(struct ts_cursor *unit, uint64_t form, size_t offset_size)
{
	static const uint8_t fixed_sizes[] = {
		[FORM_FLAG] = 1,  [FORM_DATA1] = 1, [FORM_DATA2] = 2,
		[FORM_DATA4] = 4, [FORM_DATA8] = 8,
	};
	if (form < sizeof(fixed_sizes) && fixed_sizes[form])
		ts_cursor_take(unit, fixed_sizes[form]);
	else if (form == FORM_STRP || form == FORM_SEC_OFFSET)
		ts_cursor_take(unit, offset_size);
	else if (form == FORM_STRING)
		ts_cursor_string(unit);
	else if (form == FORM_SDATA || form == FORM_UDATA || form == FORM_GNU_ADDR_INDEX ||
		 form == FORM_GNU_STR_INDEX)
		ts_cursor_uleb128(unit);
	else if (form != FORM_FLAG_PRESENT)
		ts_cursor_fail(unit);
}

/* In version 4 the id is an attribute of the unit's first entry. 0 if there is none. */
static uint64_t read_gnu_dwo_id(struct ts_cursor *unit, struct ts_cursor abbreviations,
				size_t offset_size)
{
	ts_cursor_seek(&abbreviations, ts_cursor_uint(unit, offset_size));
	ts_cursor_u8(unit); /* The size of an address. */
	uint64_t wanted_code = ts_cursor_uleb128(unit);
	for (uint64_t code; (code = ts_cursor_uleb128(&abbreviations));) {
		ts_cursor_uleb128(&abbreviations); /* The tag. */
		ts_cursor_u8(&abbreviations);	   /* Whether it has children. */
		for (uint64_t attribute = 1; attribute;) {
			attribute = ts_cursor_uleb128(&abbreviations);
			uint64_t form = ts_cursor_uleb128(&abbreviations);
			if (code != wanted_code)
				continue;
			if (attribute == ATTRIBUTE_GNU_DWO_ID && form == FORM_DATA8)
				return ts_cursor_u64(unit);
			skip_value(unit, form, offset_size);
		}
	}
	return 0;
}

/* Step over one unit and return its id, or 0 if it has none. */
static uint64_t take_unit_id(struct ts_cursor *units, struct ts_cursor abbreviations)
{
	uint64_t size = ts_cursor_u32(units);
	size_t offset_size = size == UINT32_MAX ? 8 : 4;
	if (offset_size == 8)
		size = ts_cursor_u64(units);
	struct ts_cursor unit = *units;
	ts_cursor_take(units, size);
	if (ts_cursor_u16(&unit) < 5)
		return size ? read_gnu_dwo_id(&unit, abbreviations, offset_size) : 0;
	uint8_t type = ts_cursor_u8(&unit);
	ts_cursor_take(&unit, 1 + offset_size); /* The address size and the abbreviations. */
	return type == UNIT_SPLIT_COMPILE ? ts_cursor_u64(&unit) : 0;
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
			if (!add_id(ids, take_unit_id(&units, abbreviations)))
				return &ts_enomem;
	}
	return NULL;
}
