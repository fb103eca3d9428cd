/** @file
 * The local files that go with a recording of perf's. */
#ifndef TS_CLIENT_PERF_FILES_H
#define TS_CLIENT_PERF_FILES_H

#include "client/files/companion_paths.h"
#include "client/files/local_file.h"

bool ts_is_perf_recording(const struct ts_local_file *file);

/** As ts_local_file_open_input(), but the folder that `perf record --threads` makes is packed as a
 * tar archive, and a dump is replaced by its extract (dumps.h). Close @p ret even on failure. */
ts_must_check struct ts_error *ts_open_trace_input(const char *path, struct ts_local_file *ret);

/** What is known so far of the mappings of the recording that was asked about last. Zero it. */
struct ts_perf_mappings {
	const struct ts_local_file *file;
	struct ts_string_set keys;
	struct ts_buffer key;
	struct ts_text wanted;
	unsigned walks;
	bool is_whole;
};

void ts_perf_mappings_deinit(struct ts_perf_mappings *mappings);

/** Whether a mapping in the recording stands for the module @p name. Unlike a search of its bytes,
 * this finds the kernel, the maps of JIT code, and what is compressed. */
bool ts_perf_recording_maps(struct ts_perf_mappings *mappings, const struct ts_local_file *file,
			    const char *name);

bool ts_is_jit_map_path(const char *path);
/** Anyone may have left a map in /tmp, and its name only gives a pid. So it must be of this boot,
 * as the recording must, unless it @p is_in_sysroot. */
ts_must_check struct ts_error *ts_check_jit_map(const struct ts_local_file *recording,
						const char *path, bool is_in_sysroot);
/** TS_ERROR_MISMATCH if the file at @p path has taken the place of the one that was mapped. If that
 * happened while perf ran, and it @p has_build_id from perf, the recording itself is wrong, which
 * is TS_ERROR_BAD_OPTION. */
ts_must_check struct ts_error *ts_check_not_replaced(struct ts_perf_mappings *mappings,
						     const struct ts_local_file *recording,
						     const char *path, bool has_build_id);

/** Add the places where perf keeps a copy of what it has sampled. */
void ts_guess_in_perf_cache(const char *build_id, struct ts_path_list *list);

/** If @p recording is of the running kernel, copy what that provides for the module @p name: its
 * symbols or its vdso. Otherwise @p ret stays closed. @p kernel_id is the recorded kernel's
 * build-id, or NULL. The caller may say that the copy @p is_checked by a build-id instead. */
ts_must_check struct ts_error *ts_copy_from_kernel(const struct ts_local_file *recording,
						   const char *kernel_id, const char *name,
						   bool is_checked, struct ts_local_file *ret);

#endif
