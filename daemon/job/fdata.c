/* A profile for BOLT from a file of directives. The file is read three times: for the names that it
 * uses, to check each record against the binary, and to write the reply, which then cannot fail. */
#include "daemon/report/fdata.h"

#include <inttypes.h>

#include "daemon/job/jobs.h"
#include "daemon/job/order/order_job.h"

struct fdata {
	struct ts_trace_job job;
	struct ts_text prefix;
	bool is_text, no_lbr;

	struct ts_bolt_names names;
	struct ts_fdata_writer writer;
	uint64_t record_count;
	struct ts_buffer line;
	struct ts_json json;
};

static void fdata_deinit(struct fdata *fdata)
{
	ts_buffer_deinit(&fdata->line);
	ts_bolt_names_deinit(&fdata->names);
	ts_trace_job_deinit(&fdata->job);
}

static void read_options(struct fdata *fdata, struct ts_options *options)
{
	fdata->is_text = ts_read_format("fdata", options, NULL)->media_type == TS_MEDIA_TEXT;
	fdata->prefix = ts_text_of(ts_options_string(options, "prefix", "FDATA"));
	fdata->no_lbr = ts_options_bool(options, "no_lbr", false);
	fdata->names.first_wins = ts_options_bool(options, "no_redefine", false);
	if (fdata->job.kind && strcmp(fdata->job.kind, ts_directives_file.kind) != 0)
		ts_options_refuse(options, "kind cannot be '%.60s' here; leave it out",
				  fdata->job.kind);
	fdata->job.kind = ts_directives_file.kind;
}

static const struct ts_module *module_of(const struct fdata *fdata)
{
	return &fdata->job.traces.data[0].bindings[0].module;
}

static struct ts_error *read_records(struct fdata *fdata, ts_fdata_consumer *consume)
{
	const struct ts_job_trace *input = &fdata->job.traces.data[0];
	struct ts_error *err = ts_fdata_read(input->trace, fdata->prefix, consume, fdata);
	return *input->name ? ts_error_prefix(err, "%s", input->name) : err;
}

static struct ts_error *ask_for_names(void *context, const struct ts_fdata_record *record)
{
	struct fdata *fdata = context;
	fdata->record_count++;
	return ts_fdata_ask(&fdata->names, record);
}

static struct ts_error *format_line(struct fdata *fdata, const struct ts_fdata_record *record)
{
	fdata->line.size = 0;
	return ts_fdata_write(&fdata->writer, record, &fdata->line);
}

static bool is_tolerated(const struct fdata *fdata, const struct ts_error *err)
{
	return err->code == TS_ERROR_UNDEFINED_SYMBOL && !fdata->job.fails_on_missing;
}

static struct ts_error *check_record(void *context, const struct ts_fdata_record *record)
{
	struct fdata *fdata = context;
	struct ts_reply *reply = fdata->job.reply;
	ts_cleanup_error struct ts_error *err = format_line(fdata, record);
	if (!err || !is_tolerated(fdata, err))
		return ts_steal(err);
	enum ts_reason reason = ts_module_reason(module_of(fdata));
	reply->head.misses[reason ? reason : TS_REASON_NOT_COVERED]++;
	if (!reason)
		ts_warn(&reply->warnings, "line %" PRIu64 " is left out: %s", record->line,
			err->message);
	return NULL;
}

static struct ts_error *write_record(void *context, const struct ts_fdata_record *record)
{
	static const char *const types[] = { [TS_FDATA_BRANCH] = "branch",
					     [TS_FDATA_SAMPLE] = "sample",
					     [TS_FDATA_PREAGGREGATED] = "preaggregated" };
	struct fdata *fdata = context;
	struct ts_stream *out = &fdata->job.reply->out;
	ts_cleanup_error struct ts_error *err = format_line(fdata, record);
	if (err)
		return is_tolerated(fdata, err) ? NULL : ts_steal(err);
	if (fdata->is_text) {
		ts_buffer_text(&out->buffer, ts_buffer_view(&fdata->line));
		ts_buffer_char(&out->buffer, '\n');
	} else {
		ts_json_begin_object(&fdata->json, NULL);
		ts_json_number(&fdata->json, "line", record->line);
		ts_json_string(&fdata->json, "type", types[record->type]);
		ts_json_text(&fdata->json, "text", ts_buffer_view(&fdata->line));
		ts_json_end_object(&fdata->json);
	}
	return ts_stream_pump(out);
}

static struct ts_error *check(struct fdata *fdata)
{
	const struct ts_index *index = module_of(fdata)->binary.index;
	struct ts_warnings *warnings = &fdata->job.reply->warnings;
	struct ts_error *err;
	if ((err = read_records(fdata, ask_for_names)) ||
	    (index && (err = ts_bolt_names_find(&fdata->names, index))))
		return err;
	if (!fdata->record_count)
		ts_warn(warnings, "no line begins with '# %.*s: ', so the profile is empty",
			TS_TEXT_EXCERPT(fdata->prefix));
	fdata->writer = (struct ts_fdata_writer){
		.names = &fdata->names,
		.address_digits = index ? 2 * ts_index_info(index)->address_size : 0,
		.warnings = warnings,
	};
	err = read_records(fdata, check_record);
	fdata->writer.warnings = NULL;
	return err;
}

static struct ts_error *write_text(struct fdata *fdata, struct ts_reply *reply)
{
	reply->head.media_type = TS_MEDIA_TEXT;
	ts_buffer_string(&reply->out.buffer, fdata->no_lbr ? "no_lbr\n" : "");
	struct ts_error *err = read_records(fdata, write_record);
	return err ? err : ts_buffer_check(&reply->out.buffer);
}

static struct ts_error *write_json(struct fdata *fdata, struct ts_reply *reply)
{
	struct ts_json *json = &fdata->json;
	*json = ts_reply_begin_json(reply);
	ts_job_trace_write_modules(&fdata->job.traces.data[0], json);
	ts_json_bool(json, "no_lbr", fdata->no_lbr);
	ts_json_number(json, "unresolved", ts_reply_unresolved(reply));
	ts_warnings_write_json(&reply->warnings, json);
	ts_json_begin_array(json, "records");
	struct ts_error *err = read_records(fdata, write_record);
	ts_json_end_array(json);
	return err ? err : ts_reply_end_json(reply, json);
}

struct ts_error *ts_fdata(struct ts_request *request, struct ts_reply *reply)
{
	static const struct ts_trace_job_type type = { .name = "fdata",
						       .max_traces = 1,
						       .takes = TS_FORM_DIRECTIVES,
						       .fails_on_missing = true,
						       .needs_no_lines = true };
	ts_cleanup(fdata_deinit) struct fdata fdata = { 0 };
	struct ts_error *err = ts_trace_job_init(&fdata.job, &type, request, reply);
	if (err)
		return err;
	if (ts_trace_job_has_profile(&fdata.job))
		return ts_bolt_profile(&fdata.job);
	read_options(&fdata, &request->options);
	if ((err = ts_trace_job_open(&fdata.job)) || (err = check(&fdata)))
		return err;
	return fdata.is_text ? write_text(&fdata, reply) : write_json(&fdata, reply);
}
