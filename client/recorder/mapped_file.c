#include "client/recorder/mapped_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/cleanup.h"

bool ts_find_mapping(uintptr_t address, struct ts_mapped_file *file)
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
			    address >= file->mapping.start && address < file->mapping.end)
				return true;
			rest = ts_text_skip(rest, line.size + 1);
		}
		memmove(file->lines, rest.data, rest.size);
		kept = rest.size;
	}
	return false;
}

static char *put_hex(char *out, uintptr_t number)
{
	if (number >> 4)
		out = put_hex(out, number >> 4);
	*out = "0123456789abcdef"[number & 0xf];
	return out + 1;
}

/* Reading the list for each of many libraries would take time that grows with their square. */
static bool ask_for_file(uintptr_t start, uintptr_t end, struct ts_mapped_file *file)
{
	char link[64] = "/proc/self/map_files/";
	char *dash = put_hex(link + strlen(link), start);
	*dash = '-';
	put_hex(dash + 1, end);
	ssize_t size = readlink(link, file->lines, PATH_MAX);
	struct stat status;
	if (size <= 0)
		return false;
	file->lines[size] = '\0';
	/* Code that has moved to huge pages is in a file that has no name. */
	if (stat(file->lines, &status) < 0)
		return false;
	file->mapping = (struct ts_maps_line){ .start = start,
					       .end = end,
					       .path = { file->lines, size },
					       .inode = status.st_ino,
					       .device_major = major(status.st_dev),
					       .device_minor = minor(status.st_dev) };
	return true;
}

bool ts_find_mapped_file(uintptr_t address, uintptr_t start, uintptr_t end,
			 struct ts_mapped_file *file)
{
	return (ask_for_file(start, end, file) || ts_find_mapping(address, file)) &&
	       ts_text_starts_with(file->mapping.path, TS_TEXT("/"));
}
