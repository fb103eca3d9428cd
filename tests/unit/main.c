#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "tests/unit/unit.h"

enum {
	TIMEOUT_SECONDS = 60,
	OPEN_FOLDERS = 16
};

static SRunner *runner;
static uint64_t random_state;
static char scratch[] = "/tmp/tracesym-unit-XXXXXX";

/* "tests/unit/test_text.c" gives "text". Check keeps the pointer, so the name is never freed. */
static const char *suite_name(const char *file)
{
	struct ts_text name = ts_text_base_name(ts_text_of(file));
	if (ts_text_starts_with(name, TS_TEXT("test_")))
		name = ts_text_skip(name, strlen("test_"));
	return strndup(name.data, name.size - strlen(".c"));
}

/* The constructors of one file run one after another, so a new file name starts a new suite. */
void ts_unit_register(const TTest *test, int runs)
{
	static const char *file;
	static TCase *tests;
	if (!runner)
		runner = srunner_create(NULL);
	if (!file || strcmp(file, test->file) != 0) {
		file = test->file;
		const char *name = suite_name(file);
		Suite *suite = suite_create(name);
		tests = tcase_create(name);
		tcase_set_timeout(tests, TIMEOUT_SECONDS);
		suite_add_tcase(suite, tests);
		srunner_add_suite(runner, suite);
	}
	tcase_add_loop_test(tests, test, 0, runs);
}

/* SplitMix64. */
uint64_t ts_random(void)
{
	uint64_t value = random_state += UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

uint64_t ts_random_below(uint64_t limit)
{
	return ts_random() % limit;
}

uint64_t ts_random_magnitude(void)
{
	uint64_t bits = ts_random_below(4) ? ts_random() : UINT64_MAX;
	return (bits >> ts_random_below(64)) + ts_random_below(2);
}

const char *ts_unit_folder(void)
{
	static char folder[PATH_MAX];
	if (!*folder) {
		snprintf(folder, sizeof(folder), "%s/XXXXXX", scratch);
		ck_assert_ptr_nonnull(mkdtemp(folder));
	}
	return folder;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

int main(void)
{
	const char *seed = getenv("TRACESYM_TEST_SEED");
	if (seed && !ts_parse_decimal(ts_text_of(seed), &random_state)) {
		fprintf(stderr, "TRACESYM_TEST_SEED is '%s'; give a decimal number\n", seed);
		return EXIT_FAILURE;
	}
	if (!mkdtemp(scratch)) {
		perror(scratch);
		return EXIT_FAILURE;
	}
	srunner_run_all(runner, CK_ENV);
	nftw(scratch, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
	int failed = srunner_ntests_failed(runner), passed = srunner_ntests_run(runner) - failed;
	printf("%d passed, %d failed\n", passed, failed);
	return passed && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
