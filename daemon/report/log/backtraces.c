#include "daemon/report/log/backtraces.h"

#include "common/scan.h"

struct backtrace_walk {
	const struct ts_named_trace *log;
	ts_log_entry_visitor *visit;
	void *context;
	struct ts_log_progress progress;
	struct ts_title_reader titles;
	uint64_t line, added_lines;
	bool is_due; /* A stack has begun, with what was no frame after all. */
};

bool ts_log_is_rewritten(const struct ts_log_frame *frame, const struct ts_log_answer *answer)
{
	/* An earlier run has named it, without a place. */
	if (frame->style == TS_LOG_PATTERN && answer->count && frame->lead.size &&
	    ts_text_starts_with(frame->lead, answer->frames->function.demangled))
		return false;
	if (!frame->function.size || answer->corrects_name || frame->style == TS_LOG_GLIBC ||
	    frame->style == TS_LOG_SYMBOL)
		return answer->count;
	for (size_t i = 0; i < answer->count; i++)
		if (!answer->frames[i].file.size)
			return false;
	return answer->count;
}

size_t ts_log_span_count(const struct ts_log_frame *frame, const struct ts_log_answer *answer)
{
	return frame->is_aside || frame->style == TS_LOG_MONGODB ? 1 : answer->count;
}

const char *ts_backtrace_style(const struct ts_log_frame *frame)
{
	return ts_log_shapes[frame->style].name;
}

static uint64_t count_lines(struct ts_text text)
{
	uint64_t count = 0;
	while (ts_scan_past(&text, TS_TEXT("\n")))
		count++;
	return count;
}

/* @p before is the text of its line since the last frame. */
static struct ts_error *visit_frame(struct backtrace_walk *walk, struct ts_log_entry *entry,
				    struct ts_text before)
{
	const struct ts_log_frame *frame = entry->frame;
	struct ts_log_frame outside;
	if (entry->answer.reason == TS_REASON_NO_MODULE) {
		outside = *frame;
		outside.module = TS_NO_MODULE;
		entry->frame = &outside;
	}
	entry->begins_backtrace = walk->is_due;
	walk->is_due = false;
	struct ts_error *err = walk->log->cut(walk->log->answers, entry->frame, &entry->answer,
					      &entry->begins_backtrace);
	if (!err && entry->begins_backtrace && !(err = ts_title_reader_add(&walk->titles, before)))
		ts_title_reader_begin_stack(&walk->titles, frame->repeats_stack);
	ts_title_reader_clear(&walk->titles);
	if (!err)
		err = walk->visit(walk->context, entry);
	entry->frame = frame;
	return err;
}

static struct ts_error *walk_line(void *context, const struct ts_log_line *line)
{
	struct backtrace_walk *walk = context;
	const struct ts_named_trace *log = walk->log;
	const char *unread = line->text.data;
	struct ts_error *err;
	ts_vector_for_each (frame, &line->frames) {
		struct ts_log_entry entry = { .frame = frame,
					      .title = &walk->titles.title,
					      .line = walk->line,
					      .text_line = walk->line + walk->added_lines };
		if ((err = log->answer(log->answers, frame, &walk->progress, &entry.answer)))
			return err;
		walk->is_due |= frame->begins_stack;
		if (frame->is_aside || entry.answer.is_text)
			continue;
		bool adds_lines = ts_log_is_rewritten(frame, &entry.answer) &&
				  !frame->joint.separator.size &&
				  (!line->end.size || count_lines(line->end));
		entry.text_lines = adds_lines ? ts_log_span_count(frame, &entry.answer) : 1;
		if ((err = visit_frame(walk, &entry, ts_text_between(unread, frame->span.data))))
			return err;
		unread = ts_text_end(frame->span);
		walk->added_lines += entry.text_lines - 1;
	}
	walk->line += count_lines(line->frames.size ? line->end : line->text);
	err = ts_title_reader_add(&walk->titles, ts_text_between(unread, ts_text_end(line->text)));
	return err ? err : ts_title_reader_add(&walk->titles, line->end);
}

struct ts_error *ts_walk_backtraces(const struct ts_named_trace *log, ts_log_entry_visitor *visit,
				    void *context)
{
	struct backtrace_walk walk = {
		.log = log, .visit = visit, .context = context, .line = 1, .is_due = true
	};
	struct ts_error *err = ts_log_read(log->trace, walk_line, &walk);
	ts_title_reader_deinit(&walk.titles);
	return err;
}
