#include "client/path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pwd.h>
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

static const char *home_folder(void)
{
	const char *home = ts_path_from_environment("HOME");
	if (home)
		return home;
	const struct passwd *user = getpwuid(geteuid());
	return user ? user->pw_dir : NULL;
}

struct ts_error *ts_cache_folder(char **ret)
{
	const char *cache = ts_path_from_environment("XDG_CACHE_HOME");
	const char *base = cache ? cache : home_folder();
	if (!base)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "this user has no home folder to keep a cache in; set "
				       "XDG_CACHE_HOME to an absolute path");
	char *folder = ts_path_format("%s%s/tracesym", base, cache ? "" : "/.cache");
	if (!folder)
		return &ts_enomem;
	*ret = folder;
	return NULL;
}
