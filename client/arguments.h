/** @file
 * Command lines, read by tables of flags. The same tables give the help text and the options of the
 * daemon's jobs. All strings are borrowed, from argv or from the tables. */
#ifndef TS_ARGUMENTS_H
#define TS_ARGUMENTS_H

#include "common/buffer.h"
#include "common/vector.h"

enum ts_flag_trait {
	/** Its setting goes to the daemon: `--exclude-symbol` as the option `exclude_symbol`. */
	TS_FLAG_JOB = 1 << 0,
	/** Each use adds a value. Otherwise the last one wins. */
	TS_FLAG_REPEATS = 1 << 1,
	/** Its choices are only for the help. The daemon may know more, and refuses the rest. */
	TS_FLAG_OPEN = 1 << 2,
};

/* For the rows of a table. */
#define TS_JOB .traits = TS_FLAG_JOB
#define TS_JOB_LIST .traits = (TS_FLAG_JOB | TS_FLAG_REPEATS)

/** A table ends with a row that has no name. */
struct ts_flag {
	const char *name;
	char letter;
	/** What the help calls its value; NULL if it takes none. "a|b" allows just those words, in
	 * either case. With `implies` too, the value may be left out. */
	const char *value;
	const char *help; /* NULL leaves it out of the help. */
	unsigned traits;
	const char *sets;    /* The setting that it gives, if not its own name. */
	const char *implies; /* The value of that setting, if none is given and not "true". */
};

enum {
	TS_MAX_FLAG_TABLES = 8
};

/** Places that are not needed stay NULL. */
typedef const struct ts_flag *ts_flag_tables[TS_MAX_FLAG_TABLES];

struct ts_setting {
	const char *name;
	const char *value;
	unsigned traits;
};

TS_DEFINE_VECTOR(ts_setting_vector, struct ts_setting)

/** A zeroed one is empty. */
struct ts_arguments {
	struct ts_setting_vector settings;
	char **operands;
	size_t operand_count;
	/* For a drop-in whose original does. Elsewhere a new flag would change what they mean. */
	bool allows_abbreviations;
	/** Set before parsing: all from the first operand on is another program's. */
	bool ends_at_operand;
};

void ts_arguments_deinit(struct ts_arguments *arguments);

/** Read @p argv, which is changed, by the @p tables. Wrong usage is TS_ERROR_BAD_OPTION. */
ts_must_check struct ts_error *ts_arguments_parse(struct ts_arguments *arguments, int argc,
						  char **argv, const ts_flag_tables tables);
/** Give a setting as a flag with those @p traits would. */
ts_must_check struct ts_error *ts_arguments_set(struct ts_arguments *arguments, const char *name,
						const char *value, unsigned traits);
/** Give an option of the job, unless it is given. */
ts_must_check struct ts_error *ts_arguments_set_default(struct ts_arguments *arguments,
							const char *name, const char *value);

/** "--FLAG takes EXPECTED, not 'VALUE'". */
ts_must_check __attribute__((returns_nonnull)) struct ts_error *
ts_bad_flag_value(const char *flag, const char *expected, const char *value);

/** The setting's value, or @p fallback. */
const char *ts_arguments_get(const struct ts_arguments *arguments, const char *name,
			     const char *fallback);
bool ts_arguments_is(const struct ts_arguments *arguments, const char *name, const char *value);
/** The next value of a repeated setting, or NULL. @p position starts at 0. */
const char *ts_arguments_next(const struct ts_arguments *arguments, const char *name,
			      size_t *position);

/** Append the job's options to the query of @p target. */
void ts_arguments_append_query(const struct ts_arguments *arguments, struct ts_buffer *target);

/** Whether @p word is a flag whose value is the next word. */
bool ts_flags_await_value(const ts_flag_tables tables, const char *word);
/** Append a line of help for each flag. */
void ts_flags_append_help(const ts_flag_tables tables, struct ts_buffer *out);

#endif
