/** @file
 * The distinct warnings of one job, in order. A zeroed list is empty. */
#ifndef TS_WARNINGS_H
#define TS_WARNINGS_H

#include "common/hash.h"
#include "common/json_writer.h"

/** The last of a full list says that more were left out. */
enum {
	TS_MAX_WARNINGS = 100
};

struct ts_warnings {
	struct ts_string_set sentences;
};

void ts_warnings_deinit(struct ts_warnings *warnings);
/** A warning for which there is no memory is lost. */
void ts_warn(struct ts_warnings *warnings, const char *format, ...) ts_printf(2, 3);
/** Add all of @p other, each after "CONTEXT: " unless @p context is NULL. */
void ts_warnings_merge(struct ts_warnings *warnings, const char *context,
		       const struct ts_warnings *other);

static inline size_t ts_warnings_count(const struct ts_warnings *warnings)
{
	return ts_string_set_size(&warnings->sentences);
}

static inline const char *ts_warnings_get(const struct ts_warnings *warnings, size_t number)
{
	return ts_string_set_get(&warnings->sentences, number).data;
}

void ts_json_string_set(struct ts_json *json, const char *key, const struct ts_string_set *set);
/** Write the member `warnings`. */
void ts_warnings_write_json(const struct ts_warnings *warnings, struct ts_json *json);

#endif
