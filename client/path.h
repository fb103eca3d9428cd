/** @file
 * File names. The caller frees each string that is returned; NULL means out of memory, unless the
 * function says otherwise. */
#ifndef TS_PATH_H
#define TS_PATH_H

#include <sys/stat.h>

#include "common/error.h"
#include "common/text.h"

char *ts_path_format(const char *format, ...) ts_printf(1, 2);
/** All before the last slash, or ".". */
char *ts_path_folder(const char *path);
/** What follows the last slash, lent by @p path. */
const char *ts_path_base(const char *path);
/** @p path as a process whose root is @p root would resolve it, so that an absolute symbolic link
 * does not lead out to the host's file of that name. NULL, with errno, if there is no such file. */
char *ts_path_in_root(const char *root, const char *path);

/** A short name for an open file. */
struct ts_fd_path {
	char text[sizeof("/proc/self/fd/2147483647")];
};
struct ts_fd_path ts_path_of_fd(int fd);

/** An environment variable that holds an absolute path, or NULL. Not to be freed. */
const char *ts_path_from_environment(const char *variable);
/** $TMPDIR or /tmp. Not to be freed. */
const char *ts_temporary_folder(void);
/** An open file without a name in @p folder. -1, with errno, on failure. */
int ts_create_temporary_file(const char *folder);
/** $XDG_CACHE_HOME/tracesym, or its stand-in where that is another user's. It may not exist yet. */
ts_must_check struct ts_error *ts_cache_folder(char **ret);
/** Open or create a file there, to read and write. -1 on failure. */
int ts_open_cache_file(const char *name);
/** The part of the cache folder that is this machine's: all of it, unless another machine has used
 * it first. It may not exist yet. */
ts_must_check struct ts_error *ts_machine_folder(char **ret);

static inline bool ts_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool ts_is_newer(const struct stat *a, const struct stat *b)
{
	return a->st_mtim.tv_sec != b->st_mtim.tv_sec ? a->st_mtim.tv_sec > b->st_mtim.tv_sec
						      : a->st_mtim.tv_nsec > b->st_mtim.tv_nsec;
}

#endif
