/** @file
 * What making an orderfile and checking a layout have in common: from the request to the functions
 * of the target that each trace ran. The steps are those of trace_job.h. */
#ifndef TS_ORDER_JOB_H
#define TS_ORDER_JOB_H

#include "daemon/job/order/ordered_module.h"
#include "daemon/job/reply_cache.h"
#include "daemon/report/order/clusters.h"
#include "daemon/report/order/runs.h"

/** The weight of the samples that end at a link-time address. */
struct ts_hot_address {
	uint64_t address, weight;
};
TS_DEFINE_VECTOR(ts_hot_address_vector, struct ts_hot_address)

struct ts_order_job {
	struct ts_trace_job base;
	uint32_t page_size;
	struct ts_ordered_module ordered;
	/** The `target`, else the traced build. It has no index if that is missing. */
	const struct ts_binary *binary;
	struct ts_functions functions; /* Of `binary`. */
	struct ts_runs runs;	       /* One for each trace. */
	bool has_exact_run;   /* A trace is of the code itself, so inlining explains no lack. */
	size_t new_functions; /* The most that `binary` has and a traced build lacks. */
	/* Of the traces that are profiles. */
	struct ts_call_graph graph;
	struct ts_hot_address_vector hot_addresses; /* In functions of `binary`, if that ran. */
	const char *value_name;

	struct ts_trace_job_type type;
	bool fails_on_missing;
	const char *wanted_module, *wanted_value;
	struct ts_id target_id; /* Empty if there is no target. */
	struct ts_module target;
};

/** Deinitialize @p job whatever the outcome. */
ts_must_check struct ts_error *ts_order_job_init(struct ts_order_job *job, const char *name,
						 struct ts_request *request,
						 struct ts_reply *reply);
/** The same for a job that has no target, from a @p base that is initialized and is left zeroed. */
void ts_order_job_adopt(struct ts_order_job *job, const char *name, struct ts_trace_job *base);
void ts_order_job_deinit(struct ts_order_job *job);

/** Open the traces and binaries, and reply from the cache or through @p produce. */
ts_must_check struct ts_error *ts_order_job_run(struct ts_order_job *job,
						ts_reply_producer *produce, void *context);

/** For a producer: fill in all that is above. A trace of another build is an error. */
ts_must_check struct ts_error *ts_order_job_collect(struct ts_order_job *job);

/** After that: each function that ran, once, in the order for the linker. */
ts_must_check struct ts_error *ts_order_job_order(const struct ts_order_job *job,
						  struct ts_u32_vector *order);

/** Or: an error unless there is a linked binary, whose pages can be counted. */
ts_must_check struct ts_error *ts_order_job_require_linked(const struct ts_order_job *job);

/** Append the trace's name, or else "trace N". */
void ts_order_job_append_label(const struct ts_order_job *job, size_t trace, struct ts_buffer *out);

/** The members `module`, `binary`, `unmatched`, `unresolved` and `warnings`. */
void ts_order_job_write_summary(const struct ts_order_job *job, struct ts_json *json);
/** The members `name`, `kind` and `modules` of one trace. */
void ts_order_job_write_trace(const struct ts_order_job *job, size_t trace, struct ts_json *json);
/** The members `name`, `function`, `aliases` and `size` of one function. */
void ts_order_job_write_function(const struct ts_order_job *job, uint32_t function,
				 struct ts_json *json);

/** Reply with the samples of a profile as BOLT reads them. Takes @p base over. */
ts_must_check struct ts_error *ts_bolt_profile(struct ts_trace_job *base);

#endif
