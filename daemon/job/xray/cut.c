#include "daemon/job/xray/cut.h"

#include "common/clock.h"
#include "daemon/job/trace_modules.h"

static struct ts_error *add_thread_choice(struct ts_cut_options *cut, const char *text)
{
	const char *colon = strchr(text, ':');
	struct ts_thread_choice choice = { .text = text, .has_pid = colon };
	if (!ts_parse_decimal(ts_text_of(colon ? colon + 1 : text), &choice.tid) ||
	    (colon && !ts_parse_decimal((struct ts_text){ text, colon - text }, &choice.pid)))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "thread cannot be '%.60s'; give TID or PID:TID", text);
	return ts_thread_choice_vector_append(&cut->threads, choice) ? NULL : &ts_enomem;
}

void ts_cut_options_init(struct ts_cut_options *cut, struct ts_options *options)
{
	*cut = (struct ts_cut_options){ 0 };
	const char *value;
	for (size_t at = 0; (value = ts_options_next(options, "thread", &at));)
		ts_options_fail(options, add_thread_choice(cut, value));
	ts_read_patterns(options, "function", &cut->functions);
	cut->from = ts_options_duration(options, "from", -1);
	cut->to = ts_options_duration(options, "to", -1);
	cut->min_duration = ts_options_duration(options, "min_duration", -1);
	cut->slower_than = ts_options_duration(options, "slower_than", -1);
	cut->ticks_per_second = ts_options_integer(options, "ticks_per_second", 0, 1, INT64_MAX);
	if (cut->to >= 0 && cut->from > cut->to)
		ts_options_refuse(options, "from is later than to; swap them");
}

void ts_cut_options_deinit(struct ts_cut_options *cut)
{
	ts_thread_choice_vector_deinit(&cut->threads);
	ts_patterns_destroy(cut->functions);
}

static struct ts_error *choose_threads(struct ts_timed_source *source,
				       const struct ts_cut_options *options,
				       struct ts_warnings *warnings)
{
	const struct ts_timed_thread_vector *threads = &source->log->threads;
	if (!options->threads.size)
		return NULL;
	bool *kept = calloc(threads->size + 1, sizeof(*kept));
	if (!(source->cut.threads = kept))
		return &ts_enomem;
	ts_vector_for_each (choice, &options->threads) {
		bool found = false;
		for (size_t i = 0; i < threads->size; i++)
			if (threads->data[i].tid == choice->tid &&
			    (!choice->has_pid || threads->data[i].pid == choice->pid))
				found = kept[i] = true;
		if (!found)
			ts_warn(warnings, "the log has no thread %s", choice->text);
	}
	return NULL;
}

static struct ts_error *choose_functions(struct ts_timed_source *source,
					 struct ts_patterns *patterns, struct ts_warnings *warnings)
{
	size_t count = source->log->functions.size;
	if (!patterns)
		return NULL;
	bool *kept = calloc(count + 1, sizeof(*kept));
	if (!(source->cut.functions = kept))
		return &ts_enomem;
	bool found = false;
	for (size_t i = 0; i < count; i++) {
		struct ts_error *err = ts_patterns_match(
			patterns, source->functions[i].function.demangled, &kept[i]);
		if (err)
			return err;
		found |= kept[i];
	}
	if (!found)
		ts_warn(warnings, "no function of the log matches; a pattern must match at the "
				  "start of the name");
	return NULL;
}

/* @p start plus so many nanoseconds, in ticks. It saturates. */
static uint64_t ticks_after(const struct ts_timed_source *source, uint64_t start,
			    int64_t nanoseconds, bool round_up)
{
	unsigned __int128 scaled = (unsigned __int128)nanoseconds * source->ticks_per_second;
	unsigned __int128 ticks = start + ((scaled + (round_up ? TS_SECOND - 1 : 0)) / TS_SECOND);
	return ticks < UINT64_MAX ? (uint64_t)ticks : UINT64_MAX;
}

static struct ts_error *choose_times(struct ts_timed_source *source,
				     const struct ts_cut_options *options)
{
	if (!source->ticks_per_second && (options->from > 0 || options->to >= 0 ||
					  options->min_duration > 0 || options->slower_than >= 0))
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

static struct ts_error *note_slow_call(void *context, const struct ts_timed_call *call)
{
	struct ts_timed_cut *cut = context;
	const struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	return !ts_timed_cut_selects(cut, frame) ||
			       ts_call_set_add(&cut->slow_calls, frame->ordinal)
		       ? NULL
		       : &ts_enomem;
}

/* A call's callees come before its length is known, so that takes a walk of its own. */
static struct ts_error *choose_slow_calls(struct ts_timed_source *source, int64_t limit,
					  struct ts_warnings *warnings)
{
	static const struct ts_timed_visitor visitor = { .enter = note_slow_call };
	if (limit < 0)
		return NULL;
	struct ts_timed_cut slow = source->cut;
	uint64_t ticks = ticks_after(source, 0, limit, false);
	slow.min_ticks = ticks + (ticks < UINT64_MAX);
	struct ts_error *err = ts_timed_walk(source->trace, slow, &visitor, &source->cut);
	source->cut.is_slow_only = true;
	if (!err && !source->cut.slow_calls.words.size)
		ts_warn(warnings, "no call is that slow; the format account shows the longest");
	return err;
}

struct ts_error *ts_apply_cut(const struct ts_cut_options *options, struct ts_timed_source *source,
			      struct ts_warnings *warnings)
{
	if (options->ticks_per_second)
		source->ticks_per_second = options->ticks_per_second;
	struct ts_error *err;
	if ((err = choose_threads(source, options, warnings)) ||
	    (err = choose_functions(source, options->functions, warnings)) ||
	    (err = choose_times(source, options)))
		return err;
	return choose_slow_calls(source, options->slower_than, warnings);
}
