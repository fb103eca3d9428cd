#include "daemon/report/verdict.h"

/* A change of less than this part of the whole matters to nobody, however large it is for its
 * function. */
#define MIN_PART_OF_WHOLE 0.01

enum {
	MAX_LISTED = 10
};

void ts_judge_deinit(struct ts_judge *judge)
{
	ts_growth_vector_deinit(&judge->regressions);
}

/* A new function has nothing of its own to be measured against, and may only wrap old ones. */
static double percent_of(const struct ts_judge *judge, const struct ts_growth *growth)
{
	if (growth->before > 0)
		return 100 * (growth->after - growth->before) / growth->before;
	return 100 * growth->self / judge->whole;
}

struct ts_error *ts_judge_add(struct ts_judge *judge, struct ts_growth growth)
{
	double change = growth.after - growth.before;
	if (!judge->is_asked)
		return NULL;
	if (!(judge->whole > 0))
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "the baseline is empty, so fail_above has nothing to judge "
				       "by; record it again, or cut less of it");
	if (!growth.name.size && !(growth.after > 0))
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "the second trace is empty, so it would pass whatever its "
				       "program does; record it again, or cut less of it");
	if (percent_of(judge, &growth) <= judge->limit ||
	    (growth.name.size && change < MIN_PART_OF_WHOLE * judge->whole))
		return NULL;
	if (change <= growth.noise) {
		judge->doubts++;
		return NULL;
	}
	return ts_growth_vector_append(&judge->regressions, growth) ? NULL : &ts_enomem;
}

/* The whole comes first. A function's growth is diluted in its callers, so the steepest is the
 * nearest to the cause. */
static int steepest_first(const void *left, const void *right)
{
	const struct ts_growth *a = left, *b = right;
	int order = TS_COMPARE(!b->name.size, !a->name.size);
	if (!order)
		order = TS_COMPARE(a->before / a->after, b->before / b->after);
	if (!order)
		order = TS_COMPARE(b->after, a->after);
	return order ? order : ts_text_compare(a->name, b->name);
}

enum ts_verdict ts_judge_finish(struct ts_judge *judge)
{
	if (!judge->is_asked)
		return TS_VERDICT_NONE;
	ts_vector_sort(&judge->regressions, steepest_first);
	return judge->regressions.size ? TS_VERDICT_FAILED : TS_VERDICT_PASSED;
}

void ts_write_verdict(const struct ts_judge *judge, struct ts_buffer *out)
{
	size_t count = judge->regressions.size;
	if (!judge->is_asked)
		return;
	ts_buffer_format(out, "\n%s grew by more than %g%%%s\n",
			 count ? "FAILED: these" : "PASSED: nothing", judge->limit,
			 count ? ":" : ".");
	for (size_t i = 0; i < count && i < MAX_LISTED; i++) {
		const struct ts_growth *growth = &judge->regressions.data[i];
		ts_buffer_format(out, " %+9.1f%%  ", percent_of(judge, growth));
		ts_buffer_text(out, growth->name.size ? growth->name : TS_TEXT("(the whole)"));
		ts_buffer_string(out, growth->before > 0 ? "\n" : " (new; against the whole)\n");
	}
	if (count > MAX_LISTED)
		ts_buffer_format(out, "and %zu more.\n", count - MAX_LISTED);
	if (judge->doubts)
		ts_buffer_format(
			out,
			"Set aside: %zu above the limit, with too few samples or calls to tell. "
			"Record for longer.\n",
			judge->doubts);
}

void ts_write_verdict_json(const struct ts_judge *judge, struct ts_json *json)
{
	if (!judge->is_asked)
		return;
	ts_json_bool(json, "passed", !judge->regressions.size);
	ts_json_number(json, "doubts", judge->doubts);
	ts_json_begin_array(json, "regressions");
	ts_vector_for_each (growth, &judge->regressions) {
		ts_json_begin_object(json, NULL);
		if (growth->name.size)
			ts_json_text(json, "function", growth->name);
		ts_json_key(json, "percent");
		ts_buffer_format(json->out, "%.1f", percent_of(judge, growth));
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}
