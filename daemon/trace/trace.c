#include "daemon/trace/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/maps_line.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/log/log.h"

enum {
	HEAD_SIZE = 8192,
	MAX_PREAMBLE_SIZE = 16 << 20,
	MAX_STRAY_CONTROLS = 4,
	DEFAULT_INDENT = 2
};

/* In the order of detection. What none detects is read as a log, which any text is. */
static const struct ts_trace_format *const formats[] = {
	&ts_xray_format,      &ts_log_format,	       &ts_cygprofile_format,
	&ts_chromium_format,  &ts_fdata_format,	       &ts_calltree_format,
	&ts_ftrace_py_format, &ts_symbolize_py_format, &ts_log_piece_format,
};

static struct ts_error *find_format(const char *kind, const struct ts_trace_format **ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer kinds = { 0 };
	for (size_t i = 0; i < TS_ARRAY_SIZE(formats); i++) {
		const char *name = ts_format_name(formats[i]);
		if (strcmp(name, kind) == 0) {
			*ret = formats[i];
			return NULL;
		}
		ts_buffer_format(&kinds, "%s%s", i ? ", " : "", name);
	}
	return ts_error_format(TS_ERROR_BAD_OPTION, "kind=%.60s is unknown; choose from: %.*s",
			       kind, TS_TEXT_ARGS(ts_buffer_view(&kinds)));
}

static const struct ts_trace_format *detect(struct ts_text head)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(formats); i++)
		if (formats[i]->detect && formats[i]->detect(head))
			return formats[i];
	return NULL;
}

/* The size of the comments, blank lines and mappings that begin @p head, which say nothing of its
 * kind. The last mapping, which the calls after it need, and the last line, which may be cut short,
 * do not count. */
static size_t preamble_size(struct ts_text head)
{
	struct ts_text rest = head;
	size_t size = 0, last_mapping = 0;
	for (struct ts_text line; line = ts_text_next_line(&rest), rest.size;) {
		struct ts_text text = ts_text_trim(line);
		if (ts_maps_line_parse(line, &(struct ts_maps_line){ 0 }))
			last_mapping = size;
		else if (text.size && text.data[0] != '#')
			break;
		size = head.size - rest.size;
	}
	return last_mapping ? last_mapping : size;
}

static struct ts_error *fill_head(struct ts_text_file *file, struct ts_buffer *head)
{
	struct ts_error *err = NULL;
	while (!err && head->size < HEAD_SIZE && !file->at_end)
		err = ts_text_file_read(file, HEAD_SIZE - head->size, head);
	return err;
}

/* Fails for a file that is compressed, or whose text is damaged. */
static struct ts_error *read_head(int fd, struct ts_buffer *head)
{
	ts_cleanup(ts_text_file_deinit) struct ts_text_file file = { .fd = fd };
	return fill_head(&file, head);
}

struct ts_error *ts_trace_detect(int fd, uint64_t offset, const struct ts_trace_format **ret)
{
	ts_cleanup(ts_text_file_deinit) struct ts_text_file file = { .fd = fd, .offset = offset };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer buffer = { 0 };
	for (uint64_t skipped = 0; skipped <= MAX_PREAMBLE_SIZE;) {
		struct ts_error *err = fill_head(&file, &buffer);
		if (err)
			return err;
		struct ts_text head = ts_buffer_view(&buffer);
		if (ts_text_starts_with(head, TS_TEXT("\177ELF")))
			return ts_error_format(
				TS_ERROR_BAD_TRACE,
				"this is an ELF binary, not a trace; swap the two files");
		if ((*ret = detect(head)))
			return NULL;
		size_t preamble = file.at_end ? 0 : preamble_size(head);
		if (!preamble)
			break;
		skipped += preamble;
		buffer.size -= preamble;
		memmove(buffer.data, buffer.data + preamble, buffer.size);
	}
	*ret = &ts_log_format;
	return NULL;
}

/* The trace gets a descriptor of its own. */
static struct ts_error *open_as(int fd, const struct ts_trace_format *format, struct ts_trace **ret)
{
	ts_cleanup_close int owned = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	struct stat status;
	if (owned < 0 || fstat(owned, &status) < 0)
		return ts_error_errno(errno, "cannot read the trace");
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = malloc(sizeof(*trace));
	if (!trace)
		return &ts_enomem;
	*trace = (struct ts_trace){ .format = format,
				    .fd = ts_steal_fd(&owned),
				    .size = status.st_size,
				    .indent = DEFAULT_INDENT };
	struct ts_error *err = format->open(trace);
	if (!err)
		*ret = ts_steal(trace);
	return err;
}

/* A log may begin like anything. */
static bool open_if_it_has_frames(int fd, struct ts_trace **ret)
{
	ts_cleanup(ts_trace_closep) struct ts_trace *log = NULL;
	ts_cleanup_error struct ts_error *err = open_as(fd, &ts_log_format, &log);
	if (err || !ts_log_facts(log)->has_frames)
		return false;
	*ret = ts_steal(log);
	return true;
}

/* Of random bytes, a tenth are control characters that no terminal is sent. */
static struct ts_error *require_text(int fd)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	size_t controls = 0;
	struct ts_error *err = read_head(fd, &head);
	for (size_t i = 0; !err && i < head.size; i++) {
		unsigned char c = head.data[i];
		controls += c < '\a' || (c > '\r' && c < ' ' && c != '\033');
	}
	if (err || controls <= MAX_STRAY_CONTROLS + head.size / 32)
		return err;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "this is not text in UTF-8, nor UTF-16 with a byte order mark, nor "
			       "a trace of a known kind; check the "
			       "file, or give kind=crashlog to pass it through");
}

struct ts_error *ts_trace_open(int fd, const char *kind, struct ts_trace **ret)
{
	ts_cleanup_close int owned = fd;
	const struct ts_trace_format *format;
	struct ts_error *err =
		kind ? find_format(kind, &format) : ts_trace_detect(owned, 0, &format);
	/* An XRay log is not read as text, so nothing else would name its compression. */
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	if (err || (kind && format == &ts_xray_format && (err = read_head(owned, &head))))
		return err;
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	err = open_as(owned, format, &trace);
	/* To a call tree, numbered frames are comments, and a cygprofile log skips most text. */
	bool is_doubtful = err || (!trace->modules.size && format != &ts_xray_format);
	if (!kind && is_doubtful && format != &ts_log_format && open_if_it_has_frames(owned, ret)) {
		ts_error_destroy(err);
		return NULL;
	}
	if (!err && !kind && format == &ts_log_format && !ts_log_facts(trace)->has_frames)
		err = require_text(owned);
	*ret = err ? NULL : ts_steal(trace);
	return err;
}

void ts_trace_close(struct ts_trace *trace)
{
	if (!trace)
		return;
	trace->format->close(trace->state);
	ts_vector_for_each (module, &trace->modules) {
		free(module->name);
		free(module->build_id);
	}
	ts_trace_module_vector_deinit(&trace->modules);
	ts_string_set_deinit(&trace->module_names);
	ts_string_set_deinit(&trace->threads);
	ts_warnings_deinit(&trace->warnings);
	close(trace->fd);
	free(trace);
}

struct ts_error *ts_event_sink_flush(struct ts_event_sink *sink)
{
	size_t count = sink->count;
	sink->count = 0;
	return sink->consume(sink->context, sink->batch, count);
}

struct ts_error *ts_trace_read(const struct ts_trace *trace, ts_event_consumer *consume,
			       void *context)
{
	struct ts_event_sink sink = { .consume = consume, .context = context };
	struct ts_error *err = trace->format->read(trace, &sink);
	return err ? err : ts_event_sink_flush(&sink);
}

static struct ts_error *add_name(struct ts_string_set *names, struct ts_text name, size_t limit,
				 const char *what, uint32_t *ret)
{
	if (name.size > PATH_MAX)
		return ts_error_format(TS_ERROR_TOO_LARGE, "a %s's name is longer than %d bytes",
				       what, PATH_MAX);
	if ((*ret = ts_string_set_add(names, name)) == TS_NOT_FOUND)
		return &ts_enomem;
	if (*ret >= limit)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the trace has more than %zu %ss; split it", limit, what);
	return NULL;
}

struct ts_error *ts_trace_add_module(struct ts_trace *trace, struct ts_text name, uint32_t *ret)
{
	struct ts_error *err =
		add_name(&trace->module_names, name, TS_MAX_TRACE_MODULES, "module", ret);
	if (err || *ret < trace->modules.size)
		return err;
	struct ts_trace_module module = { .name = strndup(name.data, name.size) };
	if (module.name && ts_trace_module_vector_append(&trace->modules, module))
		return NULL;
	free(module.name);
	return &ts_enomem;
}

struct ts_error *ts_trace_add_thread(struct ts_trace *trace, struct ts_text label, uint32_t *ret)
{
	return add_name(&trace->threads, label, TS_MAX_TRACE_THREADS, "thread", ret);
}
