#include "daemon/indexer/inspect.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/digest.h"
#include "common/file.h"
#include "common/json_writer.h"
#include "daemon/indexer/damage.h"
#include "daemon/indexer/dwarf/names.h"
#include "daemon/indexer/dwarf/split.h"
#include "daemon/indexer/elf/go.h"
#include "daemon/indexer/layout.h"

struct inspection {
	const struct ts_elf *elf;
	bool lists_units;
	struct ts_json json;
	struct ts_dwarf_file dwarf;
	struct ts_dwarf_features features;
	struct ts_contents supplement; /* Lends the texts of `shared`. */
	struct ts_dwz_link shared;
	struct ts_damage damage; /* Indexing reports it. */
};

static void inspection_deinit(struct inspection *inspection)
{
	ts_dwarf_file_deinit(&inspection->dwarf);
	ts_contents_deinit(&inspection->supplement);
}

static void write_number(struct ts_json *json, const char *key, int digits, uint64_t value)
{
	char text[17];
	snprintf(text, sizeof(text), "%0*" PRIx64, digits, value);
	ts_json_string(json, key, text);
}

/* An id that is too long to be named counts as none. */
static bool write_id(struct ts_json *json, const char *key, struct ts_text id)
{
	struct ts_id hex;
	if (!id.size || id.size > TS_MAX_BUILD_ID_BYTES)
		return false;
	ts_format_hex_bytes(id.data, id.size, hex.text);
	ts_json_string(json, key, hex.text);
	return true;
}

static struct ts_error *find_shared_file(struct inspection *inspection)
{
	const struct ts_elf *elf = inspection->elf;
	struct ts_cursor link = ts_elf_cursor(elf, ts_elf_section_named(elf, ".gnu_debugaltlink"));
	if (link.size) {
		inspection->shared = ts_read_debugaltlink(link);
		return NULL;
	}
	struct ts_contents *contents = &inspection->supplement;
	struct ts_error *err =
		ts_contents_load(elf, ts_elf_section_named(elf, ".debug_sup"), contents);
	inspection->shared = ts_read_debug_sup(
		(struct ts_cursor){ .data = contents->data, .size = contents->size });
	return ts_damage_absorb(&inspection->damage, err);
}

static const char *kind_of(const struct inspection *inspection)
{
	const struct ts_elf *elf = inspection->elf;
	if (elf->is_bitcode)
		return "bitcode";
	bool loads = ts_elf_loads_anything(elf);
	if (!loads && ts_split_file_is(elf))
		return "dwo";
	const struct ts_elf_section *const *sources = inspection->dwarf.sources;
	if (inspection->shared.is_this_file || (!loads && ts_elf_build_id(elf).size &&
						(sources[TS_DEBUG_STR] || sources[TS_DEBUG_INFO])))
		return "dwz";
	return ts_elf_holds_code(elf) ? "program" : "debug";
}

static void write_code_hashes(struct inspection *inspection)
{
	const struct ts_elf *elf = inspection->elf;
	uint64_t layout = 0, code = 0;
	bool has_code = false;
	/* Segments hold more than code, so theirs would disagree with the file's debug file. */
	if (elf->lacks_sections)
		return;
	ts_vector_for_each (section, &elf->sections) {
		if (!ts_elf_is_code(section))
			continue;
		uint64_t place[] = { htole64(section->address), htole64(section->header.sh_size) };
		layout = XXH3_64bits_withSeed(place, sizeof(place), layout);
		if (section->data)
			code = XXH3_64bits_withSeed(section->data, section->header.sh_size, code);
		has_code = true;
	}
	if (has_code)
		write_number(&inspection->json, "layout", 16, layout);
	if (has_code && ts_elf_holds_code(elf))
		write_number(&inspection->json, "code", 16, code);
}

static void write_symbol_hashes(struct ts_json *json, const struct ts_symbol_table *table)
{
	uint64_t sums[2] = { 0 };
	bool seen[2] = { 0 };
	for (size_t i = 0; i < table->count; i++) {
		struct ts_elf_symbol symbol = ts_symbol_table_get(table, i);
		if (!symbol.defined || !symbol.name.size || !ts_elf_symbol_is_function(&symbol))
			continue;
		bool global = symbol.binding != STB_LOCAL;
		sums[global] +=
			XXH3_64bits_withSeed(symbol.name.data, symbol.name.size, symbol.address);
		seen[global] = true;
	}
	if (seen[false])
		write_number(json, "local_symbols", 16, sums[false]);
	if (seen[true])
		write_number(json, "global_symbols", 16, sums[true]);
}

static bool names_code(const struct ts_symbol_table *table)
{
	for (size_t i = 0; i < table->count; i++) {
		struct ts_elf_symbol symbol = ts_symbol_table_get(table, i);
		if (symbol.name.size && symbol.section &&
		    (ts_elf_symbol_is_function(&symbol) ||
		     (!table->elf->lacks_sections &&
		      ts_elf_is_code(&table->elf->sections.data[symbol.section]))))
			return true;
	}
	return false;
}

/* Returns whether the file has symbols for its code. */
static bool write_symbol_table(struct inspection *inspection)
{
	const struct ts_elf *elf = inspection->elf;
	const struct ts_elf_section *full = ts_elf_section_of_type(elf, SHT_SYMTAB);
	if (!full && ts_elf_section_named(elf, ".gnu_debugdata")) {
		ts_json_string(&inspection->json, "symbol_table", "mini");
		return true;
	}
	struct ts_symbol_table table =
		ts_symbol_table_open(elf, full ? full : ts_elf_section_of_type(elf, SHT_DYNSYM));
	if (table.count)
		ts_json_string(&inspection->json, "symbol_table", full ? "full" : "dynamic");
	if (full)
		write_symbol_hashes(&inspection->json, &table);
	return names_code(&table);
}

static struct ts_error *write_contents(struct inspection *inspection)
{
	ts_cleanup(ts_go_table_deinit) struct ts_go_table go;
	struct ts_error *err = ts_go_table_open(inspection->elf, &go);
	if (err)
		return err;
	struct ts_json *json = &inspection->json;
	const struct ts_elf_section *const *sources = inspection->dwarf.sources;
	bool has_symbols = write_symbol_table(inspection);
	ts_json_begin_array(json, "has");
	if (has_symbols)
		ts_json_string(json, NULL, "symbols");
	if (sources[TS_DEBUG_INFO] && sources[TS_DEBUG_LINE])
		ts_json_string(json, NULL, "lines");
	if (inspection->features.inlines)
		ts_json_string(json, NULL, "inlines");
	if (ts_elf_section_named(inspection->elf, TS_XRAY_MAP_SECTION))
		ts_json_string(json, NULL, "xray");
	if (go.count)
		ts_json_string(json, NULL, "go_table");
	ts_json_end_array(json);
	return NULL;
}

static void write_links(struct inspection *inspection)
{
	const struct ts_elf *elf = inspection->elf;
	struct ts_json *json = &inspection->json;
	struct ts_cursor link = ts_elf_cursor(elf, ts_elf_section_named(elf, ".gnu_debuglink"));
	uint32_t checksum;
	struct ts_text name = ts_read_debuglink(link, &checksum);
	if (name.size) {
		ts_json_begin_object(json, "debuglink");
		ts_json_text(json, "name", name);
		write_number(json, "crc32", 8, checksum);
		ts_json_end_object(json);
	}
	const struct ts_dwz_link *shared = &inspection->shared;
	if (!shared->is_this_file && shared->id.size && shared->id.size <= TS_MAX_BUILD_ID_BYTES) {
		ts_json_begin_object(json, "dwz");
		ts_json_text(json, "name", shared->name);
		write_id(json, "id", shared->id);
		ts_json_end_object(json);
	}
}

struct ts_error *ts_inspect_skeleton(struct ts_json *json, struct ts_dwarf_reader *names,
				     struct ts_dwarf_walk *walk, const struct ts_dwarf_unit *unit)
{
	struct ts_dwarf_entry root;
	uint64_t id;
	if (unit->encoding.version >= 5 && unit->type != DW_UT_skeleton)
		return NULL;
	struct ts_error *err = ts_dwarf_walk_begin(walk, unit, &root);
	if (err || !ts_split_id(unit, &root, &id))
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer path = { 0 };
	ts_dwarf_join_path(&path, ts_dwarf_names_of_unit(names, unit, TS_AT_BUILD_FOLDER));
	ts_dwarf_join_path(&path, ts_dwarf_names_of_unit(names, unit, TS_AT_DWO_NAME));
	ts_json_begin_object(json, NULL);
	ts_json_text(json, "name", ts_buffer_view(&path));
	write_number(json, "id", 16, id);
	ts_json_end_object(json);
	return ts_buffer_check(&path);
}

static struct ts_error *write_skeletons(struct inspection *inspection)
{
	static const enum ts_dwarf_section needed[] = { TS_DEBUG_INFO, TS_DEBUG_STR,
							TS_DEBUG_STR_OFFSETS, TS_DEBUG_LINE_STR };
	struct ts_dwarf_file *dwarf = &inspection->dwarf;
	ts_cleanup(ts_dwarf_reader_destroyp) struct ts_dwarf_reader *names = NULL;
	ts_cleanup(ts_dwarf_walk_deinit) struct ts_dwarf_walk walk = { 0 };
	if (!inspection->lists_units) {
		ts_json_begin_array(&inspection->json, "needs_dwo");
		ts_json_end_array(&inspection->json);
		return NULL;
	}
	struct ts_error *err = NULL;
	for (size_t i = 0; i < TS_ARRAY_SIZE(needed) && !err; i++)
		err = ts_dwarf_file_load(dwarf, needed[i]);
	if (err || (err = ts_dwarf_file_finish(dwarf)) ||
	    (err = ts_dwarf_reader_create(&dwarf->sections, NULL, &names)))
		return err;
	ts_json_begin_array(&inspection->json, "needs_dwo");
	const struct ts_dwarf_unit_vector *units = ts_dwarf_reader_units(names);
	for (size_t i = 0; i < units->size && !err; i++)
		err = ts_damage_absorb(
			&inspection->damage,
			ts_inspect_skeleton(&inspection->json, names, &walk, &units->data[i]));
	ts_json_end_array(&inspection->json);
	return err ? err : ts_dwarf_reader_check(names);
}

static struct ts_error *write_split_ids(struct inspection *inspection)
{
	ts_cleanup(ts_split_file_deinit) struct ts_split_file file = { 0 };
	struct ts_error *err = ts_split_file_load(&file, inspection->elf, TS_SPLIT_FOR_IDS);
	ts_json_begin_array(&inspection->json, "dwo_ids");
	ts_vector_for_each (unit, &file.units)
		write_number(&inspection->json, NULL, 16, unit->id);
	ts_json_end_array(&inspection->json);
	return err;
}

static struct ts_error *find_features(struct inspection *inspection)
{
	struct ts_dwarf_file *dwarf = &inspection->dwarf;
	struct ts_error *err = ts_dwarf_file_load(dwarf, TS_DEBUG_ABBREV);
	const struct ts_contents *table = &dwarf->contents[TS_DEBUG_ABBREV];
	/* A skeleton with code keeps its addresses in `.debug_addr`. */
	struct ts_dwarf_features sought = { true, dwarf->sources[TS_DEBUG_ADDR] };
	inspection->features = ts_dwarf_find_features(
		(struct ts_cursor){ .data = table->data, .size = table->size }, sought);
	return ts_damage_absorb(&inspection->damage, err);
}

static struct ts_error *describe(struct inspection *inspection)
{
	const struct ts_elf *elf = inspection->elf;
	struct ts_json *json = &inspection->json;
	ts_dwarf_file_init(&inspection->dwarf, elf, false);
	struct ts_error *err = find_shared_file(inspection);
	const char *kind = kind_of(inspection);
	bool split = strcmp(kind, "dwo") == 0;
	if (split)
		ts_dwarf_file_init(&inspection->dwarf, elf, true);
	if (err || (err = find_features(inspection)))
		return err;

	ts_json_string(json, "kind", kind);
	bool has_id = write_id(json, "build_id",
			       inspection->shared.is_this_file ? inspection->shared.id
							       : ts_elf_build_id(elf));
	if (!has_id || strcmp(kind, "debug") == 0)
		write_number(json, "crc32", 8, libdeflate_crc32(0, elf->data, elf->size));
	if (split)
		inspection->dwarf.sources[TS_DEBUG_LINE] = NULL; /* It only names files. */
	if ((err = write_contents(inspection)))
		return err;
	write_code_hashes(inspection);
	write_links(inspection);
	if (split)
		return write_split_ids(inspection);
	if (ts_split_file_is(elf) &&
	    (err = ts_damage_absorb(&inspection->damage, write_split_ids(inspection))))
		return err;
	return inspection->features.skeletons
		       ? ts_damage_absorb(&inspection->damage, write_skeletons(inspection))
		       : NULL;
}

struct ts_error *ts_inspect(const struct ts_elf *elf, bool lists_units, int fd)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	ts_cleanup(inspection_deinit) struct inspection inspection = { elf, lists_units,
								       .json.out = &text };
	ts_json_begin_object(&inspection.json, NULL);
	struct ts_error *err = describe(&inspection);
	ts_json_end_object(&inspection.json);
	ts_buffer_char(&text, '\n');
	if (err || (err = ts_buffer_check(&text)))
		return err;
	return ts_write_all(fd, text.data, text.size, "the description");
}
