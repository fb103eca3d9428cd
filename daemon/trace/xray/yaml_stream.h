/** @file
 * Steps through a YAML document of a known shape, in constant memory. The first error sticks, and
 * makes every later step report the end, so a reader checks once, in ts_yaml_finish(). */
#ifndef TS_YAML_STREAM_H
#define TS_YAML_STREAM_H

#include <yaml.h>

#include "common/buffer.h"

struct ts_yaml {
	struct ts_error *error;
	bool is_malformed; /* The error is one of ts_yaml_fail(), at `line`. */
	char key[32];	   /* The latest, cut short if it is longer than any that we know. */

	const char *what;
	int fd;
	uint64_t offset;
	yaml_parser_t parser;
	yaml_event_t event; /* The next one to take. */
	uint64_t line;	    /* Of the last one that was taken. */
	bool must_advance;
};

/** Errors call the document @p what. The stream must not move. */
void ts_yaml_init(struct ts_yaml *yaml, int fd, const char *what);
ts_must_check struct ts_error *ts_yaml_finish(struct ts_yaml *yaml);
/** Fail at the current line, unless there is an error already. */
void ts_yaml_fail(struct ts_yaml *yaml, const char *format, ...) ts_printf(2, 3);

void ts_yaml_begin_mapping(struct ts_yaml *yaml);
/** Take the next key into `key`, or the mapping's end. */
bool ts_yaml_next_key(struct ts_yaml *yaml);
bool ts_yaml_key_is(const struct ts_yaml *yaml, const char *key);

/** False for an empty value, which stands for an empty list. */
bool ts_yaml_begin_list(struct ts_yaml *yaml);
/** Whether another item follows. If not, takes the list's end. */
bool ts_yaml_next_item(struct ts_yaml *yaml);

/** Valid until the next step. */
struct ts_text ts_yaml_text(struct ts_yaml *yaml);
/** Append a text, or the bytes of a `!!binary`. */
void ts_yaml_bytes(struct ts_yaml *yaml, struct ts_buffer *out);
/** Decimal, or hex after `0x`. */
uint64_t ts_yaml_number(struct ts_yaml *yaml, uint64_t max);
int32_t ts_yaml_int32(struct ts_yaml *yaml);
/** The position of the value in @p choices, which ends with NULL. */
size_t ts_yaml_choice(struct ts_yaml *yaml, const char *const *choices);

#endif
