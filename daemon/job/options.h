/** @file
 * A request's options, whether they came from the query, multipart fields or JSON members.
 *
 * A job asks for each option that it knows, and then calls ts_options_finish(). That reports the
 * first bad value, or an option that nobody asked for. A zeroed list is empty. */
#ifndef TS_OPTIONS_H
#define TS_OPTIONS_H

#include "common/buffer.h"
#include "common/digest.h"
#include "common/json_tree.h"
#include "common/vector.h"

struct ts_option {
	char *name, *value;
	bool asked_for;
};
TS_DEFINE_VECTOR(ts_option_vector, struct ts_option)

struct ts_options {
	struct ts_option_vector all;
	struct ts_buffer known; /* The names that were asked for, for the error about another. */
	struct ts_error *error;
};

void ts_options_deinit(struct ts_options *options);

/** A `-` in @p name stands for `_`. */
void ts_options_add(struct ts_options *options, struct ts_text name, struct ts_text value);
/** Add a JSON member. An array repeats the option, and an object's members become NAME_MEMBER. */
void ts_options_add_json(struct ts_options *options, const char *name, const json_t *value);

/** Each value of a repeatable option in turn, and then NULL. Start with @p position at 0. */
const char *ts_options_next(struct ts_options *options, const char *name, size_t *position);

/* Each returns @p fallback for an option that is absent or bad. Strings belong to the list. */
const char *ts_options_string(struct ts_options *options, const char *name, const char *fallback);
bool ts_options_bool(struct ts_options *options, const char *name, bool fallback);
int64_t ts_options_integer(struct ts_options *options, const char *name, int64_t fallback,
			   int64_t min, int64_t max);
/** In nanoseconds. */
int64_t ts_options_duration(struct ts_options *options, const char *name, int64_t fallback);
/** The position of the value in @p choices, which ends with NULL. */
size_t ts_options_choice(struct ts_options *options, const char *name, const char *const *choices,
			 size_t fallback);

/* These say whether the option is there. */
bool ts_options_address(struct ts_options *options, const char *name, uint64_t *ret);
bool ts_options_id(struct ts_options *options, const char *name, struct ts_id *ret);

/** Record a fault that the job found in its options. Accepts NULL. */
void ts_options_fail(struct ts_options *options, struct ts_error *err);
/** The same with TS_ERROR_BAD_OPTION and a formatted message. */
#define ts_options_refuse(options, ...)                                                            \
	ts_options_fail(options, ts_error_format(TS_ERROR_BAD_OPTION, __VA_ARGS__))
/** The same with "NAME cannot be 'VALUE'; give EXPECTED". */
void ts_options_reject(struct ts_options *options, const char *name, const char *value,
		       const char *expected);
ts_must_check struct ts_error *ts_options_finish(struct ts_options *options);

#endif
