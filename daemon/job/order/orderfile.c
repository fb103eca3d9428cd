/* The order in which a linker should place the functions that some traces ran. */
#include "daemon/job/jobs.h"
#include "daemon/job/order/order_job.h"
#include "daemon/report/order/formats.h"

enum {
	/* Code that adds less than one part in this many to what ran is not worth a warning. */
	NEGLIGIBLE = 50
};

struct orderfile {
	struct ts_order_job job;
	const struct ts_writer *writer;
};

/* A line moves every function of that name, whether it ran or not. */
static struct ts_error *warn_of_namesakes(const struct ts_order_job *job, const uint32_t *uses)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set listed = { 0 };
	ts_vector_for_each (name, &job->functions.names)
		if (uses[name->function] &&
		    ts_string_set_add(&listed, name->name.linkage) == TS_NOT_FOUND)
			return &ts_enomem;
	size_t count = 0;
	struct ts_text example = { 0 };
	uint64_t used_bytes = 0, idle_bytes = 0;
	for (size_t i = 0; i < job->functions.all.size; i++)
		used_bytes += uses[i] ? job->functions.all.data[i].size : 0;
	ts_vector_for_each (name, &job->functions.names) {
		if (uses[name->function] ||
		    ts_string_set_find(&listed, name->name.linkage) == TS_NOT_FOUND)
			continue;
		idle_bytes += job->functions.all.data[name->function].size;
		if (!count++)
			example = name->name.linkage;
	}
	if (idle_bytes > used_bytes / NEGLIGIBLE)
		ts_warn(&job->base.reply->warnings,
			"%zu %s that did not run will move too, for sharing a name such as '%.*s' "
			"with one that did; Clang's -funique-internal-linkage-names tells them "
			"apart",
			count, count == 1 ? "function" : "functions", TS_TEXT_EXCERPT(example));
	return NULL;
}

static struct ts_error *write_json(const struct ts_order_job *job,
				   const struct ts_u32_vector *order, const uint32_t *uses)
{
	struct ts_reply *reply = job->base.reply;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_order_job_write_summary(job, &json);
	ts_json_begin_array(&json, "traces");
	for (size_t i = 0; i < job->runs.all.size; i++) {
		ts_json_begin_object(&json, NULL);
		ts_order_job_write_trace(job, i, &json);
		ts_json_number(&json, "functions", job->runs.all.data[i].size);
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	ts_json_begin_array(&json, "order");
	ts_vector_for_each (function, order) {
		ts_json_begin_object(&json, NULL);
		ts_order_job_write_function(job, *function, &json);
		ts_json_number(&json, "traces", uses[*function]);
		ts_json_end_object(&json);
		struct ts_error *err = ts_stream_pump(&reply->out);
		if (err)
			return err;
	}
	ts_json_end_array(&json);
	return ts_reply_end_json(reply, &json);
}

static struct ts_error *produce(struct ts_trace_job *base, void *context)
{
	struct orderfile *orderfile = context;
	struct ts_order_job *job = &orderfile->job;
	struct ts_error *err;
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector order = { 0 };
	if ((err = ts_order_job_collect(job)) || (err = ts_order_job_order(job, &order)))
		return err;
	ts_cleanup_free uint32_t *uses = ts_runs_count_uses(&job->runs);
	if ((err = uses ? warn_of_namesakes(job, uses) : &ts_enomem))
		return err;
	if (orderfile->writer->media_type == TS_MEDIA_JSON)
		return write_json(job, &order, uses);
	base->reply->head.media_type = TS_MEDIA_TEXT;
	return ts_orderfile_write(orderfile->writer->variant, &job->functions, &order,
				  &base->reply->out.buffer, &base->reply->warnings);
}

struct ts_error *ts_orderfile(struct ts_request *request, struct ts_reply *reply)
{
	struct orderfile orderfile;
	struct ts_error *err = ts_order_job_init(&orderfile.job, "orderfile", request, reply);
	if (!err) {
		orderfile.writer = ts_read_format("orderfile", &request->options, NULL);
		err = ts_order_job_run(&orderfile.job, produce, &orderfile);
	}
	ts_order_job_deinit(&orderfile.job);
	return err;
}
