/* The weighted stacks of two traces side by side. Addresses change from build to build, so
 * functions are matched by name. */
#include "daemon/report/compare.h"

#include <math.h>

#include "daemon/report/timed/figures.h"
#include "daemon/report/timed/latencies.h"
#include "daemon/report/top.h"

/* How many standard deviations of a count of samples may be chance. */
#define NOISE_DEVIATIONS 3.0

enum side {
	BASELINE,
	CURRENT,
	SIDES,
};

struct change {
	struct ts_text label;
	uint64_t self[SIDES], total[SIDES];
	/* It is sorted by these. */
	bool is_beyond_noise;
	double keys[2];
};
TS_DEFINE_VECTOR(change_vector, struct change)

struct stack_comparison {
	struct ts_report reports[SIDES];
	struct ts_top tops[SIDES];
	double scales[SIDES];	      /* From a weight to the unit of the current side. */
	double sample_weights[SIDES]; /* In that unit. 0: the weights are exact. */
	struct change whole;
	struct change_vector changes;
	struct ts_judge judge;
};

static void comparison_deinit(struct stack_comparison *comparison)
{
	for (enum side side = 0; side < SIDES; side++)
		ts_top_deinit(&comparison->tops[side]);
	change_vector_deinit(&comparison->changes);
	ts_judge_deinit(&comparison->judge);
}

static struct ts_error *add_weights(void *context, const struct ts_event *events, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*(double *)context += (double)events[i].weight;
	return NULL;
}

/* A profile without times has merged the samples of one stack, and may give their number as a
 * value. */
struct ts_error *ts_weigh_sample(const struct ts_report *report, double *ret)
{
	const struct ts_trace *trace = report->input->trace;
	const struct ts_shares *shares = &report->input->sites.shares;
	double count = trace->profile.has_times ? (double)shares->samples : 0;
	struct ts_error *err = NULL;
	for (size_t i = 0; shares->samples && !count && !err && trace->values[i].name; i++)
		if (strcmp(trace->values[i].unit, "samples") == 0)
			err = ts_trace_read(trace, i, add_weights, &count);
	/* A heap is sampled by its bytes, whose value follows that of the same objects. */
	size_t bytes = report->value + (strcmp(trace->values[report->value].unit, "objects") == 0);
	if (!count && !err && shares->samples && trace->profile.bytes_per_sample &&
	    trace->values[bytes].name && strcmp(trace->values[bytes].unit, "bytes") == 0) {
		err = ts_trace_read(trace, bytes, add_weights, &count);
		count /= (double)trace->profile.bytes_per_sample;
	}
	*ret = count ? (double)shares->total / count : 0;
	return err;
}

/* Time is time, whoever measured it. But cache misses are no cycles. */
static bool are_comparable(const struct ts_value *a, const struct ts_value *b)
{
	return strcmp(a->unit, b->unit) == 0 &&
	       (strcmp(a->unit, "events") != 0 || strcmp(a->name, b->name) == 0);
}

double ts_scale_between(const struct ts_report *before, const struct ts_report *after)
{
	const uint64_t rates[] = { before->input->timed.ticks_per_second,
				   after->input->timed.ticks_per_second };
	if (!are_comparable(ts_value_of(before), ts_value_of(after)))
		return 0;
	if (strcmp(ts_value_of(after)->unit, "ticks") == 0 && rates[BASELINE] && rates[CURRENT])
		return (double)rates[CURRENT] / (double)rates[BASELINE];
	return 1;
}

static struct ts_error *find_scales(struct stack_comparison *comparison)
{
	const struct ts_report *before = &comparison->reports[BASELINE],
			       *after = &comparison->reports[CURRENT];
	const uint64_t *totals = comparison->whole.total;
	comparison->scales[BASELINE] = ts_scale_between(before, after);
	comparison->scales[CURRENT] = 1;
	if (after->normalizes && totals[BASELINE])
		comparison->scales[BASELINE] = (double)totals[CURRENT] / (double)totals[BASELINE];
	else if (comparison->scales[BASELINE] == 0)
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"the baseline is weighed by %s and the second trace by %s; choose "
			"a value that both have, or compare shares with normalize",
			ts_value_of(before)->name, ts_value_of(after)->name);
	struct ts_error *err = NULL;
	for (enum side side = 0; side < SIDES && !err; side++) {
		err = ts_weigh_sample(&comparison->reports[side],
				      &comparison->sample_weights[side]);
		comparison->sample_weights[side] *= comparison->scales[side];
	}
	return err;
}

static struct ts_error *match_rows(struct stack_comparison *comparison)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set labels = { 0 };
	struct change_vector *changes = &comparison->changes;
	for (enum side side = 0; side < SIDES; side++) {
		const struct ts_top *top = &comparison->tops[side];
		for (const struct ts_top_row *row = top->rows; row < top->rows + top->count;
		     row++) {
			if (!row->total)
				continue;
			uint32_t number = ts_string_set_add(&labels, row->label);
			if (number == TS_NOT_FOUND ||
			    (number == changes->size &&
			     !change_vector_append(changes,
						   (struct change){ .label = row->label })))
				return &ts_enomem;
			changes->data[number].self[side] = row->self;
			changes->data[number].total[side] = row->total;
		}
	}
	return NULL;
}

static struct ts_growth growth_of(const struct stack_comparison *comparison,
				  const uint64_t weights[SIDES])
{
	struct ts_growth growth = { .before = (double)weights[BASELINE] *
					      comparison->scales[BASELINE],
				    .after = (double)weights[CURRENT] };
	growth.noise =
		NOISE_DEVIATIONS * sqrt((growth.before * comparison->sample_weights[BASELINE]) +
					(growth.after * comparison->sample_weights[CURRENT]));
	return growth;
}

static double distance_of(struct ts_growth growth)
{
	return fabs(growth.after - growth.before);
}

static struct ts_error *judge_change(struct stack_comparison *comparison, struct change *change)
{
	struct ts_growth growth = growth_of(comparison, change->total);
	bool by_total = comparison->reports[CURRENT].sort == TS_FIGURE_TOTAL;
	struct ts_growth own = growth_of(comparison, change->self);
	change->keys[!by_total] = distance_of(growth);
	change->keys[by_total] = distance_of(own);
	change->is_beyond_noise = change->keys[0] > (by_total ? growth : own).noise;
	growth.name = change->label;
	growth.self = (double)change->self[CURRENT];
	return ts_judge_add(&comparison->judge, growth);
}

static int largest_change_first(const void *left, const void *right)
{
	const struct change *a = left, *b = right;
	int order = TS_COMPARE(b->is_beyond_noise, a->is_beyond_noise);
	if (!order)
		order = TS_COMPARE(b->keys[0], a->keys[0]);
	if (!order)
		order = TS_COMPARE(b->keys[1], a->keys[1]);
	return order ? order : ts_text_compare(a->label, b->label);
}

static struct ts_error *compare_stacks(struct stack_comparison *comparison,
				       const struct ts_report *report)
{
	struct ts_error *err;
	comparison->reports[BASELINE] = comparison->reports[CURRENT] = *report;
	comparison->reports[BASELINE].input = report->baseline;
	comparison->reports[BASELINE].value = report->baseline_value;
	for (enum side side = 0; side < SIDES; side++) {
		struct ts_top *top = &comparison->tops[side];
		top->table.identity = TS_BY_LABEL;
		top->table.merges_clones = true; /* Their suffixes change from build to build. */
		if ((err = ts_top_fill(top, &comparison->reports[side])))
			return err;
		comparison->whole.self[side] = comparison->whole.total[side] = top->table.total;
	}
	if ((err = find_scales(comparison)) || (err = match_rows(comparison)))
		return err;
	comparison->judge = (struct ts_judge){
		.is_asked = report->has_limit,
		.limit = report->limit,
		.whole = growth_of(comparison, comparison->whole.total).before,
	};
	err = judge_change(comparison, &comparison->whole);
	for (size_t i = 0; i < comparison->changes.size && !err; i++)
		err = judge_change(comparison, &comparison->changes.data[i]);
	if (err)
		return err;
	*report->verdict = ts_judge_finish(&comparison->judge);
	ts_vector_sort(&comparison->changes, largest_change_first);
	if (report->top && comparison->changes.size > report->top)
		comparison->changes.size = report->top;
	return NULL;
}

static void write_columns(const struct stack_comparison *comparison, const uint64_t weights[SIDES],
			  struct ts_buffer *out)
{
	const struct ts_report *report = &comparison->reports[CURRENT];
	struct ts_growth growth = growth_of(comparison, weights);
	uint64_t before = weights[BASELINE];
	if (comparison->scales[BASELINE] != 1)
		before = growth.before < 0x1p64 ? (uint64_t)round(growth.before) : UINT64_MAX;
	ts_write_weight(report, before, out);
	ts_write_weight(report, weights[CURRENT], out);
	if (growth.before > 0)
		ts_buffer_format(out, " %+8.1f%%",
				 100 * (growth.after - growth.before) / growth.before);
	else
		ts_buffer_format(out, " %9s", weights[CURRENT] ? "new" : "-");
	bool is_noise = growth.noise > 0 && distance_of(growth) <= growth.noise;
	ts_buffer_char(out, is_noise ? '~' : ' ');
}

static void write_change(const struct stack_comparison *comparison, const struct change *change,
			 struct ts_text label, struct ts_buffer *out)
{
	write_columns(comparison, change->self, out);
	write_columns(comparison, change->total, out);
	ts_buffer_format(out, " %.*s\n", TS_TEXT_ARGS(label));
}

struct ts_error *ts_write_stacks_compare(const struct ts_report *report)
{
	ts_cleanup(comparison_deinit) struct stack_comparison comparison = { 0 };
	struct ts_buffer *out = &report->out->buffer;
	struct ts_error *err = compare_stacks(&comparison, report);
	if (err)
		return err;
	for (int i = 0; i < 2; i++)
		ts_buffer_format(out, "%*s%*s %9s ", TS_COLUMN_WIDTH, i ? "total was" : "self was",
				 TS_COLUMN_WIDTH, "is", "change");
	ts_buffer_format(out, " function, by %s\n", ts_value_of(report)->name);
	write_change(&comparison, &comparison.whole, TS_TEXT("(the whole)"), out);
	ts_vector_for_each (change, &comparison.changes) {
		write_change(&comparison, change, change->label, out);
		if ((err = ts_stream_pump(report->out)))
			return err;
	}
	ts_write_verdict(&comparison.judge, out);
	return ts_stream_pump(report->out);
}

struct ts_error *ts_write_stacks_compare_json(const struct ts_report *report)
{
	ts_cleanup(comparison_deinit) struct stack_comparison comparison = { 0 };
	struct ts_json *json = report->json;
	struct ts_error *err = compare_stacks(&comparison, report);
	if (err)
		return err;
	ts_json_string(json, "unit", ts_value_of(report)->unit);
	ts_write_u64_json(json, "baseline_total", comparison.whole.total[BASELINE]);
	ts_write_u64_json(json, "total", comparison.whole.total[CURRENT]);
	ts_write_verdict_json(&comparison.judge, json);
	ts_json_begin_array(json, "functions");
	ts_vector_for_each (change, &comparison.changes) {
		ts_json_begin_object(json, NULL);
		ts_json_text(json, "function", change->label);
		for (enum side side = 0; side < SIDES; side++) {
			ts_json_begin_object(json, side == BASELINE ? "baseline" : "current");
			ts_write_u64_json(json, "self", change->self[side]);
			ts_write_u64_json(json, "total", change->total[side]);
			ts_json_end_object(json);
		}
		ts_json_end_object(json);
		if ((err = ts_stream_pump(report->out)))
			return err;
	}
	ts_json_end_array(json);
	return NULL;
}
