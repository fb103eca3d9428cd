#include "daemon/trace/perf/processes.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/cancel.h"
#include "common/scan.h"
#include "common/symbol_map.h"
#include "daemon/trace/perf/events.h"

enum {
	MAX_CHANGES = 2000000,
	MAX_MAPPINGS = 20000, /* Of one process at one time. */
	MAX_ANCESTORS = 64,
	CACHED_SPACES = 64,

	/* Bits of `misc`, by the type of record. */
	MISC_MMAP_DATA = 1 << 13,
	MISC_COMM_EXEC = 1 << 13,
	MISC_FORK_EXEC = 1 << 13, /* perf found the process running, and lists its mappings. */
	IDENTITY_SIZE = 24,
	KSYMBOL_UNREGISTER = 1,
};
#define NONE TS_NOT_FOUND

struct change {
	uint64_t time, position;
	uint32_t pid, tid;
	enum {
		MAP,
		RENAME,
		EXEC,
		FORK,
		APPEAR
	} kind;
	uint32_t next; /* The next mapping of the same image. */
	union {
		struct ts_perf_mapping mapping;
		uint32_t name;
		struct {
			uint32_t pid, tid;
		} parent;
	};
};
TS_DEFINE_VECTOR(change_vector, struct change)

/* A thread, or the memory of a process, from its fork or exec until the next of either. */
struct life {
	uint64_t since;
	uint32_t previous; /* With the same ids. */
	union {
		struct {
			uint32_t name, number;
		} thread;
		struct {
			uint32_t first, last;  /* Its own mappings, in `changes`. */
			uint32_t parent, fork; /* It has those of that image before that change. */
		} image;
	};
};
TS_DEFINE_VECTOR(life_vector, struct life)

struct lives {
	struct life_vector all;
	struct ts_pair_set ids;
	struct ts_u32_vector latest; /* Under the numbers of `ids`. */
};

struct ts_perf_processes {
	struct change_vector changes;
	struct ts_string_set names;
	struct lives threads, images;
	struct ts_perf_space spaces[CACHED_SPACES + 1]; /* The last is the kernel's. */
	uint64_t version;
};

struct ts_error *ts_perf_processes_create(struct ts_perf_processes **ret)
{
	if (!(*ret = calloc(1, sizeof(**ret))))
		return &ts_enomem;
	for (size_t i = 0; i < TS_ARRAY_SIZE((*ret)->spaces); i++)
		(*ret)->spaces[i].image = (*ret)->spaces[i].next = NONE;
	return NULL;
}

static void lives_deinit(struct lives *lives)
{
	life_vector_deinit(&lives->all);
	ts_pair_set_deinit(&lives->ids);
	ts_u32_vector_deinit(&lives->latest);
}

void ts_perf_processes_destroy(struct ts_perf_processes *processes)
{
	if (!processes)
		return;
	change_vector_deinit(&processes->changes);
	ts_string_set_deinit(&processes->names);
	lives_deinit(&processes->threads);
	lives_deinit(&processes->images);
	for (size_t i = 0; i < TS_ARRAY_SIZE(processes->spaces); i++)
		ts_perf_mapping_vector_deinit(&processes->spaces[i].mappings);
	free(processes);
}

static struct ts_error *add_change(struct ts_perf_processes *processes, struct change change)
{
	if (processes->changes.size == MAX_CHANGES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the recording has more than %d mappings, forks and names; "
				       "record for a shorter time",
				       MAX_CHANGES);
	return change_vector_append(&processes->changes, change) ? NULL : &ts_enomem;
}

static bool is_anonymous(struct ts_text path)
{
	static const char *const prefixes[] = { "//anon", "/dev/zero", "/anon_hugepage", "/memfd:",
						"/SYSV",  "[heap]",    "[stack",	 "[anon" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(prefixes); i++)
		if (ts_text_starts_with(path, ts_text_of(prefixes[i])))
			return true;
	return false;
}

/* False unless the mapping holds code. */
static bool take_identity(struct ts_perf_record *record, struct ts_perf_code_key *key)
{
	struct ts_cursor *body = &record->body;
	if (record->type == TS_PERF_MMAP)
		return !(record->misc & MISC_MMAP_DATA);
	struct ts_cursor identity = { ts_cursor_take(body, IDENTITY_SIZE), IDENTITY_SIZE,
				      .big_endian = body->big_endian };
	if (record->misc & TS_PERF_MMAP_HAS_BUILD_ID) {
		key->build_id.size = ts_cursor_u8(&identity);
		ts_cursor_take(&identity, 3);
		key->build_id.data = (const char *)ts_cursor_take(&identity, key->build_id.size);
		body->failed |= identity.failed;
	} else {
		ts_cursor_u64(&identity); /* The device, which an overlay reports in two ways. */
		key->inode = ts_cursor_u64(&identity);
		key->generation = ts_cursor_u64(&identity);
	}
	uint32_t protection = ts_cursor_u32(body);
	ts_cursor_u32(body);
	/* The kernel's mappings, which perf makes up, have none. */
	return !(record->misc & MISC_MMAP_DATA) && (!protection || (protection & PROT_EXEC));
}

static struct ts_error *add_code(struct ts_perf_processes *processes, struct ts_perf_files *files,
				 struct change change, struct ts_perf_code_key key)
{
	struct ts_perf_mapping *mapping = &change.mapping;
	struct ts_placement placement = { mapping->start, mapping->end, mapping->location };
	if (mapping->end <= mapping->start)
		return NULL;
	struct ts_error *err =
		ts_perf_files_add(files, key, placement, change.time, &mapping->code);
	return err ? err : add_change(processes, change);
}

static struct ts_error *add_mapping(struct ts_perf_processes *processes,
				    struct ts_perf_files *files, struct ts_perf_record *record,
				    struct change change)
{
	struct ts_cursor *body = &record->body;
	struct ts_perf_mapping *mapping = &change.mapping;
	struct ts_perf_code_key key = { .kind = TS_CODE_FILE };
	char map_path[sizeof(TS_JIT_MAP_PREFIX) + 16];
	mapping->start = ts_cursor_u64(body);
	if (__builtin_add_overflow(mapping->start, ts_cursor_u64(body), &mapping->end))
		mapping->end = UINT64_MAX;
	mapping->location = ts_cursor_u64(body);
	bool is_code = take_identity(record, &key);
	key.path = ts_cursor_string(body);
	unsigned mode = record->misc & TS_PERF_MODE_MASK;
	if (body->failed || !is_code || mode > TS_PERF_USER)
		return NULL;
	if (mode == TS_PERF_KERNEL) {
		change.pid = TS_KERNEL_PID;
		key.kind = TS_CODE_KERNEL_MODULE;
		if (ts_scan(&key.path, TS_TEXT(TS_KERNEL_MODULE))) {
			/* In place of an offset, it has the address of the symbol in its name. That
			 * is 0 for a user from whom the kernel hides its addresses. */
			key.kind = TS_CODE_KERNEL;
			mapping->start = mapping->location ? mapping->location : mapping->end;
		}
		mapping->location = 0;
	} else if (is_anonymous(key.path)) {
		snprintf(map_path, sizeof(map_path), TS_JIT_MAP_PREFIX "%" PRIu32 ".map",
			 change.pid);
		key = (struct ts_perf_code_key){ TS_CODE_JIT, .path = ts_text_of(map_path) };
		mapping->location = mapping->start;
		mapping->is_jit = true;
	}
	return add_code(processes, files, change, key);
}

static struct ts_error *add_kernel_symbol(struct ts_perf_processes *processes,
					  struct ts_perf_files *files, struct ts_cursor *body,
					  struct change change)
{
	change.pid = TS_KERNEL_PID;
	change.mapping.start = ts_cursor_u64(body);
	change.mapping.end = change.mapping.start + ts_cursor_u32(body);
	ts_cursor_u16(body);
	uint16_t flags = ts_cursor_u16(body);
	struct ts_perf_code_key key = { TS_CODE_KERNEL_SYMBOL, .path = ts_cursor_string(body) };
	return body->failed || (flags & KSYMBOL_UNREGISTER)
		       ? NULL
		       : add_code(processes, files, change, key);
}

struct ts_error *ts_perf_processes_add(struct ts_perf_processes *processes,
				       struct ts_perf_files *files, struct ts_perf_record *record,
				       uint64_t time, uint64_t position)
{
	struct ts_cursor *body = &record->body;
	struct change change = { time, position, .kind = MAP, .next = NONE };
	struct ts_error *err = NULL;
	switch (record->type) {
	case TS_PERF_KSYMBOL:
		return add_kernel_symbol(processes, files, body, change);
	case TS_PERF_MMAP:
	case TS_PERF_MMAP2:
		change.pid = ts_cursor_u32(body);
		change.tid = ts_cursor_u32(body);
		return add_mapping(processes, files, record, change);
	case TS_PERF_COMM:
		change.kind = record->misc & MISC_COMM_EXEC ? EXEC : RENAME;
		change.pid = ts_cursor_u32(body);
		change.tid = ts_cursor_u32(body);
		struct ts_text name = ts_cursor_string(body);
		err = ts_add_name(&processes->names,
				  (struct ts_text){ name.data, name.size < 64 ? name.size : 64 },
				  &change.name);
		break;
	case TS_PERF_FORK:
		change.kind = record->misc & MISC_FORK_EXEC ? APPEAR : FORK;
		change.pid = ts_cursor_u32(body);
		change.parent.pid = ts_cursor_u32(body);
		change.tid = ts_cursor_u32(body);
		change.parent.tid = ts_cursor_u32(body);
		break;
	default:
		return NULL;
	}
	return err || body->failed ? err : add_change(processes, change);
}

/* The life of those ids at @p time. Before their first, it is that one. */
static uint32_t find_life(const struct lives *lives, uint32_t pid, uint32_t tid, uint64_t time)
{
	uint32_t number = ts_pair_set_find(&lives->ids, pid, tid);
	if (number == NONE)
		return NONE;
	const struct life *all = lives->all.data;
	number = lives->latest.data[number];
	while (all[number].since > time && all[number].previous != NONE)
		number = all[number].previous;
	return number;
}

/* NONE: out of memory. */
static uint32_t begin_life(struct lives *lives, uint32_t pid, uint32_t tid, struct life life)
{
	uint32_t number = ts_pair_set_add(&lives->ids, pid, tid);
	if (number == NONE ||
	    (number == lives->latest.size && !ts_u32_vector_append(&lives->latest, NONE)))
		return NONE;
	life.previous = lives->latest.data[number];
	if (!life_vector_append(&lives->all, life))
		return NONE;
	return lives->latest.data[number] = lives->all.size - 1;
}

static uint32_t begin_thread(struct ts_perf_processes *processes, const struct change *change,
			     uint32_t name)
{
	return begin_life(&processes->threads, change->pid, change->tid,
			  (struct life){ change->time, .thread = { name, NONE } });
}

static uint32_t begin_image(struct ts_perf_processes *processes, const struct change *change,
			    uint32_t parent)
{
	struct life life = { change->time,
			     .image = { NONE, NONE, parent, change - processes->changes.data } };
	const struct life *all = processes->images.all.data;
	if (parent != NONE && all[parent].image.first == NONE)
		life.image = all[parent].image;
	return begin_life(&processes->images, change->pid, 0, life);
}

static bool apply_mapping(struct ts_perf_processes *processes, const struct change *change)
{
	uint32_t number = find_life(&processes->images, change->pid, 0, UINT64_MAX);
	if (number == NONE && (number = begin_image(processes, change, NONE)) == NONE)
		return false;
	struct life *life = &processes->images.all.data[number];
	uint32_t *link = life->image.last == NONE ? &life->image.first
						  : &processes->changes.data[life->image.last].next;
	*link = life->image.last = change - processes->changes.data;
	return true;
}

static bool apply_fork(struct ts_perf_processes *processes, const struct change *change)
{
	uint32_t thread =
		find_life(&processes->threads, change->parent.pid, change->parent.tid, UINT64_MAX);
	uint32_t name = thread == NONE ? NONE : processes->threads.all.data[thread].thread.name;
	if (begin_thread(processes, change, name) == NONE)
		return false;
	if (change->kind == APPEAR || change->pid == change->parent.pid)
		return true;
	return begin_image(processes, change,
			   find_life(&processes->images, change->parent.pid, 0, UINT64_MAX)) !=
	       NONE;
}

/* False: out of memory. */
static bool apply(struct ts_perf_processes *processes, const struct change *change)
{
	if (change->kind == MAP)
		return apply_mapping(processes, change);
	if (change->kind == FORK || change->kind == APPEAR)
		return apply_fork(processes, change);
	if (change->kind == EXEC && begin_image(processes, change, NONE) == NONE)
		return false;
	uint32_t thread = find_life(&processes->threads, change->pid, change->tid, UINT64_MAX);
	if (change->kind == EXEC || thread == NONE)
		return begin_thread(processes, change, change->name) != NONE;
	processes->threads.all.data[thread].thread.name = change->name;
	return true;
}

static int compare_changes(const void *first, const void *second)
{
	const struct change *a = first, *b = second;
	return a->time != b->time ? TS_COMPARE(a->time, b->time)
				  : TS_COMPARE(a->position, b->position);
}

struct ts_error *ts_perf_processes_finish(struct ts_perf_processes *processes, bool has_times)
{
	ts_vector_for_each (change, &processes->changes)
		if (!has_times)
			change->time = change->position;
	ts_vector_sort(&processes->changes, compare_changes);
	ts_vector_for_each (change, &processes->changes)
		if (!apply(processes, change))
			return &ts_enomem;
	return NULL;
}

static size_t first_ending_after(const struct ts_perf_mapping_vector *mappings, uint64_t address)
{
	return ts_partition_point(i, mappings->size, mappings->data[i].end <= address);
}

/* What it overlaps gives way, and keeps the rest. */
static struct ts_error *insert(struct ts_perf_mapping_vector *mappings,
			       struct ts_perf_mapping added)
{
	struct ts_perf_mapping parts[3];
	if (mappings->size > MAX_MAPPINGS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "a process has more than %d executable mappings; record for "
				       "a shorter time",
				       MAX_MAPPINGS);
	if (!ts_perf_mapping_vector_reserve(mappings, TS_ARRAY_SIZE(parts)))
		return &ts_enomem;
	struct ts_perf_mapping *all = mappings->data;
	size_t first = first_ending_after(mappings, added.start), next = first, count = 0;
	while (next < mappings->size && all[next].start < added.end)
		next++;
	if (first < next && all[first].start < added.start) {
		parts[count] = all[first];
		parts[count++].end = added.start;
	}
	parts[count++] = added;
	if (first < next && all[next - 1].end > added.end) {
		parts[count] = all[next - 1];
		parts[count].location += added.end - parts[count].start;
		parts[count++].start = added.end;
	}
	memmove(all + first + count, all + next, (mappings->size - next) * sizeof(*all));
	memcpy(all + first, parts, count * sizeof(*all));
	mappings->size += count - (next - first);
	return ts_cancel_check();
}

/* Make @p space that of the moment when its image began. */
static struct ts_error *restart(const struct ts_perf_processes *processes,
				struct ts_perf_space *space, uint32_t image)
{
	const struct life *all = processes->images.all.data;
	const struct change *changes = processes->changes.data;
	uint32_t children[MAX_ANCESTORS];
	size_t count = 0;
	for (uint32_t i = image; i != NONE && all[i].image.parent != NONE && count < MAX_ANCESTORS;
	     i = all[i].image.parent)
		children[count++] = i;
	space->mappings.size = space->since = 0;
	space->image = image;
	space->next = image == NONE ? NONE : all[image].image.first;
	struct ts_error *err = NULL;
	while (count--) {
		const struct life *child = &all[children[count]];
		for (uint32_t i = all[child->image.parent].image.first;
		     i < child->image.fork && !err; i = changes[i].next)
			err = insert(&space->mappings, changes[i].mapping);
	}
	/* After a fork, each compiles its own code into that memory, so the parent's map may be
	 * wrong. */
	size_t kept = 0;
	ts_vector_for_each (mapping, &space->mappings)
		if (!mapping->is_jit)
			space->mappings.data[kept++] = *mapping;
	space->mappings.size = kept;
	return err;
}

struct ts_error *ts_perf_space_at(struct ts_perf_processes *processes, uint32_t pid, uint64_t time,
				  const struct ts_perf_space **ret)
{
	const struct change *changes = processes->changes.data;
	uint32_t image = find_life(&processes->images, pid, 0, time);
	struct ts_perf_space *space =
		&processes->spaces[pid == TS_KERNEL_PID ? CACHED_SPACES : image % CACHED_SPACES];
	struct ts_error *err = NULL;
	if (space->image != image || time < space->since) {
		err = restart(processes, space, image);
		space->version = ++processes->version;
	}
	for (; !err && space->next != NONE && changes[space->next].time <= time;
	     space->next = changes[space->next].next) {
		err = insert(&space->mappings, changes[space->next].mapping);
		space->since = changes[space->next].time;
		space->version = ++processes->version;
	}
	if (err)
		space->since = UINT64_MAX;
	*ret = space;
	return err;
}

const struct ts_perf_mapping *ts_perf_space_find(const struct ts_perf_space *space,
						 uint64_t address)
{
	const struct ts_perf_mapping_vector *mappings = &space->mappings;
	size_t i = first_ending_after(mappings, address);
	return i < mappings->size && mappings->data[i].start <= address ? &mappings->data[i] : NULL;
}

static struct ts_text name_of(const struct ts_perf_processes *processes, uint32_t pid, uint32_t tid,
			      uint64_t time)
{
	uint32_t thread = find_life(&processes->threads, pid, tid, time);
	uint32_t name = thread == NONE ? NONE : processes->threads.all.data[thread].thread.name;
	if (name != NONE)
		return ts_string_set_get(&processes->names, name);
	return pid ? TS_TEXT("") : TS_TEXT("swapper");
}

struct ts_error *ts_perf_thread_at(struct ts_perf_processes *processes, uint32_t pid, uint32_t tid,
				   uint64_t time, struct ts_trace *trace, uint32_t *ret)
{
	uint32_t thread = find_life(&processes->threads, pid, tid, time);
	if (thread == NONE &&
	    (thread = begin_thread(processes, &(struct change){ .pid = pid, .tid = tid }, NONE)) ==
		    NONE)
		return &ts_enomem;
	uint32_t *number = &processes->threads.all.data[thread].thread.number;
	struct ts_error *err = NULL;
	if (*number == NONE && trace)
		err = ts_trace_add_task(trace, pid, tid, name_of(processes, pid, pid, time),
					name_of(processes, pid, tid, time), number);
	*ret = *number == NONE ? 0 : *number;
	return err;
}
