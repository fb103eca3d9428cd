#include <elf.h>
#include <errno.h>
#include <fts.h>

#include "client/binary.h"
#include "client/command.h"
#include "client/companion_paths.h"
#include "client/console.h"
#include "common/elf_identity.h"
#include "common/json_writer.h"

struct stored_file {
	char *path;
	struct ts_binary binary;
};

TS_DEFINE_VECTOR(stored_file_vector, struct stored_file)
TS_DEFINE_CLEANUP(FTS *, fts_close)

struct upload {
	struct ts_client *client;
	struct stored_file_vector files;
};

static const struct ts_flag flags[] = {
	{ .name = "format", .value = "text|json", .help = "json says all that the daemon knows" },
	{ 0 },
};

static void upload_deinit(struct upload *upload)
{
	ts_vector_for_each (file, &upload->files) {
		free(file->path);
		ts_binary_deinit(&file->binary);
	}
	stored_file_vector_deinit(&upload->files);
}

/* One file's fault is reported and fails the run, but does not stop it. Takes @p err over. */
static struct ts_error *go_on_after(struct upload *upload, struct ts_error *err)
{
	if (!err || !ts_error_is_about_a_file(err))
		return err;
	ts_say("%s", err->message);
	ts_error_destroy(err);
	upload->client->exit_status = EXIT_FAILURE;
	return NULL;
}

static struct ts_error *store_file(struct upload *upload, const char *path)
{
	ts_cleanup(ts_binary_deinit) struct ts_binary binary = { 0 };
	struct ts_error *err = ts_binary_share(upload->client, path, TS_AS_DATA, &binary);
	if (err || (err = go_on_after(upload, ts_steal(binary.conflict))))
		return go_on_after(upload, err);
	ts_cleanup_free char *copy = strdup(path);
	if (!copy || !stored_file_vector_reserve(&upload->files, 1))
		return &ts_enomem;
	upload->files.data[upload->files.size++] = (struct stored_file){ ts_steal(copy), binary };
	binary = (struct ts_binary){ 0 };
	return NULL;
}

/* A folder also holds sources, dangling links and core dumps, which are passed over. */
static struct ts_error *store_if_binary(struct upload *upload, const char *path)
{
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	ts_cleanup_error struct ts_error *err = ts_local_file_open(path, &file);
	if (!err && !(err = ts_elf_identity_init(&elf, file.fd, path)))
		return elf.type == ET_CORE ? NULL : store_file(upload, path);
	bool is_other_kind = err->code == TS_ERROR_NOT_ELF || err->code == TS_ERROR_NOT_FOUND;
	return is_other_kind ? NULL : go_on_after(upload, ts_steal(err));
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static struct ts_error *store_folder(struct upload *upload, char *folder)
{
	struct ts_error *err = NULL;
	size_t count = upload->files.size;
	ts_cleanup(fts_closep) FTS *walk =
		fts_open((char *[]){ folder, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			 compare_names);
	if (!walk)
		return ts_error_errno(errno, "cannot read the folder %s", folder);
	for (const FTSENT *entry; !err && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			err = store_if_binary(upload, entry->fts_path);
		else if (entry->fts_errno)
			err = go_on_after(upload,
					  ts_error_format(TS_ERROR_NOT_FOUND, "cannot read %s: %s",
							  entry->fts_path,
							  strerror(entry->fts_errno)));
	}
	if (!err && upload->files.size == count)
		err = go_on_after(upload, ts_error_format(TS_ERROR_NOT_ELF,
							  "no binary was uploaded from %s; give a "
							  "folder that holds ELF files",
							  folder));
	return err;
}

static struct ts_error *index_file(struct upload *upload, struct stored_file *file)
{
	const char *kind = ts_json_member(file->binary.description, "kind");
	if (!kind || (strcmp(kind, "program") != 0 && strcmp(kind, "debug") != 0))
		return NULL;
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err = ts_binary_await_index(upload->client, file->binary.digest.text,
						     file->path, &response);
	ts_say_warnings_of(&response, file->path);
	if (!err && json_array_size(json_object_get(file->binary.description, "wants")))
		err = ts_binary_refresh(upload->client, &file->binary);
	return go_on_after(upload, err);
}

static void append_text(const struct upload *upload, struct ts_buffer *out)
{
	ts_vector_for_each (file, &upload->files) {
		const char *build_id = ts_json_member(file->binary.description, "build_id");
		ts_append_printable(out, ts_text_of(build_id ? build_id : "-"));
		ts_buffer_format(out, "\t%s\t", file->binary.digest.text);
		ts_append_printable(out, ts_text_of(file->path));
		ts_buffer_char(out, '\n');
	}
}

static void append_json(const struct upload *upload, struct ts_buffer *out)
{
	static const char *const members[] = {
		"build_id", "digest", "size", "kind", "has", "wants"
	};
	struct ts_json json = { .out = out };
	ts_json_begin_object(&json, NULL);
	ts_json_begin_array(&json, "binaries");
	ts_vector_for_each (file, &upload->files) {
		ts_json_begin_object(&json, NULL);
		ts_json_string(&json, "path", file->path);
		for (size_t i = 0; i < TS_ARRAY_SIZE(members); i++) {
			const json_t *member =
				json_object_get(file->binary.description, members[i]);
			ts_cleanup_free char *text =
				json_dumps(member, JSON_COMPACT | JSON_ENCODE_ANY);
			out->failed |= member && !text;
			ts_json_key(&json, members[i]);
			ts_buffer_string(out, text ? text : "null");
		}
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	ts_json_end_object(&json);
	ts_buffer_char(out, '\n');
}

static struct ts_error *run(struct ts_client *client)
{
	struct ts_error *err = NULL;
	ts_cleanup(upload_deinit) struct upload upload = { .client = client };
	for (size_t i = 0; i < client->arguments.operand_count && !err; i++) {
		char *path = client->arguments.operands[i];
		struct stat status;
		err = stat(path, &status) == 0 && S_ISDIR(status.st_mode)
			      ? store_folder(&upload, path)
			      : store_file(&upload, path);
	}
	/* Only now, since a later file may be the companion of an earlier one. */
	for (size_t i = 0; i < upload.files.size && !err; i++)
		err = index_file(&upload, &upload.files.data[i]);
	if (err)
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	if (ts_arguments_is(&client->arguments, "format", "json"))
		append_json(&upload, &out);
	else
		append_text(&upload, &out);
	return ts_output_drain(&client->output, &out);
}

const struct ts_command ts_upload_command = {
	.name = "upload",
	.usage = "FILE|DIR...",
	.summary = "store binaries, so that they answer by build-id",
	.description =
		"Stores and indexes each FILE, and each ELF file under each DIR, with the debug\n"
		"files that belong to it. They stay until they are deleted; what other commands\n"
		"send is only cached. Prints build-id, digest and path, separated by tabs.\n",
	.examples =
		"  tracesymc upload ./app\n"
		"  tracesymc upload --server https://symbols.example.com --format json build/\n",
	.flags = { flags, ts_companion_flags, ts_client_flags },
	.operand = "FILE",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = run,
};
