#include "client/files/dumps.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include "client/console.h"
#include "client/path.h"
#include "common/compression.h"
#include "common/decoder.h"
#include "common/dump/filter.h"
#include "common/file.h"
#include "common/scan.h"

enum {
	BLOCK_BYTES = 128 << 10,
	HEAD_SIZE = TS_FILTER_HEAD_SIZE,
};

static struct ts_text read_head(const struct ts_local_file *file, char (*room)[HEAD_SIZE])
{
	const ssize_t size = file->name ? pread(file->fd, *room, sizeof(*room), 0) : 0;
	return (struct ts_text){ *room, size > 0 ? size : 0 };
}

bool ts_may_be_dump(struct ts_text head)
{
	ts_cleanup_error struct ts_error *err = ts_check_no_container(head);
	return err || ts_dump_kind_of(head) || ts_extract_kind(head) || ts_compression_of(head);
}

bool ts_is_extract(const struct ts_local_file *file)
{
	char room[HEAD_SIZE];
	return ts_extract_kind(read_head(file, &room));
}

/* 0 at the end. */
static struct ts_error *read_some(int fd, char *bytes, size_t size, size_t *ret)
{
	ssize_t count;
	while ((count = read(fd, bytes, size)) < 0) {
		if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
		else if (errno != EINTR)
			return ts_error_errno(errno, "cannot read it");
	}
	*ret = count;
	return NULL;
}

static struct ts_error *keep_extract(void *context, const char *bytes, size_t size)
{
	ts_buffer_append(context, bytes, size);
	return ts_buffer_check(context);
}

static bool wants_more(const struct ts_dump_filter *filter)
{
	return filter->state == TS_FILTER_UNDECIDED || filter->sieve;
}

/* Read @p head and then @p fd, which may be -1, for as long as they are a dump. @p extract stays
 * empty if they are none. @p size is that of the file, or 0. */
static struct ts_error *sieve_stream(struct ts_text head, int fd, uint64_t size,
				     struct ts_buffer *extract)
{
	ts_cleanup(ts_dump_filter_deinit) struct ts_dump_filter filter = { keep_extract,
									   .context = extract };
	ts_cleanup_free char *block = malloc(BLOCK_BYTES);
	struct ts_inflater *inflater = NULL;
	struct ts_error *err =
		block ? ts_inflater_create(ts_dump_filter_write, &filter, &inflater) : &ts_enomem;
	if (!err)
		err = ts_inflater_write(inflater, head.data, head.size);
	/* A small first step spares inflating much of what is no dump. */
	size_t count = fd >= 0;
	for (uint64_t done = 0; !err && count && wants_more(&filter); done += count) {
		if (!(err = read_some(fd, block, filter.sieve ? BLOCK_BYTES : HEAD_SIZE, &count)))
			err = ts_inflater_write(inflater, block, count);
		if (size && filter.sieve)
			ts_progress_update(done, size);
	}
	if (!err && wants_more(&filter) && !(err = ts_dump_filter_end_inflater(&filter, inflater)))
		err = ts_dump_filter_finish(&filter);
	ts_inflater_destroy(inflater);
	if (filter.state != TS_FILTER_DUMP)
		extract->size = 0;
	if (!err && filter.state == TS_FILTER_COMPRESSED)
		return ts_error_format(TS_ERROR_BAD_ENCODING,
				       "it is compressed twice; unpack it first");
	/* Of other damage, the daemon will speak. */
	if (filter.state == TS_FILTER_PLAIN)
		ts_error_destroy(ts_steal(err));
	return err ? err : ts_steal(filter.refusal);
}

/* A log that was truncated under its writer begins with a hole. */
static struct ts_error *keep_head(void *context, const char *bytes, size_t size)
{
	struct ts_buffer *head = context;
	for (; !head->size && size && !*bytes; size--)
		bytes++;
	if (head->size < HEAD_SIZE)
		ts_buffer_append(head, bytes, size);
	return ts_buffer_check(head);
}

struct ts_error *ts_check_dump_or_text(const struct ts_local_file *file)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	ts_cleanup(ts_decoder_deinit) struct ts_decoder decoder = { 0 };
	struct ts_inflater *inflater = NULL;
	char block[HEAD_SIZE];
	struct ts_error *err = ts_inflater_create(keep_head, &head, &inflater);
	for (size_t done = 0, count = 1; !err && count && head.size < HEAD_SIZE; done += count)
		if (!(err = ts_read_at(file->fd, block, sizeof(block), done, "it", &count)))
			err = ts_inflater_write(inflater, block, count);
	ts_inflater_destroy(inflater);
	if (head.size > HEAD_SIZE)
		head.size = HEAD_SIZE;
	if (!err && !ts_may_be_dump(ts_buffer_view(&head)) &&
	    !(err = ts_decode(&decoder, &head, 0, false)) &&
	    !ts_looks_like_text(ts_buffer_view(&head)))
		err = ts_error_format(TS_ERROR_BAD_TRACE,
				      "this is not text, a core or a minidump, so it was not sent; "
				      "if it is a log after all, give it by its name");
	return ts_error_prefix(err, "%s", file->name);
}

static int spawn_unpacker(const char *program, int from, int to, pid_t *ret)
{
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, from, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&files, to, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	int number = posix_spawnp(ret, program, &files, NULL,
				  (char *[]){ (char *)program, "-dc", NULL }, environ);
	posix_spawn_file_actions_destroy(&files);
	return number;
}

/* systemd-coredump also writes xz and lz4. The daemon reads nothing in those. */
static struct ts_error *sieve_unpacked(const struct ts_local_file *file,
				       const struct ts_compression *compression,
				       struct ts_buffer *extract)
{
	struct ts_text command = ts_text_of(compression->command);
	const bool is_filter = ts_text_cut_suffix(&command, TS_TEXT(" -dc"));
	ts_cleanup_free char *program = strndup(command.data, command.size);
	struct ts_error *err = NULL;
	int ends[2];
	if (is_filter && program && pipe2(ends, O_CLOEXEC) == 0) {
		pid_t pid;
		const bool runs = spawn_unpacker(program, file->fd, ends[1], &pid) == 0;
		close(ends[1]);
		if (runs)
			err = sieve_stream(TS_TEXT(""), ends[0], 0, extract);
		close(ends[0]);
		if (runs)
			TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	}
	return err || extract->size
		       ? err
		       : ts_error_format(TS_ERROR_BAD_ENCODING,
					 "it is compressed with %s; unpack it with `%s FILE`",
					 compression->name, compression->command);
}

static struct ts_error *read_file(void *context, uint64_t offset, void *bytes, size_t size,
				  size_t *size_ret)
{
	return ts_read_at(((const struct ts_local_file *)context)->fd, bytes, size, offset, "it",
			  size_ret);
}

static struct ts_error *extract_file(struct ts_local_file *file, struct ts_buffer *extract)
{
	char room[HEAD_SIZE];
	const struct ts_text head = read_head(file, &room);
	const struct ts_compression *compression = ts_compression_of(head);
	if (ts_dump_kind_of(head))
		return ts_dump_extract(
			&(struct ts_dump_source){ read_file, file, file->status.st_size }, extract);
	if (!compression)
		return ts_check_no_container(head);
	if (lseek(file->fd, 0, SEEK_SET) < 0)
		return ts_error_errno(errno, "cannot read it");
	ts_progress_begin("reading", file->name);
	struct ts_error *err = ts_is_inflatable(head) ? sieve_stream(TS_TEXT(""), file->fd,
								     file->status.st_size, extract)
						      : sieve_unpacked(file, compression, extract);
	ts_progress_end();
	return err;
}

struct ts_error *ts_replace_dump(struct ts_local_file *file)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer extract = { 0 };
	struct ts_local_file copy = { 0 };
	struct ts_error *err = ts_error_prefix(extract_file(file, &extract), "%s", file->name);
	if (err || !extract.size ||
	    (err = ts_local_file_copy(-1, file->name, ts_buffer_view(&extract), &copy)))
		return err;
	/* Binaries are sought beside it, and compared with its time. */
	copy.is_copy = file->is_copy;
	if (futimens(copy.fd, (struct timespec[]){ file->status.st_atim, file->status.st_mtim }) <
		    0 ||
	    fstat(copy.fd, &copy.status) < 0)
		err = ts_error_errno(errno, "cannot copy %s", file->name);
	ts_local_file_close(file);
	*file = copy;
	return err;
}

struct ts_error *ts_copy_trace(int from, const char *name, struct ts_text head,
			       struct ts_local_file *ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer extract = { 0 };
	char room[TS_DUMP_HEAD_SIZE];
	struct ts_error *err = NULL;
	if (head.size && head.size < sizeof(room))
		memcpy(room, head.data, head.size);
	for (size_t count = 0; head.size < sizeof(room) && from >= 0 && !err; head.size += count) {
		head.data = room;
		if (!(err = read_some(from, room + head.size, sizeof(room) - head.size, &count)) &&
		    !count)
			from = -1;
	}
	if (!err && ts_dump_kind_of(head))
		err = sieve_stream(head, from, 0, &extract);
	if (err)
		return ts_error_prefix(err, "%s", name);
	if (extract.size)
		return ts_local_file_copy(-1, name, ts_buffer_view(&extract), ret);
	return (err = ts_local_file_copy(from, name, head, ret)) ? err : ts_replace_dump(ret);
}

static void guess_in(struct ts_text folder, const char *name, const char *sysroot,
		     struct ts_path_list *list)
{
	ts_cleanup_free char *path = ts_path_format("%.*s/%s", TS_TEXT_ARGS(folder), name);
	ts_cleanup_free char *in_root = path && sysroot ? ts_path_in_root(sysroot, path) : NULL;
	if (in_root)
		ts_path_list_add(list, "%s", in_root);
	if (path)
		ts_path_list_add(list, "%s", path);
}

void ts_guess_library(const char *name, const char *program, const char *sysroot,
		      struct ts_path_list *list)
{
	const char *chosen = getenv("LD_LIBRARY_PATH");
	ts_cleanup_free char *folder = ts_path_folder(program);
	ts_cleanup_free char *all = ts_path_format(
		"%s:%s/../lib:%s:/usr/local/lib:/usr/lib/x86_64-linux-gnu:/lib/x86_64-linux-gnu:"
		"/usr/lib/aarch64-linux-gnu:/lib/aarch64-linux-gnu:/usr/lib64:/lib64:/usr/lib:/lib",
		folder ? folder : ".", folder ? folder : ".", chosen ? chosen : "");
	for (struct ts_text rest = ts_text_of(all); rest.size;) {
		const struct ts_text next = ts_scan_field(&rest, ':');
		if (next.size)
			guess_in(next, name, sysroot, list);
	}
}
