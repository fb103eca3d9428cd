#include "daemon/store/holds.h"

#include "common/log.h"
#include "common/random.h"
#include "daemon/store/internal.h"

/* In microseconds. For a client that died without removing its hold. */
#define LIFETIME INT64_C(3600000000)

enum {
	MAX_HOLDS_A_SPACE = 16,
	MAX_HOLDS = 1024
};

/* Also removes the holds that have expired, and the oldest of too many. */
static struct ts_error *write_hold(struct ts_database *catalog, const char *space, const char *id,
				   bool is_new)
{
	struct ts_session session = ts_session_begin(catalog, TS_SESSION_WRITE);
	/* The job may have sent its traces just before, and a use is not recorded each time. */
	if (is_new)
		ts_execute(&session, "INSERT INTO holds VALUES (?1, ?2, ?3, ?4)",
			   ts_sql_text(space), ts_sql_text(id),
			   ts_sql_int(session.now - TS_CACHE_GRACE),
			   ts_sql_int(session.now + LIFETIME));
	ts_execute(&session,
		   "DELETE FROM holds WHERE (space = ?1 AND id = ?2) OR expires_at < ?3 OR id IN "
		   "(SELECT id FROM holds WHERE space = ?1 ORDER BY since DESC LIMIT ?5 OFFSET ?4) "
		   "OR id IN (SELECT id FROM holds ORDER BY since DESC LIMIT ?5 OFFSET ?5)",
		   ts_sql_text(space), ts_sql_text(is_new ? NULL : id), ts_sql_int(session.now),
		   ts_sql_int(MAX_HOLDS_A_SPACE), ts_sql_int(MAX_HOLDS));
	return ts_session_finish(&session);
}

/* While a catalog on a server is down, the hold is in the state folder alone, like the files. */
static struct ts_error *write_everywhere(struct ts_store *store, const char *space, const char *id,
					 bool is_new)
{
	if (store->catalog != store->local)
		ts_log_error(write_hold(store->catalog, space, id, is_new));
	ts_disk_draw_on_reserve(store);
	struct ts_error *err = write_hold(store->local, space, id, is_new);
	ts_housekeeper_note_write(store->housekeeper);
	return err;
}

struct ts_error *ts_hold_add(struct ts_store *store, const char *space,
			     char id_ret[2 * TS_HOLD_ID_SIZE + 1])
{
	ts_format_random_hex(TS_HOLD_ID_SIZE, id_ret);
	return write_everywhere(store, space, id_ret, true);
}

void ts_hold_remove(struct ts_store *store, const char *space, const char *id)
{
	ts_log_error(write_everywhere(store, space, id, false));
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
		if (ts_files_find(pin->files, digest))
			return true;
	return false;
}
