/** @file
 * A dumped process, while its extract is made. For the files of this folder. */
#ifndef TS_DUMP_PROCESS_H
#define TS_DUMP_PROCESS_H

#include "common/cursor.h"
#include "common/dump/dump.h"

enum {
	TS_DUMP_PAGE_SIZE = 4096,
	/** How far a stack is followed if nothing tells where it ends, as in the heap. */
	TS_UNBOUNDED_STACK_SIZE = 1 << 20,
	/** Of notes, or of one stream of a minidump. */
	TS_MAX_DUMP_TABLE = 256 << 20,
};

struct ts_dump_segment {
	uint64_t start, end;
	uint64_t offset, size; /* In the dump, which may lack some or all of the memory. */
	bool is_writable, is_executable;
};
TS_DEFINE_VECTOR(ts_dump_segment_vector, struct ts_dump_segment)

/** Set `source`, and zero the rest. */
struct ts_dumped_process {
	const struct ts_dump_source *source;
	struct ts_extract extract;
	struct ts_dump_segment_vector segments, notes;
	uint64_t main_stack_end; /* Or 0. The arguments and the environment lie above. */
	/** The first failure to read the source or to allocate. Reads give less after it. */
	struct ts_error *failure;
};

void ts_dumped_process_deinit(struct ts_dumped_process *process);

/** Read from the dump's file, and return how many bytes there were. */
size_t ts_dump_read(struct ts_dumped_process *process, uint64_t offset, void *bytes, size_t size);
/** The same into @p buffer, whose contents are replaced. It is empty if any are missing. */
struct ts_cursor ts_dump_read_table(struct ts_dumped_process *process, uint64_t offset,
				    uint64_t size, struct ts_buffer *buffer);
/** Read from the process's memory, up to the first byte that was not dumped. */
size_t ts_dump_read_memory(struct ts_dumped_process *process, uint64_t address, void *bytes,
			   size_t size);

/** Sort the segments by address, and trim their overlaps. The functions below need that. */
void ts_dump_sort_segments(struct ts_dumped_process *process);
/** The position of the first segment that ends after @p address. */
size_t ts_dump_segment_after(const struct ts_dumped_process *process, uint64_t address);
/** The segment that holds @p address, or NULL. */
const struct ts_dump_segment *ts_dump_find_segment(const struct ts_dumped_process *process,
						   uint64_t address);

ts_must_check struct ts_error *ts_dump_add_thread(struct ts_dumped_process *process,
						  const struct ts_dump_thread *thread);
/** Its number is the last. @p build_id is in hexadecimal, or empty. */
ts_must_check struct ts_error *ts_dump_add_module(struct ts_dumped_process *process,
						  struct ts_text path, const char *build_id,
						  uint64_t base);
ts_must_check struct ts_error *ts_dump_add_code(struct ts_dumped_process *process, uint64_t start,
						uint64_t end, uint32_t module);
/** Sort the code by address. Where two overlap, a module's goes before anonymous code. */
ts_must_check struct ts_error *ts_dump_sort_code(struct ts_dumped_process *process);

/** Note the signal's code, and its address if the kernel gave one for a fault. */
void ts_dump_set_cause(struct ts_dump_signal *signal, int32_t code, uint64_t address);

unsigned ts_dump_stack_pointer(const struct ts_extract *extract);

#endif
