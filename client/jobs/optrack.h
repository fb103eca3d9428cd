/** @file
 * Unpacks the daemon's archive of OpTrack files into a folder. The files take their places only
 * when all are whole. The server is not trusted: it can only name files `optrack_PID_TID`. */
#ifndef TS_OPTRACK_H
#define TS_OPTRACK_H

#include "client/client.h"

/** Run @p job, whose output is such an archive. A missing @p folder is created. */
ts_must_check struct ts_error *ts_optrack_unpack(struct ts_client *client, const char *folder,
						 struct ts_error *(*job)(struct ts_client *client));

#endif
