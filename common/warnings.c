#include "common/warnings.h"

#include <stdarg.h>
#include <stdio.h>

enum {
	MAX_WARNING_SIZE = 1024
};

void ts_warnings_deinit(struct ts_warnings *warnings)
{
	ts_string_set_deinit(&warnings->sentences);
}

void ts_warn(struct ts_warnings *warnings, const char *format, ...)
{
	char sentence[MAX_WARNING_SIZE] = "further warnings are left out";
	if (ts_warnings_count(warnings) < TS_MAX_WARNINGS - 1) {
		va_list arguments;
		va_start(arguments, format);
		vsnprintf(sentence, sizeof(sentence), format, arguments);
		va_end(arguments);
	}
	__attribute__((unused)) uint32_t number =
		ts_string_set_add(&warnings->sentences, ts_text_of(sentence));
}

void ts_warnings_merge(struct ts_warnings *warnings, const char *context,
		       const struct ts_warnings *other)
{
	for (size_t i = 0; i < ts_warnings_count(other); i++)
		ts_warn(warnings, "%s%s%s", context ? context : "", context ? ": " : "",
			ts_warnings_get(other, i));
}

void ts_json_string_set(struct ts_json *json, const char *key, const struct ts_string_set *set)
{
	ts_json_begin_array(json, key);
	for (size_t i = 0; i < ts_string_set_size(set); i++)
		ts_json_text(json, NULL, ts_string_set_get(set, i));
	ts_json_end_array(json);
}

void ts_warnings_write_json(const struct ts_warnings *warnings, struct ts_json *json)
{
	ts_json_string_set(json, "warnings", &warnings->sentences);
}
