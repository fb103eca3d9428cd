/** @file
 * A recording as text, in the formats of docs/recording.md. Each writer adds the number of calls to
 * @p count and leaves the last of the text in the stream's buffer. Without calls there is no text.
 */
#ifndef TS_RECORD_WRITERS_H
#define TS_RECORD_WRITERS_H

#include "client/record/recording.h"
#include "common/stream.h"

ts_must_check struct ts_error *ts_write_recorded_tree(struct ts_recording *recording,
						      struct ts_stream *stream, uint64_t *count);
ts_must_check struct ts_error *ts_write_first_calls(struct ts_recording *recording,
						    struct ts_stream *stream, uint64_t *count);

#endif
