/** @file
 * A build is what one caller has uploaded with one set of labels. A file of data stays for as long
 * as an upload holds it. */
#ifndef TS_BUILDS_H
#define TS_BUILDS_H

#include "daemon/store/catalog.h"

/** The builds of one space that have labels. A text that is NULL or empty is no condition. */
struct ts_build_choice {
	const char *space, *owner;
	const char *labels; /* A build must have all of these. */
	bool is_exact;	    /* And no others. */
};

/** Remove their uploads, and the files that no other upload holds. Adds to @p report. */
ts_must_check struct ts_error *ts_builds_remove(struct ts_store *store,
						const struct ts_build_choice *choice,
						struct ts_removal_report *report);
/** Add their number to @p count. The retention of those that lose the exemption starts anew. */
ts_must_check struct ts_error *ts_builds_exempt(struct ts_store *store,
						const struct ts_build_choice *choice,
						bool is_exempt, uint64_t *count);

#endif
