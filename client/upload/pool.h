/** @file
 * Works through an upload's files on several connections at once. The files of one group are
 * taken in their order by one thread, so that no outcome depends on a race. */
#ifndef TS_UPLOAD_POOL_H
#define TS_UPLOAD_POOL_H

#include "client/upload/file_list.h"
#include "common/parallel.h"

/** @p client is the thread's own, and has no output. */
typedef struct ts_error *ts_upload_step(struct ts_client *client, const struct ts_file_list *list,
					struct ts_upload_item *item);

/** Take @p step for each item that has no failure. An error about the file becomes its failure;
 * any other stops the work and is returned. */
ts_must_check struct ts_error *ts_upload_pool_run(const struct ts_client *client, size_t size,
						  struct ts_file_list *list, ts_upload_step *step);

#endif
