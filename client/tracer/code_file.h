/** @file
 * A program or library, as the places for its breakpoints. Addresses are those of link time. Each
 * file is read once, however many processes map it, and is kept until the end. */
#ifndef TS_TRACER_CODE_FILE_H
#define TS_TRACER_CODE_FILE_H

#include "client/client.h"
#include "client/recorder/format.h"
#include "common/hash.h"

/** The bytes that are replaced to catch a function's first call. */
struct ts_site {
	uint64_t address;
	/** 1, or all of a cold part, since its function jumps into the middle of it. */
	uint32_t size;
	uint32_t original; /* Where its bytes are in `originals`. */
	bool is_called;
};
TS_DEFINE_VECTOR(ts_site_vector, struct ts_site)

struct ts_extent {
	uint64_t start, end;
};

struct ts_code_file {
	char *path;
	struct stat status;
	struct ts_id build_id;
	bool is_program;
	bool has_hooks;	 /* It is instrumented, so the recorder sees its calls. */
	bool is_foreign; /* It is for another processor. */
	uint32_t segment_count;
	struct ts_code_segment segments[TS_MAX_CODE_SEGMENTS];
	/** For each segment, the pages that hold nothing but code. */
	struct ts_extent pure_code[TS_MAX_CODE_SEGMENTS];
	struct ts_site_vector sites; /* In order, and apart. Empty if it is not recorded. */
	struct ts_buffer originals;
	uint64_t empty_hook; /* The C library's, which tracesym_stop_recording() calls; or 0. */
	struct ts_code_file *next;
};

/** A zeroed one with a client and a recording is empty. */
struct ts_code_files {
	struct ts_client *client;
	struct ts_recording_header *recording;
	struct ts_code_file *first;
	bool has_seen_a_program;
	struct ts_string_set matched_modules; /* The values of --module that some file has met. */
};

void ts_code_files_deinit(struct ts_code_files *files);

/** The file that @p link leads to, which is a symbolic link in /proc, or else that is called
 * @p path. NULL if it is not ELF. What cannot be recorded is warned of. */
struct ts_code_file *ts_code_file_get(struct ts_code_files *files, const char *link,
				      const char *path, bool is_program);

/** Whether the file at @p path is a script, or a program that records itself. */
bool ts_may_have_hooks(const char *path);

/** The first site that ends after @p address, or else the end of the sites. */
struct ts_site *ts_site_from(const struct ts_code_file *file, uint64_t address);

/** For a source of symbols: the function @p name is at @p address. False if memory ran out. */
bool ts_code_file_add_function(struct ts_code_file *file, const char *name, uint64_t address,
			       uint64_t size);

#endif
