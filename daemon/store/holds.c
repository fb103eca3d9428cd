#include "daemon/store/holds.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/random.h"
#include "daemon/store/internal.h"

/* For a client that died without removing its hold. */
#define LIFETIME (3600 * TS_SECOND)

struct ts_hold {
	struct ts_hold *older;
	char id[(2 * TS_HOLD_ID_SIZE) + 1];
	int64_t since;	    /* By the catalog's clock. */
	int64_t expires_at; /* By ts_now(). */
	char space[];
};

/* Under the ledger's lock. Removes the hold @p id of @p space, those that have expired, and the
 * oldest of too many. */
static void prune(struct ts_store *store, const char *space, const char *id)
{
	size_t own = 0, all = 0;
	for (struct ts_hold **link = &store->ledger.holds, *hold; (hold = *link);) {
		bool is_ended = strcmp(hold->space, space) == 0 &&
				(strcmp(hold->id, id) == 0 || ++own > TS_MAX_HOLDS_A_SPACE);
		if (!is_ended && hold->expires_at > ts_now() && ++all <= TS_MAX_HOLDS) {
			link = &hold->older;
			continue;
		}
		*link = hold->older;
		free(hold);
	}
}

struct ts_error *ts_hold_add(struct ts_store *store, const char *space,
			     char id_ret[2 * TS_HOLD_ID_SIZE + 1])
{
	struct ts_hold *hold = malloc(sizeof(*hold) + strlen(space) + 1);
	if (!hold)
		return &ts_enomem;
	/* The job may have sent its traces just before, and a use is not recorded each time. */
	*hold = (struct ts_hold){ .since = ts_local_time() - TS_CACHE_GRACE,
				  .expires_at = ts_now() + LIFETIME };
	memcpy(hold->space, space, strlen(space) + 1);
	ts_format_random_hex(TS_HOLD_ID_SIZE, hold->id);
	memcpy(id_ret, hold->id, sizeof(hold->id));
	if (store->catalog_ops->share_hold)
		store->catalog_ops->share_hold(store, space, id_ret, LIFETIME);
	TS_HOLD(&store->ledger.lock);
	hold->older = store->ledger.holds;
	store->ledger.holds = hold;
	prune(store, space, "");
	return NULL;
}

void ts_hold_remove(struct ts_store *store, const char *space, const char *id)
{
	if (store->catalog_ops->share_hold)
		store->catalog_ops->share_hold(store, space, id, 0);
	pthread_mutex_lock(&store->ledger.lock);
	prune(store, space, id);
	pthread_mutex_unlock(&store->ledger.lock);
	ts_housekeeper_note_write(store->housekeeper);
}

void ts_holds_deinit(struct ts_store *store)
{
	for (struct ts_hold *hold; (hold = store->ledger.holds); free(hold))
		store->ledger.holds = hold->older;
}

int64_t ts_held_since(struct ts_store *store, const char *space)
{
	int64_t since = INT64_MAX;
	TS_HOLD(&store->ledger.lock);
	for (const struct ts_hold *hold = store->ledger.holds; hold; hold = hold->older)
		if (hold->since < since && strcmp(hold->space, space) == 0 &&
		    hold->expires_at > ts_now())
			since = hold->since;
	return since;
}

void ts_pin_init(struct ts_pin *pin, struct ts_store *store, const struct ts_file_vector *files)
{
	*pin = (struct ts_pin){ .store = store, .files = files };
	TS_HOLD(&store->ledger.lock);
	LIST_INSERT_HEAD(&store->ledger.pins, pin, siblings);
}

/* Not left to the housekeeper, since an eviction may come first. */
static struct ts_error *record_use(struct ts_store *store, const struct ts_file_vector *files)
{
	struct ts_session session = ts_session_begin(store->local, TS_SESSION_WRITE);
	ts_vector_for_each (file, files)
		ts_execute(&session,
			   "UPDATE files SET used_at = ? WHERE id = ? AND digest = ? AND NOT keep",
			   ts_sql_int(session.now), ts_sql_int((*file)->id),
			   ts_sql_text((*file)->digest.text));
	return ts_session_finish(&session);
}

void ts_pin_deinit(struct ts_pin *pin)
{
	bool has_cache = false;
	ts_vector_for_each (file, pin->files)
		has_cache |= !(*file)->keep;
	if (has_cache)
		ts_log_error(record_use(pin->store, pin->files));
	TS_HOLD(&pin->store->ledger.lock);
	LIST_REMOVE(pin, siblings);
}

bool ts_is_pinned(struct ts_store *store, const char *digest)
{
	TS_HOLD(&store->ledger.lock);
	for (const struct ts_pin *pin = LIST_FIRST(&store->ledger.pins); pin;
	     pin = LIST_NEXT(pin, siblings))
		ts_vector_for_each (file, pin->files)
			if (strcmp((*file)->digest.text, digest) == 0)
				return true;
	return false;
}
