/** @file
 * Digests a file while it is being written. Hashing costs as much as receiving and writing do
 * together, so a large file is hashed by a second thread, which reads behind the writer. */
#ifndef TS_DIGESTER_H
#define TS_DIGESTER_H

#include <pthread.h>

#include "common/digest.h"

struct ts_digester {
	int fd;
	struct ts_hasher hasher;
	uint64_t hashed;
	struct ts_error *error;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock;
	pthread_cond_t grown;
	uint64_t written;
	bool ended;
};

/** @p fd is borrowed until the digester is finished or deinitialized. It must not move. */
void ts_digester_init(struct ts_digester *digester, int fd);
void ts_digester_deinit(struct ts_digester *digester);

/** Say that these bytes have been appended to the file. */
void ts_digester_note(struct ts_digester *digester, const void *bytes, size_t size);
ts_must_check struct ts_error *ts_digester_finish(struct ts_digester *digester,
						  struct ts_digest *ret);

#endif
