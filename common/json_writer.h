/** @file
 * Writes JSON into a buffer as it goes, so that an array of any length needs no tree in memory.
 * Each call takes the member's @p key, a plain literal, or NULL inside an array and at the top. */
#ifndef TS_JSON_WRITER_H
#define TS_JSON_WRITER_H

#include "common/buffer.h"

struct ts_json {
	struct ts_buffer *out;
	bool after_value;
};

/** Append @p text as a JSON string. Each byte that is not UTF-8 becomes U+FFFD. */
void ts_json_quote(struct ts_buffer *out, struct ts_text text);
/** The same without the quotes. */
void ts_json_escape(struct ts_buffer *out, struct ts_text text);

/** Begin a value that the caller appends to `out` itself. Always inlined, since a key's length is
 * then known and its copy is no call. */
__attribute__((always_inline)) static inline void ts_json_key(struct ts_json *json, const char *key)
{
	if (json->after_value)
		ts_buffer_char(json->out, ',');
	json->after_value = true;
	if (key) {
		ts_buffer_char(json->out, '"');
		ts_buffer_string(json->out, key);
		ts_buffer_string(json->out, "\":");
	}
}

static inline void ts_json_begin_object(struct ts_json *json, const char *key)
{
	ts_json_key(json, key);
	ts_buffer_char(json->out, '{');
	json->after_value = false;
}

static inline void ts_json_end_object(struct ts_json *json)
{
	ts_buffer_char(json->out, '}');
	json->after_value = true;
}

static inline void ts_json_begin_array(struct ts_json *json, const char *key)
{
	ts_json_key(json, key);
	ts_buffer_char(json->out, '[');
	json->after_value = false;
}

static inline void ts_json_end_array(struct ts_json *json)
{
	ts_buffer_char(json->out, ']');
	json->after_value = true;
}

static inline void ts_json_text(struct ts_json *json, const char *key, struct ts_text value)
{
	ts_json_key(json, key);
	ts_json_quote(json->out, value);
}

/** A NULL @p value is `null`. */
static inline void ts_json_string(struct ts_json *json, const char *key, const char *value)
{
	ts_json_key(json, key);
	if (value)
		ts_json_quote(json->out, ts_text_of(value));
	else
		ts_buffer_string(json->out, "null");
}

static inline void ts_json_number(struct ts_json *json, const char *key, uint64_t value)
{
	ts_json_key(json, key);
	ts_buffer_decimal(json->out, value);
}

static inline void ts_json_bool(struct ts_json *json, const char *key, bool value)
{
	ts_json_key(json, key);
	ts_buffer_string(json->out, value ? "true" : "false");
}

/** An address, as a `0x` string: it does not fit a double. */
static inline void ts_json_hex(struct ts_json *json, const char *key, uint64_t value)
{
	ts_json_key(json, key);
	ts_buffer_char(json->out, '"');
	ts_buffer_hex(json->out, value);
	ts_buffer_char(json->out, '"');
}

#endif
