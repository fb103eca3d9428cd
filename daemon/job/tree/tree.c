/* Bounded views of a trace's merged calls: children, matches, a flame graph, one function, and
 * latencies. */
#include <inttypes.h>

#include "daemon/job/jobs.h"
#include "daemon/job/tree/tree_job.h"
#include "daemon/report/tree/function.h"
#include "daemon/report/tree/queries.h"

enum {
	DEFAULT_LIMIT = 100,
	MAX_LIMIT = 1000,
	DEFAULT_WIDTH = 1000,
	MAX_WIDTH = 100000,
	DEFAULT_DEPTH = 200,
};

static void read_page(struct ts_options *options, size_t *offset_ret, size_t *limit_ret)
{
	*offset_ret = ts_options_integer(options, "offset", 0, 0, INT32_MAX);
	*limit_ret = ts_options_integer(options, "limit", DEFAULT_LIMIT, 0, MAX_LIMIT);
}

/* These two options give other nodes than those that latencies refer to. */
static struct ts_error *open_nodes(struct ts_tree_job *job)
{
	job->inverted = ts_options_bool(&job->base.request->options, "inverted", false);
	struct ts_error *err = ts_baseline_init(&job->baseline, &job->base);
	return err ? err : ts_tree_job_open(job);
}

/* Opens the job, after it has asked for the options that all queries on nodes have. */
static struct ts_error *open_query(struct ts_tree_job *job, struct ts_tree_query *query)
{
	static const char *const orders[] = {
		[TS_TREE_BY_TOTAL] = "total", [TS_TREE_BY_FIRST_CALL] = "first", NULL
	};
	struct ts_options *options = &job->base.request->options;
	query->order = ts_options_choice(options, "sort", orders, TS_TREE_BY_TOTAL);
	query->node = ts_options_integer(options, "node", TS_STACK_ROOT, 0, INT32_MAX);
	struct ts_error *err = open_nodes(job);
	if (err)
		return err;
	query->tree = &job->summary->tree;
	query->json = &job->json;
	if (query->node >= query->tree->stacks.nodes.size)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "the tree has no node %" PRIu32 "; its last is %zu",
				       query->node, query->tree->stacks.nodes.size - 1);
	ts_tree_write_node(query);
	return NULL;
}

struct ts_error *ts_list_children(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_tree_job_deinit) struct ts_tree_job job;
	struct ts_tree_query query;
	struct ts_error *err = ts_tree_job_init(&job, request, reply);
	read_page(&request->options, &query.offset, &query.limit);
	bool ancestors = ts_options_bool(&request->options, "ancestors", false);
	if (err || (err = open_query(&job, &query)))
		return err;
	if (ancestors)
		ts_tree_write_ancestors(&query);
	ts_tree_write_children(&query);
	return ts_reply_end_json(reply, &job.json);
}

struct ts_error *ts_search_tree(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_tree_job_deinit) struct ts_tree_job job;
	struct ts_tree_query query;
	struct ts_error *err = ts_tree_job_init(&job, request, reply);
	read_page(&request->options, &query.offset, &query.limit);
	const char *text = ts_options_string(&request->options, "search", "");
	uint32_t located =
		ts_options_integer(&request->options, "locate", TS_STACK_ROOT, 0, INT32_MAX);
	if (err || (err = open_query(&job, &query)) ||
	    (err = ts_tree_write_matches(&query, text, located)))
		return err;
	return ts_reply_end_json(reply, &job.json);
}

struct ts_error *ts_flame_graph(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_tree_job_deinit) struct ts_tree_job job;
	struct ts_tree_query query = { 0 };
	struct ts_error *err = ts_tree_job_init(&job, request, reply);
	struct ts_options *options = &request->options;
	uint64_t width = ts_options_integer(options, "width", DEFAULT_WIDTH, 1, MAX_WIDTH);
	uint32_t depth = ts_options_integer(options, "depth", DEFAULT_DEPTH, 1, TS_MAX_STACK_DEPTH);
	if (err || (err = open_query(&job, &query)))
		return err;
	ts_tree_write_ancestors(&query);
	err = ts_tree_write_flame(&query, width, depth);
	return err ? err : ts_reply_end_json(reply, &job.json);
}

struct ts_error *ts_describe_function(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_tree_job_deinit) struct ts_tree_job job;
	struct ts_error *err = ts_tree_job_init(&job, request, reply);
	struct ts_options *options = &request->options;
	struct ts_function_query query = {
		.name = ts_options_string(options, "function", NULL),
		.module = ts_options_string(options, "function_module", NULL),
		.limit = ts_options_integer(options, "limit", DEFAULT_LIMIT, 0, MAX_LIMIT),
	};
	query.has_address = ts_options_address(options, "address", &query.address);
	if (!query.name)
		ts_options_refuse(options,
				  "function is missing; give its whole name, as in /v1/tree");
	if (err || (err = open_nodes(&job)))
		return err;
	ts_tree_write_node(
		&(struct ts_tree_query){ .tree = &job.summary->tree, .json = &job.json });
	err = ts_tree_write_function(&job.summary->tree, &query, &job.json);
	return err ? err : ts_reply_end_json(reply, &job.json);
}

static struct ts_error *open_log(struct ts_tree_job *job)
{
	struct ts_error *err = ts_tree_job_open(job);
	if (err || job->summary->is_timed)
		return err;
	return ts_error_format(TS_ERROR_BAD_TRACE, "the trace has no latencies; give an XRay log");
}

struct ts_error *ts_list_latencies(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_tree_job_deinit) struct ts_tree_job job;
	struct ts_error *err = ts_tree_job_init(&job, request, reply);
	struct ts_options *options = &request->options;
	struct ts_latency_query query = { .search = ts_options_string(options, "search", "") };
	ts_read_latency_order(options, true, &query.sort, &query.descending);
	read_page(options, &query.offset, &query.limit);
	query.located_id =
		ts_options_integer(options, "function_id", INT64_MAX, INT32_MIN, INT32_MAX);
	query.located_name = ts_options_string(options, "function", NULL);
	if (err || (err = open_log(&job)))
		return err;
	err = ts_timings_write_table(&job.summary->timings, &job.summary->tree, &query, &job.json);
	return err ? err : ts_reply_end_json(reply, &job.json);
}

struct ts_error *ts_describe_latency(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(ts_tree_job_deinit) struct ts_tree_job job;
	struct ts_error *err = ts_tree_job_init(&job, request, reply);
	struct ts_options *options = &request->options;
	int64_t id = ts_options_integer(options, "function_id", INT64_MAX, INT32_MIN, INT32_MAX);
	if (id == INT64_MAX)
		ts_options_refuse(options, "function_id is missing; take it from /v1/latencies");
	if (err || (err = open_log(&job)))
		return err;
	err = ts_timings_write_function(&job.summary->timings, &job.summary->tree, (int32_t)id,
					&job.json);
	return err ? err : ts_reply_end_json(reply, &job.json);
}
