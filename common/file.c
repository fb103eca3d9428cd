#include "common/file.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/cancel.h"

enum {
	READ_SIZE = 64 << 10
};

struct ts_error *ts_write_all(int fd, const void *bytes, size_t size, const char *name)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = write(fd, (const char *)bytes + done, size - done);
		if (count >= 0)
			done += count;
		else if (errno != EINTR)
			return ts_error_errno(errno, "cannot write %s", name);
	}
	return NULL;
}

struct ts_error *ts_write_at(int fd, const void *bytes, size_t size, uint64_t offset,
			     const char *name)
{
	for (size_t done = 0; done < size;) {
		ssize_t count =
			pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
		if (count >= 0)
			done += count;
		else if (errno != EINTR)
			return ts_error_errno(errno, "cannot write %s", name);
	}
	return NULL;
}

struct ts_error *ts_read_at(int fd, void *bytes, size_t size, uint64_t offset, const char *name,
			    size_t *size_ret)
{
	struct ts_error *err = ts_cancel_check();
	if (err)
		return err;
	size_t done = 0;
	while (done < size) {
		ssize_t count =
			pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
		if (count == 0)
			break;
		if (count > 0)
			done += count;
		else if (errno != EINTR)
			return ts_error_errno(errno, "cannot read %s", name);
	}
	*size_ret = done;
	return NULL;
}

struct ts_error *ts_read_all(int fd, size_t limit, const char *name, struct ts_buffer *out)
{
	for (size_t start = out->size; out->size - start <= limit;) {
		if (!ts_buffer_reserve(out, READ_SIZE))
			return &ts_enomem;
		ssize_t count = read(fd, out->data + out->size, READ_SIZE);
		if (count == 0)
			return NULL;
		if (count > 0)
			out->size += count;
		else if (errno != EINTR)
			return ts_error_errno(errno, "cannot read %s", name);
	}
	return ts_error_format(TS_ERROR_TOO_LARGE, "%s is longer than the limit of %zu bytes", name,
			       limit);
}

struct ts_error *ts_make_folders(const char *path, mode_t mode)
{
	ts_cleanup_free char *partial = strdup(path);
	if (!partial)
		return &ts_enomem;
	for (char *end = partial; *end;) {
		end = strchrnul(end + 1, '/');
		char separator = *end;
		*end = '\0';
		if (mkdir(partial, mode) < 0 && errno != EEXIST)
			return ts_error_errno(errno, "cannot create the folder %s", partial);
		*end = separator;
	}
	return NULL;
}

/* Append the way from the folder @p from to @p to, such as "/../libexec/tracesym". */
static void append_way(struct ts_buffer *path, const char *from, const char *to)
{
	size_t shared = 0;
	for (size_t i = 0; from[i] && from[i] == to[i]; i++)
		if (from[i] == '/')
			shared = i;
	for (const char *c = from + shared; *c; c++)
		if (*c == '/')
			ts_buffer_string(path, "/..");
	ts_buffer_string(path, to + shared);
}

struct ts_error *ts_find_installed(const char *installed_folder, const char *name, char **ret)
{
	enum {
		BESIDE_SELF,
		SELF_IN_BINDIR,
		SELF_IN_LIBEXECDIR,
		AS_CONFIGURED
	};
	ts_cleanup_free char *self = realpath("/proc/self/exe", NULL);
	for (int place = self ? BESIDE_SELF : AS_CONFIGURED; place <= AS_CONFIGURED; place++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer path = { 0 };
		if (place == AS_CONFIGURED)
			ts_buffer_string(&path, installed_folder);
		else
			ts_buffer_append(&path, self, strrchr(self, '/') - self);
		if (place == SELF_IN_BINDIR)
			append_way(&path, TS_BINDIR, installed_folder);
		else if (place == SELF_IN_LIBEXECDIR)
			append_way(&path, TS_LIBEXECDIR, installed_folder);
		ts_buffer_format(&path, "/%s", name);
		if (!ts_buffer_c_string(&path))
			return &ts_enomem;
		if (access(path.data, F_OK) == 0) {
			*ret = ts_steal(path.data);
			return NULL;
		}
	}
	return ts_error_format(TS_ERROR_INTERNAL, "%s is not in %s; install tracesym again", name,
			       installed_folder);
}
