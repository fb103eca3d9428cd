/** @file
 * Remembers the digests of local files between runs, by device, inode, size and times, in one
 * table of fixed size in the user's cache folder. Any number of processes may share it. It is only
 * a shortcut: whatever goes wrong, the file counts as not remembered. */
#ifndef TS_DIGEST_MEMO_H
#define TS_DIGEST_MEMO_H

#include "client/files/local_file.h"

/** On a file system whose times can miss a change, this reads the file every time. */
bool ts_digest_memo_find(const struct ts_local_file *file, struct ts_digest *ret);
/** Whether it is likely to be found. This reads nothing of the file. */
bool ts_digest_memo_may_have(const struct ts_local_file *file);
/** @p digest is that of the bytes read since this thread last failed to find @p file. */
void ts_digest_memo_add(const struct ts_local_file *file, const struct ts_digest *digest);

#endif
