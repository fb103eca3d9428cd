/* Two logs side by side. Ids and addresses change from build to build, so functions are matched by
 * name, and those of one name count as one. */
#include <inttypes.h>
#include <math.h>

#include "common/hash.h"
#include "daemon/report/report.h"
#include "daemon/report/timed/figures.h"
#include "daemon/report/timed/latencies.h"
#include "daemon/report/timed/noise.h"

enum side {
	BASELINE,
	CURRENT,
	SIDES,
};

/* A row's section is the set of sides that called its function. */
enum compare_section {
	ONLY_BASELINE = 1 << BASELINE,
	ONLY_CURRENT = 1 << CURRENT,
	BOTH = ONLY_BASELINE | ONLY_CURRENT,
};

static const struct {
	enum compare_section section;
	const char *key;
} sections[] = {
	{ BOTH, "functions" },
	{ ONLY_BASELINE, "only_in_baseline" },
	{ ONLY_CURRENT, "only_in_current" },
};

/* Rows are listed in this order. */
enum finding {
	CHANGED,
	SAME,
	UNCLEAR,
	FINDINGS,
};

/* A smaller change is as likely the machine's as the program's, however many calls show it. */
#define MIN_CHANGE_PERCENT 5.0
/* Clipped calls last at most so many times the longer of the two sides' p90. */
#define CLIP_FACTOR 2
/* A busy machine also slows all calls alike, by up to about this part. */
#define BUSY_DRIFT 0.2

struct row {
	const struct ts_frame *function;
	uint32_t group;
	enum compare_section section; /* 0 if neither side called it. */
	struct times {
		struct ts_spread totals[SIDES], selves[SIDES];
	} whole, clipped; /* In the second, no call is longer than `clip`. */
	double clip;
	enum finding finding;
	bool is_slower;
	bool is_in_section, is_in_finding; /* It is within `top` of those lists. */
	double change; /* Of the figure that the rows are sorted by, without its sign. */
};
TS_DEFINE_VECTOR(row_vector, struct row)

struct comparison {
	const struct ts_report *report;
	const struct ts_timed_source *sources[SIDES];
	struct ts_latency *latencies[SIDES]; /* By group. */
	struct row_vector rows;		     /* By group, until they are sorted. */
	struct ts_judge judge;
	/* While a side is measured: */
	enum side side;
	const uint32_t *groups;
	bool clips;
};

static void comparison_deinit(struct comparison *comparison)
{
	for (enum side side = 0; side < SIDES; side++)
		free(comparison->latencies[side]);
	row_vector_deinit(&comparison->rows);
	ts_judge_deinit(&comparison->judge);
}

/* `#7` and `@(20db0)` say nothing about another build. */
static bool is_nameless(struct ts_text name)
{
	return ts_text_starts_with(name, TS_TEXT("#")) || ts_text_starts_with(name, TS_TEXT("@("));
}

static struct ts_error *group_functions(struct comparison *comparison, uint32_t *groups)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set names = { 0 };
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set numbers = { 0 };
	for (enum side side = 0; side < SIDES; side++) {
		const struct ts_timed_source *source = comparison->sources[side];
		for (size_t i = 0; i < source->log->functions.size; i++) {
			struct ts_text text = source->functions[i].function.demangled;
			uint32_t name = ts_string_set_add(&names, text);
			uint32_t group =
				ts_pair_set_add(&numbers, is_nameless(text) ? side : SIDES, name);
			struct row row = { .function = &source->functions[i], .group = group };
			if (name == TS_NOT_FOUND ||
			    !row_vector_ensure(&comparison->rows, group, row))
				return &ts_enomem;
			*groups++ = group;
		}
	}
	return NULL;
}

static uint64_t figure_of(const struct comparison *comparison, const struct row *row,
			  enum side side, enum ts_figure figure)
{
	return comparison->latencies[side][row->group].figures[figure];
}

/* In a unit that the sides share. */
static double value_of(const struct comparison *comparison, const struct row *row, enum side side,
		       enum ts_figure figure)
{
	uint64_t value = figure_of(comparison, row, side, figure);
	return figure == TS_FIGURE_COUNT ? (double)value
					 : ts_timed_seconds(comparison->sources[side], value);
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct ts_report *report = ((struct comparison *)context)->report;
	const struct row *a = left, *b = right;
	int by_name =
		ts_text_compare(a->function->function.demangled, b->function->function.demangled);
	if (report->sort != TS_SORT_BY_NAME && a->finding != b->finding)
		return TS_COMPARE(a->finding, b->finding);
	int order = report->sort == TS_SORT_BY_NAME ? by_name : TS_COMPARE(a->change, b->change);
	if (!order)
		return by_name;
	return report->descending ? -order : order;
}

static struct ts_error *begin_call(void *context, const struct ts_timed_call *call)
{
	(void)context;
	call->stack[call->depth - 1].mark = 1;
	return NULL;
}

static struct times *times_of(const struct comparison *comparison, uint32_t function)
{
	struct row *row = &comparison->rows.data[comparison->groups[function]];
	return comparison->clips ? &row->clipped : &row->whole;
}

/* A frame's mark counts its call and those within it. */
static struct ts_error *add_call(void *context, const struct ts_timed_call *call)
{
	struct comparison *comparison = context;
	enum side side = comparison->side;
	struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	struct row *row = &comparison->rows.data[comparison->groups[frame->function]];
	struct times *times = times_of(comparison, frame->function);
	double clip = comparison->clips ? row->clip : INFINITY;
	double total = ts_timed_seconds(comparison->sources[side], call->ticks);
	double self = ts_timed_seconds(comparison->sources[side], call->self_ticks);
	row->section |= 1 << side;
	ts_spread_add(&times->totals[side], total < clip ? total : clip, frame->mark);
	ts_spread_add(&times->selves[side], self < clip ? self : clip, 1);
	if (call->depth > 1) {
		if (__builtin_add_overflow(frame[-1].mark, frame->mark, &frame[-1].mark))
			frame[-1].mark = UINT32_MAX;
		/* A part of a call's hooks falls into the self time of its caller. */
		times_of(comparison, frame[-1].function)->selves[side].hooks++;
	}
	return NULL;
}

static double second_of(const struct comparison *comparison)
{
	return comparison->sources[CURRENT]->ticks_per_second != 0;
}

static double noise_of(const struct comparison *comparison, const struct ts_spread *spreads)
{
	return ts_noise(&spreads[BASELINE], &spreads[CURRENT], second_of(comparison));
}

static struct ts_growth growth_of(const struct comparison *comparison, const struct row *row,
				  enum ts_figure figure)
{
	return (struct ts_growth){
		.name = row->function->function.demangled,
		.before = value_of(comparison, row, BASELINE, figure),
		.after = value_of(comparison, row, CURRENT, figure),
		.self = value_of(comparison, row, CURRENT, TS_FIGURE_SELF),
		.noise = noise_of(comparison,
				  figure == TS_FIGURE_SELF ? row->whole.selves : row->whole.totals),
	};
}

/* On a busy machine a few preempted calls drown any change of the total. What the clipped calls
 * show then counts, unless the total speaks against it. */
static struct ts_growth surest_growth_of(const struct comparison *comparison, const struct row *row,
					 enum ts_figure figure)
{
	struct ts_growth growth = growth_of(comparison, row, figure);
	const struct ts_spread *clipped =
		figure == TS_FIGURE_SELF ? row->clipped.selves : row->clipped.totals;
	double whole_change = growth.after - growth.before;
	double change = clipped[CURRENT].sum - clipped[BASELINE].sum;
	double noise = noise_of(comparison, clipped) + (BUSY_DRIFT * clipped[BASELINE].sum);
	if (fabs(whole_change) <= growth.noise && fabs(change) > noise &&
	    fabs(change - whole_change) <= growth.noise) {
		growth.after = growth.before + change;
		growth.noise = noise;
	}
	return growth;
}

static void classify(const struct comparison *comparison, struct row *row)
{
	const struct ts_report *report = comparison->report;
	double percent =
		report->has_limit ? fmin(report->limit, MIN_CHANGE_PERCENT) : MIN_CHANGE_PERCENT;
	bool is_scant = ts_spread_is_scant(&row->whole.totals[BASELINE]) ||
			ts_spread_is_scant(&row->whole.totals[CURRENT]);
	row->finding = is_scant ? UNCLEAR : SAME;
	if (is_nameless(row->function->function.demangled))
		return;
	static const enum ts_figure figures[] = { TS_FIGURE_TOTAL, TS_FIGURE_SELF };
	for (size_t i = 0; i < TS_ARRAY_SIZE(figures) && row->finding != CHANGED; i++) {
		struct ts_growth growth = surest_growth_of(comparison, row, figures[i]);
		double change = fabs(growth.after - growth.before);
		row->is_slower = growth.after > growth.before;
		if (row->section != BOTH ||
		    (change > growth.noise && 100 * change > percent * growth.before))
			row->finding = CHANGED;
	}
}

static void sort_rows(struct comparison *comparison)
{
	struct row_vector *rows = &comparison->rows;
	unsigned sort = comparison->report->sort;
	ts_vector_for_each (row, rows) {
		classify(comparison, row);
		if (sort < TS_FIGURES)
			row->change = fabs(value_of(comparison, row, CURRENT, sort) -
					   value_of(comparison, row, BASELINE, sort));
	}
	if (rows->size)
		qsort_r(rows->data, rows->size, sizeof(*rows->data), compare_rows, comparison);
	size_t in_section[BOTH + 1] = { 0 }, in_finding[FINDINGS] = { 0 };
	size_t top = comparison->report->top ? comparison->report->top : SIZE_MAX;
	ts_vector_for_each (row, rows) {
		row->is_in_section = in_section[row->section]++ < top;
		row->is_in_finding = row->section && in_finding[row->finding]++ < top;
	}
}

static struct ts_error *judge_rows(struct comparison *comparison)
{
	const struct ts_report *report = comparison->report;
	struct ts_growth whole = { 0 };
	double chance = 0, hooks = 0;
	ts_vector_for_each (row, &comparison->rows) {
		struct ts_growth own = growth_of(comparison, row, TS_FIGURE_SELF);
		double luck = ts_chance(&row->whole.selves[BASELINE], &row->whole.selves[CURRENT],
					second_of(comparison));
		whole.before += own.before;
		whole.after += own.after;
		/* Chance evens out between functions, and the cost of recording does not. */
		chance += luck * luck;
		hooks += own.noise - luck;
	}
	whole.noise = sqrt(chance) + hooks;
	comparison->judge = (struct ts_judge){ .is_asked = report->has_limit,
					       .limit = report->limit,
					       .whole = whole.before };
	struct ts_error *err = ts_judge_add(&comparison->judge, whole);
	for (size_t i = 0; i < comparison->rows.size && !err; i++) {
		const struct row *row = &comparison->rows.data[i];
		if (!is_nameless(row->function->function.demangled))
			err = ts_judge_add(&comparison->judge,
					   surest_growth_of(comparison, row, TS_FIGURE_TOTAL));
	}
	if (!err)
		*report->verdict = ts_judge_finish(&comparison->judge);
	return err;
}

static struct ts_error *measure(struct comparison *comparison, enum side side,
				const uint32_t *groups)
{
	static const struct ts_timed_visitor visitor = { .enter = begin_call, .exit = add_call };
	struct ts_timed_source source = *comparison->sources[side];
	source.cut.has_no_stand_ins = true;
	comparison->side = side;
	comparison->groups = groups;
	if (comparison->clips)
		return ts_timed_walk(source.trace, source.cut, &visitor, comparison);
	struct ts_error *err = ts_timed_measure(&source, groups, comparison->rows.size, &visitor,
						comparison, &comparison->latencies[side]);
	for (size_t i = 0; i < comparison->rows.size && !err; i++) {
		struct row *row = &comparison->rows.data[i];
		row->clip = fmax(row->clip,
				 CLIP_FACTOR * value_of(comparison, row, side, TS_FIGURE_P90));
	}
	return err;
}

static struct ts_error *compare(struct comparison *comparison, const struct ts_report *report)
{
	const struct ts_timed_source *baseline = &report->baseline->timed,
				     *current = &report->input->timed;
	*comparison = (struct comparison){ .report = report, .sources = { baseline, current } };
	if (!baseline->ticks_per_second != !current->ticks_per_second)
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"only one of the logs has a tick rate, so their times cannot "
			"be compared; give ticks_per_second");
	size_t split = baseline->log->functions.size;
	ts_cleanup_free uint32_t *groups =
		calloc(split + current->log->functions.size + 1, sizeof(*groups));
	struct ts_error *err = groups ? group_functions(comparison, groups) : &ts_enomem;
	for (int pass = 0; pass < 2; pass++) {
		comparison->clips = pass;
		for (enum side side = 0; side < SIDES && !err; side++)
			err = measure(comparison, side, groups + (side * split));
	}
	comparison->groups = NULL;
	if (!err && !(err = judge_rows(comparison)))
		sort_rows(comparison);
	return err;
}

static const char *change_of(const struct row *row)
{
	if (row->finding != CHANGED)
		return row->finding == SAME ? "same" : "unclear";
	if (row->section != BOTH)
		return row->section == ONLY_CURRENT ? "new" : "gone";
	return row->is_slower ? "slower" : "faster";
}

static const enum ts_figure columns[] = { TS_FIGURE_COUNT, TS_FIGURE_MEDIAN, TS_FIGURE_P99,
					  TS_FIGURE_TOTAL, TS_FIGURE_SELF };

static void write_cell(const struct comparison *comparison, const struct row *row,
		       enum ts_figure figure, struct ts_buffer *out)
{
	enum side side = row->section == ONLY_BASELINE ? BASELINE : CURRENT;
	uint64_t value = figure_of(comparison, row, side, figure);
	if (figure == TS_FIGURE_COUNT)
		ts_buffer_format(out, "%*" PRIu64, TS_COLUMN_WIDTH, value);
	else
		ts_write_duration(out, comparison->sources[side], value, TS_COLUMN_WIDTH);
	double before = value_of(comparison, row, BASELINE, figure);
	double after = value_of(comparison, row, CURRENT, figure);
	if (row->section == BOTH && before > 0)
		ts_buffer_format(out, " %+7.1f%%", (after - before) / before * 100);
	else
		ts_buffer_format(out, " %8s", row->section == BOTH ? "-" : change_of(row));
}

struct ts_error *ts_write_compare(const struct ts_report *report)
{
	ts_cleanup(comparison_deinit) struct comparison comparison = { 0 };
	struct ts_error *err = compare(&comparison, report);
	if (err)
		return err;
	struct ts_buffer *text = &report->out->buffer;
	for (size_t i = 0; i < TS_ARRAY_SIZE(columns); i++)
		ts_buffer_format(text, "%*s %8s", TS_COLUMN_WIDTH, ts_figure_names[columns[i]],
				 "change");
	ts_buffer_string(text, "  function\n");
	bool has_changes = false;
	static const char *const titles[] = { [SAME] = "Within the noise",
					      [UNCLEAR] =
						      "Set aside, with too few calls to tell or "
						      "no name to match" };
	for (enum finding finding = 0; finding < FINDINGS; finding++) {
		const char *title = titles[finding];
		if (finding == SAME && !has_changes)
			ts_buffer_string(text, "(no change beyond the noise)\n");
		ts_vector_for_each (row, &comparison.rows) {
			if (row->finding != finding || !row->is_in_finding)
				continue;
			has_changes |= finding == CHANGED;
			if (title)
				ts_buffer_format(text, "\n%s:\n", ts_steal(title));
			for (size_t column = 0; column < TS_ARRAY_SIZE(columns); column++)
				write_cell(&comparison, row, columns[column], text);
			ts_buffer_string(text, "  ");
			ts_buffer_text(text, row->function->function.demangled);
			ts_buffer_char(text, '\n');
			if ((err = ts_stream_pump(report->out)))
				return err;
		}
	}
	ts_write_verdict(&comparison.judge, text);
	return ts_stream_pump(report->out);
}

static void write_row_json(const struct comparison *comparison, const struct row *row,
			   struct ts_json *json)
{
	ts_json_begin_object(json, NULL);
	ts_json_text(json, "function", row->function->function.demangled);
	ts_json_string(json, "change", change_of(row));
	for (enum side side = 0; side < SIDES; side++) {
		if (!(row->section & 1 << side))
			continue;
		ts_json_begin_object(json, side == BASELINE ? "baseline" : "current");
		ts_write_latency_json(json, &comparison->latencies[side][row->group]);
		ts_json_end_object(json);
	}
	ts_json_end_object(json);
}

struct ts_error *ts_write_compare_json(const struct ts_report *report)
{
	struct ts_json *json = report->json;
	ts_cleanup(comparison_deinit) struct comparison comparison = { 0 };
	struct ts_error *err = compare(&comparison, report);
	if (err)
		return err;
	ts_json_number(json, "ticks_per_second", report->input->timed.ticks_per_second);
	ts_json_number(json, "baseline_ticks_per_second", report->baseline->timed.ticks_per_second);
	ts_write_verdict_json(&comparison.judge, json);
	ts_json_begin_array(json, "changes");
	ts_vector_for_each (row, &comparison.rows) {
		if (row->finding == CHANGED && row->is_in_finding)
			write_row_json(&comparison, row, json);
		if ((err = ts_stream_pump(report->out)))
			return err;
	}
	ts_json_end_array(json);
	for (size_t i = 0; i < TS_ARRAY_SIZE(sections); i++) {
		ts_json_begin_array(json, sections[i].key);
		ts_vector_for_each (row, &comparison.rows) {
			if (row->section == sections[i].section && row->is_in_section)
				write_row_json(&comparison, row, json);
			if ((err = ts_stream_pump(report->out)))
				return err;
		}
		ts_json_end_array(json);
	}
	return NULL;
}
