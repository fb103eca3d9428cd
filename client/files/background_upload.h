/** @file
 * Has a file stored and indexed by a process that outlives this one. */
#ifndef TS_BACKGROUND_UPLOAD_H
#define TS_BACKGROUND_UPLOAD_H

#include "client/client.h"

/** The process waits a moment first. Once another file has the path of @p file, it gives up, and
 * takes back what it has sent. Nothing is said of its failures. */
void ts_upload_in_background(struct ts_client *client, const struct ts_local_file *file);

#endif
