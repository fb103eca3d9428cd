/** @file
 * Takes a binary into the catalog, in two steps between which its keys may be restricted. */
#ifndef TS_INTAKE_H
#define TS_INTAKE_H

#include "daemon/resolve/resolver.h"

/** Set the first three members, and zero the rest. */
struct ts_intake {
	struct ts_resolver *resolver;
	struct ts_spool *spool;
	const struct ts_upload *upload;

	struct ts_file *known; /* If the space can read these bytes already. */
	struct ts_file_info *info;
	struct ts_string_set keys;
};

void ts_intake_deinit(struct ts_intake *intake);

/** Fill in the rest, or refuse a file that is not what the upload expects. */
ts_must_check struct ts_error *ts_intake_inspect(struct ts_intake *intake);
/** Fails like ts_resolver_add(). */
ts_must_check struct ts_error *ts_intake_store(const struct ts_intake *intake);

#endif
