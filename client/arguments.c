#include "client/arguments.h"

#include <ctype.h>
#include <getopt.h>

#include "client/http/exchange.h"
#include "common/scan.h"

enum {
	MAX_FLAGS = 64,
	/* getopt_long() reports a flag without a letter as this plus its number. */
	FIRST_LONG_CODE = 256,
	HELP_COLUMN = 32,
};

struct getopt_tables {
	const struct ts_flag *flags[MAX_FLAGS];
	struct option options[MAX_FLAGS + 1];
	char letters[2 * MAX_FLAGS + 3];
	int count;
};

void ts_arguments_deinit(struct ts_arguments *arguments)
{
	ts_setting_vector_deinit(&arguments->settings);
}

struct ts_error *ts_arguments_set(struct ts_arguments *arguments, const char *name,
				  const char *value, unsigned traits)
{
	ts_vector_for_each (setting, &arguments->settings) {
		if (!(traits & TS_FLAG_REPEATS) && strcmp(setting->name, name) == 0) {
			setting->value = value;
			return NULL;
		}
	}
	struct ts_setting setting = { name, value, traits };
	return ts_setting_vector_append(&arguments->settings, setting) ? NULL : &ts_enomem;
}

struct ts_error *ts_arguments_set_default(struct ts_arguments *arguments, const char *name,
					  const char *value)
{
	return ts_arguments_set(arguments, name, ts_arguments_get(arguments, name, value),
				TS_FLAG_JOB);
}

static bool needs_value(const struct ts_flag *flag)
{
	return flag->value && !flag->implies;
}

static void add_flag(struct getopt_tables *tables, const struct ts_flag *flag)
{
	if (tables->count == MAX_FLAGS)
		abort(); /* A mistake in the tables, which any run of the command shows. */
	int takes = needs_value(flag) ? required_argument
		    : flag->value     ? optional_argument
				      : no_argument;
	int code = flag->letter ? flag->letter : FIRST_LONG_CODE + tables->count;
	tables->options[tables->count] = (struct option){ flag->name, takes, NULL, code };
	tables->flags[tables->count++] = flag;
	char *end = strchr(tables->letters, '\0');
	end[0] = flag->letter;
	if (flag->letter && needs_value(flag))
		end[1] = ':';
}

static const struct ts_flag *flag_with_code(const struct getopt_tables *tables, int code)
{
	for (int i = 0; i < tables->count; i++)
		if (tables->options[i].val == code)
			return tables->flags[i];
	return NULL;
}

struct ts_error *ts_bad_flag_value(const char *flag, const char *expected, const char *value)
{
	return ts_error_format(TS_ERROR_BAD_OPTION, "--%s takes %s, not '%s'", flag, expected,
			       value);
}

/* Also puts @p value in lower case, as the daemon spells the choices. */
static struct ts_error *check_choice(const struct ts_flag *flag, char *value)
{
	for (struct ts_text choices = ts_text_of(flag->value); choices.size;) {
		if (ts_text_is_word(ts_scan_field(&choices, '|'), value)) {
			for (; *value; value++)
				*value = (char)tolower((unsigned char)*value);
			return NULL;
		}
	}
	return flag->traits & TS_FLAG_OPEN ? NULL
					   : ts_bad_flag_value(flag->name, flag->value, value);
}

static struct ts_error *apply(struct ts_arguments *arguments, const struct ts_flag *flag,
			      char *value)
{
	struct ts_error *err;
	if (value && strchr(flag->value, '|') && (err = check_choice(flag, value)))
		return err;
	const char *implied = flag->implies ? flag->implies : "true";
	return ts_arguments_set(arguments, flag->sets ? flag->sets : flag->name,
				value ? value : implied, flag->traits);
}

static struct ts_error *misuse(const struct getopt_tables *tables, const char *word)
{
	const struct ts_flag *flag = flag_with_code(tables, optopt);
	if (flag && needs_value(flag))
		return ts_error_format(TS_ERROR_BAD_OPTION, "--%s needs a value (%s)", flag->name,
				       flag->value);
	if (flag)
		return ts_error_format(TS_ERROR_BAD_OPTION, "--%s takes no value", flag->name);
	if (optopt)
		return ts_error_format(TS_ERROR_BAD_OPTION, "unknown option '-%c'", optopt);
	size_t meanings = 0;
	for (int i = 0; i < tables->count; i++)
		meanings += strncmp(tables->flags[i]->name, word + 2, strcspn(word + 2, "=")) == 0;
	return ts_error_format(TS_ERROR_BAD_OPTION, "%s option '%s'",
			       meanings > 1 ? "ambiguous" : "unknown", word);
}

/* For the long flag that getopt has just read. */
static struct ts_error *refuse_abbreviation(const struct ts_flag *flag, char **argv)
{
	const char *word = argv[optind - (optarg == argv[optind - 1] ? 2 : 1)];
	int size = (int)strcspn(word, "=");
	if (strlen(flag->name) + strlen("--") == (size_t)size)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION, "unknown option '%.*s'; did you mean --%s?",
			       size, word, flag->name);
}

struct ts_error *ts_arguments_parse(struct ts_arguments *arguments, int argc, char **argv,
				    const ts_flag_tables tables)
{
	struct getopt_tables known = { .letters = ":" }; /* The colon keeps getopt quiet. */
	if (arguments->ends_at_operand)
		memcpy(known.letters, "+:", sizeof("+:"));
	for (size_t i = 0; i < TS_MAX_FLAG_TABLES && tables[i]; i++)
		for (const struct ts_flag *flag = tables[i]; flag->name; flag++)
			add_flag(&known, flag);
	optind = 0;
	for (int code, found = -1;
	     (code = getopt_long(argc, argv, known.letters, known.options, &found)) >= 0;
	     found = -1) {
		const struct ts_flag *flag = flag_with_code(&known, code);
		struct ts_error *err = flag ? NULL : misuse(&known, argv[optind - 1]);
		if (flag && found >= 0 && !arguments->allows_abbreviations)
			err = refuse_abbreviation(known.flags[found], argv);
		if (err || (err = apply(arguments, flag, optarg)))
			return err;
	}
	arguments->operands = argv + optind;
	arguments->operand_count = argc - optind;
	return NULL;
}

const char *ts_arguments_next(const struct ts_arguments *arguments, const char *name,
			      size_t *position)
{
	while (*position < arguments->settings.size) {
		const struct ts_setting *setting = &arguments->settings.data[(*position)++];
		if (strcmp(setting->name, name) == 0)
			return setting->value;
	}
	return NULL;
}

const char *ts_arguments_get(const struct ts_arguments *arguments, const char *name,
			     const char *fallback)
{
	const char *value = ts_arguments_next(arguments, name, &(size_t){ 0 });
	return value ? value : fallback;
}

bool ts_arguments_is(const struct ts_arguments *arguments, const char *name, const char *value)
{
	const char *given = ts_arguments_get(arguments, name, NULL);
	return given && strcmp(given, value) == 0;
}

void ts_arguments_append_query(const struct ts_arguments *arguments, struct ts_buffer *target)
{
	ts_vector_for_each (setting, &arguments->settings) {
		if (!(setting->traits & TS_FLAG_JOB))
			continue;
		size_t name = target->size + 1;
		ts_query_add(target, setting->name, setting->value);
		for (; name < target->size && target->data[name] != '='; name++)
			if (target->data[name] == '-')
				target->data[name] = '_';
	}
}

bool ts_flags_await_value(const ts_flag_tables tables, const char *word)
{
	if (word[0] != '-' || !word[1])
		return false;
	for (size_t i = 0; i < TS_MAX_FLAG_TABLES && tables[i]; i++)
		for (const struct ts_flag *flag = tables[i]; flag->name; flag++)
			if (word[1] == '-' ? strcmp(word + 2, flag->name) == 0
					   : word[strlen(word) - 1] == flag->letter)
				return needs_value(flag);
	return false;
}

static void append_flag_help(const struct ts_flag *flag, struct ts_buffer *out)
{
	size_t start = out->size;
	if (flag->letter)
		ts_buffer_format(out, "  -%c, --%s", flag->letter, flag->name);
	else
		ts_buffer_format(out, "      --%s", flag->name);
	if (flag->value)
		ts_buffer_format(out, flag->implies ? "[=%s]" : " %s", flag->value);
	if (out->size - start + 2 > HELP_COLUMN) {
		ts_buffer_char(out, '\n');
		start = out->size;
	}
	ts_buffer_repeat(out, ' ', HELP_COLUMN - (out->size - start));
	ts_buffer_format(out, "%s%s\n", flag->help,
			 flag->traits & TS_FLAG_REPEATS ? " (repeatable)" : "");
}

void ts_flags_append_help(const ts_flag_tables tables, struct ts_buffer *out)
{
	for (size_t i = 0; i < TS_MAX_FLAG_TABLES && tables[i]; i++)
		for (const struct ts_flag *flag = tables[i]; flag->name; flag++)
			if (flag->help)
				append_flag_help(flag, out);
}
