/** @file
 * Whether a stored file still has the bytes that its name promises. Hashing takes about as long as
 * indexing, so a file that was hashed lately, and not written to since, is taken on trust. */
#ifndef TS_SOUNDNESS_H
#define TS_SOUNDNESS_H

#include <pthread.h>

#include "common/digest.h"

enum {
	TS_SOUND_FILES = 1024
};

struct ts_soundness {
	pthread_mutex_t lock;
	struct ts_sound_file {
		struct ts_digest digest;
		uint64_t inode;
		int64_t modified_at, hashed_at;
	} files[TS_SOUND_FILES];
};

/** Say that the file was written just now, and that this is its digest. */
void ts_soundness_note_new(struct ts_soundness *soundness, int fd, const struct ts_digest *digest);
/** Have the next check hash the file. */
void ts_soundness_distrust(struct ts_soundness *soundness, const struct ts_digest *digest);
ts_must_check struct ts_error *ts_soundness_check(struct ts_soundness *soundness, int fd,
						  const struct ts_digest *digest, bool *sound_ret);

/** Hash the whole of @p fd, and write the bytes to @p copy_fd unless that is negative. Bytes that
 * the disk cannot read are TS_ERROR_DAMAGED. */
ts_must_check struct ts_error *ts_digest_stored_file(int fd, const char *name, int copy_fd,
						     struct ts_digest *ret);

#endif
