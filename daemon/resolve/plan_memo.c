#include "daemon/resolve/plan_memo.h"

#include "common/clock.h"
#include "common/lock.h"

enum {
	SLOT_COUNT = 4096,
	/* About what jansson and the allocator take for a value, and for an object's table. */
	VALUE_BYTES = 128,
	OBJECT_BYTES = 256
};

struct slot {
	char *key;
	struct ts_plan *plan;
	uint64_t catalog_version;
	int64_t expires_at;
	size_t bytes;
};

struct ts_plan_memo {
	pthread_mutex_t lock;
	size_t bytes, byte_limit, next_to_evict;
	struct slot slots[SLOT_COUNT];
};

struct ts_error *ts_plan_memo_create(size_t byte_limit, struct ts_plan_memo **ret)
{
	struct ts_plan_memo *memo = *ret = calloc(1, sizeof(*memo));
	if (!memo)
		return &ts_enomem;
	pthread_mutex_init(&memo->lock, NULL);
	memo->byte_limit = byte_limit;
	return NULL;
}

static void clear(struct ts_plan_memo *memo, struct slot *slot)
{
	memo->bytes -= slot->bytes;
	free(slot->key);
	ts_plan_release(slot->plan);
	*slot = (struct slot){ 0 };
}

void ts_plan_memo_destroy(struct ts_plan_memo *memo)
{
	for (size_t i = 0; memo && i < SLOT_COUNT; i++)
		clear(memo, &memo->slots[i]);
	free(memo);
}

static struct slot *slot_of(struct ts_plan_memo *memo, const char *key)
{
	return &memo->slots[ts_hash_bytes(key, strlen(key)) % SLOT_COUNT];
}

struct ts_plan *ts_plan_memo_recall(struct ts_plan_memo *memo, const char *key,
				    uint64_t catalog_version)
{
	const struct slot *slot = slot_of(memo, key);
	TS_HOLD(&memo->lock);
	bool valid = slot->key && strcmp(slot->key, key) == 0 && ts_now() < slot->expires_at &&
		     slot->catalog_version == catalog_version;
	return valid ? ts_plan_retain(slot->plan) : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth of what it parses.
static size_t weigh_json(json_t *value)
{
	size_t bytes = VALUE_BYTES + json_string_length(value), i;
	const char *key;
	json_t *child;
	json_array_foreach (value, i, child)
		bytes += weigh_json(child);
	json_object_foreach (value, key, child)
		bytes += strlen(key) + weigh_json(child);
	return bytes + (json_is_object(value) ? OBJECT_BYTES : 0);
}

/* A program with split DWARF has facts about each of its units, and perhaps a file for each. */
static size_t weigh(const struct ts_plan *plan)
{
	size_t bytes = sizeof(*plan) +
		       (plan->wants.size + plan->unconfirmed.size) * sizeof(struct ts_want);
	ts_vector_for_each (file, &plan->files)
		bytes += sizeof(**file) + strlen((*file)->name) + weigh_json((*file)->facts);
	return bytes;
}

void ts_plan_memo_add(struct ts_plan_memo *memo, const char *key, struct ts_plan *plan,
		      uint64_t catalog_version, int64_t lifetime)
{
	size_t bytes = weigh(plan);
	struct slot *slot = slot_of(memo, key);
	TS_HOLD(&memo->lock);
	clear(memo, slot);
	while (memo->bytes && memo->bytes + bytes > memo->byte_limit)
		clear(memo, &memo->slots[memo->next_to_evict++ % SLOT_COUNT]);
	*slot = (struct slot){ strdup(key), ts_plan_retain(plan), catalog_version,
			       ts_now() + lifetime, bytes };
	memo->bytes += bytes;
}

void ts_plan_memo_forget(struct ts_plan_memo *memo, const char *key)
{
	TS_HOLD(&memo->lock);
	clear(memo, slot_of(memo, key));
}
