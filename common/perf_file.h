/** @file
 * The framing of perf.data: its header, and its records in file order, inflated. It may be a file,
 * what `perf record -o -` wrote, or a tar archive of the folder that `--threads` makes. */
#ifndef TS_PERF_FILE_H
#define TS_PERF_FILE_H

#include "common/cursor.h"
#include "common/warnings.h"

/** The kernel's types of record, and from 64 on, perf's own. */
enum ts_perf_record_type {
	TS_PERF_MMAP = 1,
	TS_PERF_LOST = 2,
	TS_PERF_COMM = 3,
	TS_PERF_FORK = 7,
	TS_PERF_SAMPLE = 9,
	TS_PERF_MMAP2 = 10,
	TS_PERF_LOST_SAMPLES = 13,
	TS_PERF_KSYMBOL = 17,
	TS_PERF_ATTR = 64,
	TS_PERF_TRACING_DATA = 66,
	TS_PERF_BUILD_ID = 67,
	TS_PERF_FINISHED_ROUND = 68,
	TS_PERF_AUXTRACE = 71,
	TS_PERF_EVENT_UPDATE = 78,
	TS_PERF_FEATURE = 80,
	TS_PERF_COMPRESSED = 81,
	TS_PERF_COMPRESSED2 = 83,
};

/** In the `misc` of TS_PERF_MMAP2: a build-id takes the place of the device and the inode. */
#define TS_PERF_MMAP_HAS_BUILD_ID (1 << 14)

struct ts_perf_extent {
	uint64_t offset, size;
};
TS_DEFINE_VECTOR(ts_perf_extent_vector, struct ts_perf_extent)

struct ts_perf_file {
	int fd; /* Borrowed. */
	bool big_endian, is_archive;
	bool is_unfinished; /* perf did not live to write the header's sizes and the features. */
	bool is_cut;	    /* It ends before the header says that the records do. */
	struct ts_perf_extent whole; /* The header's offsets count from its start. */
	struct ts_perf_extent attributes;
	uint64_t attribute_size;
	uint64_t features, feature_table; /* A bit for each of the first 64, and their extents. */
	struct ts_perf_extent_vector records; /* In `fd`. */
};

struct ts_perf_record {
	uint32_t type;
	uint16_t misc;
	uint64_t offset; /* Its own, or that of the compressed record in which it ends. */
	bool is_inflated;
	struct ts_cursor body; /* Until the consumer returns. */
};

/** Whether a file that begins with @p head is a recording. */
bool ts_is_perf_file(struct ts_text head);

/** Call ts_perf_file_deinit() even after an error. */
ts_must_check struct ts_error *ts_perf_file_init(struct ts_perf_file *file, int fd, uint64_t size);
void ts_perf_file_deinit(struct ts_perf_file *file);

/** Read an extent that the header leads to into @p bytes. @p ret has failed if the file lacks it.
 */
ts_must_check struct ts_error *ts_perf_file_read(const struct ts_perf_file *file,
						 struct ts_perf_extent extent,
						 struct ts_buffer *bytes, struct ts_cursor *ret);
/** The same for a feature. @p ret is empty if the header does not list it. */
ts_must_check struct ts_error *ts_perf_file_feature(const struct ts_perf_file *file,
						    unsigned number, struct ts_buffer *bytes,
						    struct ts_cursor *ret);

typedef struct ts_error *ts_perf_consumer(void *context, struct ts_perf_record *record);

/** Pass on every record up to the first that is cut or damaged, which is no error. It is described
 * in @p warnings, unless that is NULL. */
ts_must_check struct ts_error *ts_perf_file_walk(const struct ts_perf_file *file,
						 ts_perf_consumer *consume, void *context,
						 struct ts_warnings *warnings);

#endif
