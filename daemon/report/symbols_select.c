/* Chooses the symbols of a list, and puts them in order. */
#include <elf.h>

#include "common/hash.h"
#include "common/mapping_symbol.h"
#include "daemon/report/symbols.h"

/* Chromium's linker script puts it before the code, and its profiles count from there. */
#define START_OF_TEXT TS_TEXT("linker_script_start_of_text")

void ts_symbol_list_deinit(struct ts_symbol_list *list)
{
	ts_listed_symbol_vector_deinit(&list->all);
	ts_listed_symbol_vector_deinit(&list->repeated);
}

static bool is_selected(struct ts_symbol_list *list, const struct ts_symbol *symbol,
			const struct ts_section *section)
{
	if (list->selection == TS_SELECT_DEFINED)
		return true;
	/* llvm-nm shows weak data with the letter of weak code. */
	if (list->is_bitcode)
		return symbol->type == STT_FUNC ||
		       (list->selection == TS_SELECT_TEXT && symbol->binding == STB_WEAK);
	if (symbol->type != STT_FUNC && symbol->type != STT_OBJECT && symbol->type != STT_GNU_IFUNC)
		return false;
	if (list->selection == TS_SELECT_CODE)
		return section->flags & SHF_EXECINSTR;
	list->in_text_subsections += ts_text_starts_with(section->name, TS_TEXT(".text."));
	return ts_text_equal(section->name, TS_TEXT(".text"));
}

static struct ts_error *consider(struct ts_symbol_list *list, const struct ts_index *index,
				 struct ts_symbol symbol)
{
	struct ts_text name = symbol.name.linkage;
	if (!name.size || symbol.type == STT_FILE || symbol.type == STT_SECTION ||
	    ts_is_mapping_symbol(ts_index_info(index)->machine, name))
		return NULL;
	list->is_gcc_bytecode |= ts_text_equal(name, TS_TEXT("__gnu_lto_slim"));
	struct ts_section section = { 0 };
	struct ts_error *err =
		symbol.section ? ts_index_section(index, symbol.section, &section) : NULL;
	if (err)
		return err;
	if (list->selection != TS_SELECT_DEFINED && !list->is_bitcode &&
	    ts_text_equal(name, START_OF_TEXT)) {
		section.name = TS_TEXT(".text");
		symbol.size = 0;
	} else if (!is_selected(list, &symbol, &section)) {
		return NULL;
	}
	struct ts_listed_symbol listed = { .name = symbol.name,
					   .section = section.name,
					   .value = symbol.value,
					   .size = symbol.size,
					   .position = list->all.size,
					   .first_namesake = list->all.size,
					   .type = symbol.type,
					   .binding = symbol.binding };
	return ts_listed_symbol_vector_append(&list->all, listed) ? NULL : &ts_enomem;
}

/* Compilers and linkers make these up afresh wherever they need one. */
static bool repeats_by_design(struct ts_text name)
{
	return ts_text_starts_with(name, TS_TEXT("OUTLINED_FUNCTION_")) ||
	       ts_text_starts_with(name, TS_TEXT("__ThumbV7PILongThunk_"));
}

/* A ts_string_set would copy every name. Here, names with one hash take successive scopes. */
static bool link_namesakes(struct ts_listed_symbol_vector *all)
{
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set hashes = { 0 };
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector firsts = { 0 };
	ts_vector_for_each (symbol, all) {
		struct ts_text name = symbol->name.linkage;
		uint64_t hash = ts_hash_bytes(name.data, name.size);
		struct ts_listed_symbol *first = NULL;
		for (uint32_t scope = 0; !first || !ts_text_equal(first->name.linkage, name);
		     scope++) {
			uint32_t number = ts_pair_set_add(&hashes, scope, hash);
			if (!ts_u32_vector_ensure(&firsts, number, symbol->position))
				return false;
			first = &all->data[firsts.data[number]];
		}
		symbol->first_namesake = first->position;
		if (first != symbol && !repeats_by_design(name))
			first->is_repeated = symbol->is_repeated = true;
	}
	return true;
}

static int by_address(const void *left, const void *right)
{
	const struct ts_listed_symbol *a = left, *b = right;
	int order = TS_COMPARE(a->value, b->value);
	return order ? order : TS_COMPARE(a->position, b->position);
}

static int by_first_namesake(const void *left, const void *right)
{
	const struct ts_listed_symbol *a = left, *b = right;
	int order = TS_COMPARE(a->first_namesake, b->first_namesake);
	return order ? order : TS_COMPARE(a->position, b->position);
}

static bool list_repeated(struct ts_symbol_list *list)
{
	ts_vector_for_each (symbol, &list->all) {
		if (!symbol->is_repeated)
			continue;
		if (!ts_listed_symbol_vector_append(&list->repeated, *symbol))
			return false;
	}
	ts_vector_sort(&list->repeated, by_first_namesake);
	return true;
}

struct ts_error *ts_symbol_list_read(struct ts_symbol_list *list, const struct ts_index *index)
{
	for (size_t i = 0; i < ts_index_info(index)->symbol_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err;
		if ((err = ts_index_symbol(index, i, &symbol)) ||
		    (err = consider(list, index, symbol)))
			return err;
	}
	if (!link_namesakes(&list->all) || !list_repeated(list))
		return &ts_enomem;
	if (list->grouping != TS_GROUP_NONE)
		ts_vector_sort(&list->all,
			       list->grouping == TS_GROUP_NAME ? by_first_namesake : by_address);
	return NULL;
}

void ts_symbol_list_keep_repeated(struct ts_symbol_list *list)
{
	size_t kept = 0;
	ts_vector_for_each (symbol, &list->all)
		if (symbol->is_repeated)
			list->all.data[kept++] = *symbol;
	list->all.size = kept;
}
