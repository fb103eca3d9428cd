#include "daemon/report/log/backtraces.h"

#include "common/scan.h"

struct backtrace_walk {
	const struct ts_named_trace *log;
	ts_log_entry_visitor *visit;
	void *context;
	struct ts_log_progress progress;
	struct ts_title_reader titles;
	uint64_t line, added_lines;
	/* Of the frame before: */
	const char *style;
	uint64_t number, frame_line, inner_line;
	bool is_outermost, caller_is_outermost, is_preview;
};

bool ts_log_is_rewritten(const struct ts_log_frame *frame, const struct ts_log_answer *answer)
{
	if (!frame->function.size || answer->corrects_name || frame->style == TS_LOG_GLIBC ||
	    frame->style == TS_LOG_SYMBOL)
		return answer->count;
	for (size_t i = 0; i < answer->count; i++)
		if (!answer->frames[i].file.size)
			return false;
	return answer->count;
}

const char *ts_backtrace_style(const struct ts_log_frame *frame)
{
	static const char *const styles[] = {
		[TS_LOG_SANITIZER] = "sanitizer", [TS_LOG_THREAD_SANITIZER] = "sanitizer",
		[TS_LOG_FINISHED] = "sanitizer",  [TS_LOG_GLIBC] = "glibc",
		[TS_LOG_ANDROID] = "android",	  [TS_LOG_MARKUP] = "markup",
	};
	return styles[frame->style];
}

/* Only the first code of a process or a thread calls these. */
static bool starts_thread(const struct ts_trace *log, const struct ts_log_entry *entry)
{
	static const char *const names[] = { "__libc_start_main", "start_thread", NULL };
	struct ts_text name = entry->frame->function;
	if (!name.size && entry->answer.count)
		name = entry->answer.frames[entry->answer.count - 1].function.demangled;
	return ts_text_any(name, ts_text_equal, names) && entry->frame->module != TS_NO_MODULE &&
	       ts_is_libc(log->modules.data[entry->frame->module].name);
}

static bool begins_backtrace(const struct backtrace_walk *walk, const struct ts_log_frame *frame)
{
	if (strcmp(ts_backtrace_style(frame), walk->style) != 0 || walk->is_preview)
		return true;
	if (frame->style != TS_LOG_GLIBC)
		return frame->number <= walk->number;
	/* Its frames have no numbers, so the outermost ends a stack, as does any other line, also
	 * an escaped one. */
	if (walk->is_outermost)
		return true;
	if (frame->joint.line || walk->inner_line)
		return walk->line > walk->frame_line || frame->joint.line != walk->inner_line + 1;
	return walk->line > walk->frame_line + 1;
}

static uint64_t count_lines(struct ts_text text)
{
	uint64_t count = 0;
	while (ts_scan_past(&text, TS_TEXT("\n")))
		count++;
	return count;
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
		if (!ts_log_frame_is_stacked(frame))
			continue;
		bool adds_lines = ts_log_is_rewritten(frame, &entry.answer) &&
				  !frame->joint.separator.size &&
				  (!line->end.size || count_lines(line->end));
		entry.text_lines = adds_lines ? entry.answer.count : 1;
		entry.begins_backtrace = begins_backtrace(walk, frame);
		if (entry.begins_backtrace) {
			if ((err = ts_title_reader_add(&walk->titles,
						       ts_text_between(unread, frame->span.data))))
				return err;
			ts_title_reader_begin_stack(&walk->titles, walk->is_preview);
		}
		ts_title_reader_clear(&walk->titles);
		unread = ts_text_end(frame->span);
		if ((err = walk->visit(walk->context, &entry)))
			return err;
		walk->is_preview = frame->style == TS_LOG_GLIBC && !frame->is_return_address;
		walk->added_lines += entry.text_lines - 1;
		walk->style = ts_backtrace_style(frame);
		walk->is_outermost = walk->caller_is_outermost && !entry.begins_backtrace;
		walk->caller_is_outermost = starts_thread(log->trace, &entry);
		walk->number = frame->number;
		walk->frame_line = walk->line;
		walk->inner_line = frame->joint.line;
	}
	walk->line += count_lines(line->frames.size ? line->end : line->text);
	err = ts_title_reader_add(&walk->titles, ts_text_between(unread, ts_text_end(line->text)));
	return err ? err : ts_title_reader_add(&walk->titles, line->end);
}

struct ts_error *ts_walk_backtraces(const struct ts_named_trace *log, ts_log_entry_visitor *visit,
				    void *context)
{
	struct backtrace_walk walk = {
		.log = log, .visit = visit, .context = context, .line = 1, .style = ""
	};
	struct ts_error *err = ts_log_read(log->trace, walk_line, &walk);
	ts_title_reader_deinit(&walk.titles);
	return err;
}
