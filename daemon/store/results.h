/** @file
 * Finished answers of jobs. The store does not look inside them. */
#ifndef TS_RESULTS_H
#define TS_RESULTS_H

#include "common/buffer.h"
#include "common/digest.h"
#include "common/vector.h"
#include "daemon/store/store.h"

enum {
	TS_MAX_RESULT_SIZE = 4 << 20
};

/** Store a result soon, off the caller's path. It goes when one of the index @p generations does.
 */
void ts_results_add(struct ts_store *store, const struct ts_digest *key,
		    const struct ts_u64_vector *generations, struct ts_text result);

/** Fill the empty @p result. It stays empty if none is stored, or if that one is damaged. */
ts_must_check struct ts_error *ts_results_find(struct ts_store *store, const struct ts_digest *key,
					       struct ts_buffer *result);

#endif
