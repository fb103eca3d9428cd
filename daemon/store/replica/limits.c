/* Quotas and retention are kept in the database, so that replicas cannot disagree on them. */
#include <inttypes.h>

#include "common/log.h"
#include "daemon/store/replica/internal.h"

/* In the order of struct ts_limits, and of TS_LIMIT_COLUMNS. */
static const struct {
	const char *flag;
	bool is_duration;
} kinds[] = { { "data-limit", false },
	      { "total-data-limit", false },
	      { "retention", true },
	      { "object-store-cache-age", true },
	      { "object-store-cache-limit", false } };

union limit_list {
	struct ts_limits limits;
	int64_t values[TS_ARRAY_SIZE(kinds)];
};
_Static_assert(sizeof(struct ts_limits) == sizeof(int64_t) * TS_ARRAY_SIZE(kinds), "one row each");

struct ts_limits ts_limits_of(struct ts_query *row)
{
	union limit_list list;
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		list.values[i] = ts_column_int(row, (int)i);
	return list.limits;
}

struct ts_limits ts_limits_read(struct ts_session *session)
{
	struct ts_query *row =
		ts_query(session, "SELECT " TS_LIMIT_COLUMNS " FROM store WHERE (" TS_LIMIT_COLUMNS
				  ") IS NOT NULL");
	if (ts_next_row(session, row))
		return ts_limits_of(row);
	ts_session_fail(session, ts_error_format(TS_ERROR_UNAVAILABLE,
						 "the database has no limits yet; try again"));
	return (struct ts_limits){ 0 };
}

struct ts_limits ts_limits_recall(struct ts_replica *replica)
{
	TS_HOLD(&replica->lock);
	return replica->limits;
}

/* Writes those of the settings' limits that were given or, with @p fills, that the database lacks.
 * In @p ret, one that it still lacks is -1. */
static struct ts_error *write_limits(struct ts_replica *replica, bool fills, union limit_list *ret)
{
	union limit_list own = { replica->settings->limits };
	struct ts_session session = ts_session_begin(replica->database, TS_SESSION_WRITE_DURABLY);
	struct ts_query *row = ts_query(&session, "SELECT " TS_LIMIT_COLUMNS " FROM store");
	bool found = ts_next_row(&session, row);
	struct ts_sql_value values[TS_ARRAY_SIZE(kinds)];
	for (int i = 0; i < (int)TS_ARRAY_SIZE(kinds); i++) {
		int64_t stored = found && *ts_column_text(row, i) ? ts_column_int(row, i) : -1;
		bool writes = fills ? stored == -1 : replica->settings->given_limits >> i & 1;
		values[i] = ts_sql_int(ret->values[i] = writes ? own.values[i] : stored);
	}
	ts_session_query(&session,
			 "UPDATE store SET (" TS_LIMIT_COLUMNS
			 ") = (nullif(?1, -1), nullif(?2, -1), nullif(?3, -1), nullif(?4, -1), "
			 "nullif(?5, -1))",
			 values, TS_ARRAY_SIZE(values));
	return ts_session_finish(&session);
}

struct ts_error *ts_limits_adopt(struct ts_replica *replica)
{
	union limit_list stored, own = { replica->settings->limits };
	struct ts_error *err = write_limits(replica, true, &stored);
	for (size_t i = 0; !err && i < TS_ARRAY_SIZE(kinds); i++)
		if (replica->settings->given_limits >> i & 1 && own.values[i] != stored.values[i])
			ts_log("--%s is ignored, since the database has another value; change that "
			       "with --set-limits",
			       kinds[i].flag);
	return err;
}

/* In the largest unit that divides it, as a flag takes it. */
static void print_limit(FILE *out, size_t kind, uint64_t value)
{
	static const struct limit_unit {
		const char *name;
		uint64_t size;
	} sizes[] = { { "T", UINT64_C(1) << 40 },
		      { "G", 1 << 30 },
		      { "M", 1 << 20 },
		      { "K", 1 << 10 },
		      { "", 1 } },
	  durations[] = { { "d", 86400 * TS_SECOND }, { "h", 3600 * TS_SECOND },
			  { "m", 60 * TS_SECOND },    { "s", TS_SECOND },
			  { "ms", TS_MILLISECOND },   { "ns", 1 } };
	const struct limit_unit *unit = kinds[kind].is_duration ? durations : sizes;
	while (value % unit->size)
		unit++;
	fprintf(out, "%s = %" PRIu64 "%s\n", kinds[kind].flag, value / unit->size,
		value ? unit->name : "");
}

struct ts_error *ts_store_set_limits(const struct ts_store_settings *settings, FILE *out)
{
	struct ts_store_settings database_alone = *settings;
	database_alone.object_store = NULL;
	ts_cleanup(ts_replica_destroyp) struct ts_replica *replica = NULL;
	union limit_list stored;
	bool refused;
	struct ts_error *err;
	if ((err = ts_replica_create(&database_alone, &replica)) ||
	    (err = ts_replica_connect(replica, true, &refused)) ||
	    (err = write_limits(replica, false, &stored)))
		return err;
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		if (stored.values[i] == -1)
			fprintf(out, "%s = unset\n", kinds[i].flag);
		else
			print_limit(out, i, stored.values[i]);
	return NULL;
}
