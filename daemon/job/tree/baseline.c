#include "daemon/job/tree/baseline.h"

#include "daemon/report/compare.h"
#include "daemon/report/top.h"
#include "daemon/trace/samples.h"

struct ts_error *ts_baseline_init(struct ts_baseline *baseline, const struct ts_trace_job *current)
{
	struct ts_options *options = &current->request->options;
	struct ts_trace_job *job = &baseline->job;
	*job = (struct ts_trace_job){ .type = current->type,
				      .request = current->request,
				      .reply = &baseline->findings,
				      .deadline = current->deadline,
				      .fails_on_missing = current->fails_on_missing };
	const char *id = ts_options_string(options, "baseline", NULL);
	if (id && !ts_string_vector_append(&job->trace_ids, id))
		return &ts_enomem;
	size_t position = 0;
	for (const char *pair; (pair = ts_options_next(options, "baseline_module", &position));)
		if (!ts_string_vector_append(&job->module_options, pair))
			return &ts_enomem;
	if (id)
		ts_sample_choice_read(&job->samples, options);
	else if (job->module_options.size)
		ts_options_refuse(options, "baseline_module needs a baseline; give a trace's id");
	return NULL;
}

void ts_baseline_deinit(struct ts_baseline *baseline)
{
	ts_named_trace_deinit(&baseline->named);
	ts_trace_job_deinit(&baseline->job);
	ts_warnings_deinit(&baseline->findings.warnings);
}

struct ts_error *ts_baseline_fill(struct ts_baseline *baseline, const char *value,
				  struct ts_resolution resolution, struct ts_tree *tree)
{
	struct ts_error *err = ts_trace_job_open(&baseline->job);
	if (err)
		return ts_error_prefix(err, "the baseline");
	const struct ts_job_trace *input = baseline->job.traces.data;
	const struct ts_trace *trace = input->trace;
	ts_cleanup_error struct ts_error *absence =
		ts_trace_find_value(trace, value, &resolution.value);
	if (absence)
		resolution.value = ts_measure_of(trace, trace->main_value);
	baseline->report = (struct ts_report){ .input = &baseline->named,
					       .warnings = &baseline->findings.warnings,
					       .value = resolution.value };
	bool is_timed = trace->timed && resolution.value == trace->main_value;
	err = ts_name_trace(&baseline->job, input, is_timed ? TS_FORM_TIMED : TS_FORM_STACKS,
			    resolution, &baseline->named);
	return ts_error_prefix(err ? err : ts_tree_add_baseline(tree, &baseline->report),
			       "the baseline");
}

static void write_real(struct ts_json *json, const char *key, double value)
{
	ts_json_key(json, key);
	ts_buffer_format(json->out, "%.17g", value);
}

struct ts_error *ts_baseline_describe(const struct ts_baseline *baseline,
				      const struct ts_report *current, struct ts_json *json)
{
	const struct ts_job_trace *input = baseline->job.traces.data;
	double before, after, scale = ts_scale_between(&baseline->report, current);
	struct ts_error *err;
	if ((err = ts_weigh_sample(&baseline->report, &before)) ||
	    (err = ts_weigh_sample(current, &after)))
		return err;
	write_real(json, "sample_weight", after);
	ts_json_begin_object(json, "baseline");
	ts_json_string(json, "name", input->name);
	ts_json_string(json, "value", ts_value_of(&baseline->report)->name);
	if (scale > 0)
		write_real(json, "scale", scale);
	write_real(json, "sample_weight", before);
	ts_job_trace_write_modules(input, json);
	ts_json_number(json, "unresolved", ts_reply_unresolved(&baseline->findings));
	ts_warnings_write_json(&baseline->findings.warnings, json);
	ts_json_end_object(json);
	return NULL;
}
