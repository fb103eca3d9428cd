#include "daemon/job/xray/xray_source.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "daemon/job/verify/verify.h"

static struct ts_error *add_thread_choice(struct ts_xray_options *xray, const char *text)
{
	const char *colon = strchr(text, ':');
	struct ts_xray_thread_choice choice = { .text = text, .has_pid = colon };
	if (!ts_parse_decimal(ts_text_of(colon ? colon + 1 : text), &choice.tid) ||
	    (colon && !ts_parse_decimal((struct ts_text){ text, colon - text }, &choice.pid)))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "thread cannot be '%.60s'; give TID or PID:TID", text);
	return ts_xray_thread_choice_vector_append(&xray->threads, choice) ? NULL : &ts_enomem;
}

void ts_xray_options_init(struct ts_xray_options *xray, struct ts_options *options)
{
	*xray = (struct ts_xray_options){ 0 };
	const char *value;
	for (size_t at = 0; (value = ts_options_next(options, "thread", &at));)
		ts_options_fail(options, add_thread_choice(xray, value));
	for (size_t at = 0; (value = ts_options_next(options, "function", &at));)
		ts_options_fail(options, ts_patterns_add(&xray->functions, "function", value));
	xray->from = ts_options_duration(options, "from", -1);
	xray->to = ts_options_duration(options, "to", -1);
	xray->min_duration = ts_options_duration(options, "min_duration", -1);
	xray->ticks_per_second = ts_options_integer(options, "ticks_per_second", 0, 1, INT64_MAX);
	xray->demangle = ts_options_bool(options, "demangle", true);
	if (xray->to >= 0 && xray->from > xray->to)
		ts_options_fail(options, ts_error_format(TS_ERROR_BAD_OPTION,
							 "from is later than to; swap them"));
}

void ts_xray_options_deinit(struct ts_xray_options *xray)
{
	ts_xray_thread_choice_vector_deinit(&xray->threads);
	ts_patterns_destroy(xray->functions);
}

/* A log in the making of its input. */
struct namer {
	struct ts_xray_input *input;
	struct ts_xray_names names;
	struct ts_reply *reply;
	unsigned lookup_flags;
	struct ts_answer answer;
};

static void namer_deinit(struct namer *namer)
{
	ts_answer_deinit(&namer->answer);
}

/* The binary knows more than a map's `function-name`, so it is asked first. */
static struct ts_error *name_entry(struct namer *namer, const struct ts_xray_map_entry *entry,
				   struct ts_frame *frame, enum ts_reason *reason_ret)
{
	const struct ts_index *index = namer->names.binary->index;
	struct ts_answer *answer = &namer->answer;
	*reason_ret = TS_REASON_MODULE_MISSING;
	if (index) {
		struct ts_error *err =
			ts_index_lookup(index, entry->function, namer->lookup_flags, answer);
		if (err)
			return err;
		*reason_ret = answer->reason ? answer->reason : TS_REASON_NOT_COVERED;
		if (answer->frames.size)
			*frame = *ts_vector_last(&answer->frames);
		if (answer->frames.size && (err = ts_xray_place(index, entry->function, frame)))
			return err;
	}
	if (!frame->function.demangled.size && entry->name != TS_NOT_FOUND) {
		struct ts_text name = ts_string_set_get(&namer->names.map->names, entry->name);
		frame->function = (struct ts_name){ name, name };
	}
	if (frame->function.demangled.size)
		*reason_ret = TS_REASON_NONE;
	return NULL;
}

static struct ts_error *name_function(struct namer *namer, size_t number)
{
	struct ts_xray_input *input = namer->input;
	const struct ts_xray_function *function = &input->source.log->functions.data[number];
	struct ts_frame *frame = &input->functions[number];
	char *stand_in = input->stand_ins[number];
	enum ts_reason reason = TS_REASON_MODULE_MISSING;
	struct ts_xray_map_entry entry;
	struct ts_error *err = ts_xray_find_entry(namer->names, function->id, &entry);
	if (err)
		return err;
	if (entry.sled_kinds) {
		if ((err = name_entry(namer, &entry, frame, &reason)))
			return err;
		snprintf(stand_in, sizeof(*input->stand_ins), "@(%" PRIx64 ")", entry.function);
	} else {
		snprintf(stand_in, sizeof(*input->stand_ins), "#%" PRId32, function->id);
		if (namer->names.map || namer->names.binary->index)
			reason = TS_REASON_UNKNOWN_ID;
	}
	if (reason)
		frame->function = (struct ts_name){ ts_text_of(stand_in), ts_text_of(stand_in) };
	namer->reply->head.misses[reason]++;
	return NULL;
}

static struct ts_error *name_functions(struct namer *namer)
{
	const struct ts_xray_log *log = namer->input->source.log;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < log->functions.size && !err; i++)
		err = name_function(namer, i);
	return err;
}

static struct ts_error *choose_threads(struct ts_xray_input *input,
				       const struct ts_xray_options *options,
				       struct ts_warnings *warnings)
{
	const struct ts_xray_thread_vector *threads = &input->source.log->threads;
	if (!options->threads.size)
		return NULL;
	if (!(input->kept_threads = calloc(threads->size + 1, sizeof(bool))))
		return &ts_enomem;
	input->source.cut.threads = input->kept_threads;
	ts_vector_for_each (choice, &options->threads) {
		bool found = false;
		for (size_t i = 0; i < threads->size; i++)
			if (threads->data[i].tid == choice->tid &&
			    (!choice->has_pid || threads->data[i].pid == choice->pid))
				found = input->kept_threads[i] = true;
		if (!found)
			ts_warn(warnings, "the log has no thread %s", choice->text);
	}
	return NULL;
}

static struct ts_error *choose_functions(struct ts_xray_input *input, struct ts_patterns *patterns,
					 struct ts_warnings *warnings)
{
	size_t count = input->source.log->functions.size;
	if (!patterns)
		return NULL;
	if (!(input->kept_functions = calloc(count + 1, sizeof(bool))))
		return &ts_enomem;
	input->source.cut.functions = input->kept_functions;
	bool found = false;
	for (size_t i = 0; i < count; i++) {
		struct ts_error *err =
			ts_patterns_match(patterns, input->functions[i].function.demangled,
					  &input->kept_functions[i]);
		if (err)
			return err;
		found |= input->kept_functions[i];
	}
	if (!found)
		ts_warn(warnings, "no function of the log matches; a pattern must match at the "
				  "start of the name");
	return NULL;
}

/* @p origin plus so many nanoseconds, in ticks. It saturates. */
static uint64_t ticks_after(const struct ts_xray_source *source, uint64_t origin,
			    int64_t nanoseconds, bool round_up)
{
	unsigned __int128 scaled = (unsigned __int128)nanoseconds * source->ticks_per_second;
	unsigned __int128 ticks = origin + ((scaled + (round_up ? TS_SECOND - 1 : 0)) / TS_SECOND);
	return ticks < UINT64_MAX ? (uint64_t)ticks : UINT64_MAX;
}

static struct ts_error *choose_times(struct ts_xray_source *source,
				     const struct ts_xray_options *options)
{
	if (!source->ticks_per_second &&
	    (options->from > 0 || options->to >= 0 || options->min_duration > 0))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "the log has no tick rate, so it cannot be cut by time; "
				       "give ticks_per_second");
	if (options->from > 0)
		source->cut.from =
			ticks_after(source, source->log->first_ticks, options->from, true);
	if (options->to >= 0)
		source->cut.to = ticks_after(source, source->log->first_ticks, options->to, false);
	if (options->min_duration > 0)
		source->cut.min_ticks = ticks_after(source, 0, options->min_duration, true);
	return NULL;
}

struct ts_error *ts_xray_input_init(struct ts_xray_input *input, struct ts_trace_job *job,
				    const struct ts_job_trace *trace, struct ts_xray_names names,
				    const struct ts_xray_options *options)
{
	const struct ts_xray_log *log = ts_xray_log_of(trace->trace);
	*input = (struct ts_xray_input){ 0 };
	input->functions = calloc(log->functions.size + 1, sizeof(*input->functions));
	input->stand_ins = calloc(log->functions.size + 1, sizeof(*input->stand_ins));
	if (!input->functions || !input->stand_ins)
		return &ts_enomem;
	input->source = (struct ts_xray_source){
		.trace = trace->trace,
		.log = log,
		.cut = TS_XRAY_UNCUT,
		.ticks_per_second = options->ticks_per_second ? options->ticks_per_second
							      : log->ticks_per_second,
		.functions = input->functions,
	};
	ts_cleanup(namer_deinit) struct namer namer = {
		.input = input,
		.names = names,
		.reply = job->reply,
		.lookup_flags = options->demangle ? 0 : TS_LOOKUP_NO_DEMANGLED,
	};
	struct ts_warnings *warnings = &job->reply->warnings;
	struct ts_error *err;
	if ((err = ts_verify_xray(job, trace, names)) || (err = name_functions(&namer)) ||
	    (err = choose_threads(input, options, warnings)) ||
	    (err = choose_functions(input, options->functions, warnings)))
		return err;
	return choose_times(&input->source, options);
}

void ts_xray_input_deinit(struct ts_xray_input *input)
{
	free(input->functions);
	free((void *)input->stand_ins);
	free(input->kept_threads);
	free(input->kept_functions);
}
