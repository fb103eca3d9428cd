#include "daemon/store/builds.h"

#include "daemon/store/internal.h"
#include "daemon/store/rows/removals.h"
#include "daemon/store/rows/uploads.h"

struct build_change {
	const struct ts_build_choice *choice;
	struct ts_removal_report *report;
	bool is_exempt;
	uint64_t count;
};

static void remove_builds(struct ts_session *session, void *context, struct ts_string_set *digests)
{
	const struct build_change *change = context;
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector builds = { 0 };
	ts_rows_choose_builds(session, change->choice, &builds);
	change->report->builds += builds.size;
	ts_rows_remove_builds(session, &builds, digests, change->report);
	ts_rows_end_dry_run(session, change->report);
}

struct ts_error *ts_builds_remove(struct ts_store *store, const struct ts_build_choice *choice,
				  struct ts_removal_report *report)
{
	return ts_error_unless(
		store->catalog_ops->change(store, remove_builds,
					   &(struct build_change){ choice, .report = report }),
		TS_DRY_RUN);
}

static void exempt_builds(struct ts_session *session, void *context,
			  __attribute__((unused)) struct ts_string_set *digests)
{
	struct build_change *change = context;
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector builds = { 0 };
	ts_rows_choose_builds(session, change->choice, &builds);
	change->count = builds.size;
	ts_vector_for_each (build, &builds)
		ts_rows_exempt(session, (int64_t)*build, change->is_exempt);
}

struct ts_error *ts_builds_exempt(struct ts_store *store, const struct ts_build_choice *choice,
				  bool is_exempt, uint64_t *count)
{
	struct build_change change = { choice, .is_exempt = is_exempt };
	struct ts_error *err = store->catalog_ops->change(store, exempt_builds, &change);
	*count += change.count;
	return err;
}
