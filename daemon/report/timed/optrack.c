/* A tar archive of one file a thread, `optrack_PID_TID`.
 *
 * A tar header gives a file's size before its bytes, and a log mixes its threads. So the lines are
 * first sorted by thread, in a short binary form, into chains of chunks in a scratch file. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/file.h"
#include "common/tar.h"
#include "daemon/report/report.h"
#include "daemon/report/timed/snippets.h"

#define SCRATCH "a scratch file"

enum {
	MAX_HELD_LINES = 256 << 10,
	MAX_CHUNK_LINES = 8 << 10
};

struct __attribute__((packed)) line {
	uint64_t ticks;
	uint32_t start; /* Its number in `starts`. */
};
TS_DEFINE_VECTOR(line_vector, struct line)

/* A chunk is its lines, and then the link to the thread's next chunk. */
struct chunk_link {
	uint64_t offset, line_count; /* No lines: there is no such chunk. */
};

struct thread_file {
	struct line_vector held; /* These follow the chunks. */
	struct chunk_link first;
	uint64_t last_link_offset;
	uint64_t file_size;
};

struct optrack {
	const struct ts_timed_source *source;
	struct ts_stream *out;
	struct ts_snippets starts; /* "0 NAME " and "1 NAME " of each function. */
	struct ts_counter ticks;
	struct thread_file *threads;
	size_t held_count;
	int scratch;
	uint64_t scratch_size;
	struct line_vector chunk;
};

static void optrack_deinit(struct optrack *optrack)
{
	for (size_t i = 0; optrack->threads && i < optrack->source->log->threads.size; i++)
		line_vector_deinit(&optrack->threads[i].held);
	free(optrack->threads);
	line_vector_deinit(&optrack->chunk);
	ts_snippets_deinit(&optrack->starts);
}

static void render_bare(struct ts_buffer *out, const struct ts_timed_source *source, size_t number)
{
	ts_buffer_format(out, "%zu %.*s ", number % 2,
			 TS_TEXT_ARGS(source->functions[number / 2].function.demangled));
}

static void render_quoted(struct ts_buffer *out, const struct ts_timed_source *source,
			  size_t number)
{
	struct ts_text name = source->functions[number / 2].function.demangled;
	if (!memchr(name.data, ' ', name.size) && !memchr(name.data, '"', name.size)) {
		render_bare(out, source, number);
		return;
	}
	ts_buffer_format(out, "%zu \"", number % 2);
	for (size_t i = 0; i < name.size; i++)
		ts_buffer_repeat(out, name.data[i], name.data[i] == '"' ? 2 : 1);
	ts_buffer_string(out, "\" ");
}

static struct ts_error *spill(struct optrack *optrack, struct thread_file *thread)
{
	struct chunk_link link = { optrack->scratch_size, thread->held.size };
	size_t size = thread->held.size * sizeof(struct line);
	struct ts_error *err =
		ts_write_at(optrack->scratch, thread->held.data, size, link.offset, SCRATCH);
	if (!thread->first.line_count)
		thread->first = link;
	else if (!err)
		err = ts_write_at(optrack->scratch, &link, sizeof(link), thread->last_link_offset,
				  SCRATCH);
	thread->last_link_offset = link.offset + size;
	optrack->scratch_size += size + sizeof(link);
	optrack->held_count -= thread->held.size;
	line_vector_deinit(&thread->held);
	return err;
}

static struct ts_error *spill_all(struct optrack *optrack)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < optrack->source->log->threads.size && !err; i++)
		if (optrack->threads[i].held.size)
			err = spill(optrack, &optrack->threads[i]);
	return err;
}

static size_t digit_count(uint64_t value)
{
	size_t count = 1;
	for (; value >= 100000000; value /= 100000000)
		count += 8;
	for (; value >= 10; value /= 10)
		count++;
	return count;
}

static struct ts_error *hold(void *context, const struct ts_timed_record *record)
{
	struct optrack *optrack = context;
	if (ts_timed_is_event(record))
		return NULL;
	struct thread_file *thread = &optrack->threads[record->thread];
	bool is_exit = record->kind == TS_RECORD_EXIT || record->kind == TS_RECORD_TAIL_EXIT;
	struct line line = { record->ticks, (2 * record->function) + is_exit };
	if (!line_vector_append(&thread->held, line))
		return &ts_enomem;
	thread->file_size +=
		ts_snippet(&optrack->starts, line.start).size + digit_count(line.ticks) + 1;
	if (++optrack->held_count == MAX_HELD_LINES)
		return spill_all(optrack);
	return thread->held.size == MAX_CHUNK_LINES ? spill(optrack, thread) : NULL;
}

static struct ts_error *write_lines(struct optrack *optrack, const struct line_vector *lines)
{
	struct ts_buffer *out = &optrack->out->buffer;
	ts_vector_for_each (line, lines) {
		ts_buffer_text(out, ts_snippet(&optrack->starts, line->start));
		ts_counter_append(&optrack->ticks, out, line->ticks);
		ts_buffer_char(out, '\n');
		struct ts_error *err = ts_stream_pump(optrack->out);
		if (err)
			return err;
	}
	return NULL;
}

static struct ts_error *read_scratch(int fd, void *bytes, size_t size, uint64_t offset)
{
	size_t got;
	struct ts_error *err = ts_read_at(fd, bytes, size, offset, SCRATCH, &got);
	return err || got == size ? err : ts_error_errno(EIO, "cannot read " SCRATCH);
}

static struct ts_error *write_chunks(struct optrack *optrack, const struct thread_file *thread)
{
	struct line_vector *chunk = &optrack->chunk;
	for (struct chunk_link link = thread->first; link.line_count;) {
		size_t size = link.line_count * sizeof(struct line);
		uint64_t end = link.offset + size;
		struct ts_error *err;
		chunk->size = link.line_count;
		if ((err = read_scratch(optrack->scratch, chunk->data, size, link.offset)) ||
		    (err = write_lines(optrack, chunk)) || end == thread->last_link_offset ||
		    (err = read_scratch(optrack->scratch, &link, sizeof(link), end)))
			return err;
	}
	return NULL;
}

static struct ts_error *write_file(struct optrack *optrack, size_t number)
{
	const struct thread_file *thread = &optrack->threads[number];
	struct ts_timed_thread ids = optrack->source->log->threads.data[number];
	char name[40];
	snprintf(name, sizeof(name), "optrack_%" PRIu32 "_%" PRIu32, ids.pid, ids.tid);
	ts_tar_append_header(&optrack->out->buffer, name, thread->file_size);
	struct ts_error *err;
	if ((err = write_chunks(optrack, thread)) || (err = write_lines(optrack, &thread->held)))
		return err;
	ts_buffer_repeat(&optrack->out->buffer, '\0', ts_tar_padding(thread->file_size));
	return NULL;
}

struct ts_error *ts_write_optrack(const struct ts_report *report)
{
	const struct ts_timed_source *source = &report->input->timed;
	static const struct ts_timed_visitor visitor = { .record = hold };
	const struct ts_timed_trace *log = source->log;
	ts_cleanup(optrack_deinit) struct optrack optrack = {
		.source = source,
		.out = report->out,
		.threads = calloc(log->threads.size + 1, sizeof(struct thread_file)),
		.scratch = report->scratch,
	};
	if (!optrack.threads || !line_vector_reserve(&optrack.chunk, MAX_CHUNK_LINES))
		return &ts_enomem;
	struct ts_error *err = ts_snippets_init(&optrack.starts, source, 2 * log->functions.size,
						report->quote ? render_quoted : render_bare);
	if (!err)
		err = ts_timed_walk(source->trace, source->cut, &visitor, &optrack);
	for (size_t i = 0; i < log->threads.size && !err; i++)
		if (optrack.threads[i].file_size)
			err = write_file(&optrack, i);
	ts_buffer_repeat(&report->out->buffer, '\0', TS_TAR_END_SIZE);
	return err ? err : ts_buffer_check(&report->out->buffer);
}
