#include "daemon/job/xray/xray_statistics.h"

enum {
	DEFAULT_SLOWEST = 10
};

static void read_order(struct ts_xray_statistics *statistics, struct ts_options *options,
		       const char *const *keys)
{
	static const char *const orders[] = { "asc", "desc", NULL };
	statistics->sort = ts_options_choice(options, "sort", keys, TS_XRAY_TOTAL);
	statistics->descending =
		ts_options_choice(options, "order", orders, statistics->sort < TS_XRAY_FIGURES);
	statistics->top = ts_options_integer(options, "top", INT32_MAX, 1, INT32_MAX);
}

static void read_account(struct ts_xray_statistics *statistics, struct ts_trace_job *job)
{
	static const char *const keys[] = { TS_XRAY_FIGURE_NAMES, "name", "id", NULL };
	read_order(statistics, &job->request->options, keys);
}

static void read_folded(struct ts_xray_statistics *statistics, struct ts_trace_job *job)
{
	statistics->per_thread = ts_options_bool(&job->request->options, "per_thread", false);
}

static void read_slowest(struct ts_xray_statistics *statistics, struct ts_trace_job *job)
{
	struct ts_options *options = &job->request->options;
	statistics->top =
		ts_options_integer(options, "top", DEFAULT_SLOWEST, 1, TS_XRAY_MAX_SLOWEST);
	statistics->per_function = ts_options_bool(options, "per_function", false);
}

static void read_compare(struct ts_xray_statistics *statistics, struct ts_trace_job *job)
{
	static const char *const keys[] = { TS_XRAY_FIGURE_NAMES, "name", NULL };
	read_order(statistics, &job->request->options, keys);
	ts_options_id(&job->request->options, "baseline_build_id", &job->first_build_id);
}

const struct ts_xray_report ts_xray_account = { read_account, ts_xray_write_account, NULL };
const struct ts_xray_report ts_xray_account_csv = { read_account, ts_xray_write_account_csv, NULL };
const struct ts_xray_report ts_xray_account_json = { read_account, NULL,
						     ts_xray_write_account_json };
const struct ts_xray_report ts_xray_folded = { read_folded, ts_xray_write_folded, NULL };
const struct ts_xray_report ts_xray_slowest = { read_slowest, ts_xray_write_slowest, NULL };
const struct ts_xray_report ts_xray_slowest_json = { read_slowest, NULL,
						     ts_xray_write_slowest_json };
const struct ts_xray_report ts_xray_compare = { read_compare, ts_xray_write_compare, NULL };
const struct ts_xray_report ts_xray_compare_json = { read_compare, NULL,
						     ts_xray_write_compare_json };
