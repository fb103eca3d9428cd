#include "client/command.h"
#include "client/console.h"
#include "client/files/stored.h"
#include "client/path.h"
#include "common/hash.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "label", 0, "KEY=VALUE", "the builds that have this label", TS_JOB_LIST },
	{ "exact", 0, NULL, "only builds that have no other labels", TS_JOB },
	{ "owner", 0, "CALLER", "only builds of this caller, such as token:ci", TS_JOB },
	{ "force", 0, NULL, .help = "delete an ID even if several builds have it" },
	{ "dry-run", 'n', NULL, .help = "only say what would be deleted" },
	{ "format", 0, "text|json", .help = "json is the daemon's own report" },
	{ 0 },
};
/* clang-format on */

/* What the ids stand for, found by dry runs. */
struct deletion {
	json_t *files;
	struct ts_string_set digests, targets;
	json_int_t deleted_files, kept_files, freed_bytes;
};

static void deletion_deinit(struct deletion *deletion)
{
	json_decref(deletion->files);
	ts_string_set_deinit(&deletion->digests);
	ts_string_set_deinit(&deletion->targets);
}

static json_int_t number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *plural(json_int_t count)
{
	return count == 1 ? "" : "s";
}

static void append_report(const json_t *report, struct ts_buffer *out)
{
	bool is_dry = json_is_true(json_object_get(report, "dry_run"));
	size_t i;
	const json_t *file;
	json_array_foreach (json_object_get(report, "files"), i, file) {
		bool is_deleted = json_is_true(json_object_get(file, "deleted"));
		ts_buffer_string(out, is_deleted ? "delete\t" : "keep\t");
		ts_append_printable(out, ts_text_of(ts_json_member(file, "digest")));
		ts_buffer_char(out, '\t');
		ts_append_printable(out, ts_text_of(ts_json_member(file, "name")));
		ts_buffer_char(out, '\n');
	}
	json_int_t builds = number(report, "builds"), deleted = number(report, "deleted_files"),
		   kept = number(report, "kept_files");
	ts_buffer_string(out, is_dry ? "would delete " : "deleted ");
	if (builds)
		ts_buffer_format(out, "%" JSON_INTEGER_FORMAT " build%s and ", builds,
				 plural(builds));
	ts_buffer_format(out, "%" JSON_INTEGER_FORMAT " file%s, %s ", deleted, plural(deleted),
			 is_dry ? "and free" : "and freed");
	ts_append_size(out, number(report, "freed_bytes"));
	if (kept)
		ts_buffer_format(out, "; %" JSON_INTEGER_FORMAT " %s for other uploads", kept,
				 kept == 1 ? "file stays" : "files stay");
	ts_buffer_char(out, '\n');
}

static struct ts_error *print_report(struct ts_client *client, const json_t *report)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	if (!json_is_array(json_object_get(report, "files")))
		return ts_server_confused(client->server);
	if (ts_arguments_is(&client->arguments, "format", "json")) {
		out.failed |= !ts_json_dump(report, JSON_COMPACT, &out);
		ts_buffer_char(&out, '\n');
	} else {
		append_report(report, &out);
	}
	return ts_output_drain(&client->output, &out);
}

static struct ts_error *delete_builds(struct ts_client *client)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_string(&target, "/v1/builds");
	ts_arguments_append_query(&client->arguments, &target);
	ts_query_add(&target, "dry_run", ts_arguments_get(&client->arguments, "dry-run", NULL));
	ts_cleanup_json json_t *report = NULL;
	struct ts_error *err =
		ts_server_call(client->server, "DELETE", ts_buffer_c_string(&target), &report);
	return err ? err : print_report(client, report);
}

/* Two ids may stand for one file, which counts once. */
static struct ts_error *add_report(struct deletion *deletion, const json_t *report)
{
	deletion->deleted_files += number(report, "deleted_files");
	deletion->kept_files += number(report, "kept_files");
	deletion->freed_bytes += number(report, "freed_bytes");
	size_t i, known = ts_string_set_size(&deletion->digests);
	json_t *file;
	json_array_foreach (json_object_get(report, "files"), i, file) {
		bool is_deleted = json_is_true(json_object_get(file, "deleted"));
		uint32_t position =
			is_deleted ? ts_string_set_add(&deletion->digests,
						       ts_text_of(ts_json_member(file, "digest")))
				   : (uint32_t)known;
		if (position == TS_NOT_FOUND ||
		    (position >= known && json_array_append(deletion->files, file) < 0))
			return &ts_enomem;
		deletion->deleted_files -= position < known;
		deletion->freed_bytes -= position < known ? number(file, "size") : 0;
	}
	return NULL;
}

static struct ts_error *try_route(struct ts_client *client, const char *route, const char *id,
				  struct deletion *deletion)
{
	ts_cleanup_free char *target =
		ts_path_format("/v1/%s/%s?force=%s", route, id,
			       ts_arguments_get(&client->arguments, "force", "false"));
	ts_cleanup_free char *dry_run = target ? ts_path_format("%s&dry_run=true", target) : NULL;
	ts_cleanup_json json_t *report = NULL;
	struct ts_error *err = ts_server_call(client->server, "DELETE", dry_run, &report);
	if (err || (err = add_report(deletion, report)))
		return err;
	return ts_string_set_add(&deletion->targets, ts_text_of(target)) == TS_NOT_FOUND
		       ? &ts_enomem
		       : NULL;
}

static struct ts_error *add_id(struct ts_client *client, const char *word,
			       struct deletion *deletion)
{
	struct ts_id id;
	ts_cleanup_error struct ts_error *fault = ts_id_parse(ts_text_of(word), &id);
	if (fault && !ts_names_stored_trace(word, &id))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "'%s' is no digest or build-id; `tracesymc list` shows them",
				       word);
	struct ts_error *err = try_route(client, "binaries", id.text, deletion);
	if (!err || err->code != TS_ERROR_MISSING)
		return err;
	ts_error_destroy(err);
	if (!(err = try_route(client, "traces", id.text, deletion)) ||
	    err->code != TS_ERROR_NOT_FOUND)
		return err;
	ts_error_destroy(err);
	return ts_error_format(TS_ERROR_NOT_FOUND,
			       "nothing is stored under %s; `tracesymc list` shows the ids",
			       id.text);
}

/* Nothing is deleted unless all can be. */
static struct ts_error *delete_ids(struct ts_client *client)
{
	ts_cleanup(deletion_deinit) struct deletion deletion = { .files = json_array() };
	struct ts_error *err = NULL;
	for (size_t i = 0; !err && i < client->arguments.operand_count; i++)
		err = add_id(client, client->arguments.operands[i], &deletion);
	bool is_dry = ts_arguments_is(&client->arguments, "dry-run", "true");
	/* An earlier id may have taken the file along. */
	for (size_t i = 0; !err && !is_dry && i < ts_string_set_size(&deletion.targets); i++)
		err = ts_error_unless(
			ts_error_unless(ts_server_call(client->server, "DELETE",
						       ts_string_set_get(&deletion.targets, i).data,
						       NULL),
					TS_ERROR_MISSING),
			TS_ERROR_NOT_FOUND);
	if (err)
		return err;
	ts_cleanup_json json_t *report =
		json_pack("{sb si sI sI sI sO}", "dry_run", is_dry, "builds", 0, "deleted_files",
			  deletion.deleted_files, "freed_bytes", deletion.freed_bytes, "kept_files",
			  deletion.kept_files, "files", deletion.files);
	return report ? print_report(client, report) : &ts_enomem;
}

static struct ts_error *prepare(struct ts_arguments *arguments)
{
	bool has_labels = ts_arguments_get(arguments, "label", NULL);
	bool narrows = ts_arguments_get(arguments, "exact", NULL) ||
		       ts_arguments_get(arguments, "owner", NULL);
	if (arguments->operand_count ? !has_labels && !narrows : has_labels)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_OPTION,
			       "say what to delete, either with --label KEY=VALUE or by ids");
}

static struct ts_error *run(struct ts_client *client)
{
	return client->arguments.operand_count ? delete_ids(client) : delete_builds(client);
}

const struct ts_command ts_delete_command = {
	.name = "delete",
	.usage = "(--label KEY=VALUE... | ID...)",
	.summary = "remove a build, or stored binaries and traces",
	.description =
		"Removes each build that has all the labels. A file stays while another upload\n"
		"holds it. An ID is a binary's digest or build-id, or a trace's id or link.\n"
		"Prints a line for each file, up to 1000, and then how much of the quota is "
		"freed.\n",
	.examples = "  tracesymc delete --dry-run --label build=1234\n"
		    "  tracesymc delete --label branch=old-feature\n"
		    "  tracesymc delete fb66c2a1d0e3b4f5\n",
	.flags = { flags, ts_client_flags },
	.operand = "ID",
	.max_operands = SIZE_MAX,
	.prepare = prepare,
	.run = run,
};
