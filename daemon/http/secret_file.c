#include "daemon/http/secret_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"

enum {
	MAX_SIZE = 1 << 20
};

struct ts_error *ts_secret_file_read(const char *flag, const char *path, struct ts_buffer *text)
{
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return ts_error_errno(errno, "cannot open %s %s", flag, path);
	if (S_ISREG(status.st_mode) && (status.st_mode & S_IWOTH))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "every user can change %s %s; run chmod o-rw on it", flag,
				       path);
	if (S_ISREG(status.st_mode) && (status.st_mode & S_IROTH))
		ts_log("warning: every user can read %s %s; run chmod o-r on it", flag, path);
	/* With room to spare, since growing would leave a copy behind. */
	if (!ts_buffer_reserve(text, 3 * (size_t)MAX_SIZE))
		return &ts_enomem;
	return ts_read_all(fd, MAX_SIZE, path, text);
}

void ts_secret_file_wipe(struct ts_buffer *text)
{
	if (text->data)
		explicit_bzero(text->data, text->size);
	ts_buffer_deinit(text);
}
