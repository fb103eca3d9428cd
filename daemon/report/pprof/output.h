/** @file
 * Writes a pprof file field by field, in gzip. Functions and strings are written once each. The
 * first error sticks, so a writer adds freely and checks `err` when it suits it. */
#ifndef TS_PPROF_OUTPUT_H
#define TS_PPROF_OUTPUT_H

#define ZLIB_CONST
#include <zlib.h>

#include "daemon/report/report.h"
#include "daemon/trace/pprof/tables.h"

struct ts_pprof_output {
	struct ts_error *err;

	struct ts_stream *out;
	const struct ts_pprof_tables *base;
	z_stream gzip;
	struct ts_buffer pending; /* Not yet compressed. */
	struct ts_string_set strings, functions;
	struct ts_u64_vector function_ids;
};

/** @p base has the tables of the profile whose fields will be copied, or is NULL. @p output must be
 * zeroed, and is to be deinitialized in any case. */
void ts_pprof_output_begin(struct ts_pprof_output *output, struct ts_stream *out,
			   const struct ts_pprof_tables *base);
void ts_pprof_output_deinit(struct ts_pprof_output *output);
ts_must_check struct ts_error *ts_pprof_output_finish(struct ts_pprof_output *output);

/** Write the fields that are set in @p fields. */
void ts_pprof_put(struct ts_pprof_output *output, const Ts__Pprof__Profile *fields);
void ts_pprof_copy(struct ts_pprof_output *output, struct ts_text field);
/** Write @p location with @p frames, innermost first, in place of its lines. */
void ts_pprof_put_location(struct ts_pprof_output *output, Ts__Pprof__Location location,
			   const struct ts_frame *frames, size_t count);
/** Its position among the strings. */
int64_t ts_pprof_add_string(struct ts_pprof_output *output, struct ts_text text);

/** Write one @p message of the repeated field @p name. */
#define ts_pprof_put_one(output, name, message)                                                    \
	({                                                                                         \
		__typeof__(message) one_ = (message);                                              \
		Ts__Pprof__Profile fields_ = TS__PPROF__PROFILE__INIT;                             \
		fields_.n_##name = 1;                                                              \
		fields_.name = &one_;                                                              \
		ts_pprof_put(output, &fields_);                                                    \
	})

#endif
