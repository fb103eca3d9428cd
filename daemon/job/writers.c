#include "daemon/job/writers.h"

#include "daemon/report/order/formats.h"
#include "daemon/report/timed/latencies.h"
#include "daemon/trace/samples.h"

enum {
	DEFAULT_SLOWEST = 10,
	MAX_LIMIT = 1000000,
};

void ts_read_latency_order(struct ts_options *options, bool has_ids, unsigned *sort_ret,
			   bool *descending_ret)
{
	static const char *const orders[] = { "asc", "desc", NULL };
	const char *const keys[] = { TS_FIGURE_NAMES, "name", has_ids ? "id" : NULL, NULL };
	*sort_ret = ts_options_choice(options, "sort", keys, TS_FIGURE_TOTAL);
	*descending_ret = ts_options_choice(options, "order", orders, *sort_ret < TS_FIGURES);
}

static void read_top(struct ts_report *report, struct ts_options *options)
{
	report->top = ts_options_integer(options, "top", 0, 1, INT32_MAX);
}

static void read_account(struct ts_report *report, struct ts_options *options)
{
	ts_read_latency_order(options, true, &report->sort, &report->descending);
	read_top(report, options);
}

static void read_ranking(struct ts_report *report, struct ts_options *options)
{
	static const char *const keys[] = { "self", "total", NULL };
	report->sort =
		ts_options_choice(options, "sort", keys, 0) ? TS_FIGURE_TOTAL : TS_FIGURE_SELF;
	read_top(report, options);
}

static void read_limit(struct ts_report *report, struct ts_options *options)
{
	const char *text = ts_options_string(options, "fail_above", NULL);
	if (!(report->has_limit = text))
		return;
	char *end;
	report->limit = strtod(text, &end);
	if (end == text || end[*end == '%'] || !(report->limit >= 0 && report->limit <= MAX_LIMIT))
		ts_options_fail(options, ts_error_format(TS_ERROR_BAD_OPTION,
							 "fail_above cannot be '%.60s'; give a "
							 "percentage from 0 to %d, such as 10",
							 text, MAX_LIMIT));
}

static void read_stacks_compare(struct ts_report *report, struct ts_options *options)
{
	read_ranking(report, options);
	read_limit(report, options);
	report->normalizes = ts_options_bool(options, "normalize", false);
}

static void read_compare(struct ts_report *report, struct ts_options *options)
{
	read_limit(report, options);
	ts_read_latency_order(options, false, &report->sort, &report->descending);
	/* A change of total time shows in every caller, and one of self time only at its cause. */
	if (!ts_options_string(options, "sort", NULL))
		report->sort = TS_FIGURE_SELF;
	read_top(report, options);
}

static void read_folded(struct ts_report *report, struct ts_options *options)
{
	report->per_thread = ts_options_bool(options, "per_thread", false);
}

static void read_slowest(struct ts_report *report, struct ts_options *options)
{
	report->top = ts_options_integer(options, "top", DEFAULT_SLOWEST, 1, TS_MAX_SLOWEST);
	report->per_function = ts_options_bool(options, "per_function", false);
}

static void read_optrack(struct ts_report *report, struct ts_options *options)
{
	report->quote = ts_options_bool(options, "quote", false);
}

/* What a route takes that takes several. */
#define TS_FORM_RUNS (TS_FORM_CALLS | TS_FORM_HOT_CODE)
#define TS_FORM_CRASHES (TS_FORM_LOG | TS_FORM_THREADS)
#define TS_FORM_BOLT (TS_FORM_DIRECTIVES | TS_FORM_HOT_CODE)

#define WRITER(route_, format_, form, media, ...)                                                  \
	{ (route_), (format_), TS_FORM_##form, TS_MEDIA_##media, __VA_ARGS__ }

/* The rows of a route stand together, and so do those of one format. */
static const struct ts_writer writers[] = {
	WRITER("symbolize", "json", LOG, JSON, .write = ts_write_log_json),
	WRITER("symbolize", "json", CALLS, JSON, .write = ts_write_calls_json),
	WRITER("symbolize", "json", THREADS, JSON, .write = ts_write_threads_json),
	WRITER("symbolize", "json", STACKS, JSON, .write = ts_write_top_json,
	       .read_options = read_ranking, .merges = true),
	WRITER("symbolize", "text", LOG, TEXT, .write = ts_write_log),
	WRITER("symbolize", "text", CALLS, TEXT, .write = ts_write_calls),
	WRITER("symbolize", "text", THREADS, TEXT, .write = ts_write_threads),
	WRITER("symbolize", "text", STACKS, TEXT, .write = ts_write_top,
	       .read_options = read_ranking, .merges = true),
	WRITER("symbolize", "folded", CALLS, TEXT, .write = ts_write_folded,
	       .read_options = read_folded, .merges = true),
	WRITER("symbolize", "folded", STACKS, TEXT, .write = ts_write_folded, .merges = true),
	WRITER("symbolize", "top", STACKS, TEXT, .write = ts_write_top,
	       .read_options = read_ranking, .merges = true),
	WRITER("symbolize", "compare", STACKS, TEXT, .write = ts_write_stacks_compare,
	       .read_options = read_stacks_compare, .merges = true, .compares = true),
	WRITER("symbolize", "compare-json", STACKS, JSON, .write = ts_write_stacks_compare_json,
	       .read_options = read_stacks_compare, .merges = true, .compares = true),
	WRITER("symbolize", "pprof", PPROF, BYTES, .write = ts_rewrite_pprof,
	       .read_options = read_folded, .merges = true, .takes_every_value = true),
	WRITER("symbolize", "pprof", STACKS, BYTES, .write = ts_write_pprof, .merges = true,
	       .takes_every_value = true),

	WRITER("xray", "json", TIMED, JSON, .write = ts_write_records_json),
	WRITER("xray", "optrack", TIMED, TAR, .write = ts_write_optrack,
	       .read_options = read_optrack, .scratch_per_record = TS_OPTRACK_BYTES_PER_RECORD),
	WRITER("xray", "trace-event", TIMED, FOREIGN_JSON, .write = ts_write_trace_events),
	WRITER("xray", "yaml", TIMED, YAML, .write = ts_write_records_yaml),
	WRITER("xray", "account", TIMED, TEXT, .write = ts_write_account,
	       .read_options = read_account),
	WRITER("xray", "account-csv", TIMED, CSV, .write = ts_write_account_csv,
	       .read_options = read_account),
	WRITER("xray", "account-json", TIMED, JSON, .write = ts_write_account_json,
	       .read_options = read_account),
	WRITER("xray", "folded", TIMED, TEXT, .write = ts_write_folded, .read_options = read_folded,
	       .merges = true),
	WRITER("xray", "top", TIMED, TEXT, .write = ts_write_top, .read_options = read_ranking,
	       .merges = true),
	WRITER("xray", "pprof", TIMED, BYTES, .write = ts_write_pprof, .read_options = read_folded,
	       .merges = true, .takes_every_value = true),
	WRITER("xray", "slowest", TIMED, TEXT, .write = ts_write_slowest,
	       .read_options = read_slowest),
	WRITER("xray", "slowest-json", TIMED, JSON, .write = ts_write_slowest_json,
	       .read_options = read_slowest),
	WRITER("xray", "compare", TIMED, TEXT, .write = ts_write_compare,
	       .read_options = read_compare, .compares = true),
	WRITER("xray", "compare-json", TIMED, JSON, .write = ts_write_compare_json,
	       .read_options = read_compare, .compares = true),

	WRITER("orderfile", "symbols", RUNS, TEXT, .variant = TS_ORDER_SYMBOLS),
	WRITER("orderfile", "sections", RUNS, TEXT, .variant = TS_ORDER_SECTIONS),
	WRITER("orderfile", "ld-script", RUNS, TEXT, .variant = TS_ORDER_LD_SCRIPT),
	WRITER("orderfile", "json", RUNS, JSON, .write = NULL),

	WRITER("crashes", "json", CRASHES, JSON, .write = NULL),
	WRITER("crashes", "text", CRASHES, TEXT, .write = NULL),

	WRITER("fdata", "json", BOLT, JSON, .write = NULL),
	WRITER("fdata", "text", BOLT, TEXT, .write = NULL),
};

/* Of the page. The first that a trace has is the one that it opens with. */
static const struct {
	const char *name;
	unsigned takes, unless;
} views[] = {
	{ "threads", TS_FORM_THREADS, 0 },
	{ "log", TS_FORM_LOG, 0 },
	{ "latencies", TS_FORM_TIMED, 0 },
	{ "flame", TS_FORM_SAMPLES, 0 },
	{ "top", TS_FORM_SAMPLES, 0 },
	{ "tree", TS_FORM_STACKS, 0 },
	{ "flame", TS_FORM_STACKS, TS_FORM_SAMPLES },
	{ "top", TS_FORM_STACKS, TS_FORM_SAMPLES | TS_FORM_CALLS | TS_FORM_LOG | TS_FORM_THREADS },
	{ "pages", TS_FORM_RUNS, 0 },
};

static const struct ts_writer *const end = writers + TS_ARRAY_SIZE(writers);

static bool is_same_format(const struct ts_writer *a, const struct ts_writer *b)
{
	return strcmp(a->route, b->route) == 0 && strcmp(a->format, b->format) == 0;
}

const struct ts_writer *ts_find_writer(const char *route, const char *format)
{
	const struct ts_writer *writer = writers;
	while (!is_same_format(writer, &(struct ts_writer){ .route = route, .format = format }))
		writer++;
	return writer;
}

const struct ts_writer *ts_read_format(const char *route, struct ts_options *options,
				       struct ts_report *report)
{
	const char *names[TS_ARRAY_SIZE(writers) + 1] = { 0 };
	size_t count = 0;
	for (const struct ts_writer *writer = writers; writer < end; writer++)
		if (strcmp(writer->route, route) == 0 &&
		    writer == ts_find_writer(route, writer->format))
			names[count++] = writer->format;
	size_t choice = ts_options_choice(options, "format", names, count);
	const struct ts_writer *chosen =
		ts_find_writer(route, choice < count ? names[choice] : "json");
	for (const struct ts_writer *writer = chosen; writer < end; writer++)
		if (is_same_format(chosen, writer) && writer->read_options)
			writer->read_options(report, options);
	return chosen;
}

struct ts_error *ts_match_writer(const struct ts_writer **writer, const struct ts_trace *trace)
{
	for (const struct ts_writer *other = writers; other < end; other++) {
		if (is_same_format(*writer, other) && ts_trace_yields(trace, other->takes)) {
			*writer = other;
			return NULL;
		}
	}
	return ts_error_format(TS_ERROR_BAD_OPTION, "the kind %s has no format %s; choose another",
			       ts_reader_name(trace->reader), (*writer)->format);
}

unsigned ts_useful_forms(const struct ts_trace *trace)
{
	if (trace->is_plain_text)
		return TS_FORM_LOG;
	bool has_hot_code = ts_trace_yields(trace, TS_FORM_SAMPLES) && trace->modules.size &&
			    !ts_trace_yields(trace, TS_FORM_THREADS) &&
			    !ts_value_is_of_memory(&trace->values[trace->main_value]);
	return trace->reader->yields | (has_hot_code ? TS_FORM_HOT_CODE : 0);
}

const char *ts_route_for(const struct ts_trace *trace)
{
	for (const struct ts_writer *writer = writers; writer < end; writer++)
		if (ts_trace_yields(trace, writer->takes))
			return writer->route;
	return writers->route;
}

void ts_write_trace_uses(struct ts_json *json, const struct ts_trace *trace)
{
	unsigned forms = ts_useful_forms(trace);
	ts_json_string(json, "kind_title", ts_kind_title(trace->reader->kind));
	ts_json_bool(json, "is_log", forms & TS_FORM_LOG);
	ts_json_bool(json, "is_profile", forms & TS_FORM_SAMPLES);
	ts_json_begin_array(json, "views");
	for (size_t i = 0; i < TS_ARRAY_SIZE(views); i++)
		if ((forms & views[i].takes) && !(forms & views[i].unless))
			ts_json_string(json, NULL, views[i].name);
	ts_json_end_array(json);
	ts_json_begin_array(json, "formats");
	const struct ts_writer *listed = NULL;
	for (const struct ts_writer *writer = writers; writer < end; writer++) {
		if (!(forms & writer->takes) || (listed && is_same_format(listed, writer)))
			continue;
		listed = writer;
		ts_json_begin_object(json, NULL);
		ts_json_string(json, "route", writer->route);
		ts_json_string(json, "format", writer->format);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}
