/** @file
 * Unit tests on Check. A test registers itself, in a suite named after its file: the tests of
 * test_text.c run with `CK_RUN_SUITE=text ./unit-tests`. Each runs in a process of its own. */
#ifndef TS_UNIT_H
#define TS_UNIT_H

#include <check.h>

#include "common/error.h"
#include "common/text.h"

void ts_unit_register(const TTest *test, int runs);

#define TS_REGISTER_TEST(name, runs, call)                                                         \
	static void name##_run(int run __attribute__((unused)))                                    \
	{                                                                                          \
		call;                                                                              \
	}                                                                                          \
	__attribute__((constructor)) static void name##_register(void)                             \
	{                                                                                          \
		static const TTest test = { #name, name##_run, __FILE__, __LINE__ };               \
		ts_unit_register(&test, runs);                                                     \
	}

/** Begin a test; its body follows in braces. */
#define TS_TEST(name)                                                                              \
	static void name(void);                                                                    \
	TS_REGISTER_TEST(name, 1, name())                                                          \
	static void name(void)

/** Begin a test that runs once for each element of the array @p rows, with `row` pointing at it. */
#define TS_TEST_EACH(name, rows)                                                                   \
	static void name(const __typeof__((rows)[0]) *row);                                        \
	TS_REGISTER_TEST(name, TS_ARRAY_SIZE(rows), name(&(rows)[run]))                            \
	static void name(const __typeof__((rows)[0]) *row)

/** Begin a test whose body runs @p rounds times, drawing its input from ts_random(). */
#define TS_PROPERTY(name, rounds)                                                                  \
	static void name(void);                                                                    \
	TS_REGISTER_TEST(name, 1, for (int i = 0; i < (rounds); i++) name())                       \
	static void name(void)

/** The same numbers in every run of a test, unless $TRACESYM_TEST_SEED picks others. */
uint64_t ts_random(void);
/** From 0 to @p limit - 1. */
uint64_t ts_random_below(uint64_t limit);
/** A number of a random width, so that small values and boundaries come up. */
uint64_t ts_random_magnitude(void);

/** An empty folder, the same throughout one test and removed after the run. */
const char *ts_unit_folder(void);

#define ts_assert_ok(call)                                                                         \
	do {                                                                                       \
		ts_cleanup_error struct ts_error *err_ = (call);                                   \
		ck_assert_msg(!err_, "%s: %s", #call, err_ ? err_->message : "");                  \
	} while (0)

/** Assert that @p call fails with @p expected_code and a message that contains @p words. */
#define ts_assert_error(call, expected_code, words)                                                \
	do {                                                                                       \
		ts_cleanup_error struct ts_error *err_ = (call);                                   \
		ck_assert_msg(err_, "%s succeeded", #call);                                        \
		ck_assert_msg(err_->code == (expected_code) && strstr(err_->message, words),       \
			      "%s: %s: %s", #call, ts_error_code_name(err_->code), err_->message); \
	} while (0)

/** Assert that a `struct ts_text` equals a C string. */
#define ts_assert_text(text, expected)                                                             \
	do {                                                                                       \
		struct ts_text text_ = (text);                                                     \
		const char *expected_ = (expected);                                                \
		ck_assert_msg(ts_text_equal(text_, ts_text_of(expected_)),                         \
			      "%s is '%.*s', not '%s'", #text, TS_TEXT_ARGS(text_), expected_);    \
	} while (0)

#endif
