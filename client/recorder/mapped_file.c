#include "client/recorder/mapped_file.h"

#include <fcntl.h>

#include "common/cleanup.h"

static bool maps_a_file_at(const struct ts_maps_line *line, uintptr_t address)
{
	return address >= line->start && address < line->end &&
	       ts_text_starts_with(line->path, TS_TEXT("/"));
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
			if (ts_maps_line_parse(line, &file->mapping) &&
			    maps_a_file_at(&file->mapping, address))
				return true;
			rest = ts_text_skip(rest, line.size + 1);
		}
		memmove(file->lines, rest.data, rest.size);
		kept = rest.size;
	}
	return false;
}
