#include "client/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

char *ts_path_format(const char *format, ...)
{
	char *path;
	va_list arguments;
	va_start(arguments, format);
	int size = vasprintf(&path, format, arguments);
	va_end(arguments);
	return size < 0 ? NULL : path;
}

char *ts_path_folder(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? strndup(path, slash == path ? 1 : slash - path) : strdup(".");
}

const char *ts_path_base(const char *path)
{
	return ts_text_base_name(ts_text_of(path)).data;
}

char *ts_path_in_root(const char *root, const char *path)
{
	ts_cleanup_close int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd < 0)
		return NULL;
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	ts_cleanup_close int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	if (fd < 0 && errno != ENOSYS && errno != EPERM)
		return NULL;
	char *resolved = fd < 0 ? NULL : realpath(ts_path_of_fd(fd).text, NULL);
	return resolved ? resolved : ts_path_format("%s/%s", root, path + strspn(path, "/"));
}

struct ts_fd_path ts_path_of_fd(int fd)
{
	struct ts_fd_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%u", (unsigned)fd);
	return path;
}

const char *ts_path_from_environment(const char *variable)
{
	const char *value = getenv(variable);
	return value && value[0] == '/' ? value : NULL;
}

const char *ts_temporary_folder(void)
{
	const char *folder = ts_path_from_environment("TMPDIR");
	return folder ? folder : "/tmp";
}

int ts_create_temporary_file(const char *folder)
{
	ts_cleanup_free char *path = ts_path_format("%s/tracesym-XXXXXX", folder);
	int fd = path ? mkostemp(path, O_CLOEXEC) : -1;
	if (fd >= 0)
		unlink(path);
	return fd;
}
