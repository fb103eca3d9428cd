/** @file
 * The history of a recording's processes: which thread had which name, and what was mapped where,
 * at any time. Each processor's records are written in turn, so a sample may come before the
 * mapping that it needs. With the history whole, samples need no sorting. */
#ifndef TS_PERF_PROCESSES_H
#define TS_PERF_PROCESSES_H

#include "daemon/trace/perf/files.h"

#define TS_KERNEL_PID UINT32_MAX

struct ts_perf_mapping {
	uint64_t start, end;
	uint64_t location; /* Of `start`, in the code's module. */
	uint32_t code;	   /* In struct ts_perf_files. */
	bool is_jit;
};
TS_DEFINE_VECTOR(ts_perf_mapping_vector, struct ts_perf_mapping)

/** The executable mappings of one process over a stretch of time. */
struct ts_perf_space {
	struct ts_perf_mapping_vector mappings; /* By address. None overlaps another. */
	uint64_t version;			/* Equal only for equal mappings. */

	uint32_t image, next;
	uint64_t since;
};

struct ts_perf_processes;

ts_must_check struct ts_error *ts_perf_processes_create(struct ts_perf_processes **ret);
/** Accepts NULL. */
void ts_perf_processes_destroy(struct ts_perf_processes *processes);

/** Take in a record about a mapping, a name or a fork, and pass over any other. One that is damaged
 * leaves its body failed. @p position is its place among all records. */
ts_must_check struct ts_error *ts_perf_processes_add(struct ts_perf_processes *processes,
						     struct ts_perf_files *files,
						     struct ts_perf_record *record, uint64_t time,
						     uint64_t position);
/** Put the records in order. Without @p has_times, their positions stand for times from now on. */
ts_must_check struct ts_error *ts_perf_processes_finish(struct ts_perf_processes *processes,
							bool has_times);

/** The space is valid until the next call for a user process, or for the kernel, respectively. */
ts_must_check struct ts_error *ts_perf_space_at(struct ts_perf_processes *processes, uint32_t pid,
						uint64_t time, const struct ts_perf_space **ret);
/** NULL if nothing is mapped there. */
const struct ts_perf_mapping *ts_perf_space_find(const struct ts_perf_space *space,
						 uint64_t address);

/** The number of the thread in the trace. Only the first call for a thread needs @p trace. */
ts_must_check struct ts_error *ts_perf_thread_at(struct ts_perf_processes *processes, uint32_t pid,
						 uint32_t tid, uint64_t time,
						 struct ts_trace *trace, uint32_t *ret);

#endif
