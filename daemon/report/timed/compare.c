/* Two logs side by side. Ids and addresses change from build to build, so functions are matched by
 * name, and those of one name count as one. */
#include <inttypes.h>

#include "common/hash.h"
#include "daemon/report/report.h"
#include "daemon/report/timed/figures.h"
#include "daemon/report/timed/latencies.h"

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
	const char *key, *title;
} sections[] = {
	{ BOTH, "functions", NULL },
	{ ONLY_BASELINE, "only_in_baseline", "Only in the baseline" },
	{ ONLY_CURRENT, "only_in_current", "Only in the current log" },
};

struct row {
	const struct ts_frame *function;
	uint32_t group;
	enum compare_section section;
	double change; /* Of the figure that the rows are sorted by, without its sign. */
};
TS_DEFINE_VECTOR(row_vector, struct row)

struct comparison {
	const struct ts_report *report;
	const struct ts_timed_source *sources[SIDES];
	struct ts_latency *latencies[SIDES]; /* By group. */
	struct row_vector rows;		     /* By group, until they are sorted. */
	struct ts_judge judge;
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
	int order = report->sort == TS_SORT_BY_NAME ? by_name : TS_COMPARE(a->change, b->change);
	if (!order)
		return by_name;
	return report->descending ? -order : order;
}

static void sort_rows(struct comparison *comparison)
{
	struct row_vector *rows = &comparison->rows;
	unsigned sort = comparison->report->sort;
	ts_vector_for_each (row, rows) {
		for (enum side side = 0; side < SIDES; side++)
			if (figure_of(comparison, row, side, TS_FIGURE_COUNT))
				row->section |= 1 << side;
		if (sort < TS_FIGURES)
			row->change = __builtin_fabs(value_of(comparison, row, CURRENT, sort) -
						     value_of(comparison, row, BASELINE, sort));
	}
	if (rows->size)
		qsort_r(rows->data, rows->size, sizeof(*rows->data), compare_rows, comparison);
	size_t shown[BOTH + 1] = { 0 };
	size_t top = comparison->report->top;
	ts_vector_for_each (row, rows)
		if (top && shown[row->section]++ >= top)
			row->section = 0;
}

static struct ts_error *judge_rows(struct comparison *comparison)
{
	const struct ts_report *report = comparison->report;
	struct ts_growth whole = { 0 };
	ts_vector_for_each (row, &comparison->rows) {
		whole.before += value_of(comparison, row, BASELINE, TS_FIGURE_SELF);
		whole.after += value_of(comparison, row, CURRENT, TS_FIGURE_SELF);
	}
	comparison->judge = (struct ts_judge){ .is_asked = report->has_limit,
					       .limit = report->limit,
					       .whole = whole.before };
	struct ts_error *err = ts_judge_add(&comparison->judge, whole);
	for (size_t i = 0; i < comparison->rows.size && !err; i++) {
		const struct row *row = &comparison->rows.data[i];
		struct ts_growth growth = {
			.name = row->function->function.demangled,
			.before = value_of(comparison, row, BASELINE, TS_FIGURE_TOTAL),
			.after = value_of(comparison, row, CURRENT, TS_FIGURE_TOTAL),
			.self = value_of(comparison, row, CURRENT, TS_FIGURE_SELF),
		};
		err = ts_judge_add(&comparison->judge, growth);
	}
	if (!err)
		*report->verdict = ts_judge_finish(&comparison->judge);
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
	for (enum side side = 0; side < SIDES && !err; side++)
		err = ts_timed_measure(comparison->sources[side], groups + side * split,
				       comparison->rows.size, NULL, NULL,
				       &comparison->latencies[side]);
	if (!err && !(err = judge_rows(comparison)))
		sort_rows(comparison);
	return err;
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
		ts_buffer_format(out, " %8s", "-");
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
	for (size_t i = 0; i < TS_ARRAY_SIZE(sections); i++) {
		const char *title = sections[i].title;
		ts_vector_for_each (row, &comparison.rows) {
			if (row->section != sections[i].section)
				continue;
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
	for (size_t i = 0; i < TS_ARRAY_SIZE(sections); i++) {
		ts_json_begin_array(json, sections[i].key);
		ts_vector_for_each (row, &comparison.rows) {
			if (row->section == sections[i].section)
				write_row_json(&comparison, row, json);
			if ((err = ts_stream_pump(report->out)))
				return err;
		}
		ts_json_end_array(json);
	}
	return NULL;
}
