#include "client/files/companion_ids.h"

#include <elf.h>
#include <zlib.h>
#include <zstd.h>

#include "common/dwarf/attributes.h"

#define MAX_SECTION_BYTES ((size_t)2 << 30)

/* A `.dwo` file, as far as it has been loaded. A zeroed one is empty. */
struct dwo_file {
	struct ts_dwarf_sections sections;
	struct ts_buffer bytes[TS_DEBUG_COUNT];
};

static void dwo_file_deinit(struct dwo_file *file)
{
	for (size_t id = 0; id < TS_DEBUG_COUNT; id++)
		ts_buffer_deinit(&file->bytes[id]);
}

/* The section's contents, inflated if need be. Empty if they cannot be read. */
static struct ts_cursor load(const struct ts_elf_identity *elf, const struct ts_elf_extent *section,
			     struct ts_buffer *out)
{
	struct ts_cursor contents = ts_elf_identity_read(elf, section, MAX_SECTION_BYTES, out);
	struct ts_section_packing packing = ts_read_packing(contents, section->name.data,
							    section->flags, elf->is_64_bit ? 8 : 4);
	if (packing.method == TS_PACKING_NONE)
		return contents;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer stored = *out;
	*out = (struct ts_buffer){ 0 };
	size_t packed_size = ts_cursor_left(&packing.payload);
	uLongf size = packing.size;
	bool fits = packing.size <= MAX_SECTION_BYTES && ts_packing_is_plausible(&packing) &&
		    ts_buffer_reserve(out, size);
	const void *packed = ts_cursor_take(&packing.payload, packed_size);
	if (fits && (packing.method == TS_PACKING_ZSTD
			     ? ZSTD_decompress(out->data, size, packed, packed_size) == size
			     : uncompress((Bytef *)out->data, &size, packed, packed_size) == Z_OK))
		out->size = size;
	contents.data = (const unsigned char *)out->data;
	contents.size = out->size;
	return contents;
}

/* Load the next section of that kind from the number at @p position on. False if there is none. */
static bool load_next(const struct ts_elf_identity *elf, enum ts_dwarf_section id, size_t *position,
		      struct dwo_file *file)
{
	while (*position < elf->section_count) {
		struct ts_elf_extent section = ts_elf_identity_section(elf, (*position)++);
		if (section.type != SHT_NOBITS && section.name.size &&
		    ts_dwarf_section_has_name(id, true, section.name.data)) {
			file->sections.of[id] = load(elf, &section, &file->bytes[id]);
			return true;
		}
	}
	return false;
}

static bool load_first(const struct ts_elf_identity *elf, enum ts_dwarf_section id,
		       struct dwo_file *file)
{
	return load_next(elf, id, &(size_t){ 0 }, file);
}

bool ts_find_debuglink(const struct ts_elf_identity *elf, struct ts_debuglink *ret)
{
	struct ts_elf_extent section;
	if (!ts_elf_identity_find(elf, ".gnu_debuglink", &section))
		return false;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_text name = ts_read_debuglink(
		ts_elf_identity_read(elf, &section, sizeof(ret->name), &bytes), &ret->crc32);
	if (name.size)
		memcpy(ret->name, name.data, name.size + 1);
	return name.size;
}

bool ts_read_dwz_id(const struct ts_elf_identity *elf, struct ts_id *ret)
{
	for (size_t i = 0; i < elf->section_count; i++)
		if (ts_elf_identity_section(elf, i).flags & SHF_EXECINSTR)
			return false;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_elf_extent section;
	struct ts_dwz_link link = { 0 };
	if (ts_elf_identity_find(elf, ".debug_sup", &section))
		link = ts_read_debug_sup(load(elf, &section, &bytes));
	if (link.is_this_file && link.id.size && link.id.size <= TS_MAX_BUILD_ID_BYTES)
		ts_format_hex_bytes(link.id.data, link.id.size, ret->text);
	else
		*ret = elf->build_id;
	return elf->section_count && ret->text[0];
}

/* The id of a split compilation unit, and 0 for any other. Before DWARF 5 it is an attribute. */
static uint64_t id_of(const struct ts_dwarf_attributes *root)
{
	return root->unit->type == DW_UT_split_compile ? root->unit->id
						       : ts_dwarf_number(root, TS_AT_DWO_ID);
}

typedef struct ts_error *unit_visitor(struct ts_dwarf_reader *reader,
				      const struct ts_dwarf_attributes *root, void *context);

/* GCC gives each type unit a `.debug_info.dwo` of its own, so all of that name are read. */
static struct ts_error *visit_units(const struct ts_elf_identity *elf, struct dwo_file *file,
				    unit_visitor *visit, void *context)
{
	struct ts_error *err = NULL;
	load_first(elf, TS_DEBUG_ABBREV, file);
	for (size_t position = 0; !err && load_next(elf, TS_DEBUG_INFO, &position, file);) {
		ts_cleanup(ts_dwarf_reader_destroyp) struct ts_dwarf_reader *reader = NULL;
		if ((err = ts_dwarf_reader_create(&file->sections, NULL, &reader)))
			return err;
		struct ts_dwarf_attributes root;
		ts_vector_for_each (unit, ts_dwarf_reader_units(reader))
			if (!err && !ts_dwarf_unit_is_type(unit) &&
			    ts_dwarf_read_root(reader, unit, &root) && id_of(&root))
				err = visit(reader, &root, context);
	}
	return err;
}

static struct ts_error *add_id(struct ts_dwarf_reader *reader,
			       const struct ts_dwarf_attributes *root, void *ids)
{
	(void)reader;
	return ts_u64_vector_append(ids, id_of(root)) ? NULL : &ts_enomem;
}

struct ts_error *ts_read_dwo_ids(const struct ts_elf_identity *elf, struct ts_u64_vector *ids)
{
	ts_cleanup(dwo_file_deinit) struct dwo_file file = { 0 };
	if (!load_first(elf, TS_DEBUG_CU_INDEX, &file))
		return visit_units(elf, &file, add_id, ids);
	struct ts_dwp_index index;
	bool is_sound = ts_read_dwp_index(file.sections.of[TS_DEBUG_CU_INDEX], &index);
	for (size_t slot = 0; is_sound && slot < index.slot_count; slot++) {
		uint64_t id = ts_cursor_u64(&index.ids);
		if (id && !ts_u64_vector_append(ids, id))
			return &ts_enomem;
	}
	return NULL;
}

struct source_search {
	struct ts_text dwo_path;
	struct ts_buffer *out;
};

static struct ts_error *find_source(struct ts_dwarf_reader *reader,
				    const struct ts_dwarf_attributes *root, void *context)
{
	const struct source_search *search = context;
	struct ts_text producer = ts_dwarf_text(reader, root, TS_AT_PRODUCER);
	struct ts_text source = ts_dwarf_text(reader, root, TS_AT_NAME);
	struct ts_text own = ts_dwarf_text(reader, root, TS_AT_DWO_NAME);
	if (search->out->size || !source.size || !producer.size || !strstr(producer.data, "clang"))
		return NULL;
	/* Both names are relative to the build folder. */
	struct ts_text folder = search->dwo_path;
	if (source.data[0] == '/')
		ts_buffer_text(search->out, source);
	else if (own.size && ts_text_cut_suffix(&folder, own))
		ts_buffer_format(search->out, "%.*s%s", TS_TEXT_ARGS(folder), source.data);
	return NULL;
}

const char *ts_read_llvm_dwo_source(const struct ts_elf_identity *elf, const char *path,
				    struct ts_buffer *out)
{
	ts_cleanup(dwo_file_deinit) struct dwo_file file = { 0 };
	load_first(elf, TS_DEBUG_STR_OFFSETS, &file);
	load_first(elf, TS_DEBUG_STR, &file);
	ts_error_destroy(visit_units(elf, &file, find_source,
				     &(struct source_search){ ts_text_of(path), out }));
	return out->size ? ts_buffer_c_string(out) : NULL;
}
