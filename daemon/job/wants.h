/** @file
 * The companions that a binary wants, as JSON. */
#ifndef TS_WANTS_H
#define TS_WANTS_H

#include "daemon/resolve/plan.h"

static inline void ts_write_wants(struct ts_json *json, const char *key,
				  const struct ts_want_vector *wants)
{
	ts_json_begin_array(json, key);
	ts_vector_for_each (want, wants) {
		ts_json_begin_object(json, NULL);
		ts_json_string(json, "role", want->role);
		ts_json_string(json, "name", want->name);
		ts_json_string(json, "id", want->id);
		if (want->crc32)
			ts_json_string(json, "crc32", want->crc32);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}

#endif
