/** @file
 * Whole reads and writes, folders, and the places of tracesym's own programs. Each @p name is what
 * an error calls the file. */
#ifndef TS_FILE_H
#define TS_FILE_H

#include <sys/types.h>

#include "common/buffer.h"

ts_must_check struct ts_error *ts_write_all(int fd, const void *bytes, size_t size,
					    const char *name);
ts_must_check struct ts_error *ts_write_at(int fd, const void *bytes, size_t size, uint64_t offset,
					   const char *name);
/** Read @p size bytes at @p offset. Fewer arrive only at the end of the file. It fails once the
 * calling thread's work is cancelled (cancel.h). */
ts_must_check struct ts_error *ts_read_at(int fd, void *bytes, size_t size, uint64_t offset,
					  const char *name, size_t *size_ret);
/** Append all that is left to read. More than @p limit bytes is an error. */
ts_must_check struct ts_error *ts_read_all(int fd, size_t limit, const char *name,
					   struct ts_buffer *out);

/** Create @p path and any missing parents. */
ts_must_check struct ts_error *ts_make_folders(const char *path, mode_t mode);

/** Find a file that tracesym installs in @p installed_folder (TS_BINDIR or TS_LIBEXECDIR). It is
 * looked for relative to the running program first, so that a build tree and a moved installation
 * use their own. The caller frees the path. */
ts_must_check struct ts_error *ts_find_installed(const char *installed_folder, const char *name,
						 char **ret);

#endif
