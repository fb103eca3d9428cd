/* Counts the spools, which take disk before the catalog knows of them. */
#include <inttypes.h>
#include <sys/param.h>

#include "daemon/store/internal.h"
#include "daemon/store/spaces.h"

enum {
	/* What the requests in flight may bring, however small the cache is meant to be at rest. */
	LEAST_WORK_ROOM = 128 << 20,
	/* What a space may bring while the others have taken all the room. */
	GUARANTEED_BYTES = 16 << 20
};

uint64_t ts_work_room(const struct ts_store *store)
{
	return MAX(MAX(store->settings.cache_limit, store->settings.work_limit), LEAST_WORK_ROOM);
}

static struct ts_spool_account *find_account(struct ts_ledger *ledger, const char *space)
{
	struct ts_spool_account *account = LIST_FIRST(&ledger->accounts);
	while (account && !ts_spaces_share_limits(account->space, space))
		account = LIST_NEXT(account, siblings);
	return account;
}

struct ts_error *ts_ledger_add(struct ts_ledger *ledger, struct ts_spool *spool, const char *space)
{
	TS_HOLD(&ledger->lock);
	struct ts_spool_account *account = find_account(ledger, space);
	if (!account) {
		if (!(account = calloc(1, sizeof(*account) + strlen(space) + 1)))
			return &ts_enomem;
		memcpy(account->space, space, strlen(space) + 1);
		LIST_INSERT_HEAD(&ledger->accounts, account, siblings);
	}
	spool->account = account;
	LIST_INSERT_HEAD(&account->spools, spool, siblings);
	return NULL;
}

static void refund(struct ts_ledger *ledger, struct ts_spool *spool)
{
	spool->account->data_bytes -= spool->data_bytes;
	spool->account->cache_bytes -= spool->cache_bytes;
	ledger->data_bytes -= spool->data_bytes;
	ledger->cache_bytes -= spool->cache_bytes;
	spool->data_bytes = spool->cache_bytes = 0;
}

void ts_ledger_remove(struct ts_ledger *ledger, struct ts_spool *spool)
{
	TS_HOLD(&ledger->lock);
	refund(ledger, spool);
	LIST_REMOVE(spool, siblings);
	if (!LIST_EMPTY(&spool->account->spools))
		return;
	LIST_REMOVE(spool->account, siblings);
	free(spool->account);
}

/* A file that is stored already may be sent again, even with nothing left of the quota. */
static bool fits_as_data(const struct ts_ledger *ledger, const struct ts_spool *spool,
			 uint64_t size)
{
	const struct ts_quota *quota = &spool->quota;
	return spool->purpose != TS_SPOOL_CACHE &&
	       spool->account->data_bytes + size <= MAX(quota->left, quota->largest_file) &&
	       ledger->data_bytes + size <= MAX(quota->total_left, quota->largest_file);
}

struct ts_error *ts_ledger_charge(struct ts_store *store, struct ts_spool *spool, uint64_t size)
{
	struct ts_ledger *ledger = &store->ledger;
	TS_HOLD(&ledger->lock);
	struct ts_spool_account *account = spool->account;
	if (fits_as_data(ledger, spool, size)) {
		spool->data_bytes += size;
		account->data_bytes += size;
		ledger->data_bytes += size;
		return NULL;
	}
	if (account->cache_bytes + size > GUARANTEED_BYTES &&
	    ledger->cache_bytes + size > ts_work_room(store))
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "the requests in flight have filled the %" PRIu64
				       " bytes of the cache; try again, or raise the daemon's "
				       "--cache-limit",
				       ts_work_room(store));
	spool->cache_bytes += size;
	account->cache_bytes += size;
	ledger->cache_bytes += size;
	return NULL;
}

void ts_spool_note_stored(struct ts_spool *spool)
{
	struct ts_ledger *ledger = &spool->store->ledger;
	TS_HOLD(&ledger->lock);
	refund(ledger, spool);
}

void ts_ledger_note_finished(struct ts_ledger *ledger, struct ts_spool *spool)
{
	TS_HOLD(&ledger->lock);
	spool->is_finished = true;
}

bool ts_ledger_holds(struct ts_ledger *ledger, const char *space, const char *digest)
{
	TS_HOLD(&ledger->lock);
	const struct ts_spool_account *account = find_account(ledger, space);
	for (const struct ts_spool *spool = account ? LIST_FIRST(&account->spools) : NULL; spool;
	     spool = LIST_NEXT(spool, siblings))
		if (spool->is_finished && strcmp(spool->digest.text, digest) == 0)
			return true;
	return false;
}
