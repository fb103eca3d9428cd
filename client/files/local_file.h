/** @file
 * An open regular file that may be sent to the daemon. */
#ifndef TS_LOCAL_FILE_H
#define TS_LOCAL_FILE_H

#include <sys/stat.h>

#include "common/digest.h"

/** A zeroed one is closed. */
struct ts_local_file {
	char *name; /* What messages call it. */
	int fd;
	struct stat status;	   /* When it was opened. */
	struct timespec opened_at; /* By the wall clock, just before `status` was taken. */
	bool is_copy;		   /* Of a pipe, so `name` is no path and its times mean nothing. */
	bool is_stored; /* `name` is the id of a trace that the daemon has, and `fd` is -1. */
};

/** Open a regular file. Anything else is refused without waiting, even a FIFO, as TS_ERROR_NOT_ELF.
 * A path that leads nowhere is TS_ERROR_NOT_FOUND, and an unreadable file TS_ERROR_BAD_BINARY. */
ts_must_check struct ts_error *ts_local_file_open(const char *path, struct ts_local_file *ret);
/** The same, but "-" (stdin) and pipes are accepted and copied to an unnamed temporary file. */
ts_must_check struct ts_error *ts_local_file_open_input(const char *path,
							struct ts_local_file *ret);
/** Copy @p head and the rest of @p from, which is -1 if there is none, to an unnamed file. */
ts_must_check struct ts_error *ts_local_file_copy(int from, const char *name, struct ts_text head,
						  struct ts_local_file *ret);
typedef struct ts_error *ts_pipe_copier(int from, const char *name, struct ts_text head,
					struct ts_local_file *ret);
/** As ts_local_file_open_input(), with @p copy in place of ts_local_file_copy(). */
ts_must_check struct ts_error *ts_local_file_open_with(const char *path, ts_pipe_copier *copy,
						       struct ts_local_file *ret);
void ts_local_file_close(struct ts_local_file *file);

/** What all the names of one file share. */
struct ts_file_identity {
	uint64_t device, inode, size;
};

static inline struct ts_file_identity ts_local_file_identity(const struct ts_local_file *file)
{
	const struct stat *status = &file->status;
	return (struct ts_file_identity){ status->st_dev, status->st_ino, status->st_size };
}

/** Its bytes, for a set of strings. */
static inline struct ts_text ts_file_identity_key(const struct ts_file_identity *identity)
{
	return (struct ts_text){ (const char *)identity, sizeof(*identity) };
}

/** Fails if the file has been written to since it was opened. */
ts_must_check struct ts_error *ts_local_file_check_unchanged(const struct ts_local_file *file);

/** Pass all of the file's bytes to @p consume, block by block. */
ts_must_check struct ts_error *
ts_local_file_feed(const struct ts_local_file *file,
		   void (*consume)(void *state, const void *bytes, size_t size), void *state);
ts_must_check struct ts_error *ts_local_file_digest(const struct ts_local_file *file,
						    struct ts_digest *ret);
/** The checksum that a `.gnu_debuglink` section holds. */
ts_must_check struct ts_error *ts_local_file_crc32(const struct ts_local_file *file, uint32_t *ret);

#endif
