#include "daemon/indexer/twins.h"

#include <ctype.h>
#include <stdio.h>

#include "common/scan.h"
#include "daemon/indexer/demangle.h"

/* What the line sequences that start at one symbol have shown. */
struct ts_twin_lines {
	_Atomic uint64_t hash; /* Of the first one. */
	_Atomic uint32_t count;
	atomic_bool differ;
};

static struct ts_text without_clone_suffix(struct ts_text name)
{
	return ts_scan_field(&name, '.');
}

struct ts_error *ts_twins_prepare(struct ts_symbols *symbols)
{
	ts_vector_for_each (symbol, &symbols->all) {
		struct ts_text name = without_clone_suffix(symbol->elf.name);
		if (symbol->next_alias && ts_elf_symbol_is_function(&symbol->elf) &&
		    !ts_is_mangled(name) &&
		    ts_string_set_add(&symbols->shared_names, name) == TS_NOT_FOUND)
			return &ts_enomem;
	}
	symbols->defined =
		calloc(ts_string_set_size(&symbols->shared_names) + 1, sizeof(atomic_bool));
	symbols->twin_lines = calloc(symbols->all.size + 1, sizeof(*symbols->twin_lines));
	return symbols->defined && symbols->twin_lines ? NULL : &ts_enomem;
}

/* A mangled name holds an identifier after its length, and template arguments in other words. */
static bool pass_identifier(struct ts_text *symbol, struct ts_text name)
{
	name = ts_scan_field(&name, '<');
	char length[24];
	struct ts_text digits = { length, snprintf(length, sizeof(length), "%zu", name.size) };
	for (struct ts_text rest = *symbol; name.size && ts_scan_past(&rest, digits);) {
		if (ts_scan(&rest, name)) {
			*symbol = rest;
			return true;
		}
		/* In `_N_111identifiers`, the length overlaps an earlier match. */
		rest = (struct ts_text){ rest.data - digits.size + 1, rest.size + digits.size - 1 };
	}
	return false;
}

/* Whether a mangled name has the words of the template arguments in `name`. Only those with a
 * capital letter are required, since keywords and much of `std` are abbreviated. Each word that it
 * has adds to `score`. */
static bool holds_arguments(struct ts_text symbol, struct ts_text name, size_t *score)
{
	if (!ts_scan_past(&name, TS_TEXT("<")))
		return true;
	while (name.size) {
		struct ts_text word = { name.data, 0 }, rest = symbol;
		bool has_capital = false;
		for (; word.size < name.size; word.size++) {
			unsigned char c = name.data[word.size];
			if (!isalnum(c) && c != '_' && c < 0x80)
				break;
			has_capital |= isupper(c) != 0;
		}
		bool holds = word.size && !isdigit((unsigned char)word.data[0]) &&
			     pass_identifier(&rest, word);
		if (has_capital && !holds)
			return false;
		*score += holds;
		name = ts_text_skip(name, word.size ? word.size : 1);
	}
	return true;
}

/* Whether the rest of a mangled name may spell the function with that plain name. */
static bool holds_function(struct ts_text symbol, struct ts_text name)
{
	if (ts_text_starts_with(name, TS_TEXT("~")))
		return ts_scan_past(&symbol, TS_TEXT("D0E")) ||
		       ts_scan_past(&symbol, TS_TEXT("D1E")) ||
		       ts_scan_past(&symbol, TS_TEXT("D2E"));
	if (ts_text_starts_with(name, TS_TEXT("operator()")))
		return ts_scan_past(&symbol, TS_TEXT("clE")) ||
		       ts_scan_past(&symbol, TS_TEXT("clI"));
	return pass_identifier(&symbol, name);
}

/* How well a mangled name suits a plain one, and its class if that is known. 0: not at all. */
static size_t match_score(struct ts_text symbol, struct ts_text class_name, struct ts_text name)
{
	/* Constructors and most operators are known only by their class. */
	bool is_nameless = class_name.size && (ts_text_starts_with(class_name, name) ||
					       (ts_text_starts_with(name, TS_TEXT("operator")) &&
						!ts_text_starts_with(name, TS_TEXT("operator()"))));
	struct ts_text rest = symbol;
	size_t score = 1;
	bool matches = ts_text_starts_with(symbol, TS_TEXT("_Z")) &&
		       (!class_name.size || pass_identifier(&rest, class_name)) &&
		       (is_nameless || holds_function(rest, name)) &&
		       holds_arguments(symbol, class_name, &score) &&
		       holds_arguments(symbol, name, &score);
	return matches ? score : 0;
}

/* The same name, but for a suffix such as `.cold`, `.llvm.123` or `@@VERSION`. */
static bool spells(struct ts_text symbol, struct ts_text name)
{
	return ts_text_starts_with(symbol, name) &&
	       (symbol.size == name.size || strchr(".@", symbol.data[name.size]));
}

/* NULL once the ring is back at `first`. */
static const struct ts_binary_symbol *next_alias(const struct ts_symbols *symbols,
						 const struct ts_binary_symbol *current,
						 const struct ts_binary_symbol *first)
{
	const struct ts_binary_symbol *next =
		current->next_alias ? &symbols->all.data[current->next_alias - 1] : first;
	return next == first ? NULL : next;
}

/* The variants of one constructor or destructor differ in the digit after a `C` or `D`. */
static bool are_variants(struct ts_text a, struct ts_text b)
{
	a = without_clone_suffix(a);
	b = without_clone_suffix(b);
	size_t same = 0;
	while (same < a.size && same < b.size && a.data[same] == b.data[same])
		same++;
	return same && same < a.size && same < b.size && strchr("CDI", a.data[same - 1]) &&
	       strchr("012345", a.data[same]) &&
	       ts_text_equal(ts_text_skip(a, same + 1), ts_text_skip(b, same + 1));
}

static bool are_one_function(const struct ts_binary_symbol *a, const struct ts_binary_symbol *b)
{
	return spells(a->elf.name, without_clone_suffix(b->elf.name)) ||
	       spells(b->elf.name, without_clone_suffix(a->elf.name)) ||
	       are_variants(a->elf.name, b->elf.name);
}

/* The symbols of one function mostly follow one another. If they do not, the count is too high. */
static void add_match(struct ts_twin_match *match, const struct ts_binary_symbol *symbol,
		      const struct ts_binary_symbol **previous)
{
	match->count += !match->symbol || (!are_one_function(symbol, match->symbol) &&
					   !are_one_function(symbol, *previous));
	if (!match->symbol || symbol < match->symbol)
		match->symbol = symbol;
	*previous = symbol;
}

struct ts_twin_match ts_twins_match(const struct ts_symbols *symbols,
				    const struct ts_binary_symbol *symbol,
				    struct ts_text class_name, struct ts_text name)
{
	struct ts_twin_match match = { 0 };
	if (!name.size)
		return match;
	const struct ts_binary_symbol *alias, *previous = NULL;
	for (alias = symbol; alias && !class_name.size;
	     alias = next_alias(symbols, alias, symbol)) {
		if (!spells(alias->elf.name, name))
			continue;
		if (alias == symbol || alias->elf.name.size == name.size)
			return (struct ts_twin_match){ alias, 1 };
		if (!match.symbol) /* It may be a mere `name.localalias`. */
			match = (struct ts_twin_match){ alias, 1 };
	}
	if (match.symbol)
		return match;
	size_t best = 1;
	for (alias = symbol; alias; alias = next_alias(symbols, alias, symbol)) {
		size_t score = match_score(alias->elf.name, class_name, name);
		if (score > best) {
			best = score;
			match = (struct ts_twin_match){ 0 };
		}
		if (score == best)
			add_match(&match, alias, &previous);
	}
	return match;
}

void ts_twins_note_lines(const struct ts_symbols *symbols, const struct ts_binary_symbol *symbol,
			 uint64_t hash)
{
	struct ts_twin_lines *lines = &symbols->twin_lines[symbol - symbols->all.data];
	uint64_t first = 0;
	hash |= 1;
	if (!atomic_compare_exchange_strong(&lines->hash, &first, hash) && first != hash)
		lines->differ = true;
	lines->count++;
}

/* 0 if none has a mangled name: in C, the symbols do not tell an alias from a twin. */
static uint32_t count_functions(const struct ts_symbols *symbols,
				const struct ts_binary_symbol *symbol)
{
	struct ts_twin_match all = { 0 };
	bool is_mangled = false;
	for (const struct ts_binary_symbol *alias = symbol, *previous = NULL; alias;
	     alias = next_alias(symbols, alias, symbol)) {
		if (!ts_elf_symbol_is_function(&alias->elf))
			continue;
		is_mangled |= ts_is_mangled(alias->elf.name);
		add_match(&all, alias, &previous);
	}
	return is_mangled ? all.count : 0;
}

bool ts_twins_are_in_doubt(const struct ts_symbols *symbols, const struct ts_binary_symbol *symbol,
			   uint32_t match_count, bool has_calls)
{
	if (!symbol->next_alias)
		return false;
	const struct ts_twin_lines *lines = &symbols->twin_lines[symbol - symbols->all.data];
	uint32_t count = match_count ? match_count : count_functions(symbols, symbol);
	/* Instances of one template have the same lines, but not the same inlined names. */
	return count != 1 && (lines->differ || (count && (has_calls || lines->count < count)));
}

bool ts_twins_await_lines(const struct ts_symbols *symbols, const struct ts_binary_symbol *symbol,
			  uint32_t match_count, bool has_calls)
{
	if (!symbol->next_alias || symbols->twin_lines[symbol - symbols->all.data].differ)
		return false;
	uint32_t count = match_count ? match_count : count_functions(symbols, symbol);
	return count != 1 && !(count && has_calls);
}

static atomic_bool *definition_flag(const struct ts_symbols *symbols, struct ts_text name)
{
	uint32_t number = ts_string_set_find(&symbols->shared_names, without_clone_suffix(name));
	return number == TS_NOT_FOUND ? NULL : &symbols->defined[number];
}

void ts_twins_note_definition(const struct ts_symbols *symbols, struct ts_text name)
{
	atomic_bool *flag = definition_flag(symbols, name);
	if (flag)
		*flag = true;
}

/* In C, a mere alias has no definition. It may be an alias of a twin, though. */
static bool has_other_definition(const struct ts_symbols *symbols,
				 const struct ts_binary_symbol *own)
{
	const atomic_bool *own_flag = definition_flag(symbols, own->elf.name);
	for (const struct ts_binary_symbol *other = own;
	     (other = next_alias(symbols, other, own));) {
		const atomic_bool *flag = definition_flag(symbols, other->elf.name);
		if (flag && flag != own_flag && *flag)
			return true;
	}
	return false;
}

const struct ts_binary_symbol *ts_twins_first_alias(const struct ts_symbols *symbols,
						    const struct ts_binary_symbol *start)
{
	const struct ts_binary_symbol *first = start;
	for (const struct ts_binary_symbol *other = start;
	     (other = next_alias(symbols, other, start));)
		if (other < first && other->elf.size == start->elf.size)
			first = other;
	return first;
}

static const struct ts_binary_symbol *choose(const struct ts_symbols *symbols,
					     const struct ts_binary_symbol *symbol,
					     struct ts_text name, bool is_assembly, bool has_twin)
{
	if (!symbol->next_alias)
		return symbol;
	/* glibc renames `abort` to `__GI_abort` for its own calls, and keeps both symbols. */
	struct ts_text written = name;
	if (ts_scan(&written, TS_TEXT("__GI_")) &&
	    ts_twins_match(symbols, symbol, (struct ts_text){ 0 }, written).symbol)
		name = written;
	const struct ts_binary_symbol *own =
		name.size ? ts_twins_match(symbols, symbol, (struct ts_text){ 0 }, name).symbol
			  : ts_twins_first_alias(symbols, symbol);
	if (!own || own == symbol)
		return symbol;
	/* C++ and Rust have no aliases to speak of but those variants. */
	if (ts_is_mangled(symbol->elf.name))
		return are_variants(symbol->elf.name, own->elf.name) ? symbol : own;
	/* A library defines `__libc_malloc` only so that callers get it as `malloc`. But Linux's
	 * `__do_sys_fork` has an alias for each ABI, and any of those may be the wrong one. */
	bool is_internal = name.size && name.data[0] == '_' && !ts_is_mangled(own->elf.name) &&
			   !ts_text_starts_with(name, TS_TEXT("__do_sys_"));
	bool is_preferred = name.size && !is_assembly && !is_internal;
	return is_preferred || has_twin || has_other_definition(symbols, own) ? own : symbol;
}

const struct ts_binary_symbol *ts_twins_choose(const struct ts_symbols *symbols,
					       const struct ts_binary_symbol *symbol,
					       struct ts_text name, bool is_assembly)
{
	return choose(symbols, symbol, name, is_assembly, false);
}

bool ts_twins_await_definition(const struct ts_symbols *symbols,
			       const struct ts_binary_symbol *symbol, struct ts_text name,
			       bool is_assembly)
{
	return choose(symbols, symbol, name, is_assembly, false) !=
	       choose(symbols, symbol, name, is_assembly, true);
}

void ts_twins_move(struct ts_symbols *symbols, size_t from, size_t to)
{
	memmove(&symbols->twin_lines[to], &symbols->twin_lines[from], sizeof(*symbols->twin_lines));
}
