/** @file
 * What a recording's mappings are of, and which build each of them is. A zeroed table is empty. */
#ifndef TS_PERF_FILES_H
#define TS_PERF_FILES_H

#include "common/perf_file.h"
#include "daemon/trace/samples.h"

enum ts_perf_code_kind {
	TS_CODE_FILE,
	TS_CODE_JIT,	/* Its path is that of the process's symbol map. */
	TS_CODE_KERNEL, /* Its path is the symbol that its locations count from. */
	TS_CODE_KERNEL_MODULE,
	TS_CODE_KERNEL_SYMBOL, /* One function, such as a BPF program. Its path is its name. */
};

/** What tells mapped code apart. */
struct ts_perf_code_key {
	enum ts_perf_code_kind kind;
	struct ts_text path;
	struct ts_text build_id; /* Its bytes, if the mapping gives them. */
	uint64_t inode;
	uint32_t generation; /* Inodes are used again. 0 where perf found the mapping in /proc. */
};

struct ts_perf_code {
	enum ts_perf_code_kind kind;
	uint32_t path, build_id; /* In `strings`. */
	uint64_t inode;
	uint32_t generation;
	struct ts_placement placement; /* Zeroed if its mappings differ in size or offset. */
	/** Set by ts_perf_files_use(). The location is that of the first byte. */
	struct ts_sample_frame frame;
	bool is_used;
};
TS_DEFINE_VECTOR(ts_perf_code_vector, struct ts_perf_code)

/** What is known of the path, build-id or name with the same number in `strings`. */
struct ts_perf_path {
	uint32_t build_id;	   /* From the recording's table; 0 if it has none. */
	bool is_ambiguous;	   /* The table gives it several. */
	uint64_t inode, mapped_at; /* Of the file that was mapped last. */
	uint32_t generation;
};
TS_DEFINE_VECTOR(ts_perf_path_vector, struct ts_perf_path)

struct ts_perf_files {
	struct ts_perf_code_vector all;
	struct ts_string_set keys;    /* Under the same numbers. */
	struct ts_string_set strings; /* The first is empty. */
	struct ts_perf_path_vector paths;
};

void ts_perf_files_deinit(struct ts_perf_files *files);

/** The number of the code that was mapped at @p time, which is added if it is new. */
ts_must_check struct ts_error *ts_perf_files_add(struct ts_perf_files *files,
						 struct ts_perf_code_key key,
						 struct ts_placement placement, uint64_t time,
						 uint32_t *ret);
/** Take in one entry of the table of build-ids. */
ts_must_check struct ts_error *ts_perf_files_identify(struct ts_perf_files *files, uint16_t misc,
						      struct ts_cursor entry);
/** Give the code with that number its module in @p trace, once all entries are in. */
ts_must_check struct ts_error *ts_perf_files_use(struct ts_perf_files *files, uint32_t number,
						 struct ts_trace *trace);

#endif
