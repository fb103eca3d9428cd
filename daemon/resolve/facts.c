#include "daemon/resolve/facts.h"

#include <stdio.h>

#include "daemon/resolve/debug_id.h"

struct ts_key ts_key_of(const char *prefix, const char *value)
{
	struct ts_key key;
	snprintf(key.text, sizeof(key.text), "%s:%s", prefix, value);
	return key;
}

static const char *debuglink_checksum(const json_t *facts)
{
	return ts_json_member(json_object_get(facts, "debuglink"), "crc32");
}

bool ts_keys_add(struct ts_string_set *keys, const char *prefix, const char *value)
{
	return !value ||
	       ts_string_set_add(keys, ts_text_of(ts_key_of(prefix, value).text)) != TS_NOT_FOUND;
}

bool ts_facts_keys(const json_t *facts, struct ts_string_set *keys)
{
	size_t i;
	const json_t *id;
	json_array_foreach (json_object_get(facts, "dwo_ids"), i, id)
		if (!ts_keys_add(keys, "dwo", json_string_value(id)))
			return false;
	const char *build_id = ts_json_member(facts, "build_id");
	return ts_keys_add(keys, "build-id", build_id) &&
	       (!build_id || ts_keys_add(keys, "debug-id", ts_debug_id_of(build_id).text)) &&
	       ts_keys_add(keys, "crc32", ts_json_member(facts, "crc32")) &&
	       ts_keys_add(keys, "debuglink", debuglink_checksum(facts));
}

static bool equal(const char *a, const char *b)
{
	return a && b && strcmp(a, b) == 0;
}

static bool agree(const json_t *a, const json_t *b, const char *fact)
{
	return equal(ts_json_member(a, fact), ts_json_member(b, fact));
}

/* A fact that only one of the files has is no disagreement. */
static bool disagree(const json_t *a, const json_t *b, const char *fact)
{
	return ts_json_member(a, fact) && ts_json_member(b, fact) && !agree(a, b, fact);
}

bool ts_facts_is_kind(const json_t *facts, const char *kind)
{
	return equal(ts_json_member(facts, "kind"), kind);
}

bool ts_facts_has(const json_t *facts, const char *feature)
{
	size_t i;
	const json_t *item;
	json_array_foreach (json_object_get(facts, "has"), i, item)
		if (equal(json_string_value(item), feature))
			return true;
	return false;
}

bool ts_facts_stands_alone(const json_t *facts)
{
	return ts_facts_is_kind(facts, "program") || ts_facts_is_kind(facts, "debug");
}

int ts_facts_rank(const json_t *facts)
{
	const char *table = ts_json_member(facts, "symbol_table");
	int symbols = table ? 1 : 0;
	if (equal(table, "mini"))
		symbols = 2;
	else if (equal(table, "full"))
		symbols = ts_json_member(facts, "local_symbols") ? 4 : 3;
	bool inlines = ts_facts_has(facts, "inlines") || json_object_get(facts, "needs_dwo");
	return 16 * ts_facts_has(facts, "lines") + 8 * inlines + symbols;
}

bool ts_facts_conflict(const json_t *a, const json_t *b)
{
	return disagree(a, b, "build_id") || disagree(a, b, "layout") || disagree(a, b, "code");
}

bool ts_facts_renamed(const json_t *a, const json_t *b)
{
	return disagree(a, b, "local_symbols") && !disagree(a, b, "global_symbols");
}

bool ts_facts_linked(const json_t *program, const json_t *debug)
{
	return equal(debuglink_checksum(program), ts_json_member(debug, "crc32"));
}

bool ts_facts_describes(const json_t *debug, const json_t *program, bool vouched)
{
	if (!ts_facts_stands_alone(debug) || ts_facts_conflict(debug, program))
		return false;
	if (ts_facts_linked(program, debug))
		return true;
	/* A linker may keep the build-id when only names change, so the id alone proves little. */
	if (disagree(debug, program, "global_symbols") || disagree(debug, program, "local_symbols"))
		return false;
	if (!agree(debug, program, "build_id"))
		return vouched && !debuglink_checksum(program);
	/* The program knows of better names, or has some of its own that cannot be compared. */
	bool has_own_names = debuglink_checksum(program) ||
			     equal(ts_json_member(program, "symbol_table"), "mini");
	if (vouched || !has_own_names)
		return true;
	return ts_facts_has(debug, "lines") &&
	       (!debuglink_checksum(program) || ts_facts_is_kind(debug, "program"));
}
