#include "client/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/path.h"
#include "common/clock.h"

enum {
	DEFAULT_PIPE_BYTES = 64 << 10,
	WIDE_PIPE_BYTES = 1 << 20,
};

static struct ts_error *write_error(const struct ts_output *output)
{
	return ts_error_errno(errno, "cannot write %s", output->name);
}

static bool is_stdout(const struct stat *file)
{
	struct stat status;
	return fstat(STDOUT_FILENO, &status) == 0 && ts_same_file(file, &status);
}

/* The file has no name until the commit, so that a killed run leaves nothing behind. */
static struct ts_error *create_temporary(struct ts_output *output, const struct stat *old)
{
	output->target = old ? realpath(output->name, NULL) : strdup(output->name);
	if (!output->target)
		return write_error(output);
	ts_cleanup_free char *folder = ts_path_folder(output->target);
	if (!folder)
		return &ts_enomem;
	output->temporary = ts_path_format("%s/.tracesym-%d-%" PRIx64, folder, (int)getpid(),
					   (uint64_t)ts_now());
	if (!output->temporary)
		return &ts_enomem;
	bool can_link = access("/proc/self/fd", X_OK) == 0;
	output->fd = can_link ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
	if (output->fd < 0) {
		output->fd = open(output->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
		output->temporary_exists = output->fd >= 0;
	}
	if (output->fd < 0)
		return write_error(output);
	if (old)
		fchmod(output->fd, old->st_mode & 0777); /* Some file systems have no modes. */
	return NULL;
}

struct ts_error *ts_output_init(struct ts_output *output, const char *path)
{
	*output = (struct ts_output){ .fd = STDOUT_FILENO, .name = "the output" };
	if (!path || strcmp(path, "-") == 0)
		return NULL;
	output->name = path;
	struct stat old;
	if (stat(path, &old) < 0)
		return errno == ENOENT ? create_temporary(output, NULL) : write_error(output);
	if (is_stdout(&old))
		return NULL;
	if (S_ISREG(old.st_mode))
		return create_temporary(output, &old);
	output->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	return output->fd < 0 ? write_error(output) : NULL;
}

void ts_output_deinit(struct ts_output *output)
{
	if (output->fd > STDERR_FILENO)
		close(output->fd);
	if (output->temporary_exists)
		unlink(output->temporary);
	free(output->temporary);
	free(output->target);
}

struct ts_error *ts_output_write(struct ts_output *output, struct ts_text bytes)
{
	if (bytes.size > DEFAULT_PIPE_BYTES && !output->pipe_widened) {
		/* Fewer switches to the reader. It fails harmlessly on anything but a pipe. */
		fcntl(output->fd, F_SETPIPE_SZ, WIDE_PIPE_BYTES);
		output->pipe_widened = true;
	}
	while (bytes.size) {
		ssize_t count = write(output->fd, bytes.data, bytes.size);
		if (count >= 0) {
			bytes = ts_text_skip(bytes, count);
		} else if (errno == EAGAIN) {
			/* Whoever shares the descriptor has made it non-blocking. */
			poll(&(struct pollfd){ .fd = output->fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			output->reader_gone = errno == EPIPE;
			return write_error(output);
		}
	}
	return NULL;
}

struct ts_error *ts_output_drain(struct ts_output *output, struct ts_buffer *buffer)
{
	struct ts_text bytes = ts_buffer_view(buffer);
	buffer->size = 0;
	return buffer->failed ? &ts_enomem : ts_output_write(output, bytes);
}

struct ts_error *ts_output_commit(struct ts_output *output)
{
	if (!output->target)
		return NULL;
	if (!output->temporary_exists) {
		if (linkat(AT_FDCWD, ts_path_of_fd(output->fd).text, AT_FDCWD, output->temporary,
			   AT_SYMLINK_FOLLOW) < 0)
			return write_error(output);
		output->temporary_exists = true;
	}
	if (close(ts_steal_fd(&output->fd)) < 0 || rename(output->temporary, output->target) < 0)
		return write_error(output);
	output->temporary_exists = false;
	return NULL;
}

static struct ts_error *write_reply(void *context, struct ts_text bytes)
{
	struct ts_output *output = context;
	return (output->filter ? output->filter : ts_output_write)(output, bytes);
}

/* A filter may write to stderr too. */
static bool may_pause(const struct ts_output *output)
{
	struct stat status;
	return output->filter || fstat(output->fd, &status) < 0 || !S_ISREG(status.st_mode);
}

struct ts_error *ts_output_add_reply(struct ts_output *output, struct ts_text bytes)
{
	if (!output->backlog && !may_pause(output))
		return write_reply(output, bytes);
	struct ts_error *err =
		output->backlog ? NULL : ts_backlog_create(write_reply, output, &output->backlog);
	if (err || ts_backlog_add(output->backlog, bytes))
		return err;
	return ts_output_end_reply(output, NULL);
}

struct ts_error *ts_output_end_reply(struct ts_output *output, struct ts_error *err)
{
	struct ts_error *own = output ? ts_backlog_finish(ts_steal(output->backlog)) : NULL;
	if (!own)
		return err;
	ts_error_destroy(err);
	return own;
}
