/** @file
 * Works through an upload's files on several connections at once. The files of one family are
 * taken in their order by one thread, so that no outcome depends on a race. */
#ifndef TS_UPLOAD_CREW_H
#define TS_UPLOAD_CREW_H

#include "client/upload/survey.h"

enum {
	TS_MAX_CREW_SIZE = 32
};

/** @p client is the thread's own, and has no output. */
typedef struct ts_error *ts_upload_step(struct ts_client *client, const struct ts_survey *survey,
					struct ts_upload_item *item);

/** Take @p step for each item that has no failure. An error about the file becomes its failure;
 * any other stops the work and is returned. */
ts_must_check struct ts_error *ts_crew_run(const struct ts_client *client, size_t size,
					   struct ts_survey *survey, ts_upload_step *step);

#endif
