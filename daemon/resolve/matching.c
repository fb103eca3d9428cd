#include "daemon/resolve/matching.h"

#include <ctype.h>
#include <stdio.h>

struct ts_key ts_key_of(const char *prefix, const char *value)
{
	struct ts_key key;
	snprintf(key.text, sizeof(key.text), "%s:%s", prefix, value);
	return key;
}

struct ts_debug_id ts_debug_id_of(const char *build_id)
{
	/* The bytes are read as a GUID, whose first three fields are little-endian. */
	static const size_t order[] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };
	struct ts_debug_id id = { "" };
	memset(id.text, '0', sizeof(id.text) - 1);
	size_t size = strlen(build_id);
	for (size_t i = 0; i < 2 * TS_ARRAY_SIZE(order); i++) {
		size_t digit = 2 * order[i / 2] + i % 2;
		if (digit < size)
			id.text[i] = (char)toupper((unsigned char)build_id[digit]);
	}
	return id;
}

bool ts_keys_add(struct ts_string_set *keys, const char *prefix, const char *value)
{
	return !value ||
	       ts_string_set_add(keys, ts_text_of(ts_key_of(prefix, value).text)) != TS_NOT_FOUND;
}

bool ts_keys_add_own(struct ts_string_set *keys, const struct ts_file_info *info)
{
	for (size_t i = 0; i < info->unit_count; i++)
		if (!ts_keys_add(keys, "dwo", info->units[i].id))
			return false;
	return ts_keys_add(keys, "build-id", info->build_id) &&
	       (!info->build_id ||
		ts_keys_add(keys, "debug-id", ts_debug_id_of(info->build_id).text)) &&
	       ts_keys_add(keys, "crc32", info->crc32) &&
	       ts_keys_add(keys, "debuglink", info->debuglink.id);
}

static bool agree(const char *a, const char *b)
{
	return a && b && strcmp(a, b) == 0;
}

/* What only one of the files has is no disagreement. */
static bool disagree(const char *a, const char *b)
{
	return a && b && strcmp(a, b) != 0;
}

int ts_info_rank(const struct ts_file_info *info)
{
	int symbols = (int)info->symbol_table +
		      (info->symbol_table == TS_TABLE_FULL && info->local_symbols);
	bool inlines = info->has[TS_HAS_INLINES] || info->needed_units;
	return (16 * info->has[TS_HAS_LINES]) + (8 * inlines) + symbols;
}

bool ts_info_conflicts(const struct ts_file_info *a, const struct ts_file_info *b)
{
	return disagree(a->build_id, b->build_id) || disagree(a->layout, b->layout) ||
	       disagree(a->code, b->code);
}

bool ts_info_is_renamed(const struct ts_file_info *a, const struct ts_file_info *b)
{
	return disagree(a->local_symbols, b->local_symbols) &&
	       !disagree(a->global_symbols, b->global_symbols);
}

bool ts_info_links_to(const struct ts_file_info *program, const struct ts_file_info *debug)
{
	return agree(program->debuglink.id, debug->crc32);
}

bool ts_info_describes(const struct ts_file_info *debug, const struct ts_file_info *program,
		       bool vouched)
{
	if (!ts_file_info_stands_alone(debug) || ts_info_conflicts(debug, program))
		return false;
	if (ts_info_links_to(program, debug))
		return true;
	/* A linker may keep the build-id when only names change, so the id alone proves little. */
	if (disagree(debug->global_symbols, program->global_symbols) ||
	    disagree(debug->local_symbols, program->local_symbols))
		return false;
	if (!agree(debug->build_id, program->build_id))
		return vouched && !program->debuglink.id;
	/* The program knows of better names, or has some of its own that cannot be compared. */
	bool has_own_names = program->debuglink.id || program->symbol_table == TS_TABLE_MINI;
	if (vouched || !has_own_names)
		return true;
	return debug->has[TS_HAS_LINES] &&
	       (!program->debuglink.id || debug->kind == TS_KIND_PROGRAM);
}
