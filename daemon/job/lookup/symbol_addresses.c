#include "daemon/job/lookup/symbol_addresses.h"

#include <elf.h>

#include "common/scan.h"

struct match {
	uint64_t address;
	bool is_ambiguous;
};

TS_DEFINE_VECTOR(match_vector, struct match)

struct matches {
	struct ts_pair_set keys; /* The number of a name, and a size or 0 for any. */
	struct match_vector all;
};

static void matches_deinit(struct matches *matches)
{
	ts_pair_set_deinit(&matches->keys);
	match_vector_deinit(&matches->all);
}

/* These return false if memory runs out. */

static bool add_match(struct matches *matches, uint32_t name, uint64_t size, uint64_t address)
{
	uint32_t number = ts_pair_set_add(&matches->keys, name, size);
	if (!match_vector_ensure(&matches->all, number, (struct match){ .address = address }))
		return false;
	matches->all.data[number].is_ambiguous |= matches->all.data[number].address != address;
	return true;
}

/* A PLT stub has its target's name before the `@`, and a versioned symbol its own. */
static bool add_symbol(struct matches *matches, const struct ts_string_set *wanted,
		       const struct ts_symbol *symbol, bool is_stub)
{
	struct ts_text versioned = symbol->name.linkage;
	const struct ts_text spellings[] = { symbol->name.linkage, symbol->name.demangled,
					     is_stub ? versioned : ts_scan_field(&versioned, '@') };
	for (size_t i = 0; i < TS_ARRAY_SIZE(spellings); i++) {
		uint32_t name = ts_string_set_find(wanted, spellings[i]);
		if (name != TS_NOT_FOUND &&
		    (!add_match(matches, name, 0, symbol->address) ||
		     !add_match(matches, name, symbol->size, symbol->address)))
			return false;
	}
	return true;
}

static struct ts_error *search(const struct ts_index *index, const struct ts_string_set *wanted,
			       struct matches *matches)
{
	const struct ts_index_info *info = ts_index_info(index);
	for (size_t i = 0; i < info->symbol_count + info->stub_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (err)
			return err;
		if (symbol.section && symbol.type != STT_TLS && symbol.name.linkage.size &&
		    !add_symbol(matches, wanted, &symbol, i >= info->symbol_count))
			return &ts_enomem;
	}
	return NULL;
}

struct ts_error *ts_add_symbol_addresses(struct ts_address_lists *lists, size_t first, size_t end,
					 const struct ts_index *index)
{
	struct ts_named_address *named = lists->named.data;
	size_t at = ts_partition_point(i, lists->named.size, named[i].position < first);
	if (at == lists->named.size || named[at].position >= end)
		return NULL;
	ts_cleanup(matches_deinit) struct matches matches = { 0 };
	struct ts_error *err = search(index, &lists->names, &matches);
	for (; !err && at < lists->named.size && named[at].position < end; at++) {
		uint32_t number = ts_pair_set_find(&matches.keys, named[at].name, named[at].size);
		uint64_t *address = &lists->addresses.data[named[at].position];
		if (number >= matches.all.size)
			named[at].reason = TS_REASON_UNKNOWN_SYMBOL;
		else if (matches.all.data[number].is_ambiguous)
			named[at].reason = TS_REASON_AMBIGUOUS_SYMBOL;
		else if (__builtin_add_overflow(*address, matches.all.data[number].address,
						address))
			named[at].reason = TS_REASON_OUTSIDE_CODE;
	}
	return err;
}
