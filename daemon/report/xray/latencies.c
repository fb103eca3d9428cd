#include "daemon/report/xray/latencies.h"

#include "daemon/report/xray/figures.h"
#include "daemon/report/xray/ranks.h"

const char *const ts_xray_figure_names[TS_XRAY_FIGURES] = { TS_XRAY_FIGURE_NAMES };

/* From TS_XRAY_MEDIAN on. */
static const double fractions[] = { 0.5, 0.9, 0.99, 0.999 };
#define PERCENTILES TS_ARRAY_SIZE(fractions)

/* The first pass counts the calls in 16 buckets for each power of two, which usually leaves only
 * one more pass to make. With more groups than fit into 16 MiB it does without. */
enum {
	BUCKETS = 61 * 16,
	MAX_BUCKETED_GROUPS = 2048,
};

static size_t bucket_of(uint64_t ticks)
{
	size_t shift = 59 - __builtin_clzll(ticks | 16);
	return (shift * 16) + (ticks >> shift);
}

static void narrow_to_bucket(struct ts_rank *rank, const uint64_t *buckets)
{
	uint64_t bucket = 0;
	while (rank->index >= buckets[bucket])
		rank->index -= buckets[bucket++];
	uint64_t shift = bucket < 16 ? 0 : (bucket / 16) - 1;
	rank->count = buckets[bucket];
	rank->low = (bucket - (shift * 16)) << shift;
	rank->high = rank->low + ((UINT64_C(1) << shift) - 1);
}

struct measuring {
	const uint32_t *groups;
	struct ts_xray_latency *latencies;
	struct ts_rank *ranks;		     /* PERCENTILES for each group. */
	uint64_t *buckets;		     /* BUCKETS for each group, or NULL. */
	const struct ts_xray_visitor *guest; /* Shares the first pass. May be NULL. */
	void *guest_context;
};

static size_t group_of(const struct measuring *measuring, const struct ts_xray_call *call)
{
	uint32_t function = call->stack[call->depth - 1].function;
	return measuring->groups ? measuring->groups[function] : function;
}

static struct ts_error *count_call(void *context, const struct ts_xray_call *call)
{
	struct measuring *measuring = context;
	size_t group = group_of(measuring, call);
	if (measuring->buckets)
		measuring->buckets[(group * BUCKETS) + bucket_of(call->ticks)]++;
	uint64_t *figures = measuring->latencies[group].figures;
	if (!figures[TS_XRAY_COUNT]++ || call->ticks < figures[TS_XRAY_MIN])
		figures[TS_XRAY_MIN] = call->ticks;
	if (call->ticks > figures[TS_XRAY_MAX])
		figures[TS_XRAY_MAX] = call->ticks;
	struct ts_error *err = ts_xray_add_ticks(&figures[TS_XRAY_TOTAL], call->ticks);
	return err ? err : ts_xray_add_ticks(&figures[TS_XRAY_SELF], call->self_ticks);
}

static struct ts_error *show_entry(void *context, const struct ts_xray_call *call)
{
	const struct measuring *measuring = context;
	return measuring->guest->enter(measuring->guest_context, call);
}

static struct ts_error *count_and_show_exit(void *context, const struct ts_xray_call *call)
{
	const struct measuring *measuring = context;
	struct ts_error *err = count_call(context, call);
	return err ? err : measuring->guest->exit(measuring->guest_context, call);
}

static struct ts_error *rank_call(void *context, const struct ts_xray_call *call)
{
	struct measuring *measuring = context;
	struct ts_rank *ranks = &measuring->ranks[group_of(measuring, call) * PERCENTILES];
	for (size_t i = 0; i < PERCENTILES; i++)
		ts_rank_add(&ranks[i], call->ticks);
	return NULL;
}

static struct ts_error *find_percentiles(const struct ts_xray_source *source,
					 struct measuring *measuring, size_t group_count)
{
	size_t count = group_count * PERCENTILES;
	struct ts_rank *ranks = measuring->ranks;
	for (size_t i = 0; i < count; i++) {
		const uint64_t *figures = measuring->latencies[i / PERCENTILES].figures;
		ranks[i] = (struct ts_rank){
			.low = figures[TS_XRAY_MIN],
			.high = figures[TS_XRAY_MAX],
			.count = figures[TS_XRAY_COUNT],
			/* In doubles, to pick the call that llvm-xray picks. */
			.index = (uint64_t)((double)figures[TS_XRAY_COUNT] *
					    fractions[i % PERCENTILES]),
		};
		if (measuring->buckets && ranks[i].low != ranks[i].high)
			narrow_to_bucket(&ranks[i], &measuring->buckets[i / PERCENTILES * BUCKETS]);
	}

	static const struct ts_xray_visitor visitor = { .exit = rank_call };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector cells = { 0 };
	struct ts_error *err;
	while (!(err = ts_ranks_begin_pass(ranks, count, PERCENTILES, &cells)) && cells.size) {
		if ((err = ts_xray_walk(source->trace, source->cut, &visitor, measuring)))
			return err;
		ts_ranks_end_pass(ranks, count);
	}
	for (size_t i = 0; i < count; i++)
		measuring->latencies[i / PERCENTILES].figures[TS_XRAY_MEDIAN + i % PERCENTILES] =
			ranks[i].low;
	return err;
}

static struct ts_error *measure(const struct ts_xray_source *source, struct measuring measuring,
				size_t count, struct ts_xray_latency **ret)
{
	ts_cleanup_free struct ts_xray_latency *latencies = calloc(count + 1, sizeof(*latencies));
	ts_cleanup_free struct ts_rank *ranks = calloc(count + 1, PERCENTILES * sizeof(*ranks));
	bool is_bucketed = count <= MAX_BUCKETED_GROUPS;
	ts_cleanup_free uint64_t *buckets =
		is_bucketed ? calloc(count + 1, BUCKETS * sizeof(*buckets)) : NULL;
	if (!latencies || !ranks || (is_bucketed && !buckets))
		return &ts_enomem;
	static const struct ts_xray_visitor alone = { .exit = count_call };
	static const struct ts_xray_visitor shared = { .enter = show_entry,
						       .exit = count_and_show_exit };
	measuring.latencies = latencies;
	measuring.ranks = ranks;
	measuring.buckets = buckets;
	struct ts_error *err = ts_xray_walk(source->trace, source->cut,
					    measuring.guest ? &shared : &alone, &measuring);
	if (!err && !(err = find_percentiles(source, &measuring, count)))
		*ret = ts_steal(latencies);
	return err;
}

struct ts_error *ts_xray_measure(const struct ts_xray_source *source, const uint32_t *groups,
				 size_t count, struct ts_xray_latency **ret)
{
	return measure(source, (struct measuring){ .groups = groups }, count, ret);
}

struct ts_error *ts_xray_walk_and_measure(const struct ts_xray_source *source,
					  const struct ts_xray_visitor *visitor, void *context,
					  struct ts_xray_latency **ret)
{
	struct measuring measuring = { .guest = visitor, .guest_context = context };
	return measure(source, measuring, source->log->functions.size, ret);
}

void ts_xray_write_latency_json(struct ts_json *json, const struct ts_xray_latency *latency)
{
	ts_json_number(json, "count", latency->figures[TS_XRAY_COUNT]);
	for (size_t i = TS_XRAY_MIN; i < TS_XRAY_FIGURES; i++)
		ts_xray_write_u64_json(json, ts_xray_figure_names[i], latency->figures[i]);
}
