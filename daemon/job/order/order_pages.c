/* Which pages some traces touch in a linked binary, and which they would under its orderfile. */
#include "daemon/job/jobs.h"
#include "daemon/job/order/order_job.h"
#include "daemon/report/order/page_map.h"

enum {
	DEFAULT_CELLS = 1024,
	MAX_CELLS = 16384
};

struct page_job {
	struct ts_order_job order;
	size_t max_cells;
};

static struct ts_error *produce(struct ts_trace_job *base, void *context)
{
	struct page_job *page_job = context;
	struct ts_order_job *job = &page_job->order;
	ts_cleanup(ts_u32_vector_deinit) struct ts_u32_vector order = { 0 };
	struct ts_error *err;
	if ((err = ts_order_job_collect(job)) || (err = ts_order_job_require_linked(job)) ||
	    (err = ts_order_job_order(job, &order)))
		return err;
	struct ts_json json = ts_reply_begin_json(base->reply);
	ts_order_job_write_summary(job, &json);
	err = ts_write_page_maps(&job->functions, &order, job->page_size, page_job->max_cells,
				 &json);
	return err ? err : ts_reply_end_json(base->reply, &json);
}

struct ts_error *ts_map_pages(struct ts_request *request, struct ts_reply *reply)
{
	struct page_job job;
	struct ts_error *err = ts_order_job_init(&job.order, "pages", request, reply);
	job.max_cells = ts_options_integer(&request->options, "cells", DEFAULT_CELLS, 1, MAX_CELLS);
	if (!err)
		err = ts_order_job_run(&job.order, produce, &job);
	ts_order_job_deinit(&job.order);
	return err;
}
