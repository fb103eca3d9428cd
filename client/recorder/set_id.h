/** @file
 * Programs that get other rights than their caller's: set-uid, set-gid or with capabilities. The
 * loader preloads nothing into them, and under a tracer they would not get those rights. Nothing
 * here allocates, so it is safe between vfork() and exec. */
#ifndef TS_RECORDER_SET_ID_H
#define TS_RECORDER_SET_ID_H

#include <limits.h>
#include <sys/types.h>

#include "client/recorder/format.h"

/** The file that execvp() would run for @p name. False if there is none. */
bool ts_find_on_path(const char *name, char ret[PATH_MAX]);

/** Whether the file at @p path is such a program for a process with those real ids. */
bool ts_is_set_id(const char *path, uid_t uid, gid_t gid);

/** Have `record` say that the program @p name was run, and is missing from the trace. */
void ts_note_set_id(struct ts_recording_header *shared, const char *name);

#endif
