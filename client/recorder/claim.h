/** @file
 * Room for a block in a recording that any number of processes write to. */
#ifndef TS_RECORDER_CLAIM_H
#define TS_RECORDER_CLAIM_H

#include <stddef.h>

#include "client/recorder/format.h"

/** A zeroed block of at least @p size bytes. NULL if the recording has stopped, as it does when
 * there is no room. It takes no lock, but may change errno. */
void *ts_claim_block(struct ts_recording_header *shared, enum ts_block_type type, size_t size);

#endif
