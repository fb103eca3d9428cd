/* How many pages of a linked binary some traces touch, and whether that is few enough. */
#include <inttypes.h>

#include "daemon/job/jobs.h"
#include "daemon/job/order/order_job.h"
#include "daemon/report/order/pages.h"

#define DEFAULT_MAX_RATIO 1.15

enum {
	LARGEST_MAX_RATIO = 1000000,
	MAX_LISTED_OUTLIERS = 20
};

struct order_check {
	struct ts_order_job job;
	bool is_text;
	double max_ratio;
	uint64_t max_pages; /* For each trace; 0 is no limit. */

	struct ts_page_use *traces, total;
	uint64_t allowed_pages; /* For the total. */
	size_t traces_over_limit;
	struct ts_u32_vector outliers;
};

static void check_deinit(struct order_check *check)
{
	free(check->traces);
	ts_u32_vector_deinit(&check->outliers);
	ts_order_job_deinit(&check->job);
}

static double read_max_ratio(struct ts_options *options)
{
	const char *text = ts_options_string(options, "max_ratio", NULL);
	if (!text)
		return DEFAULT_MAX_RATIO;
	char *end;
	double ratio = strtod(text, &end);
	if (*end || !(ratio >= 1 && ratio <= LARGEST_MAX_RATIO))
		ts_options_refuse(
			options,
			"max_ratio cannot be '%.60s'; give a number from 1 to %d, such as 1.15",
			text, LARGEST_MAX_RATIO);
	return ratio;
}

static int compare_numbers(const void *a, const void *b)
{
	return TS_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static struct ts_error *measure_each(struct order_check *check)
{
	struct ts_order_job *job = &check->job;
	if (!(check->traces = calloc(job->runs.all.size, sizeof(*check->traces))))
		return &ts_enomem;
	for (size_t i = 0; i < job->runs.all.size; i++) {
		struct ts_u32_vector *run = &job->runs.all.data[i];
		ts_vector_sort(run, compare_numbers);
		check->traces[i] = ts_page_use_of(&job->functions, run, job->page_size);
		check->traces_over_limit +=
			check->max_pages && check->traces[i].pages > check->max_pages;
	}
	return NULL;
}

/* Traces that differ cannot each have their least at once, but together they can. So the ratio
 * binds the total. One page more is always allowed, since the code need not start a page. */
static struct ts_error *measure_total(struct order_check *check)
{
	const struct ts_order_job *job = &check->job;
	ts_cleanup_free uint32_t *uses = ts_runs_count_uses(&job->runs);
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector used = { 0 };
	if (!uses)
		return &ts_enomem;
	for (uint32_t function = 0; function < job->functions.all.size; function++)
		if (uses[function] && !ts_u32_vector_append(&used, function))
			return &ts_enomem;
	check->total = ts_page_use_of(&job->functions, &used, job->page_size);

	uint64_t least = check->total.least_pages;
	const double rounding = 1e-6; /* In doubles, 1.15 * 100 falls short of 115. */
	double allowed = check->max_ratio * (double)least + rounding;
	check->allowed_pages = allowed < (double)UINT64_MAX ? (uint64_t)allowed : UINT64_MAX;
	if (check->allowed_pages <= least)
		check->allowed_pages = least + 1;
	return ts_find_outliers(&job->functions, &used, job->page_size, check->allowed_pages,
				&check->outliers)
		       ? NULL
		       : &ts_enomem;
}

static bool passed(const struct order_check *check)
{
	return check->total.pages <= check->allowed_pages && !check->traces_over_limit;
}

static void write_use_as_json(const struct ts_page_use *use, struct ts_json *json)
{
	ts_json_number(json, "functions", use->functions);
	ts_json_number(json, "bytes", use->bytes);
	ts_json_number(json, "pages", use->pages);
	ts_json_number(json, "least_pages", use->least_pages);
}

static struct ts_error *write_json(const struct order_check *check, struct ts_reply *reply)
{
	const struct ts_order_job *job = &check->job;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_bool(&json, "passed", passed(check));
	ts_json_number(&json, "page_size", job->page_size);
	write_use_as_json(&check->total, &json);
	ts_json_number(&json, "allowed_pages", check->allowed_pages);
	ts_order_job_write_summary(job, &json);
	ts_json_begin_array(&json, "traces");
	for (size_t i = 0; i < job->runs.all.size; i++) {
		ts_json_begin_object(&json, NULL);
		ts_order_job_write_trace(job, i, &json);
		write_use_as_json(&check->traces[i], &json);
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	ts_json_begin_array(&json, "out_of_place");
	ts_vector_for_each (function, &check->outliers) {
		ts_json_begin_object(&json, NULL);
		ts_order_job_write_function(job, *function, &json);
		ts_json_hex(&json, "address", job->functions.all.data[*function].address);
		ts_json_end_object(&json);
		struct ts_error *err = ts_stream_pump(&reply->out);
		if (err)
			return err;
	}
	ts_json_end_array(&json);
	return ts_reply_end_json(reply, &json);
}

static void begin_row(const struct ts_page_use *use, struct ts_buffer *out)
{
	double ratio = use->least_pages ? (double)use->pages / (double)use->least_pages : 1;
	ts_buffer_format(out, "%9" PRIu64 " %10" PRIu64 " %6" PRIu64 " %6" PRIu64 " %6.2f  ",
			 use->functions, use->bytes, use->pages, use->least_pages, ratio);
}

static void write_table(const struct order_check *check, struct ts_buffer *out)
{
	ts_buffer_string(out, "functions      bytes  pages  least  ratio  trace\n");
	for (size_t i = 0; i < check->job.runs.all.size; i++) {
		begin_row(&check->traces[i], out);
		ts_order_job_append_label(&check->job, i, out);
		ts_buffer_char(out, '\n');
	}
	if (check->job.runs.all.size > 1) {
		begin_row(&check->total, out);
		ts_buffer_string(out, "all together\n");
	}
}

static void write_outliers(const struct order_check *check, struct ts_buffer *out)
{
	const struct ts_functions *functions = &check->job.functions;
	size_t count = check->outliers.size;
	if (count)
		ts_buffer_format(out, "\n%zu %s out of place:\n", count,
				 count == 1 ? "function is" : "functions are");
	for (size_t i = 0; i < count && i < MAX_LISTED_OUTLIERS; i++) {
		uint32_t function = check->outliers.data[i];
		ts_buffer_format(out, "  %#" PRIx64 "  %.*s\n",
				 functions->all.data[function].address,
				 TS_TEXT_ARGS(ts_first_name(functions, function)->name.demangled));
	}
	if (count > MAX_LISTED_OUTLIERS)
		ts_buffer_format(out, "  and %zu more, which the format json lists\n",
				 count - MAX_LISTED_OUTLIERS);
}

static void write_verdict(const struct order_check *check, struct ts_buffer *out)
{
	ts_buffer_format(out,
			 "\n%s: pages of %" PRIu32 " bytes: %" PRIu64 " touched, %" PRIu64
			 " at the least, %" PRIu64 " allowed",
			 passed(check) ? "passed" : "failed", check->job.page_size,
			 check->total.pages, check->total.least_pages, check->allowed_pages);
	if (check->traces_over_limit)
		ts_buffer_format(out, "; %zu %s more than %" PRIu64, check->traces_over_limit,
				 check->traces_over_limit == 1 ? "trace touches" : "traces touch",
				 check->max_pages);
	ts_buffer_char(out, '\n');
}

static struct ts_error *produce(struct ts_trace_job *base, void *context)
{
	struct order_check *check = context;
	struct ts_reply *reply = base->reply;
	struct ts_error *err;
	if ((err = ts_order_job_collect(&check->job)) ||
	    (err = ts_order_job_require_linked(&check->job)) || (err = measure_each(check)) ||
	    (err = measure_total(check)))
		return err;
	reply->head.verdict = passed(check) ? TS_VERDICT_PASSED : TS_VERDICT_FAILED;
	if (!check->is_text)
		return write_json(check, reply);
	reply->head.media_type = TS_MEDIA_TEXT;
	write_table(check, &reply->out.buffer);
	write_outliers(check, &reply->out.buffer);
	write_verdict(check, &reply->out.buffer);
	return ts_buffer_check(&reply->out.buffer);
}

struct ts_error *ts_check_order(struct ts_request *request, struct ts_reply *reply)
{
	static const char *const formats[] = { "json", "text", NULL };
	ts_cleanup(check_deinit) struct order_check check = { 0 };
	struct ts_error *err = ts_order_job_init(&check.job, "check", request, reply);
	if (err)
		return err;
	struct ts_options *options = &request->options;
	check.is_text = ts_options_choice(options, "format", formats, 0);
	check.max_ratio = read_max_ratio(options);
	check.max_pages = ts_options_integer(options, "max_pages", 0, 1, INT64_MAX);
	return ts_order_job_run(&check.job, produce, &check);
}
