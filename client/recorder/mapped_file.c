#include "client/recorder/mapped_file.h"

#include <fcntl.h>

#include "common/cleanup.h"

/* Two hex numbers around @p separator. */
static bool parse_pair(struct ts_text word, char separator, uint64_t *first, uint64_t *second)
{
	const char *middle = word.size ? memchr(word.data, separator, word.size) : NULL;
	return middle && ts_parse_hex((struct ts_text){ word.data, middle - word.data }, first) &&
	       ts_parse_hex(ts_text_skip(word, middle - word.data + 1), second);
}

static struct ts_text without_suffix(struct ts_text text, struct ts_text suffix)
{
	if (text.size > suffix.size &&
	    ts_text_equal(ts_text_skip(text, text.size - suffix.size), suffix))
		text.size -= suffix.size;
	return text;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
static bool parse_line(struct ts_text line, uintptr_t address, struct ts_mapped_file *file)
{
	uint64_t start, end;
	if (!parse_pair(ts_text_next_word(&line), '-', &start, &end) || address < start ||
	    address >= end)
		return false;
	ts_text_next_word(&line);
	ts_text_next_word(&line);
	if (!parse_pair(ts_text_next_word(&line), ':', &file->device_major, &file->device_minor) ||
	    !ts_parse_decimal(ts_text_next_word(&line), &file->inode))
		return false;
	file->path = without_suffix(ts_text_trim(line), TS_TEXT(" (deleted)"));
	return ts_text_starts_with(file->path, TS_TEXT("/"));
}

bool ts_find_mapped_file(uintptr_t address, struct ts_mapped_file *file)
{
	/* /proc/self/maps is empty once the first thread has ended. */
	ts_cleanup_close int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	size_t kept = 0;
	while (fd >= 0) {
		ssize_t count = read(fd, file->lines + kept, sizeof(file->lines) - kept);
		if (count <= 0)
			break;
		struct ts_text rest = { file->lines, kept + count };
		for (const char *end; (end = memchr(rest.data, '\n', rest.size));) {
			struct ts_text line = { rest.data, end - rest.data };
			if (parse_line(line, address, file))
				return true;
			rest = ts_text_skip(rest, line.size + 1);
		}
		memmove(file->lines, rest.data, rest.size);
		kept = rest.size;
	}
	return false;
}
