/* Decides when a replica's plan must look at the bucket, and when the catalog's mirror will do. */
#include "common/clock.h"
#include "daemon/resolve/facts.h"
#include "daemon/resolve/internal.h"
#include "daemon/resolve/tasks.h"
#include "daemon/store/database.h"
#include "daemon/store/replica/replica.h"

/* How long a request that the mirror could answer waits for a slow bucket. */
#define PATIENCE TS_SECOND
/* For a plan whose revalidation is under way or impossible. */
#define SHORT_LIFETIME (TS_SECOND / 10)

static struct ts_error *plan_from(struct ts_viewpoint *viewpoint, struct ts_store *store,
				  const char *space, const char *id, struct ts_plan **plan)
{
	ts_plan_release(ts_steal(*plan));
	ts_viewpoint_enter(viewpoint);
	struct ts_error *err = ts_plan_create(store, space, id, plan);
	ts_viewpoint_leave(viewpoint);
	return err;
}

/* Whether no client would have anything to add. */
static bool is_settled(const struct ts_plan *plan, const char *id)
{
	return plan && !plan->wants.size && !(plan->unconfirmed.size && ts_id_is_digest(id)) &&
	       (ts_plan_has(plan, "lines") || !ts_facts_stands_alone(plan->named->facts));
}

static struct ts_error *run_revalidation(void *context, const char *space, void *id)
{
	struct ts_resolver *resolver = context;
	struct ts_viewpoint viewpoint = { .since = ts_now(), .patience = TS_S3_UNLESS_DOWN };
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	ts_error_destroy(plan_from(&viewpoint, resolver->store, space, id, &plan));
	return viewpoint.failure;
}

static struct ts_error *revalidate(struct ts_resolver *resolver, const char *space, const char *id,
				   int64_t deadline)
{
	static const struct ts_task_type revalidation = { run_revalidation, free };
	char *argument = strdup(id);
	if (!argument)
		return &ts_enomem;
	return ts_tasks_await(resolver->tasks, space, ts_key_of("revalidate", id).text,
			      &revalidation, argument, deadline);
}

static bool is_up(const struct ts_store *store)
{
	struct ts_s3_state state;
	return ts_replica_state(store, &state) && state.answers;
}

static size_t slot_of(const char *space)
{
	return ts_hash_bytes(space, strlen(space)) % TS_EXPECTATION_SLOTS;
}

void ts_resolver_expect_companions(struct ts_resolver *resolver, const char *space, int64_t age)
{
	if (age < ts_replica_delay(resolver->store))
		ts_advance_time(&resolver->expected_at[slot_of(space)], ts_now() - age);
}

uint64_t ts_resolver_version(const struct ts_resolver *resolver, const char *space)
{
	return ts_catalog_version(resolver->store) + resolver->expected_at[slot_of(space)];
}

/* The companions of a new file tend to follow it at once, through any replica. */
static bool is_arriving(const struct ts_plan *plan, const char *id, int64_t delay)
{
	int64_t lately = ts_sql_now() - delay / 1000;
	ts_vector_for_each (file, &plan->files)
		if ((*file)->since > lately)
			return !is_settled(plan, id);
	return false;
}

/* What lacks a companion is never answered late, nor without a warning while the bucket is down. */
static bool may_skip_look(const struct ts_resolver *resolver, const char *space, const char *id,
			  const struct ts_plan *plan, int64_t looked_at)
{
	int64_t delay = ts_replica_delay(resolver->store);
	return is_settled(plan, id) ||
	       (plan && !is_arriving(plan, id, delay) && is_up(resolver->store) &&
		looked_at > resolver->expected_at[slot_of(space)] &&
		ts_now() - looked_at < delay - delay / 4);
}

enum mirror_state {
	USABLE,
	RENEWED,
	OUTDATED
};

/* A plan is renewed in the background from half the delay on, so that one in use never waits. */
static enum mirror_state keep_fresh(struct ts_resolver *resolver, const char *space, const char *id,
				    int64_t looked_at, int64_t *lifetime_ret)
{
	int64_t delay = ts_replica_delay(resolver->store), age = ts_now() - looked_at;
	if (looked_at && age < delay / 2) {
		*lifetime_ret = delay / 2 - age;
		return USABLE;
	}
	*lifetime_ret = delay / 8 < SHORT_LIFETIME ? delay / 8 : SHORT_LIFETIME;
	if (!is_up(resolver->store))
		return USABLE;
	/* This starts one, or else takes away the outcome that an earlier one has left. */
	ts_error_destroy(revalidate(resolver, space, id, 0));
	if (looked_at && age + *lifetime_ret < delay)
		return USABLE;
	ts_cleanup_error struct ts_error *err =
		revalidate(resolver, space, id, ts_now() + PATIENCE);
	if (!err)
		return RENEWED;
	return err->code == TS_ERROR_PENDING ? USABLE : OUTDATED;
}

struct ts_error *ts_resolver_make_plan(struct ts_resolver *resolver, const char *space,
				       const char *id, struct ts_plan **ret, int64_t *lifetime_ret)
{
	struct ts_store *store = resolver->store;
	int64_t delay = ts_replica_delay(store);
	*lifetime_ret = INT64_MAX;
	if (!delay)
		return ts_plan_create(store, space, id, ret);

	struct ts_viewpoint mirror = { .since = ts_now(), .offline = true };
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	struct ts_error *err = plan_from(&mirror, store, space, id, &plan);
	bool was_known = plan;
	enum mirror_state state =
		!err && may_skip_look(resolver, space, id, plan, mirror.oldest_look)
			? keep_fresh(resolver, space, id, mirror.oldest_look, lifetime_ret)
			: OUTDATED;
	if (state == RENEWED)
		err = plan_from(&mirror, store, space, id, &plan);
	if (err || state == USABLE || (state == RENEWED && is_settled(plan, id))) {
		*ret = ts_steal(plan);
		return err;
	}

	struct ts_viewpoint bucket = { .since = mirror.since,
				       .patience = was_known ? TS_S3_UNLESS_DOWN : TS_S3_PATIENT };
	err = plan_from(&bucket, store, space, id, &plan);
	ts_cleanup_error struct ts_error *failure = bucket.failure;
	if (err || (failure && (!was_known || !plan)))
		return err ? err : ts_steal(failure);
	if (failure && !is_settled(plan, id))
		ts_warn(&plan->warnings, "the bucket may have more files for it, but %s",
			failure->message);
	bool lasts = plan && !failure && !is_arriving(plan, id, delay);
	*lifetime_ret = lasts ? delay / 2 - (ts_now() - bucket.since) : 0;
	*ret = ts_steal(plan);
	return NULL;
}
