#include "daemon/indexer/split_check.h"

#include "common/hash.h"

enum {
	LANGUAGE_CXX_17 = 0x2a, /* dwarf.h may lack these. */
	LANGUAGE_CXX_20 = 0x2b,
	LANGUAGE_C_17 = 0x2c,
};

void ts_split_check_deinit(struct ts_split_check *check)
{
	ts_declared_lines_vector_deinit(&check->functions);
	ts_pair_set_deinit(&check->skeleton_calls);
	ts_pair_set_deinit(&check->met_calls);
}

bool ts_split_check_read_skeleton(struct ts_split_check *check, struct ts_dwarf_walk *walk)
{
	ts_pair_set_deinit(&check->skeleton_calls);
	ts_pair_set_deinit(&check->met_calls);
	struct ts_dwarf_entry entry;
	for (uint32_t closed; ts_dwarf_walk_next(walk, &entry, &closed);)
		if (entry.tag == DW_TAG_inlined_subroutine &&
		    ts_pair_set_add(&check->skeleton_calls,
				    ts_entry_value(&entry, TS_SLOT_CALL_LINE),
				    ts_entry_value(&entry, TS_SLOT_CALL_COLUMN)) == TS_NOT_FOUND)
			return false;
	return true;
}

void ts_split_check_begin(struct ts_split_check *check, struct ts_text producer, uint64_t language)
{
	*check = (struct ts_split_check){
		/* GCC's id covers the lines. */
		.is_active = !ts_text_starts_with(producer, TS_TEXT("GNU ")),
		.is_c = language == DW_LANG_C89 || language == DW_LANG_C ||
			language == DW_LANG_C99 || language == DW_LANG_C11 ||
			language == LANGUAGE_C_17,
		.is_cxx = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
			  language == DW_LANG_C_plus_plus_14 || language == LANGUAGE_CXX_17 ||
			  language == LANGUAGE_CXX_20,
		.functions = check->functions,
		.skeleton_calls = check->skeleton_calls,
		.met_calls = check->met_calls,
	};
	check->functions.size = 0;
}

bool ts_split_check_source(struct ts_split_check *check, const struct ts_line_table *lines,
			   const struct ts_dwarf_unit *unit)
{
	ts_cleanup(ts_line_table_deinit) struct ts_line_table own = { 0 };
	if (!lines->files.size || !unit->sections->of[TS_DEBUG_LINE].size)
		return true;
	if (!ts_line_table_read_paths(&own, unit, NULL, 0))
		return false;
	const struct ts_line_path *a = lines->files.data, *b = own.files.data;
	check->has_moved |= own.files.size && a->checksum && b->checksum &&
			    a->checksum != b->checksum && ts_text_equal(a->name, b->name);
	return true;
}

bool ts_split_check_entry(struct ts_split_check *check, const struct ts_dwarf_entry *entry)
{
	if (!check->is_active || entry->tag != DW_TAG_inlined_subroutine)
		return true;
	uint32_t number =
		ts_pair_set_find(&check->skeleton_calls, ts_entry_value(entry, TS_SLOT_CALL_LINE),
				 ts_entry_value(entry, TS_SLOT_CALL_COLUMN));
	return number == TS_NOT_FOUND ||
	       ts_pair_set_add(&check->met_calls, 0, number) != TS_NOT_FOUND;
}

/* Lambdas, local classes, blocks and outlined parts lie within another function. A constructor has
 * the lines of its members' initializers. */
static bool may_overlap(struct ts_text name)
{
	static const char *const marks[] = { "_ZZ", "Ul",  "$_",  ".",	 "_block_invoke",
					     "C1E", "C2E", "C1I", "C2I", "C1B",
					     "C2B", "CI1", "CI2" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(marks); i++)
		if (memmem(name.data, name.size, marks[i], strlen(marks[i])))
			return true;
	return false;
}

uint32_t ts_split_check_add(struct ts_split_check *check, const struct ts_dwarf_function *function,
			    uint32_t file)
{
	if ((!check->is_c && !check->is_cxx) || !file || !function->line || !function->name.size ||
	    may_overlap(function->name))
		return 0;
	struct ts_declared_lines lines = { file, function->line, .lowest = UINT32_MAX };
	return ts_declared_lines_vector_append(&check->functions, lines) ? check->functions.size
									 : TS_NOT_FOUND;
}

void ts_split_check_row(struct ts_split_check *check, uint32_t number, uint32_t file, uint32_t line)
{
	struct ts_declared_lines *lines = &check->functions.data[number - 1];
	if (check->skips_rows || file != lines->file || !line)
		return;
	if (line < lines->lowest)
		lines->lowest = line;
	if (line > lines->highest)
		lines->highest = line;
}

static int compare_declarations(const void *left, const void *right)
{
	const struct ts_declared_lines *a = left, *b = right;
	return a->file != b->file ? TS_COMPARE(a->file, b->file) : TS_COMPARE(a->line, b->line);
}

void ts_split_check_end(struct ts_split_check *check)
{
	struct ts_declared_lines *all = check->functions.data;
	const size_t count = check->functions.size;
	ts_vector_sort(&check->functions, compare_declarations);
	for (size_t i = 0, next = 0; i < count; i++) {
		while (next < count && compare_declarations(&all[next], &all[i]) <= 0)
			next++;
		if (!all[i].highest)
			continue;
		uint32_t end =
			next < count && all[next].file == all[i].file ? all[next].line : UINT32_MAX;
		/* In C++, default values bring in lines from elsewhere, so all must be astray. */
		check->has_moved |= check->is_c
					    ? all[i].lowest < all[i].line || all[i].highest > end
					    : all[i].highest < all[i].line || all[i].lowest > end;
	}
	check->has_moved |= check->met_calls.size < check->skeleton_calls.size;
	check->is_active = false;
}
