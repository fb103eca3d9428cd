#include "common/dump/process.h"

#include <elf.h>

enum {
	X86_64_STACK_POINTER = 7,
	AARCH64_STACK_POINTER = 31,
	/* SIGILL, SIGTRAP, SIGBUS, SIGFPE and SIGSEGV, as both machines number them. */
	FAULT_SIGNALS = 1 << 4 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 11,
	CODE_KERNEL = 0x80, /* As for a general protection fault, which has no address. */
};

void ts_dumped_process_deinit(struct ts_dumped_process *process)
{
	ts_extract_deinit(&process->extract);
	ts_dump_segment_vector_deinit(&process->segments);
	ts_dump_segment_vector_deinit(&process->notes);
	ts_error_destroy(process->failure);
}

size_t ts_dump_read(struct ts_dumped_process *process, uint64_t offset, void *bytes, size_t size)
{
	const struct ts_dump_source *source = process->source;
	if (process->failure || offset >= source->size)
		return 0;
	if (size > source->size - offset)
		size = source->size - offset;
	process->failure = source->read(source->context, offset, bytes, size, &size);
	return process->failure ? 0 : size;
}

struct ts_cursor ts_dump_read_table(struct ts_dumped_process *process, uint64_t offset,
				    uint64_t size, struct ts_buffer *buffer)
{
	const uint64_t end = process->source->size;
	buffer->size = 0;
	if (size > TS_MAX_DUMP_TABLE || offset > end || size > end - offset || process->failure)
		return (struct ts_cursor){ 0 };
	if (!ts_buffer_reserve(buffer, size))
		process->failure = &ts_enomem;
	else if (ts_dump_read(process, offset, buffer->data, size) == size)
		buffer->size = size;
	return ts_cursor_of(ts_buffer_view(buffer));
}

size_t ts_dump_read_memory(struct ts_dumped_process *process, uint64_t address, void *bytes,
			   size_t size)
{
	size_t done = 0;
	for (size_t count = 1; count && done < size; done += count) {
		const struct ts_dump_segment *segment =
			ts_dump_find_segment(process, address + done);
		const uint64_t skipped = segment ? address + done - segment->start : 0;
		if (!segment || skipped >= segment->size)
			break;
		const uint64_t left = segment->size - skipped;
		count = ts_dump_read(process, segment->offset + skipped, (char *)bytes + done,
				     left < size - done ? left : size - done);
	}
	return done;
}

static int compare_segments(const void *left, const void *right)
{
	const struct ts_dump_segment *a = left, *b = right;
	if (a->start != b->start)
		return TS_COMPARE(a->start, b->start);
	return a->end != b->end ? TS_COMPARE(b->end, a->end) : TS_COMPARE(a->offset, b->offset);
}

void ts_dump_sort_segments(struct ts_dumped_process *process)
{
	struct ts_dump_segment_vector *segments = &process->segments;
	size_t count = 0;
	uint64_t end = 0;
	ts_vector_sort(segments, compare_segments);
	for (size_t i = 0; i < segments->size; i++) {
		struct ts_dump_segment segment = segments->data[i];
		if (segment.end <= segment.start || segment.end <= end)
			continue;
		const uint64_t overlap = end > segment.start ? end - segment.start : 0;
		segment.start += overlap;
		segment.offset += overlap;
		segment.size = segment.size > overlap ? segment.size - overlap : 0;
		if (segment.size > segment.end - segment.start)
			segment.size = segment.end - segment.start;
		end = segment.end;
		segments->data[count++] = segment;
	}
	segments->size = count;
}

size_t ts_dump_segment_after(const struct ts_dumped_process *process, uint64_t address)
{
	return ts_partition_point(i, process->segments.size,
				  process->segments.data[i].end <= address);
}

const struct ts_dump_segment *ts_dump_find_segment(const struct ts_dumped_process *process,
						   uint64_t address)
{
	const struct ts_dump_segment_vector *segments = &process->segments;
	size_t i = ts_dump_segment_after(process, address);
	return i < segments->size && segments->data[i].start <= address ? &segments->data[i] : NULL;
}

static struct ts_error *too_many(int limit, const char *what)
{
	return ts_error_format(TS_ERROR_TOO_LARGE,
			       "the dump has more than %d %s; read it with a debugger", limit,
			       what);
}

struct ts_error *ts_dump_add_thread(struct ts_dumped_process *process,
				    const struct ts_dump_thread *thread)
{
	if (process->extract.threads.size == TS_MAX_DUMP_THREADS)
		return too_many(TS_MAX_DUMP_THREADS, "threads");
	return ts_dump_thread_vector_append(&process->extract.threads, *thread) ? NULL : &ts_enomem;
}

struct ts_error *ts_dump_add_module(struct ts_dumped_process *process, struct ts_text path,
				    const char *build_id, uint64_t base)
{
	struct ts_extract *extract = &process->extract;
	struct ts_dump_module module = { .base = base };
	if (extract->modules.size == TS_MAX_DUMP_CODE)
		return too_many(TS_MAX_DUMP_CODE, "modules");
	/* Without a build-id, nothing would tell the file at that path from the one that ran. */
	if (*build_id)
		ts_text_cut_suffix(&path, TS_TEXT(" (deleted)"));
	struct ts_error *err;
	if ((err = ts_extract_add_text(extract, path.size ? path : TS_TEXT("[unknown]"),
				       &module.name)) ||
	    (err = ts_extract_add_text(extract, ts_text_of(build_id), &module.build_id)))
		return err;
	return ts_dump_module_vector_append(&extract->modules, module) ? NULL : &ts_enomem;
}

struct ts_error *ts_dump_add_code(struct ts_dumped_process *process, uint64_t start, uint64_t end,
				  uint32_t module)
{
	struct ts_dump_code_vector *all = &process->extract.code;
	if (all->size == TS_MAX_DUMP_SEGMENTS)
		return too_many(TS_MAX_DUMP_SEGMENTS, "mappings of code");
	struct ts_dump_code code = { .start = start, .end = end, .module = module };
	return start >= end || ts_dump_code_vector_append(all, code) ? NULL : &ts_enomem;
}

static int compare_code(const void *left, const void *right)
{
	const struct ts_dump_code *a = left, *b = right;
	if (a->start != b->start)
		return TS_COMPARE(a->start, b->start);
	return a->module != b->module ? TS_COMPARE(a->module, b->module)
				      : TS_COMPARE(a->end, b->end);
}

struct ts_error *ts_dump_sort_code(struct ts_dumped_process *process)
{
	struct ts_dump_code_vector *all = &process->extract.code;
	size_t count = 0;
	ts_vector_sort(all, compare_code);
	for (size_t i = 0; i < all->size; i++) {
		const struct ts_dump_code code = all->data[i];
		struct ts_dump_code *last = count ? &all->data[count - 1] : NULL;
		if (last && last->module == code.module && last->end >= code.start)
			last->end = last->end > code.end ? last->end : code.end;
		else if (!last || last->end <= code.start)
			all->data[count++] = code;
		else if (last->module == TS_ANONYMOUS_CODE)
			*last = code;
	}
	all->size = count;
	return count > TS_MAX_DUMP_CODE ? too_many(TS_MAX_DUMP_CODE, "ranges of code") : NULL;
}

void ts_dump_set_cause(struct ts_dump_signal *signal, int32_t code, uint64_t address)
{
	signal->code = code;
	signal->has_code = true;
	signal->address = address;
	signal->has_address = code > 0 && code != CODE_KERNEL && signal->number < 32 &&
			      (FAULT_SIGNALS >> signal->number & 1);
}

unsigned ts_dump_stack_pointer(const struct ts_extract *extract)
{
	return extract->machine == EM_X86_64 ? X86_64_STACK_POINTER : AARCH64_STACK_POINTER;
}
