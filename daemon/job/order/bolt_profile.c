/* A profile for BOLT from samples: how many ended at each offset of each function. */
#include <ctype.h>
#include <inttypes.h>

#include "daemon/job/order/order_job.h"
#include "daemon/report/bolt_names.h"

struct bolt_profile {
	struct ts_order_job job;
	bool is_text;
	struct ts_bolt_function_vector functions;
	struct ts_buffer line;
};

static void bolt_profile_deinit(struct bolt_profile *profile)
{
	ts_buffer_deinit(&profile->line);
	ts_bolt_function_vector_deinit(&profile->functions);
	ts_order_job_deinit(&profile->job);
}

static int by_address(const void *a, const void *b)
{
	return TS_COMPARE(((const struct ts_hot_address *)a)->address,
			  ((const struct ts_hot_address *)b)->address);
}

/* One record for each address, and one of `functions` for each record. */
static struct ts_error *merge_addresses(struct bolt_profile *profile)
{
	struct ts_hot_address_vector *hot = &profile->job.hot_addresses;
	const struct ts_functions *functions = &profile->job.functions;
	size_t count = 0;
	ts_vector_sort(hot, by_address);
	ts_vector_for_each (each, hot) {
		if (count && hot->data[count - 1].address == each->address) {
			hot->data[count - 1].weight += each->weight;
			continue;
		}
		hot->data[count++] = *each;
		uint32_t number = ts_extents_find(&functions->all, each->address);
		struct ts_bolt_function function = {
			.name = ts_first_name(functions, number)->name.linkage,
			.address = functions->all.data[number].address,
		};
		if (!ts_bolt_function_vector_append(&profile->functions, function))
			return &ts_enomem;
	}
	hot->size = count;
	return NULL;
}

/* With a fixed period, this is the weight of one sample. */
static uint64_t common_divisor(const struct ts_hot_address_vector *hot)
{
	uint64_t divisor = 0;
	ts_vector_for_each (each, hot) {
		for (uint64_t other = each->weight; other;) {
			uint64_t rest = divisor % other;
			divisor = other;
			other = rest;
		}
	}
	return divisor ? divisor : 1;
}

/* BOLT divides the counts of `cycles` and `instructions` by the length of their block. */
static void write_heading(const struct ts_order_job *job, struct ts_buffer *out)
{
	ts_buffer_string(out, "no_lbr ");
	for (const char *name = job->value_name; *name; name++)
		ts_buffer_append(out, isgraph((unsigned char)*name) ? name : "_", 1);
	ts_buffer_char(out, '\n');
}

static struct ts_error *produce(struct ts_trace_job *base, void *context)
{
	struct bolt_profile *profile = context;
	struct ts_order_job *job = &profile->job;
	struct ts_reply *reply = base->reply;
	struct ts_error *err;
	if ((err = ts_order_job_collect(job)) || (err = ts_order_job_require_linked(job)) ||
	    (err = merge_addresses(profile)) ||
	    (err = ts_number_locals(&profile->functions, job->binary->index)))
		return err;
	struct ts_json json = { 0 };
	if (profile->is_text) {
		reply->head.media_type = TS_MEDIA_TEXT;
		write_heading(job, &reply->out.buffer);
	} else {
		json = ts_reply_begin_json(reply);
		ts_job_trace_write_modules(base->traces.data, &json);
		ts_json_bool(&json, "no_lbr", true);
		ts_json_number(&json, "unresolved", ts_reply_unresolved(reply));
		ts_warnings_write_json(&reply->warnings, &json);
		ts_json_begin_array(&json, "records");
	}
	uint64_t divisor = common_divisor(&job->hot_addresses);
	for (size_t i = 0; i < job->hot_addresses.size && !err; i++) {
		const struct ts_hot_address *hot = &job->hot_addresses.data[i];
		struct ts_buffer *line = &profile->line;
		line->size = 0;
		ts_buffer_string(line, "1 ");
		ts_write_bolt_name(line, &profile->functions.data[i]);
		ts_buffer_format(line, " %" PRIx64 " %" PRIu64,
				 hot->address - profile->functions.data[i].address,
				 hot->weight / divisor);
		if (profile->is_text) {
			ts_buffer_format(&reply->out.buffer, "%.*s\n",
					 TS_TEXT_ARGS(ts_buffer_view(line)));
		} else {
			ts_json_begin_object(&json, NULL);
			ts_json_number(&json, "line", i + 2);
			ts_json_string(&json, "type", "sample");
			ts_json_text(&json, "text", ts_buffer_view(line));
			ts_json_end_object(&json);
		}
		err = line->failed ? &ts_enomem : ts_stream_pump(&reply->out);
	}
	if (err || profile->is_text)
		return err;
	ts_json_end_array(&json);
	return ts_reply_end_json(reply, &json);
}

struct ts_error *ts_bolt_profile(struct ts_trace_job *base)
{
	ts_cleanup(bolt_profile_deinit) struct bolt_profile profile = { 0 };
	struct ts_options *options = &base->request->options;
	ts_order_job_adopt(&profile.job, "fdata", base);
	profile.job.type.takes = TS_FORM_HOT_CODE;
	profile.job.type.max_traces = 1;
	profile.job.type.own_part = NULL;
	profile.is_text = ts_read_format("fdata", options, NULL)->media_type == TS_MEDIA_TEXT;
	ts_options_bool(options, "no_lbr", true); /* It has no other form. */
	return ts_order_job_run(&profile.job, produce, &profile);
}
