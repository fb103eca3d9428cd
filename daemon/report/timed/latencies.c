#include "daemon/report/timed/latencies.h"

#include "daemon/report/timed/figures.h"
#include "daemon/report/timed/ranks.h"

const char *const ts_figure_names[TS_FIGURES] = { TS_FIGURE_NAMES };

/* From TS_FIGURE_MEDIAN on. */
static const double fractions[] = { 0.5, 0.9, 0.99, 0.999 };
#define PERCENTILES TS_ARRAY_SIZE(fractions)

/* The first pass counts the calls in 16 buckets for each power of two, which usually leaves only
 * one more pass to make. With more groups than fit into 16 MiB it does without. */
enum {
	BUCKET_BITS = 4,
	BUCKETS = 61 << BUCKET_BITS,
	MAX_BUCKETED_GROUPS = 2048,
};

void ts_bucket_bounds(uint64_t bucket, unsigned bits, uint64_t *low_ret, uint64_t *high_ret)
{
	uint64_t shift = bucket >> bits ? (bucket >> bits) - 1 : 0;
	*low_ret = (bucket - (shift << bits)) << shift;
	*high_ret = *low_ret + ((UINT64_C(1) << shift) - 1);
}

static void narrow_to_bucket(struct ts_rank *rank, const uint64_t *buckets)
{
	uint64_t bucket = 0;
	while (rank->index >= buckets[bucket])
		rank->index -= buckets[bucket++];
	rank->count = buckets[bucket];
	ts_bucket_bounds(bucket, BUCKET_BITS, &rank->low, &rank->high);
}

struct measuring {
	const uint32_t *groups;
	struct ts_latency *latencies;
	struct ts_rank *ranks;		      /* PERCENTILES for each group. */
	uint64_t *buckets;		      /* BUCKETS for each group, or NULL. */
	const struct ts_timed_visitor *guest; /* Shares the first pass. May be NULL. */
	void *guest_context;
};

static size_t group_of(const struct measuring *measuring, const struct ts_timed_call *call)
{
	uint32_t function = call->stack[call->depth - 1].function;
	return measuring->groups ? measuring->groups[function] : function;
}

static struct ts_error *count_call(void *context, const struct ts_timed_call *call)
{
	struct measuring *measuring = context;
	size_t group = group_of(measuring, call);
	if (measuring->buckets)
		measuring->buckets[(group * BUCKETS) + ts_bucket_of(call->ticks, BUCKET_BITS)]++;
	uint64_t *figures = measuring->latencies[group].figures;
	if (!figures[TS_FIGURE_COUNT]++ || call->ticks < figures[TS_FIGURE_MIN])
		figures[TS_FIGURE_MIN] = call->ticks;
	if (call->ticks > figures[TS_FIGURE_MAX])
		figures[TS_FIGURE_MAX] = call->ticks;
	struct ts_error *err = ts_add_ticks(&figures[TS_FIGURE_TOTAL], call->ticks);
	if (err || (err = ts_add_ticks(&figures[TS_FIGURE_SELF], call->self_ticks)) ||
	    !measuring->guest)
		return err;
	return measuring->guest->exit(measuring->guest_context, call);
}

static struct ts_error *show_entry(void *context, const struct ts_timed_call *call)
{
	const struct measuring *measuring = context;
	return measuring->guest->enter(measuring->guest_context, call);
}

static struct ts_error *rank_call(void *context, const struct ts_timed_call *call)
{
	struct measuring *measuring = context;
	struct ts_rank *ranks = &measuring->ranks[group_of(measuring, call) * PERCENTILES];
	for (size_t i = 0; i < PERCENTILES; i++)
		ts_rank_add(&ranks[i], call->ticks);
	return NULL;
}

static struct ts_error *find_percentiles(const struct ts_timed_source *source,
					 struct measuring *measuring, size_t group_count)
{
	size_t count = group_count * PERCENTILES;
	struct ts_rank *ranks = measuring->ranks;
	for (size_t i = 0; i < count; i++) {
		const uint64_t *figures = measuring->latencies[i / PERCENTILES].figures;
		ranks[i] = (struct ts_rank){
			.low = figures[TS_FIGURE_MIN],
			.high = figures[TS_FIGURE_MAX],
			.count = figures[TS_FIGURE_COUNT],
			/* In doubles, to pick the call that llvm-xray picks. */
			.index = (uint64_t)((double)figures[TS_FIGURE_COUNT] *
					    fractions[i % PERCENTILES]),
		};
		if (measuring->buckets && ranks[i].low != ranks[i].high)
			narrow_to_bucket(&ranks[i], &measuring->buckets[i / PERCENTILES * BUCKETS]);
	}

	static const struct ts_timed_visitor visitor = { .exit = rank_call };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector cells = { 0 };
	struct ts_error *err;
	while (!(err = ts_ranks_begin_pass(ranks, count, PERCENTILES, &cells)) && cells.size) {
		if ((err = ts_timed_walk(source->trace, source->cut, &visitor, measuring)))
			return err;
		ts_ranks_end_pass(ranks, count);
	}
	for (size_t i = 0; i < count; i++)
		measuring->latencies[i / PERCENTILES].figures[TS_FIGURE_MEDIAN + i % PERCENTILES] =
			ranks[i].low;
	return err;
}

struct ts_error *ts_timed_measure(const struct ts_timed_source *source, const uint32_t *groups,
				  size_t count, const struct ts_timed_visitor *guest,
				  void *guest_context, struct ts_latency **ret)
{
	ts_cleanup_free struct ts_latency *latencies = calloc(count + 1, sizeof(*latencies));
	ts_cleanup_free struct ts_rank *ranks = calloc(count + 1, PERCENTILES * sizeof(*ranks));
	bool is_bucketed = count <= MAX_BUCKETED_GROUPS;
	ts_cleanup_free uint64_t *buckets =
		is_bucketed ? calloc(count + 1, BUCKETS * sizeof(*buckets)) : NULL;
	if (!latencies || !ranks || (is_bucketed && !buckets))
		return &ts_enomem;
	const struct ts_timed_visitor counting = { .enter = guest ? show_entry : NULL,
						   .exit = count_call };
	for (size_t i = 0; !groups && i < count; i++) {
		latencies[i].name = source->functions[i].function.demangled;
		latencies[i].id = source->log->functions.data[i].id;
	}
	struct measuring measuring = { groups, latencies, ranks, buckets, guest, guest_context };
	struct ts_error *err = ts_timed_walk(source->trace, source->cut, &counting, &measuring);
	if (!err && !(err = find_percentiles(source, &measuring, count)))
		*ret = ts_steal(latencies);
	return err;
}

struct latency_order {
	const struct ts_latency *latencies;
	unsigned sort;
	bool descending;
};

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct latency_order *by = context;
	const struct ts_latency *a = &by->latencies[*(const uint32_t *)left];
	const struct ts_latency *b = &by->latencies[*(const uint32_t *)right];
	int by_id = TS_COMPARE(a->id, b->id), order = by_id;
	if (by->sort == TS_SORT_BY_NAME)
		order = ts_text_compare(a->name, b->name);
	else if (by->sort < TS_FIGURES)
		order = TS_COMPARE(a->figures[by->sort], b->figures[by->sort]);
	if (!order)
		return by_id;
	return by->descending ? -order : order;
}

void ts_sort_latencies(const struct ts_latency *latencies, struct ts_u32_vector *rows,
		       unsigned sort, bool descending)
{
	if (rows->size)
		qsort_r(rows->data, rows->size, sizeof(*rows->data), compare_rows,
			&(struct latency_order){ latencies, sort, descending });
}

void ts_write_latency_json(struct ts_json *json, const struct ts_latency *latency)
{
	ts_json_number(json, "count", latency->figures[TS_FIGURE_COUNT]);
	for (size_t i = TS_FIGURE_MIN; i < TS_FIGURES; i++)
		ts_write_u64_json(json, ts_figure_names[i], latency->figures[i]);
}
