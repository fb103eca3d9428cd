#include "common/hash.h"

#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
	MIN_SLOTS = 16
};

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes a pointer as a number.
	seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
}

uint64_t ts_hash_bytes(const void *bytes, size_t size)
{
	return XXH3_64bits_withSeed(size ? bytes : "", size, seed);
}

void ts_pair_set_deinit(struct ts_pair_set *set)
{
	free(set->slots);
	*set = (struct ts_pair_set){ 0 };
}

/* The slot that holds the pair, or the empty one where it belongs. */
static struct ts_pair_slot *probe(const struct ts_pair_set *set, uint32_t scope, uint64_t key)
{
	for (size_t i = XXH3_64bits_withSeed(&key, sizeof(key), seed + scope);; i++) {
		struct ts_pair_slot *slot = &set->slots[i & set->mask];
		if (!slot->number_plus_one || (slot->key == key && slot->scope == scope))
			return slot;
	}
}

static bool grow(struct ts_pair_set *set)
{
	size_t count = set->slots ? 2 * (set->mask + 1) : MIN_SLOTS;
	struct ts_pair_set grown = { calloc(count, sizeof(*set->slots)), count - 1, set->size };
	if (!grown.slots)
		return false;
	for (size_t i = 0; set->slots && i <= set->mask; i++)
		if (set->slots[i].number_plus_one)
			*probe(&grown, set->slots[i].scope, set->slots[i].key) = set->slots[i];
	free(set->slots);
	*set = grown;
	return true;
}

uint32_t ts_pair_set_find(const struct ts_pair_set *set, uint32_t scope, uint64_t key)
{
	return set->slots ? probe(set, scope, key)->number_plus_one - 1 : TS_NOT_FOUND;
}

uint32_t ts_pair_set_add(struct ts_pair_set *set, uint32_t scope, uint64_t key)
{
	bool full = !set->slots || set->size >= set->mask - set->mask / 4;
	if (set->size == TS_NOT_FOUND || (full && !grow(set)))
		return TS_NOT_FOUND;
	struct ts_pair_slot *slot = probe(set, scope, key);
	if (!slot->number_plus_one)
		*slot = (struct ts_pair_slot){ key, scope, ++set->size };
	return slot->number_plus_one - 1;
}

void ts_string_set_deinit(struct ts_string_set *set)
{
	ts_pair_set_deinit(&set->numbers);
	ts_u64_vector_deinit(&set->ends);
	ts_buffer_deinit(&set->bytes);
}

/* Strings that share a hash take the scopes 0, 1, ...; a miss leaves the first free one. */
static uint32_t find_string(const struct ts_string_set *set, struct ts_text text, uint64_t hash,
			    uint32_t *scope)
{
	for (*scope = 0;; ++*scope) {
		uint32_t number = ts_pair_set_find(&set->numbers, *scope, hash);
		if (number == TS_NOT_FOUND || ts_text_equal(ts_string_set_get(set, number), text))
			return number;
	}
}

uint32_t ts_string_set_find(const struct ts_string_set *set, struct ts_text text)
{
	uint32_t scope;
	return find_string(set, text, ts_hash_bytes(text.data, text.size), &scope);
}

uint32_t ts_string_set_add(struct ts_string_set *set, struct ts_text text)
{
	uint64_t hash = ts_hash_bytes(text.data, text.size);
	uint32_t scope, number = find_string(set, text, hash, &scope);
	if (number != TS_NOT_FOUND)
		return number;
	if (!ts_buffer_reserve(&set->bytes, text.size + 1) || !ts_u64_vector_reserve(&set->ends, 1))
		return TS_NOT_FOUND;
	number = ts_pair_set_add(&set->numbers, scope, hash);
	if (number != TS_NOT_FOUND) {
		ts_buffer_text(&set->bytes, text);
		ts_buffer_char(&set->bytes, '\0');
		set->ends.data[set->ends.size++] = set->bytes.size;
	}
	return number;
}

struct ts_text ts_string_set_get(const struct ts_string_set *set, uint32_t number)
{
	size_t start = number ? set->ends.data[number - 1] : 0;
	return (struct ts_text){ set->bytes.data + start, set->ends.data[number] - start - 1 };
}
