#include "client/files/binary.h"

#include <ar.h>

#include "client/console.h"
#include "client/files/companions.h"
#include "client/files/digest_memo.h"
#include "client/files/stored.h"
#include "client/http/multipart.h"
#include "client/http/timeouts.h"
#include "client/path.h"
#include "common/bitcode.h"
#include "common/dump/dump.h"
#include "common/symbol_map.h"

struct sender {
	struct ts_client *client;
	struct ts_local_file file;
	unsigned flags;
	struct ts_sent_binary *binary;
	bool is_brief; /* More companions follow, so the daemon need not describe the binary yet. */
};

void ts_sent_binary_deinit(struct ts_sent_binary *binary)
{
	json_decref(binary->description);
	ts_error_destroy(binary->conflict);
	ts_file_identity_vector_deinit(&binary->sent);
	*binary = (struct ts_sent_binary){ 0 };
}

bool ts_error_is_about_a_file(const struct ts_error *err)
{
	return ts_error_code_status(err->code) == 422 || err->code == TS_ERROR_NOT_FOUND ||
	       err->code == TS_ERROR_CONFLICT || err->code == TS_ERROR_TOO_LARGE;
}

static struct ts_error *take_digest(const struct sender *sender, const json_t *reply)
{
	struct ts_id id;
	ts_cleanup_error struct ts_error *err =
		ts_id_parse(ts_text_of(ts_json_member(reply, "digest")), &id);
	if (err || !ts_id_is_digest(id.text))
		return ts_server_confused(sender->client->server);
	memcpy(sender->binary->digest.text, id.text, sizeof(struct ts_digest));
	return NULL;
}

static struct ts_error *take_description(const struct sender *sender,
					 const struct ts_response *response)
{
	json_decref(sender->binary->description);
	sender->binary->description = ts_response_json(response);
	return sender->binary->description ? NULL : ts_server_confused(sender->client->server);
}

/* They are the only options of a command that keeps files. */
static void add_labels(const struct sender *sender, struct ts_buffer *target)
{
	if (sender->flags & TS_SEND_KEEP)
		ts_arguments_append_query(&sender->client->arguments, target);
}

/* Send a request without a body to the binary's own route, or to @p suffix below it. */
static struct ts_error *ask(const struct sender *sender, const char *method, const char *suffix)
{
	/* Without `wait`, a daemon that is downloading a debug file would seem to hang. */
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_format(&target, "/v1/binaries/%s%s?wait=%dms", sender->binary->digest.text,
			 suffix, ts_timeouts_wait_option());
	if (*suffix)
		add_labels(sender, &target);
	struct ts_http_request request = { .method = method,
					   .target = ts_buffer_c_string(&target) };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err = ts_server_send(sender->client->server, &request, &response);
	/* A daemon that cannot tell whether it has the file may still take it as cache. */
	if (err && response.status == 503 && !(sender->flags & TS_SEND_KEEP))
		return ts_error_unless(err, TS_ERROR_UNAVAILABLE);
	return err ? err : take_description(sender, &response);
}

/* Leaves the description as it was if the daemon lacks the file. */
static struct ts_error *describe(const struct sender *sender)
{
	return ts_error_unless(ask(sender, "GET", ""), TS_ERROR_MISSING);
}

/* Post to /v1/binaries, or to the binary's own route if @p to_digest is not NULL. */
static struct ts_error *post(const struct sender *sender, const char *to_digest,
			     struct ts_http_request request, struct ts_response *response)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_string(&target, "/v1/binaries");
	if (to_digest)
		ts_buffer_format(&target, "/%s", to_digest);
	if (!request.content_type)
		ts_query_add(&target, "name", ts_path_base(request.subject));
	ts_query_add(&target, "keep", sender->flags & TS_SEND_KEEP ? "true" : "false");
	ts_query_add(&target, "index", "false");
	if (sender->is_brief)
		ts_query_add(&target, "describe", "false");
	add_labels(sender, &target);
	ts_buffer_format(&target, "&wait=%dms", ts_timeouts_wait_option());
	ts_watchdog_start(sender->client->watchdog);
	request.method = "POST";
	request.verb = "uploading";
	request.target = ts_buffer_c_string(&target);
	struct ts_error *err = ts_server_send(sender->client->server, &request, response);
	if (!err)
		ts_note_upload();
	for (size_t i = 0; i < request.part_count; i++) {
		const struct ts_local_file *file = request.parts[i].file;
		struct ts_error *changed = file ? ts_local_file_check_unchanged(file) : NULL;
		if (changed) {
			ts_error_destroy(err);
			return changed;
		}
		if (file && !err &&
		    !ts_file_identity_vector_append(&sender->binary->sent,
						    ts_local_file_identity(file)))
			return &ts_enomem;
	}
	return ts_response_blame(response, err, request.subject);
}

static struct ts_error *upload(const struct sender *sender)
{
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_sent_binary *binary = sender->binary;
	struct ts_body_part body = { .file = &sender->file };
	struct ts_http_request request = { .parts = &body,
					   .part_count = 1,
					   .subject = sender->file.name };
	struct ts_error *err = post(sender, NULL, request, &response);
	if (err && err->code != TS_ERROR_CONFLICT)
		return err;
	binary->conflict = err;
	if ((err = take_description(sender, &response)) ||
	    (err = take_digest(sender, binary->description)))
		return err;
	/* The table serves every server, so a remote one's word does not enter it. */
	if (ts_server_is_local(sender->client->server) && !(sender->flags & TS_SEND_UNREMEMBERED))
		ts_digest_memo_add(&sender->file, &binary->digest);
	return binary->conflict ? describe(sender) : NULL;
}

/* A description renews no retention, and the file may have been deleted since. */
static struct ts_error *renew(const struct sender *sender)
{
	ts_cleanup_error struct ts_error *err = ask(sender, "POST", "/keep");
	return err && err->code == TS_ERROR_MISSING ? upload(sender) : ts_steal(err);
}

static struct ts_error *ensure_stored(const struct sender *sender)
{
	struct ts_error *err;
	struct ts_sent_binary *binary = sender->binary;
	if (!ts_digest_memo_find(&sender->file, &binary->digest)) {
		ts_watchdog_start(sender->client->watchdog);
		/* A local daemon hashes the file as it arrives; hashing it first would double that.
		 */
		if (ts_server_is_local(sender->client->server) && !(sender->flags & TS_SEND_ASKING))
			return upload(sender);
		if ((err = ts_local_file_digest(&sender->file, &binary->digest)))
			return err;
		ts_digest_memo_add(&sender->file, &binary->digest);
	}
	if ((err = describe(sender)))
		return err;
	if (!(sender->flags & TS_SEND_KEEP))
		return binary->description ? NULL : upload(sender);
	bool is_data = json_is_true(json_object_get(binary->description, "keep")) &&
		       !json_object_get(binary->description, "conflict");
	return is_data ? renew(sender) : upload(sender);
}

static struct ts_error *post_multipart(const struct sender *sender,
				       const struct ts_companion_batch *batch,
				       struct ts_response *response)
{
	ts_cleanup(ts_multipart_deinit) struct ts_multipart multipart = { 0 };
	struct ts_http_request request = { .subject = sender->file.name };
	for (size_t i = 0; i < batch->count; i++)
		ts_multipart_add(&multipart, "binary", ts_path_base(batch->files[i].name),
				 &batch->files[i]);
	struct ts_error *err = ts_multipart_attach(&multipart, &request);
	return err ? err : post(sender, sender->binary->digest.text, request, response);
}

/* A companion that the daemon refuses costs only the detail that it would have added. */
static struct ts_error *send_companion(const struct sender *sender,
				       const struct ts_local_file *file)
{
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_body_part body = { .file = file };
	struct ts_http_request request = { .parts = &body, .part_count = 1, .subject = file->name };
	ts_cleanup_error struct ts_error *err =
		post(sender, sender->binary->digest.text, request, &response);
	if (!err)
		return sender->is_brief ? NULL : take_description(sender, &response);
	if (!ts_error_is_about_a_file(err))
		return ts_steal(err);
	ts_say_warning("ignoring %s", err->message);
	return NULL;
}

static struct ts_error *send_batch(const struct sender *sender,
				   const struct ts_companion_batch *batch)
{
	struct ts_error *err = NULL;
	if (batch->count > 1) {
		ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
		if (!(err = post_multipart(sender, batch, &response)))
			return sender->is_brief ? NULL : take_description(sender, &response);
		if (!ts_error_is_about_a_file(err))
			return err;
		ts_error_destroy(ts_steal(err)); /* One by one shows which it was. */
	}
	for (size_t i = 0; i < batch->count && !err; i++)
		err = send_companion(sender, &batch->files[i]);
	return err;
}

/* The companions that are missing, and those that the daemon matched by their id alone. */
static json_t *wants_of(const struct ts_sent_binary *binary)
{
	json_t *wants = json_array();
	json_array_extend(wants, json_object_get(binary->description, "wants"));
	json_array_extend(wants, json_object_get(binary->description, "unconfirmed"));
	return wants;
}

/* A description lists every unit that is still wanted, so one for each batch would take quadratic
 * time. Only the last is described. */
static struct ts_error *send_wanted(const struct sender *sender, struct ts_companion_search *search,
				    bool *has_sent_ret)
{
	ts_cleanup_json json_t *wants = wants_of(sender->binary);
	ts_cleanup_json json_t *description = json_incref(sender->binary->description);
	struct sender batcher = *sender;
	bool was_brief = false;
	size_t position = 0;
	*has_sent_ret = false;
	if (!wants)
		return &ts_enomem;
	do {
		ts_cleanup(ts_companion_batch_deinit) struct ts_companion_batch batch = { 0 };
		struct ts_error *err = ts_companion_search_next(search, wants, &position, &batch);
		*has_sent_ret |= batch.count > 0;
		batcher.is_brief = position < json_array_size(wants) &&
				   batch.count == TS_MAX_COMPANIONS_AT_ONCE;
		was_brief |= batcher.is_brief;
		if (err || (err = send_batch(&batcher, &batch)))
			return err;
	} while (batcher.is_brief);
	/* The last batch may have been empty, or refused. */
	if (!was_brief || sender->binary->description != description)
		return NULL;
	return sender->flags & TS_SEND_KEEP ? ask(sender, "POST", "/keep") : ask(sender, "GET", "");
}

static struct ts_error *send_companions(const struct sender *sender)
{
	ts_cleanup_json json_t *first_wants = wants_of(sender->binary);
	if (!json_array_size(first_wants))
		return first_wants ? NULL : &ts_enomem;
	ts_watchdog_start(sender->client->watchdog);
	ts_cleanup(ts_companion_search_deinit) struct ts_companion_search search = { 0 };
	struct ts_error *err =
		ts_companion_search_init(&search, &sender->client->arguments, &sender->file);
	for (bool has_sent = true; !err && has_sent;)
		err = send_wanted(sender, &search, &has_sent);
	return err;
}

struct ts_error *ts_binary_check_format(const struct ts_local_file *file, unsigned flags)
{
	char magic[SARMAG];
	if (((flags & TS_SEND_BITCODE) && ts_is_bitcode(file->fd)) ||
	    ((flags & TS_SEND_SYMBOL_MAP) && ts_is_symbol_map(file->fd)))
		return NULL;
	if (pread(file->fd, magic, SARMAG, 0) == SARMAG && memcmp(magic, ARMAG, SARMAG) == 0)
		return ts_error_format(
			TS_ERROR_NOT_ELF,
			"%s is not an ELF file but an archive; take its members out with `ar x`",
			file->name);
	char head[TS_DUMP_HEAD_SIZE];
	if (pread(file->fd, head, sizeof(head), 0) == sizeof(head) &&
	    ts_dump_kind_of((struct ts_text){ head, sizeof(head) }))
		return ts_error_format(TS_ERROR_BAD_BINARY,
				       "%s is a core dump; give the program that crashed, or give "
				       "the dump to `tracesymc symbolize`",
				       file->name);
	return ts_check_elf(file->fd, file->name);
}

static struct ts_error *use_stored(const struct sender *sender, const char *id)
{
	struct ts_error *err;
	if ((err = ts_describe_stored_binary(sender->client, id, &sender->binary->description)) ||
	    (err = take_digest(sender, sender->binary->description)))
		return err;
	return sender->flags & TS_SEND_KEEP ? ask(sender, "POST", "/keep") : NULL;
}

struct ts_error *ts_binary_send_file(struct ts_client *client, const struct ts_local_file *file,
				     unsigned flags, struct ts_sent_binary *binary)
{
	const struct sender sender = { client, *file, flags, .binary = binary };
	ts_sent_binary_deinit(binary);
	struct ts_error *err;
	if ((err = ts_binary_check_format(file, flags)) || (err = ensure_stored(&sender)))
		return err;
	return flags & TS_SEND_ALONE ? NULL : send_companions(&sender);
}

struct ts_error *ts_binary_send(struct ts_client *client, const char *path, unsigned flags,
				struct ts_sent_binary *binary)
{
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_sent_binary_deinit(binary);
	struct ts_id id;
	if (!client->is_drop_in && ts_names_stored_binary(path, &id))
		return use_stored(&(struct sender){ client, .flags = flags, .binary = binary },
				  id.text);
	struct ts_error *err = ts_local_file_open(path, &file);
	return err ? err : ts_binary_send_file(client, &file, flags, binary);
}

struct ts_error *ts_binary_refresh(struct ts_client *client, struct ts_sent_binary *binary)
{
	return describe(&(struct sender){ client, .flags = TS_SEND_KEEP, .binary = binary });
}

struct ts_error *ts_binary_await_index(struct ts_client *client, const char *id, const char *path,
				       struct ts_response *response)
{
	/* Any lookup waits for the index, and one in text turns a module's fault into an error. */
	ts_cleanup_free char *target = ts_path_format(
		"/v1/lookup?format=text&build_id=%s&wait=%dms", id, ts_timeouts_wait_option());
	struct ts_http_request request = { .method = "POST",
					   .target = target,
					   .parts =
						   &(struct ts_body_part){ .text = TS_TEXT("0\n") },
					   .part_count = 1,
					   .verb = "indexing",
					   .subject = path ? path : id };
	struct ts_error *err = ts_server_send(client->server, &request, response);
	return ts_response_blame(response, err, path);
}

/* @p file is NULL unless @p path is open already. */
static struct ts_error *send_indexed(struct ts_client *client, const char *path,
				     const struct ts_local_file *file, unsigned flags,
				     struct ts_digest *ret)
{
	ts_cleanup(ts_sent_binary_deinit) struct ts_sent_binary binary = { 0 };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err = file ? ts_binary_send_file(client, file, flags, &binary)
				    : ts_binary_send(client, path, flags, &binary);
	if (!err)
		err = ts_binary_await_index(client, binary.digest.text, path, &response);
	if (!err)
		*ret = binary.digest;
	return err;
}

struct ts_error *ts_binary_send_indexed(struct ts_client *client, const char *path,
					struct ts_digest *ret)
{
	return send_indexed(client, path, NULL, 0, ret);
}

struct ts_error *ts_symbol_map_send_indexed(struct ts_client *client, const char *path,
					    struct ts_digest *ret)
{
	return send_indexed(client, path, NULL, TS_SEND_SYMBOL_MAP, ret);
}

struct ts_error *ts_kernel_copy_send_indexed(struct ts_client *client,
					     const struct ts_local_file *copy,
					     struct ts_digest *ret)
{
	return send_indexed(client, copy->name, copy, TS_SEND_SYMBOL_MAP, ret);
}
