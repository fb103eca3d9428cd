#include "client/tracer/space.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "client/console.h"
#include "client/tracer/machine.h"

enum {
	CHUNK_SIZE = 256 << 10
};

#define for_each_range(range, space, pages)                                                        \
	for (struct ts_range * (range) = range_from(space, (pages).start);                         \
	     (range) != (space)->ranges.data + (space)->ranges.size &&                             \
	     (range)->start < (pages).end;                                                         \
	     (range)++)

struct ts_space *ts_space_create(pid_t tid, const struct ts_space *parent)
{
	char path[sizeof("/proc/2147483647/mem")];
	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	ts_cleanup_close int memory = open(path, O_RDWR | O_CLOEXEC);
	struct ts_space *space = memory < 0 ? NULL : malloc(sizeof(*space));
	struct ts_range_vector ranges = { 0 };
	if (!space || !ts_range_vector_reserve(&ranges, parent ? parent->ranges.size + 1 : 1)) {
		free(space);
		return NULL;
	}
	*space = (struct ts_space){ 0 };
	if (parent) {
		*space = *parent;
		ts_vector_for_each (range, &parent->ranges)
			ranges.data[ranges.size++] = *range;
	}
	space->users = 1;
	space->memory = ts_steal_fd(&memory);
	space->ranges = ranges;
	space->is_evicted = false;
	return space;
}

void ts_space_leave(struct ts_space *space)
{
	if (!space || --space->users)
		return;
	close(space->memory);
	ts_range_vector_deinit(&space->ranges);
	free(space);
}

bool ts_space_read(const struct ts_space *space, uint64_t address, void *bytes, size_t size)
{
	return pread(space->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool ts_space_write(const struct ts_space *space, uint64_t address, const void *bytes, size_t size)
{
	return pwrite(space->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static struct ts_range *range_from(const struct ts_space *space, uint64_t address)
{
	struct ts_range *ranges = space->ranges.data;
	return ranges + ts_partition_point(i, space->ranges.size, ranges[i].end <= address);
}

struct ts_range *ts_space_find(const struct ts_space *space, uint64_t address)
{
	struct ts_range *range = range_from(space, address);
	return range != space->ranges.data + space->ranges.size && range->start <= address ? range
											   : NULL;
}

bool ts_space_is_guarded(const struct ts_space *space, struct ts_extent pages)
{
	for_each_range(range, space, pages) if (range->is_guarded) return true;
	return false;
}

static bool insert(struct ts_space *space, struct ts_range range)
{
	if (!ts_range_vector_reserve(&space->ranges, 1))
		return false;
	struct ts_range *place = range_from(space, range.start);
	memmove(place + 1, place,
		(space->ranges.data + space->ranges.size++ - place) * sizeof(range));
	*place = range;
	return true;
}

/* If memory runs out, the whole range shares the fate of its part. */
static void split_at(struct ts_space *space, uint64_t address)
{
	struct ts_range *range =
		ts_range_vector_reserve(&space->ranges, 1) ? ts_space_find(space, address) : NULL;
	if (!range || range->start == address)
		return;
	struct ts_range rest = *range;
	range->end = rest.start = address;
	insert(space, rest);
}

static void split_around(struct ts_space *space, struct ts_extent pages)
{
	split_at(space, pages.start);
	split_at(space, pages.end);
}

void ts_space_forget(struct ts_space *space, struct ts_extent pages)
{
	split_around(space, pages);
	struct ts_range *first = range_from(space, pages.start);
	size_t count = 0;
	for_each_range(range, space, pages) count++;
	space->ranges.size -= count;
	if (count)
		memmove(first, first + count,
			(space->ranges.data + space->ranges.size - first) * sizeof(*first));
}

static bool is_armed_at(const struct ts_space *space, uint64_t address)
{
	const struct ts_range *range = ts_space_find(space, address);
	return range && range->is_armed;
}

/* Whether @p bytes have changed. A cold part is filled whole or not at all, since its instructions
 * may cross into the next page. */
static bool set_breakpoint(const struct ts_space *space, const struct ts_range *range,
			   const struct ts_site *site, char *bytes)
{
	uint64_t address = site->address + range->bias;
	if (site->is_called ||
	    memcmp(bytes, range->file->originals.data + site->original, site->size) != 0 ||
	    (site->size > 1 &&
	     !(is_armed_at(space, address) && is_armed_at(space, address + site->size - 1))))
		return false;
	memset(bytes, TS_BREAKPOINT, site->size);
	return true;
}

static bool clear_breakpoint(const struct ts_space *space, const struct ts_range *range,
			     const struct ts_site *site, char *bytes)
{
	(void)space;
	for (uint32_t i = 0; i < site->size; i++)
		if (bytes[i] != TS_BREAKPOINT)
			return false;
	memcpy(bytes, range->file->originals.data + site->original, site->size);
	return true;
}

/* Apply @p change to each site that reaches into @p range, with few system calls. */
static bool change_sites(const struct ts_space *space, const struct ts_range *range,
			 __typeof__(set_breakpoint) *change)
{
	const struct ts_code_file *file = range->file;
	const struct ts_site *site = ts_site_from(file, range->start - range->bias);
	const struct ts_site *end = file->sites.data + file->sites.size;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer chunk = { 0 };
	bool is_done = true;
	for (const struct ts_site *last; site != end && site->address + range->bias < range->end;
	     site = last + 1) {
		for (last = site; last + 1 != end && last[1].address + range->bias < range->end &&
				  last[1].address - site->address < CHUNK_SIZE;)
			last++;
		size_t size = last->address + last->size - site->address;
		uint64_t address = site->address + range->bias;
		bool is_read = ts_buffer_reserve(&chunk, size) &&
			       ts_space_read(space, address, chunk.data, size);
		bool has_changed = false;
		for (const struct ts_site *each = site; is_read && each <= last; each++)
			has_changed |= change(space, range, each,
					      chunk.data + (each->address - site->address));
		is_done &= is_read &&
			   (!has_changed || ts_space_write(space, address, chunk.data, size));
	}
	return is_done;
}

void ts_space_clear_site(struct ts_tasks *tasks, struct ts_space *space,
			 const struct ts_range *range, const struct ts_site *site)
{
	if (site->size > 1) /* Another thread must not run half of an instruction. */
		ts_tasks_pause(tasks, space);
	ts_space_write(space, site->address + range->bias,
		       range->file->originals.data + site->original, site->size);
}

static bool set_key(struct ts_tasks *tasks, struct ts_task *task, const struct ts_range *range,
		    int key)
{
	uint64_t arguments[] = { range->start, range->end - range->start, PROT_READ | PROT_EXEC,
				 key };
	return ts_task_call(tasks, task, task->space->gate, SYS_pkey_mprotect, arguments) == 0;
}

/* Every thread and signal handler starts with all keys but 0 closed. */
static void guard(struct ts_tasks *tasks, struct ts_task *task, struct ts_extent pages)
{
	struct ts_space *space = task->space;
	if (!space->may_guard || pages.start >= pages.end)
		return;
	if (!space->key) {
		long key = ts_task_call(tasks, task, space->gate, SYS_pkey_alloc,
					(uint64_t[4]){ 0, PKEY_DISABLE_ACCESS });
		if (!(space->may_guard = key > 0))
			return;
		space->key = (int)key;
	}
	split_around(space, pages);
	for_each_range(range, space, pages) range->is_guarded =
		set_key(tasks, task, range, space->key);
}

static struct ts_extent overlap(struct ts_extent a, struct ts_extent b)
{
	return (struct ts_extent){ a.start > b.start ? a.start : b.start,
				   a.end < b.end ? a.end : b.end };
}

void ts_space_arm(struct ts_tasks *tasks, struct ts_task *task, struct ts_code_file *file,
		  struct ts_extent pages, uint64_t offset, bool may_guard)
{
	struct ts_space *space = task->space;
	struct ts_extent in_file = { offset, offset + (pages.end - pages.start) };
	for (uint32_t i = 0; file->sites.size && i < file->segment_count; i++) {
		const struct ts_code_segment *segment = &file->segments[i];
		struct ts_extent part = overlap(
			in_file, (struct ts_extent){ segment->file_offset,
						     segment->file_offset +
							     (segment->end - segment->start) });
		if (part.start >= part.end)
			continue;
		uint64_t shift = pages.start - offset,
			 bias = shift + segment->file_offset - segment->start;
		part = (struct ts_extent){ part.start + shift, part.end + shift };
		struct ts_range range = { part.start, part.end, bias, file, .is_armed = true };
		ts_space_forget(space, part);
		if (!insert(space, range) || !change_sites(space, &range, set_breakpoint))
			ts_say_warning("%s is not recorded whole, since its code cannot be written "
				       "to; build it with -finstrument-functions",
				       file->path);
		struct ts_extent pure = { file->pure_code[i].start + bias,
					  file->pure_code[i].end + bias };
		if (may_guard)
			guard(tasks, task, overlap(part, pure));
	}
}

void ts_space_unguard(struct ts_tasks *tasks, struct ts_task *task, struct ts_extent pages)
{
	split_around(task->space, pages);
	for_each_range(range, task->space, pages) if (range->is_guarded) range->is_guarded =
		!set_key(tasks, task, range, 0);
}

static bool has_uncalled_sites(const struct ts_range *range)
{
	const struct ts_code_file *file = range->file;
	for (const struct ts_site *site = ts_site_from(file, range->start - range->bias);
	     site != file->sites.data + file->sites.size &&
	     site->address + range->bias < range->end;
	     site++)
		if (!site->is_called)
			return true;
	return false;
}

const struct ts_code_file *ts_space_disarm(struct ts_tasks *tasks, struct ts_task *task,
					   struct ts_extent pages)
{
	struct ts_space *space = task->space;
	const struct ts_code_file *loser = NULL;
	split_around(space, pages);
	for_each_range(range, space, pages)
	{
		if (!range->is_armed)
			continue;
		ts_tasks_pause(tasks, space);
		change_sites(space, range, clear_breakpoint);
		range->is_armed = false;
		loser = has_uncalled_sites(range) ? range->file : loser;
	}
	ts_space_unguard(tasks, task, pages);
	return loser;
}

void ts_space_show(struct ts_tasks *tasks, struct ts_task *task, struct ts_extent pages)
{
	struct ts_space *space = task->space;
	ts_tasks_pause(tasks, space);
	split_around(space, pages);
	for_each_range(range, space, pages) if (range->is_guarded && set_key(tasks, task, range, 0))
		change_sites(space, range, clear_breakpoint);
	ts_task_step(tasks, task);
	for_each_range(range, space, pages)
	{
		if (!range->is_guarded)
			continue;
		change_sites(space, range, set_breakpoint);
		set_key(tasks, task, range, space->key);
	}
}
