#include "daemon/job/sample_cut.h"

#include <inttypes.h>

#include "common/cancel.h"
#include "common/scan.h"

enum {
	MAX_LISTED_TASKS = 12
};

static void read_list(struct ts_options *options, const char *name, struct ts_string_vector *list)
{
	size_t position = 0;
	for (const char *value; (value = ts_options_next(options, name, &position));)
		if (!ts_string_vector_append(list, value))
			ts_options_fail(options, &ts_enomem);
}

void ts_sample_choice_read(struct ts_sample_choice *choice, struct ts_options *options)
{
	read_list(options, "process", &choice->processes);
	read_list(options, "thread", &choice->threads);
	choice->from = ts_options_duration(options, "from", 0);
	int64_t to = ts_options_duration(options, "to", -1);
	choice->has_end = to >= 0;
	choice->to = choice->has_end ? to : 0;
	if (choice->has_end && choice->from > choice->to)
		ts_options_fail(options, ts_error_format(TS_ERROR_BAD_OPTION,
							 "from is later than to; swap them"));
}

void ts_sample_choice_deinit(struct ts_sample_choice *choice)
{
	ts_string_vector_deinit(&choice->processes);
	ts_string_vector_deinit(&choice->threads);
}

void ts_sample_choice_hash(const struct ts_sample_choice *choice, struct ts_hasher *hasher)
{
	const uint64_t numbers[] = { choice->from, choice->to, choice->has_end,
				     choice->processes.size, choice->threads.size };
	ts_hasher_update(hasher, numbers, sizeof(numbers));
	ts_vector_for_each (process, &choice->processes)
		ts_hasher_field(hasher, *process);
	ts_vector_for_each (thread, &choice->threads)
		ts_hasher_field(hasher, *thread);
}

static bool is_number(struct ts_text text, uint32_t number)
{
	uint64_t value;
	return ts_parse_decimal(text, &value) && value == number;
}

static struct ts_text name_of(const struct ts_trace *trace, const struct ts_task *task,
			      bool is_thread)
{
	return ts_string_set_get(&trace->names, is_thread ? task->name : task->process);
}

static bool is_meant(const struct ts_trace *trace, const struct ts_task *task, bool is_thread,
		     const char *word)
{
	const char *colon = is_thread ? strchr(word, ':') : NULL;
	return ts_text_equal(name_of(trace, task, is_thread), ts_text_of(word)) ||
	       is_number(ts_text_of(word), is_thread ? task->tid : task->pid) ||
	       (colon && is_number(ts_text_between(word, colon), task->pid) &&
		is_number(ts_text_of(colon + 1), task->tid));
}

static struct ts_error *refuse(const struct ts_trace *trace, bool is_thread, const char *word)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set seen = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer list = { 0 };
	size_t count = 0;
	ts_vector_for_each (task, &trace->profile.tasks) {
		struct ts_text name = name_of(trace, task, is_thread);
		if (ts_string_set_add(&seen, name) != count)
			continue;
		if (count++ == MAX_LISTED_TASKS) {
			ts_buffer_string(&list, " and others");
			break;
		}
		ts_buffer_format(&list, "%s%.*s (%" PRIu32 ")", count > 1 ? ", " : "",
				 TS_TEXT_EXCERPT(name), is_thread ? task->tid : task->pid);
	}
	return ts_error_format(
		TS_ERROR_BAD_OPTION, "the profile has no %s '%.60s'; give a name or an id: %.*s",
		is_thread ? "thread" : "process", word, TS_TEXT_ARGS(ts_buffer_view(&list)));
}

/* Of the tasks that are @p kept, keep those that one of the @p words means. */
static struct ts_error *narrow(const struct ts_trace *trace, const struct ts_string_vector *words,
			       bool is_thread, bool *kept)
{
	const struct ts_task_vector *tasks = &trace->profile.tasks;
	ts_cleanup_free bool *meant = calloc(tasks->size, sizeof(*meant));
	if (!meant)
		return &ts_enomem;
	ts_vector_for_each (word, words) {
		bool found = false;
		for (size_t i = 0; i < tasks->size; i++)
			if (is_meant(trace, &tasks->data[i], is_thread, *word))
				found = meant[i] = true;
		struct ts_error *err = found ? ts_cancel_check() : refuse(trace, is_thread, *word);
		if (err)
			return err;
	}
	for (size_t i = 0; words->size && i < tasks->size; i++)
		kept[i] &= meant[i];
	return NULL;
}

static struct ts_error *cannot_cut(const struct ts_trace *trace, const char *by,
				   const char *options)
{
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "this trace of the kind %s cannot be cut by %s; leave out %s%s",
			       trace->reader->kind, by, options,
			       trace->timed ? ", or use `tracesymc xray`" : "");
}

struct ts_error *ts_cut_samples(const struct ts_sample_choice *choice, struct ts_trace *trace)
{
	struct ts_sample_cut *cut = &trace->profile.cut;
	size_t count = trace->profile.tasks.size;
	if ((choice->from || choice->has_end) && !trace->profile.has_times)
		return cannot_cut(trace, "time", "from and to");
	cut->from = choice->from;
	cut->to = choice->to;
	cut->has_end = choice->has_end;
	if (!choice->processes.size && !choice->threads.size)
		return NULL;
	if (!count)
		return cannot_cut(trace, "process or thread", "those options");
	if (!(cut->threads = malloc(count * sizeof(*cut->threads))))
		return &ts_enomem;
	memset(cut->threads, true, count * sizeof(*cut->threads));
	struct ts_error *err = narrow(trace, &choice->processes, false, cut->threads);
	return err ? err : narrow(trace, &choice->threads, true, cut->threads);
}
