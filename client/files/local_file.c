#include "client/files/local_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <time.h>
#include <zlib.h>

#include "client/console.h"
#include "client/path.h"
#include "common/file.h"

enum {
	BLOCK_BYTES = 128 << 10
};

static struct ts_error *open_error(const char *path)
{
	bool absent = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG;
	struct ts_error *err = ts_error_errno(errno, "cannot open %s", path);
	if (err != &ts_enomem)
		err->code = absent ? TS_ERROR_NOT_FOUND : TS_ERROR_BAD_BINARY;
	return err;
}

/* Takes @p fd over on success. */
static struct ts_error *adopt(int *fd, const char *name, struct ts_local_file *ret)
{
	struct ts_local_file file = { 0 };
	clock_gettime(CLOCK_REALTIME, &file.opened_at);
	if (fstat(*fd, &file.status) < 0)
		return open_error(name);
	if (!(file.name = strdup(name)))
		return &ts_enomem;
	file.fd = ts_steal_fd(fd);
	*ret = file;
	return NULL;
}

static struct ts_error *check_regular(const char *path, const struct stat *status)
{
	if (S_ISREG(status->st_mode))
		return NULL;
	return ts_error_format(TS_ERROR_NOT_ELF, "%s is %s; give a regular file", path,
			       S_ISDIR(status->st_mode) ? "a folder" : "a pipe, socket or device");
}

struct ts_error *ts_local_file_open(const char *path, struct ts_local_file *ret)
{
	struct ts_error *err;
	/* Look first, since merely opening a device can set it going. */
	struct stat status;
	if (stat(path, &status) < 0)
		return open_error(path);
	if ((err = check_regular(path, &status)))
		return err;
	ts_cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return open_error(path);
	if (!(err = adopt(&fd, path, ret)) && (err = check_regular(path, &ret->status)))
		ts_local_file_close(ret);
	return err;
}

static struct ts_error *copy_stream(int from, const char *name, int to, const char *copy_name)
{
	struct ts_error *err;
	ts_cleanup_free char *block = malloc(BLOCK_BYTES);
	if (!block)
		return &ts_enomem;
	for (ssize_t count; (count = read(from, block, BLOCK_BYTES));) {
		if (count > 0 && (err = ts_write_all(to, block, count, copy_name)))
			return err;
		if (count < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ .fd = from, .events = POLLIN }, 1, -1);
		else if (count < 0 && errno != EINTR)
			return ts_error_errno(errno, "cannot read %s", name);
	}
	return NULL;
}

struct ts_error *ts_local_file_copy(int from, const char *name, struct ts_text head,
				    struct ts_local_file *ret)
{
	struct ts_error *err;
	const char *folder = ts_temporary_folder();
	ts_cleanup_close int fd = ts_create_temporary_file(folder);
	if (fd < 0)
		return ts_error_errno(errno, "cannot copy %s into %s (set TMPDIR)", name, folder);
	if ((err = ts_write_all(fd, head.data, head.size, folder)) ||
	    (from >= 0 && (err = copy_stream(from, name, fd, folder))) ||
	    (err = adopt(&fd, name, ret)))
		return err;
	ret->is_copy = true;
	return NULL;
}

struct ts_error *ts_local_file_open_with(const char *path, ts_pipe_copier *copy,
					 struct ts_local_file *ret)
{
	if (strcmp(path, "-") == 0)
		return copy(STDIN_FILENO, "standard input", TS_TEXT(""), ret);
	struct stat status;
	if (stat(path, &status) < 0 || !S_ISFIFO(status.st_mode))
		return ts_local_file_open(path, ret);
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? open_error(path) : copy(fd, path, TS_TEXT(""), ret);
}

struct ts_error *ts_local_file_open_input(const char *path, struct ts_local_file *ret)
{
	return ts_local_file_open_with(path, ts_local_file_copy, ret);
}

void ts_local_file_close(struct ts_local_file *file)
{
	if (file->name && !file->is_stored)
		close(file->fd);
	free(file->name);
	file->name = NULL;
}

struct ts_error *ts_local_file_check_unchanged(const struct ts_local_file *file)
{
	struct stat now;
	if (fstat(file->fd, &now) == 0 && now.st_size == file->status.st_size &&
	    now.st_mtim.tv_sec == file->status.st_mtim.tv_sec &&
	    now.st_mtim.tv_nsec == file->status.st_mtim.tv_nsec)
		return NULL;
	return ts_error_format(TS_ERROR_MISMATCH,
			       "%s changed while it was read; try again once it is written",
			       file->name);
}

struct ts_error *ts_local_file_feed(const struct ts_local_file *file,
				    void (*consume)(void *state, const void *bytes, size_t size),
				    void *state)
{
	struct ts_error *err = NULL;
	ts_cleanup_free char *block = malloc(BLOCK_BYTES);
	if (!block)
		return &ts_enomem;
	ts_progress_begin("reading", file->name);
	size_t size = BLOCK_BYTES;
	for (uint64_t offset = 0; size == BLOCK_BYTES; offset += size) {
		if ((err = ts_read_at(file->fd, block, BLOCK_BYTES, offset, file->name, &size)))
			break;
		consume(state, block, size);
		ts_progress_update(offset, file->status.st_size);
	}
	ts_progress_end();
	return err ? err : ts_local_file_check_unchanged(file);
}

static void update_digest(void *hasher, const void *bytes, size_t size)
{
	ts_hasher_update(hasher, bytes, size);
}

struct ts_error *ts_local_file_digest(const struct ts_local_file *file, struct ts_digest *ret)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	struct ts_error *err = ts_local_file_feed(file, update_digest, &hasher);
	if (!err)
		*ret = ts_hasher_finish(&hasher);
	return err;
}

static void update_crc32(void *state, const void *bytes, size_t size)
{
	uint32_t *sum = state;
	*sum = crc32_z(*sum, bytes, size);
}

struct ts_error *ts_local_file_crc32(const struct ts_local_file *file, uint32_t *ret)
{
	*ret = 0;
	return ts_local_file_feed(file, update_crc32, ret);
}
