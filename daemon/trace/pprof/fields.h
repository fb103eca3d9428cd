/** @file
 * Splits a pprof file into the fields of its one message. Each is a valid profile by itself, which
 * protobuf-c decodes. Decoded as a whole, a file could take a hundred times its size. */
#ifndef TS_PPROF_FIELDS_H
#define TS_PPROF_FIELDS_H

#include "daemon/trace/window.h"
#include "schema/pprof.pb-c.h"

enum {
	TS_PPROF_MAX_FIELD_SIZE = 1 << 20,
	TS_PPROF_MAX_MESSAGE_SIZE = 256 << 10, /* Of any field but a string. */
};

/** The numbers of schema/pprof.proto, where it matters which a field has before it is decoded. */
enum ts_pprof_number {
	TS_PPROF_SAMPLE = 2,
	TS_PPROF_MAPPING = 3,
	TS_PPROF_LOCATION = 4,
	TS_PPROF_STRING = 6,
};

struct ts_pprof_field {
	uint64_t number, offset;
	struct ts_text bytes; /* With its tag. Valid until the next field is read. */
};

/** The size of the field that begins with @p head, or 0 if none of a profile can begin so. */
uint64_t ts_pprof_field_size(struct ts_text head, uint64_t *number_ret);

/** Go from @p field, which is zeroed at first, to the next. If there is no whole one, its `offset`
 * says where the fields end. */
bool ts_pprof_next_field(struct ts_window *window, struct ts_pprof_field *field);

/** NULL if the field is damaged or too large. */
Ts__Pprof__Profile *ts_pprof_decode(struct ts_text bytes);

/** Accepts NULL. */
static inline void ts_pprof_free(Ts__Pprof__Profile *decoded)
{
	if (decoded)
		ts__pprof__profile__free_unpacked(decoded, NULL);
}
TS_DEFINE_CLEANUP(Ts__Pprof__Profile *, ts_pprof_free)

#endif
