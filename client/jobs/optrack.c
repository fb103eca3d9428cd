#include "client/jobs/optrack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "client/path.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/tar.h"

struct unpacker {
	struct ts_client *client;
	const char *folder;
	char *staging; /* A hidden folder in that one, made for the first file. */
	int staging_fd;
	struct ts_string_set names;

	struct ts_tar_header header;
	size_t header_size; /* What has arrived of it. */
	int fd;
	char *path; /* Where the open file will be. */
	uint64_t bytes_left, padding_left;
	bool has_ended;
};

static void unpacker_deinit(struct unpacker *unpacker)
{
	ts_closep(&unpacker->fd);
	for (size_t i = 0; i < ts_string_set_size(&unpacker->names); i++)
		unlinkat(unpacker->staging_fd, ts_string_set_get(&unpacker->names, i).data, 0);
	ts_closep(&unpacker->staging_fd);
	if (unpacker->staging)
		rmdir(unpacker->staging);
	free(unpacker->staging);
	free(unpacker->path);
	ts_string_set_deinit(&unpacker->names);
	unpacker->client->output.filter = NULL;
	unpacker->client->output.filter_context = NULL;
}

static bool is_optrack_name(const char *name)
{
	if (!ts_text_starts_with(ts_text_of(name), TS_TEXT("optrack_")))
		return false;
	const char *pid = name + strlen("optrack_"), *separator = strchr(pid, '_');
	uint64_t number;
	return separator && ts_parse_decimal((struct ts_text){ pid, separator - pid }, &number) &&
	       ts_parse_decimal(ts_text_of(separator + 1), &number);
}

static struct ts_error *make_staging(struct unpacker *unpacker)
{
	ts_cleanup_free char *path = ts_path_format("%s/.tracesym-XXXXXX", unpacker->folder);
	struct ts_error *err = path ? ts_make_folders(unpacker->folder, 0777) : &ts_enomem;
	if (err)
		return err;
	if (mkdtemp(path)) {
		unpacker->staging_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		unpacker->staging = ts_steal(path);
	}
	return unpacker->staging_fd < 0
		       ? ts_error_errno(errno, "cannot write in the folder %s", unpacker->folder)
		       : NULL;
}

static struct ts_error *begin_file(struct unpacker *unpacker)
{
	const char *name = unpacker->header.name;
	unpacker->header_size = 0;
	if (!*name) {
		unpacker->has_ended = true;
		return NULL;
	}
	if (unpacker->has_ended || !ts_tar_parse_header(&unpacker->header, &unpacker->bytes_left) ||
	    !unpacker->bytes_left || !is_optrack_name(name))
		return ts_server_confused(unpacker->client->server);
	unpacker->padding_left = ts_tar_padding(unpacker->bytes_left);
	struct ts_error *err = unpacker->staging ? NULL : make_staging(unpacker);
	if (err)
		return err;
	free(unpacker->path);
	if (!(unpacker->path = ts_path_format("%s/%s", unpacker->folder, name)) ||
	    ts_string_set_add(&unpacker->names, ts_text_of(name)) == TS_NOT_FOUND)
		return &ts_enomem;
	unpacker->fd =
		openat(unpacker->staging_fd, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
	return unpacker->fd < 0 ? ts_error_errno(errno, "cannot write %s", unpacker->path) : NULL;
}

static struct ts_error *continue_file(struct unpacker *unpacker, struct ts_text bytes)
{
	struct ts_error *err = ts_write_all(unpacker->fd, bytes.data, bytes.size, unpacker->path);
	unpacker->bytes_left -= bytes.size;
	if (!err && !unpacker->bytes_left && close(ts_steal_fd(&unpacker->fd)) < 0)
		return ts_error_errno(errno, "cannot write %s", unpacker->path);
	return err;
}

static struct ts_text take(struct ts_text *bytes, uint64_t most)
{
	struct ts_text taken = { bytes->data, bytes->size < most ? bytes->size : most };
	*bytes = ts_text_skip(*bytes, taken.size);
	return taken;
}

static struct ts_error *unpack(struct ts_output *output, struct ts_text bytes)
{
	struct unpacker *unpacker = output->filter_context;
	struct ts_error *err = NULL;
	while (bytes.size && !err) {
		if (unpacker->bytes_left) {
			err = continue_file(unpacker, take(&bytes, unpacker->bytes_left));
		} else if (unpacker->padding_left) {
			unpacker->padding_left -= take(&bytes, unpacker->padding_left).size;
		} else {
			struct ts_text part =
				take(&bytes, TS_TAR_BLOCK_SIZE - unpacker->header_size);
			memcpy((char *)&unpacker->header + unpacker->header_size, part.data,
			       part.size);
			unpacker->header_size += part.size;
			if (unpacker->header_size == TS_TAR_BLOCK_SIZE)
				err = begin_file(unpacker);
		}
	}
	return err;
}

static struct ts_error *commit(const struct unpacker *unpacker)
{
	if (!unpacker->has_ended)
		return ts_server_confused(unpacker->client->server);
	for (size_t i = 0; i < ts_string_set_size(&unpacker->names); i++) {
		const char *name = ts_string_set_get(&unpacker->names, i).data;
		ts_cleanup_free char *path = ts_path_format("%s/%s", unpacker->folder, name);
		if (!path)
			return &ts_enomem;
		if (renameat(unpacker->staging_fd, name, AT_FDCWD, path) < 0)
			return ts_error_errno(errno, "cannot write %s", path);
	}
	return ts_make_folders(unpacker->folder, 0777);
}

struct ts_error *ts_optrack_unpack(struct ts_client *client, const char *folder,
				   struct ts_error *(*job)(struct ts_client *client))
{
	ts_cleanup(unpacker_deinit) struct unpacker unpacker = {
		.client = client, .folder = folder, .staging_fd = -1, .fd = -1
	};
	client->output.filter = unpack;
	client->output.filter_context = &unpacker;
	struct ts_error *err = job(client);
	return err ? err : commit(&unpacker);
}
