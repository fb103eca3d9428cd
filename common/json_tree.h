/** @file
 * JSON as jansson's trees, which take up to a hundred times the memory of their text. Parse and
 * print them through these functions: jansson's own are not safe when memory runs out. */
#ifndef TS_JSON_TREE_H
#define TS_JSON_TREE_H

#include <jansson.h>

#include "common/buffer.h"
#include "common/error.h"

#define ts_cleanup_json ts_cleanup(json_decrefp)

/** Is told now and then how many bytes a parse has allocated. An error ends the parse. */
struct ts_json_meter {
	struct ts_error *(*charge)(void *context, uint64_t bytes);
	void *context;
};

/** Parse an object or an array without duplicate keys. An error is about memory. Bad text sets
 * @p ret to NULL, and @p fault_ret says why. That and @p meter may be NULL. */
ts_must_check struct ts_error *ts_json_parse(struct ts_text text, const struct ts_json_meter *meter,
					     json_error_t *fault_ret, json_t **ret);

/** The same for a daemon's reply, whose strings may hold zero bytes. NULL after any fault. */
json_t *ts_json_parse_reply(struct ts_text text);

/** Append @p value with jansson's @p flags, and return all of @p out. NULL: out of memory. */
const char *ts_json_dump(const json_t *value, size_t flags, struct ts_buffer *out);

/** NULL if @p object is NULL or has no such string. */
static inline const char *ts_json_member(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

#endif
