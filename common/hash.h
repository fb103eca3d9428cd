/** @file
 * Hash tables. Zeroed ones are empty. Hashes are seeded per process, because users choose the keys;
 * nothing that is written out may depend on their order. */
#ifndef TS_HASH_H
#define TS_HASH_H

#include "common/buffer.h"
#include "common/vector.h"

uint64_t ts_hash_bytes(const void *bytes, size_t size);

/** Numbers the distinct pairs of integers from 0, in order of first appearance. Values live in a
 * vector of the caller's, under those numbers. */
struct ts_pair_set {
	struct ts_pair_slot {
		uint64_t key;
		uint32_t scope;
		uint32_t number_plus_one;
	} *slots;
	size_t mask, size;
};

#define TS_NOT_FOUND UINT32_MAX

void ts_pair_set_deinit(struct ts_pair_set *set);
/** The pair's number, or TS_NOT_FOUND. */
uint32_t ts_pair_set_find(const struct ts_pair_set *set, uint32_t scope, uint64_t key);
/** The pair's number, which is the set's former size if it is new. TS_NOT_FOUND: out of memory. */
ts_must_check uint32_t ts_pair_set_add(struct ts_pair_set *set, uint32_t scope, uint64_t key);

/** Numbers distinct strings in the same way, and keeps a copy of each. */
struct ts_string_set {
	struct ts_pair_set numbers;
	struct ts_u64_vector ends;
	struct ts_buffer bytes;
};

void ts_string_set_deinit(struct ts_string_set *set);
uint32_t ts_string_set_find(const struct ts_string_set *set, struct ts_text text);
ts_must_check uint32_t ts_string_set_add(struct ts_string_set *set, struct ts_text text);
/** The string with that number, terminated. It moves when another is added. */
struct ts_text ts_string_set_get(const struct ts_string_set *set, uint32_t number);

static inline size_t ts_string_set_size(const struct ts_string_set *set)
{
	return set->ends.size;
}

#endif
