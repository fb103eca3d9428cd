/** @file
 * Cores and minidumps hold a process's secrets, so only their extracts (common/dump/extract.h) are
 * ever sent. Every trace passes one of these two functions. */
#ifndef TS_CLIENT_DUMPS_H
#define TS_CLIENT_DUMPS_H

#include "client/files/companion_paths.h"
#include "client/files/local_file.h"

/** If @p file is a dump, compressed or not, replace it by its extract, under the same name. A file
 * that may be one, but cannot be unpacked, is an error. */
ts_must_check struct ts_error *ts_replace_dump(struct ts_local_file *file);
/** As ts_local_file_copy() and then ts_replace_dump(), but a dump is not written to disk. */
ts_must_check struct ts_error *ts_copy_trace(int from, const char *name, struct ts_text head,
					     struct ts_local_file *ret);

/** Whether what begins with @p head is a dump or an extract, or is packed and so may hold one. */
bool ts_may_be_dump(struct ts_text head);
/** Refuse a file that is neither a dump nor text, compressed or not. Beside crashes lie heap dumps,
 * databases and pieces of cores, which must not be sent only to be refused. */
ts_must_check struct ts_error *ts_check_dump_or_text(const struct ts_local_file *file);
bool ts_is_extract(const struct ts_local_file *file);

/** Add the places of the library @p name, which has no folder, as in a dump of Crashpad's.
 * @p program is the path of the program that loaded it. @p sysroot may be NULL. */
void ts_guess_library(const char *name, const char *program, const char *sysroot,
		      struct ts_path_list *list);

#endif
