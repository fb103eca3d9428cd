/** @file
 * Small conveniences over jansson, for documents that are known to be small. */
#ifndef TS_JSON_TREE_H
#define TS_JSON_TREE_H

#include <jansson.h>

#include "common/cleanup.h"

#define ts_cleanup_json ts_cleanup(json_decrefp)

/** NULL if @p object is NULL or has no such string. */
static inline const char *ts_json_member(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

#endif
