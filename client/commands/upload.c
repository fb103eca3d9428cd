#include <inttypes.h>

#include "client/command.h"
#include "client/console.h"
#include "client/files/companion_paths.h"
#include "client/upload/labels.h"
#include "client/upload/pool.h"
#include "common/json_writer.h"

enum {
	MAX_RETRIES = 100
};

struct upload_summary {
	uint64_t sent, already_stored, skipped, failed, sent_bytes;
};

static const struct ts_flag flags[] = {
	{ .name = "format", .value = "text|json", .help = "json says all that the daemon knows" },
	{ .name = "jobs", .letter = 'j', .value = "N", .help = "files sent at once (default 4)" },
	{ .name = "retries",
	  .value = "N",
	  .help = "of a request to a server that is away (default 5)" },
	{ 0 },
};

static struct ts_error *read_count(const struct ts_arguments *arguments, const char *name,
				   uint64_t least, uint64_t most, uint64_t *value)
{
	const char *text = ts_arguments_get(arguments, name, NULL);
	if (!text ||
	    (ts_parse_decimal(ts_text_of(text), value) && *value >= least && *value <= most))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "--%s cannot be '%s'; give a number from %" PRIu64 " to %" PRIu64,
			       name, text, least, most);
}

static struct ts_error *store(struct ts_client *client, const struct ts_file_list *list,
			      struct ts_upload_item *item)
{
	ts_cleanup_error struct ts_error *err = ts_binary_send(
		client, item->path, TS_SEND_KEEP | (list->has_folder ? TS_SEND_ASKING : 0),
		&item->binary);
	if (!err)
		return NULL;
	if (!item->was_found || err->code != TS_ERROR_NOT_FOUND || item->binary.description)
		return ts_steal(err);
	ts_say_warning("skipping %s, which has vanished", item->path);
	return NULL;
}

static struct ts_error *store_unless_units(struct ts_client *client,
					   const struct ts_file_list *list,
					   struct ts_upload_item *item)
{
	return item->holds_units ? NULL : store(client, list, item);
}

static struct ts_error *store_units(struct ts_client *client, const struct ts_file_list *list,
				    struct ts_upload_item *item)
{
	return item->holds_units ? store(client, list, item) : NULL;
}

static struct ts_error *index_item(struct ts_client *client,
				   __attribute__((unused)) const struct ts_file_list *list,
				   struct ts_upload_item *item)
{
	const char *kind = ts_json_member(item->binary.description, "kind");
	if (!kind || item->holds_units ||
	    (strcmp(kind, "program") != 0 && strcmp(kind, "debug") != 0))
		return NULL;
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err =
		ts_binary_await_index(client, item->binary.digest.text, item->path, &response);
	ts_say_warnings_of(&response, item->path);
	if (!err && json_array_size(json_object_get(item->binary.description, "wants")))
		err = ts_binary_refresh(client, &item->binary);
	return err;
}

static const struct ts_error *failure_of(const struct ts_upload_item *item)
{
	return item->failure ? item->failure : item->binary.conflict;
}

/* A file counts as sent even if it went as another's companion. */
static struct ts_error *sum_up(const struct ts_file_list *list, struct upload_summary *ret)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set sent = { 0 };
	*ret = (struct upload_summary){ .skipped = list->skipped };
	ts_vector_for_each (item, &list->items) {
		ts_vector_for_each (file, &item->binary.sent) {
			ret->sent_bytes += file->size;
			if (ts_string_set_add(&sent, ts_file_identity_key(file)) == TS_NOT_FOUND)
				return &ts_enomem;
		}
	}
	ts_vector_for_each (item, &list->items) {
		if (failure_of(item))
			ret->failed++;
		else if (!item->binary.description)
			ret->skipped++;
		else if (ts_string_set_find(&sent, ts_file_identity_key(&item->identity)) ==
			 TS_NOT_FOUND)
			ret->already_stored++;
		else
			ret->sent++;
	}
	return NULL;
}

static void say_summary(const struct upload_summary *summary)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer size = { 0 };
	ts_append_size(&size, summary->sent_bytes);
	ts_say("%" PRIu64 " sent (%.*s), %" PRIu64 " already stored, %" PRIu64 " skipped, %" PRIu64
	       " failed",
	       summary->sent, TS_TEXT_ARGS(ts_buffer_view(&size)), summary->already_stored,
	       summary->skipped, summary->failed);
}

static void append_text(const struct ts_file_list *list, struct ts_buffer *out)
{
	ts_vector_for_each (item, &list->items) {
		if (!item->binary.description)
			continue;
		const char *build_id = ts_json_member(item->binary.description, "build_id");
		ts_append_printable(out, ts_text_of(build_id ? build_id : "-"));
		ts_buffer_format(out, "\t%s\t", item->binary.digest.text);
		ts_append_printable(out, ts_text_of(item->path));
		ts_buffer_char(out, '\n');
	}
}

static void write_binary(struct ts_json *json, const struct ts_upload_item *item)
{
	static const char *const members[] = {
		"build_id", "digest", "size", "kind", "has", "wants"
	};
	ts_json_begin_object(json, NULL);
	ts_json_string(json, "path", item->path);
	for (size_t i = 0; i < TS_ARRAY_SIZE(members); i++) {
		const json_t *member = json_object_get(item->binary.description, members[i]);
		ts_json_key(json, members[i]);
		json->out->failed |= !ts_json_dump(member ? member : json_null(),
						   JSON_COMPACT | JSON_ENCODE_ANY, json->out);
	}
	ts_json_end_object(json);
}

static void append_json(const struct ts_file_list *list, const struct upload_summary *summary,
			struct ts_buffer *out)
{
	struct ts_json json = { .out = out };
	ts_json_begin_object(&json, NULL);
	ts_json_begin_array(&json, "binaries");
	ts_vector_for_each (item, &list->items)
		if (item->binary.description)
			write_binary(&json, item);
	ts_json_end_array(&json);
	ts_json_begin_object(&json, "summary");
	ts_json_number(&json, "sent", summary->sent);
	ts_json_number(&json, "sent_bytes", summary->sent_bytes);
	ts_json_number(&json, "already_stored", summary->already_stored);
	ts_json_number(&json, "skipped", summary->skipped);
	ts_json_number(&json, "failed", summary->failed);
	ts_json_end_object(&json);
	ts_json_end_object(&json);
	ts_buffer_char(out, '\n');
}

static struct ts_error *report(struct ts_client *client, const struct ts_file_list *list)
{
	struct upload_summary summary;
	struct ts_error *err = sum_up(list, &summary);
	if (err)
		return err;
	bool as_json = ts_arguments_is(&client->arguments, "format", "json");
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	if (as_json)
		append_json(list, &summary, &out);
	else
		append_text(list, &out);
	if ((err = ts_output_drain(&client->output, &out)))
		return err;
	if (list->has_folder && !as_json)
		say_summary(&summary);
	if (summary.failed)
		client->exit_status = EXIT_FAILURE;
	return NULL;
}

static struct ts_error *run(struct ts_client *client)
{
	/* Programs take their split units along, which ties each to its build; the rest follow.
	 * Indexing comes last, since any file may be the companion of another. */
	static ts_upload_step *const steps[] = { store_unless_units, store_units, index_item };
	uint64_t jobs = 4, retries = 5;
	struct ts_error *err;
	if ((err = read_count(&client->arguments, "jobs", 1, TS_MAX_THREADS, &jobs)) ||
	    (err = read_count(&client->arguments, "retries", 0, MAX_RETRIES, &retries)))
		return err;
	ts_server_set_retries(client->server, retries);

	ts_cleanup(ts_file_list_deinit) struct ts_file_list list = { 0 };
	for (size_t i = 0; i < client->arguments.operand_count && !err; i++)
		err = ts_file_list_add(&list, client->arguments.operands[i]);
	for (size_t i = 0; i < TS_ARRAY_SIZE(steps) && !err; i++)
		err = ts_upload_pool_run(client, jobs, &list, steps[i]);
	ts_vector_for_each (item, &list.items)
		if (failure_of(item))
			ts_say("%s", failure_of(item)->message);
	return err ? err : report(client, &list);
}

const struct ts_command ts_upload_command = {
	.name = "upload",
	.usage = "FILE|DIR...",
	.summary = "store binaries, so that they answer by build-id",
	.description =
		"Stores and indexes each FILE, and each linked ELF file under each DIR, with the\n"
		"debug files that belong to it. They stay until they are deleted; what other\n"
		"commands send is only cached. Prints build-id, digest and path, separated by\n"
		"tabs. Exits with 1 unless all are stored.\n"
		"The files that you upload with the same labels are one build. The id of a stored\n"
		"binary in place of a FILE adds that binary to the build.\n",
	.examples =
		"  tracesymc upload ./app\n"
		"  tracesymc upload --label branch=main --label build=1234 build/\n"
		"  tracesymc upload --server https://symbols.example.com --format json build/\n",
	.flags = { ts_label_flags, flags, ts_companion_flags, ts_client_flags },
	.operand = "FILE",
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = run,
};
