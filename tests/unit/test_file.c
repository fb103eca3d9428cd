#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/file.h"
#include "tests/unit/unit.h"

static int file_holding(const char *contents)
{
	int fd = memfd_create("test", MFD_CLOEXEC);
	ck_assert_int_ge(fd, 0);
	ts_assert_ok(ts_write_all(fd, contents, strlen(contents), "the file"));
	ck_assert_int_eq(lseek(fd, 0, SEEK_SET), 0);
	return fd;
}

TS_TEST(a_read_is_short_only_at_the_end)
{
	ts_cleanup_close int fd = file_holding("0123456789");
	char bytes[8];
	size_t size;
	ts_assert_ok(ts_read_at(fd, bytes, sizeof(bytes), 7, "the file", &size));
	ts_assert_text(((struct ts_text){ bytes, size }), "789");
}

TS_TEST(read_all_stops_just_past_its_limit)
{
	ts_cleanup_close int fits = file_holding("0123"), too_long = file_holding("01234");
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	ts_buffer_string(&out, "before ");
	ts_assert_ok(ts_read_all(fits, 4, "the file", &out));
	ts_assert_text(ts_buffer_view(&out), "before 0123");
	ts_assert_error(ts_read_all(too_long, 4, "the file", &out), TS_ERROR_TOO_LARGE,
			"the file is longer than the limit of 4 bytes");
}

TS_TEST(a_full_disk_is_named)
{
	ts_cleanup_close int fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
	ts_assert_error(ts_write_all(fd, "x", 1, "out.txt"), TS_ERROR_NO_SPACE,
			"cannot write out.txt");
}

TS_TEST(folders_are_made_with_their_parents)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/a//b/c/", ts_unit_folder());
	ts_assert_ok(ts_make_folders(path, 0700));
	ts_assert_ok(ts_make_folders(path, 0700));
	struct stat status;
	ck_assert_int_eq(stat(path, &status), 0);
	ck_assert_uint_eq(status.st_mode & (S_IFMT | 0777), S_IFDIR | 0700);
}

TS_TEST(a_program_beside_this_one_is_found_first)
{
	ts_cleanup_free char *self = realpath("/proc/self/exe", NULL), *found = NULL;
	ts_assert_error(ts_find_installed(TS_LIBEXECDIR, "absent", &found), TS_ERROR_INTERNAL,
			"absent is not in");
	ts_assert_ok(ts_find_installed(TS_LIBEXECDIR, "unit-tests", &found));
	ck_assert_pstr_eq(found, self);
}
