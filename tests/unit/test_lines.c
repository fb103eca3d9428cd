#include <sys/mman.h>

#include "common/file.h"
#include "daemon/trace/lines.h"
#include "tests/unit/unit.h"

static const struct style {
	const char *mark, *line_end;
	size_t mark_size, line_end_size;
	/** "a" and U+1F600, which takes four bytes in every encoding. */
	const char *letter, *face;
	size_t letter_size;
} styles[] = {
	{ "", "\n", 0, 1, "a", "\xf0\x9f\x98\x80", 1 },
	{ "", "\r", 0, 1, "a", "\xf0\x9f\x98\x80", 1 },
	{ "\xef\xbb\xbf", "\r\n", 3, 2, "a", "\xf0\x9f\x98\x80", 1 },
	{ "\xff\xfe", "\r\0\n\0", 2, 4, "a\0", "\x3d\xd8\x00\xde", 2 },
	{ "\xff\xfe\0\0", "\r\0\0\0", 4, 4, "a\0\0\0", "\x00\xf6\x01\x00", 4 },
	{ "\xfe\xff", "\0\n", 2, 2, "\0a", "\xd8\x3d\xde\x00", 2 },
};

/* Enough for characters and line ends to lie across several of the reader's refills. */
enum {
	LINE_COUNT = 20000
};

TS_TEST_EACH(every_encoding_and_line_end_gives_the_same_lines, styles)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer file = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer expected = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer seen = { 0 };
	ts_buffer_append(&file, row->mark, row->mark_size);
	for (int line = 1; line <= LINE_COUNT; line++) {
		for (unsigned count = ts_random_below(30) + (line == LINE_COUNT); count; count--) {
			bool is_face = ts_random_below(2);
			ts_buffer_append(&file, is_face ? row->face : row->letter,
					 is_face ? 4 : row->letter_size);
			ts_buffer_string(&expected, is_face ? styles[0].face : "a");
		}
		ts_buffer_append(&file, row->line_end, line < LINE_COUNT ? row->line_end_size : 0);
		ts_buffer_char(&expected, '|');
	}
	ts_cleanup_close int fd = memfd_create("lines", MFD_CLOEXEC);
	ts_assert_ok(ts_write_all(fd, file.data, file.size, "the test's file"));

	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = fd };
	for (struct ts_text line; ts_lines_next(&lines, &line);) {
		ts_buffer_text(&seen, line);
		ts_buffer_char(&seen, '|');
	}
	ts_assert_ok(ts_lines_finish(&lines, NULL));
	ck_assert_uint_eq(lines.number, LINE_COUNT);
	ck_assert(ts_text_equal(ts_buffer_view(&seen), ts_buffer_view(&expected)));
}
