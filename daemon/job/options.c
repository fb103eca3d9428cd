#include "daemon/job/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "common/hash.h"

enum {
	MAX_OPTIONS = 50000,
	MAX_NAME_SIZE = 64
};

void ts_options_deinit(struct ts_options *options)
{
	ts_vector_for_each (option, &options->all)
		free(option->name);
	ts_option_vector_deinit(&options->all);
	ts_buffer_deinit(&options->known);
	ts_error_destroy(options->error);
}

void ts_options_fail(struct ts_options *options, struct ts_error *err)
{
	if (options->error)
		ts_error_destroy(err);
	else
		options->error = err;
}

static struct ts_error *append_option(struct ts_option_vector *all, struct ts_text name,
				      struct ts_text value)
{
	if (all->size == MAX_OPTIONS)
		return ts_error_format(TS_ERROR_TOO_LARGE, "the request has more than %d options",
				       MAX_OPTIONS);
	struct ts_option option = { 0 };
	if (!ts_option_vector_reserve(all, 1) ||
	    asprintf(&option.name, "%.*s=%.*s", TS_TEXT_ARGS(name), TS_TEXT_ARGS(value)) < 0)
		return &ts_enomem;
	if (strlen(option.name) != name.size + 1 + value.size) {
		free(option.name);
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"the option %.*s holds a NUL byte; send a file as a file part",
			TS_TEXT_EXCERPT(name));
	}
	option.name[name.size] = '\0';
	option.value = option.name + name.size + 1;
	for (char *dash = option.name; (dash = strchr(dash, '-'));)
		*dash = '_';
	all->data[all->size++] = option;
	return NULL;
}

void ts_options_add(struct ts_options *options, struct ts_text name, struct ts_text value)
{
	if (!options->error)
		options->error = append_option(&options->all, name, value);
}

static void add_scalar(struct ts_options *options, const char *name, const json_t *value)
{
	char number[48];
	const char *text = json_string_value(value);
	if (json_is_integer(value))
		snprintf(number, sizeof(number), "%" JSON_INTEGER_FORMAT,
			 json_integer_value(value));
	else if (json_is_real(value))
		snprintf(number, sizeof(number), "%.9f", json_real_value(value));
	if (json_is_number(value))
		text = number;
	else if (json_is_boolean(value))
		text = json_is_true(value) ? "true" : "false";
	if (text)
		ts_options_add(options, ts_text_of(name), ts_text_of(text));
	else if (!json_is_null(value))
		ts_options_refuse(
			options, "%.60s is nested too deeply; give a string, a number or a boolean",
			name);
}

void ts_options_add_json(struct ts_options *options, const char *name, const json_t *value)
{
	size_t i;
	const char *key;
	const json_t *item;
	if (json_is_array(value)) {
		json_array_foreach (value, i, item)
			add_scalar(options, name, item);
	} else if (json_is_object(value)) {
		json_object_foreach ((json_t *)value, key, item) {
			char joined[MAX_NAME_SIZE];
			snprintf(joined, sizeof(joined), "%s_%s", name, key);
			add_scalar(options, joined, item);
		}
	} else {
		add_scalar(options, name, value);
	}
}

const char *ts_options_next(struct ts_options *options, const char *name, size_t *position)
{
	if (!*position)
		ts_buffer_append(&options->known, name, strlen(name) + 1);
	while (*position < options->all.size) {
		struct ts_option *option = &options->all.data[(*position)++];
		if (strcmp(option->name, name) == 0) {
			option->asked_for = true;
			return option->value;
		}
	}
	return NULL;
}

const char *ts_options_string(struct ts_options *options, const char *name, const char *fallback)
{
	size_t position = 0;
	const char *value = ts_options_next(options, name, &position);
	for (const char *other; value && (other = ts_options_next(options, name, &position));)
		if (strcmp(other, value) != 0)
			ts_options_refuse(options, "%s has two values; give one", name);
	return value ? value : fallback;
}

void ts_options_reject(struct ts_options *options, const char *name, const char *value,
		       const char *expected)
{
	ts_options_refuse(options, "%s cannot be '%.60s'; give %s", name, value,
			  expected ? expected : "another value");
}

bool ts_options_bool(struct ts_options *options, const char *name, bool fallback)
{
	const char *value = ts_options_string(options, name, NULL);
	if (!value)
		return fallback;
	if (!*value || strcasecmp(value, "true") == 0 || strcmp(value, "1") == 0)
		return true;
	if (strcasecmp(value, "false") != 0 && strcmp(value, "0") != 0)
		ts_options_reject(options, name, value, "true or false");
	return false;
}

int64_t ts_options_integer(struct ts_options *options, const char *name, int64_t fallback,
			   int64_t min, int64_t max)
{
	const char *value = ts_options_string(options, name, NULL);
	if (!value)
		return fallback;
	uint64_t magnitude;
	bool negative = *value == '-';
	if (ts_parse_decimal(ts_text_of(value + negative), &magnitude) && magnitude <= INT64_MAX) {
		int64_t number = negative ? -(int64_t)magnitude : (int64_t)magnitude;
		if (number >= min && number <= max)
			return number;
	}
	char expected[80] = "a whole number";
	if (min > INT64_MIN)
		snprintf(expected, sizeof(expected), "a whole number from %" PRId64 " to %" PRId64,
			 min, max);
	ts_options_reject(options, name, value, expected);
	return fallback;
}

int64_t ts_options_duration(struct ts_options *options, const char *name, int64_t fallback)
{
	const char *value = ts_options_string(options, name, NULL);
	if (value && !ts_parse_duration(ts_text_of(value), &fallback))
		ts_options_reject(options, name, value,
				  "seconds, or a time such as 250us, 20ms or 5m");
	return fallback;
}

size_t ts_options_choice(struct ts_options *options, const char *name, const char *const *choices,
			 size_t fallback)
{
	const char *value = ts_options_string(options, name, NULL);
	if (!value)
		return fallback;
	for (size_t i = 0; choices[i]; i++)
		if (strcmp(choices[i], value) == 0)
			return i;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer expected = { 0 };
	for (size_t i = 0; choices[i]; i++)
		ts_buffer_format(&expected, "%s%s",
				 !i		  ? ""
				 : choices[i + 1] ? ", "
						  : " or ",
				 choices[i]);
	ts_options_reject(options, name, value, ts_buffer_c_string(&expected));
	return fallback;
}

bool ts_options_address(struct ts_options *options, const char *name, uint64_t *ret)
{
	const char *value = ts_options_string(options, name, NULL);
	if (!value)
		return false;
	/* Bare digits could be a JSON number, which is decimal, or hex from a memory map. */
	*ret = 0;
	bool negative = *value == '-';
	if (strcmp(value, "0") != 0 && (strncasecmp(value + negative, "0x", 2) != 0 ||
					!ts_parse_hex(ts_text_of(value + negative), ret)))
		ts_options_reject(options, name, value, "a string of hex digits after 0x");
	*ret = negative ? -*ret : *ret;
	return true;
}

bool ts_options_id(struct ts_options *options, const char *name, struct ts_id *ret)
{
	const char *value = ts_options_string(options, name, NULL);
	if (value)
		ts_options_fail(options,
				ts_error_prefix(ts_id_parse(ts_text_of(value), ret), "%s", name));
	return value;
}

/* A job may have asked for an option more than once. */
static struct ts_error *refuse_unknown(struct ts_text known, const char *name)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set seen = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer list = { 0 };
	for (size_t count = 0; known.size; known = ts_text_skip(known, strlen(known.data) + 1))
		if (ts_string_set_add(&seen, ts_text_of(known.data)) == count)
			ts_buffer_format(&list, "%s%s",
					 count++ ? ", " : "choose from: ", known.data);
	return ts_error_format(
		TS_ERROR_BAD_OPTION, "'%.60s' is no option here; %.*s", name,
		TS_TEXT_ARGS(list.size ? ts_buffer_view(&list) : TS_TEXT("there are none")));
}

struct ts_error *ts_options_finish(struct ts_options *options)
{
	if (options->error)
		return ts_steal(options->error);
	ts_vector_for_each (option, &options->all)
		if (!option->asked_for)
			return refuse_unknown(ts_buffer_view(&options->known), option->name);
	return NULL;
}
