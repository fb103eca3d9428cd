/** @file
 * The system calls that the indexer may make. Any other fails with ENOSYS, on which the C library
 * falls back to an older call; one made through another architecture's table ends the process. */
#ifndef TS_SANDBOX_FILTER_H
#define TS_SANDBOX_FILTER_H

#include <seccomp.h>

#include "common/cleanup.h"

/** Build the filter of this process for an SCMP_ARCH_ value. Returns 0 or an errno; the caller
 * destroys @p ret either way. */
int ts_filter_create(uint32_t architecture, scmp_filter_ctx *ret);

static inline void ts_filter_destroyp(scmp_filter_ctx *filter)
{
	if (*filter)
		seccomp_release(*filter);
}

#endif
