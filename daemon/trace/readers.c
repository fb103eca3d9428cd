/* The table of readers, and how a file finds its own. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/decoder.h"
#include "common/maps_line.h"
#include "daemon/trace/fdata.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/log/log.h"

enum {
	MAX_PREAMBLE_SIZE = 16 << 20,
	DEFAULT_INDENT = 2
};

/* In the order of detection. What none detects is read as a log, which any text is. */
// clang-format off
#define READERS(X) \
	X(ts_core_reader) \
	X(ts_minidump_reader) \
	X(ts_perf_reader) \
	X(ts_timed_reader) \
	X(ts_xray_reader) \
	X(ts_gperftools_reader) \
	X(ts_pprof_reader) \
	X(ts_tcmalloc_reader) \
	X(ts_jemalloc_reader) \
	X(ts_perf_script_reader) \
	X(ts_log_reader) \
	X(ts_cygprofile_reader) \
	X(ts_folded_reader) \
	X(ts_chromium_reader) \
	X(ts_calltree_reader) \
	X(ts_ftrace_py_reader) \
	X(ts_symbolize_py_reader) \
	X(ts_log_piece_reader)
// clang-format on

#define DECLARE(reader) extern const struct ts_reader reader;
#define ADDRESS_OF(reader) &(reader),
READERS(DECLARE)
static const struct ts_reader *const readers[] = { READERS(ADDRESS_OF) };

static const struct ts_reader *find(const char *name)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(readers); i++)
		if (strcmp(ts_reader_name(readers[i]), name) == 0)
			return readers[i];
	return strcmp(ts_directives_file.kind, name) == 0 ? &ts_directives_file : NULL;
}

const char *ts_kind_title(const char *kind)
{
	const struct ts_reader *reader = kind ? find(kind) : NULL;
	return reader ? reader->title : kind;
}

struct ts_error *ts_find_reader(const char *name, const struct ts_reader **ret)
{
	if ((*ret = find(name)))
		return NULL;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer kinds = { 0 };
	for (size_t i = 0; i < TS_ARRAY_SIZE(readers); i++)
		ts_buffer_format(&kinds, "%s, ", ts_reader_name(readers[i]));
	return ts_error_format(TS_ERROR_BAD_OPTION, "kind=%.60s is unknown; choose from: %.*s%s",
			       name, TS_TEXT_ARGS(ts_buffer_view(&kinds)), ts_directives_file.kind);
}

static const struct ts_reader *detect(struct ts_text head)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(readers); i++)
		if (readers[i]->detect && readers[i]->detect(head))
			return readers[i];
	return ts_directives_file.detect(head) ? &ts_directives_file : NULL;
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

struct ts_error *ts_trace_detect(int fd, uint64_t offset, const struct ts_reader **ret)
{
	ts_cleanup(ts_text_file_deinit) struct ts_text_file file = { .fd = fd, .offset = offset };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer buffer = { 0 };
	for (uint64_t skipped = 0; skipped <= MAX_PREAMBLE_SIZE;) {
		struct ts_error *err = ts_text_file_fill(&file, &buffer);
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
	*ret = &ts_log_reader;
	return NULL;
}

/* The trace gets a descriptor of its own. */
static struct ts_error *open_as(int fd, const struct ts_reader *reader, struct ts_trace **ret)
{
	static const struct ts_value calls[] = { { "calls", "calls" }, { 0 } };
	ts_cleanup_close int owned = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	struct stat status;
	if (owned < 0 || fstat(owned, &status) < 0)
		return ts_error_errno(errno, "cannot read the trace");
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = malloc(sizeof(*trace));
	if (!trace)
		return &ts_enomem;
	*trace = (struct ts_trace){ .reader = reader,
				    .fd = ts_steal_fd(&owned),
				    .size = status.st_size,
				    .values = calls,
				    .indent = DEFAULT_INDENT };
	struct ts_error *err = reader->open(trace);
	if (!err)
		*ret = ts_steal(trace);
	return err;
}

/* A log may begin like anything. Bare addresses count only if the other reader, whose error is
 * @p fault, has got no further than a title and the first of them. */
static bool open_if_it_has_frames(int fd, const struct ts_error *fault, struct ts_trace **ret)
{
	ts_cleanup(ts_trace_closep) struct ts_trace *log = NULL;
	ts_cleanup_error struct ts_error *err = open_as(fd, &ts_log_reader, &log);
	if (err || !(ts_log_facts(log)->sure_frames ||
		     (ts_log_facts(log)->bare_frames > 1 && fault && fault->line <= 2)))
		return false;
	*ret = ts_steal(log);
	return true;
}

/* Of random bytes, a tenth are control characters that no terminal is sent. */
static struct ts_error *require_text(int fd)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	struct ts_error *err = ts_read_head(fd, &head);
	if (err || ts_looks_like_text(ts_buffer_view(&head)))
		return err;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "this is not text in UTF-8, nor UTF-16 with a byte order mark, nor "
			       "a trace of a known kind; check the "
			       "file, or give kind=crashlog to pass it through");
}

struct ts_error *ts_trace_open(int fd, const char *kind, struct ts_trace **ret)
{
	ts_cleanup_close int owned = fd;
	const struct ts_reader *reader;
	struct ts_error *err =
		kind ? ts_find_reader(kind, &reader) : ts_trace_detect(owned, 0, &reader);
	if (err)
		return err;
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	err = open_as(owned, reader, &trace);
	/* To a call tree, numbered frames are comments, and a cygprofile log skips most text. */
	bool is_doubtful = err || (!trace->modules.size && !ts_string_set_size(&trace->names));
	if (!kind && is_doubtful && reader != &ts_log_reader &&
	    open_if_it_has_frames(owned, err, ret)) {
		ts_error_destroy(err);
		return NULL;
	}
	if (!err && !kind && reader == &ts_log_reader && !ts_log_facts(trace)->sure_frames)
		err = require_text(owned);
	*ret = err ? NULL : ts_steal(trace);
	return err;
}
