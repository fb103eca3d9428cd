#include <inttypes.h>
#include <time.h>

#include "client/command.h"
#include "client/console.h"

enum {
	PAGE_SIZE = 1000
};

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "traces", 0, NULL, "list traces instead of binaries", .sets = "listed", .implies = "traces" },
	{ "builds", 0, NULL, "list builds instead", .sets = "listed", .implies = "builds" },
	{ "label", 0, "KEY=VALUE", "only those of a build with this label", TS_JOB_LIST },
	{ "name", 0, "TEXT", "only those whose name or title contains TEXT", TS_JOB },
	{ "id", 0, "HEX", "only those whose digest or build-id begins so", TS_JOB },
	{ "owner", 0, "CALLER", "only those of this caller, such as token:ci", TS_JOB },
	{ "since", 0, "TIME", "only those last uploaded then or later", TS_JOB },
	{ "until", 0, "TIME", "only those last uploaded then or earlier", TS_JOB },
	{ "cache", 0, NULL, "list the files that are not kept", TS_JOB, "keep", "false" },
	{ "sort", 0, "time|name|size|id", "time unless given", TS_JOB },
	{ "order", 0, "asc|desc", "the direction of --sort", TS_JOB },
	{ "limit", 0, "N", .help = "print at most N lines" },
	{ "format", 0, "text|json", .help = "json has all that the daemon says of each" },
	{ 0 },
};
/* clang-format on */

/* A dash stands for nothing, so that awk and read find every field. */
static void append_field(struct ts_buffer *out, const char *text)
{
	ts_append_printable(out, ts_text_of(text && *text ? text : "-"));
	ts_buffer_char(out, '\t');
}

static void append_size(struct ts_buffer *out, const json_t *size)
{
	ts_append_size(out, json_integer_value(size));
	ts_buffer_char(out, '\t');
}

static void append_upload(struct ts_buffer *out, const json_t *row)
{
	time_t seconds = (time_t)json_integer_value(json_object_get(row, "uploaded_at"));
	struct tm time;
	char text[40] = "";
	if (gmtime_r(&seconds, &time))
		strftime(text, sizeof(text), "%FT%TZ", &time);
	append_field(out, text);
	append_field(out, ts_json_member(row, "owner"));
}

static void append_labels(struct ts_buffer *out, const json_t *build)
{
	const char *key, *separator = "";
	const json_t *value;
	json_object_foreach (json_object_get(build, "labels"), key, value) {
		ts_buffer_string(out, separator);
		ts_append_printable(out, ts_text_of(key));
		ts_buffer_char(out, '=');
		ts_append_printable(out, ts_text_of(json_string_value(value)));
		separator = ",";
	}
}

static void append_builds(struct ts_buffer *out, const json_t *row)
{
	const json_t *builds = json_object_get(row, "builds"), *build;
	size_t i;
	json_array_foreach (builds, i, build) {
		ts_buffer_string(out, i ? " " : "");
		append_labels(out, build);
	}
	json_int_t others = json_integer_value(json_object_get(row, "build_count")) - (json_int_t)i;
	if (others > 0)
		ts_buffer_format(out, " +%" JSON_INTEGER_FORMAT, others);
	ts_buffer_string(out, i ? "\n" : "-\n");
}

static void append_binary(struct ts_buffer *out, const json_t *row)
{
	append_field(out, ts_json_member(row, "build_id"));
	append_field(out, ts_json_member(row, "digest"));
	append_field(out, ts_json_member(row, "name"));
	append_field(out, ts_json_member(row, "kind"));
	append_size(out, json_object_get(row, "size"));
	append_upload(out, row);
	append_builds(out, row);
}

static void append_trace(struct ts_buffer *out, const json_t *row)
{
	const char *access = json_is_true(json_object_get(row, "shared")) ? "shared" : "private";
	if (ts_text_equal(ts_text_of(ts_json_member(row, "space")), TS_TEXT("shared")))
		access = "published";
	append_field(out, ts_json_member(row, "trace_id"));
	append_field(out, ts_json_member(row, "name"));
	append_field(out, ts_json_member(row, "title"));
	append_field(out, ts_json_member(row, "kind"));
	append_size(out, json_object_get(row, "size"));
	append_upload(out, row);
	append_field(out, access);
	append_builds(out, row);
}

static void append_build(struct ts_buffer *out, const json_t *row)
{
	json_int_t files = json_integer_value(json_object_get(row, "files"));
	append_labels(out, row);
	ts_buffer_format(out, "\t%" JSON_INTEGER_FORMAT " file%s\t", files, files == 1 ? "" : "s");
	append_size(out, json_object_get(row, "bytes"));
	append_upload(out, row);
	ts_buffer_string(out, json_is_true(json_object_get(row, "exempt")) ? "exempt\n" : "-\n");
}

struct lister {
	struct ts_client *client;
	const char *listed;
	bool is_json;
	uint64_t count, limit;
	struct ts_buffer out, after;
};

static void lister_deinit(struct lister *lister)
{
	ts_buffer_deinit(&lister->out);
	ts_buffer_deinit(&lister->after);
}

static void append_row(struct lister *lister, const json_t *row)
{
	struct ts_buffer *out = &lister->out;
	if (lister->is_json) {
		ts_buffer_string(out, lister->count ? "," : "");
		out->failed |= !ts_json_dump(row, JSON_COMPACT | JSON_ENCODE_ANY, out);
	} else if (strcmp(lister->listed, "binaries") == 0) {
		append_binary(out, row);
	} else if (strcmp(lister->listed, "traces") == 0) {
		append_trace(out, row);
	} else {
		append_build(out, row);
	}
	lister->count++;
}

/* Leaves `after` empty at the end. */
static struct ts_error *print_page(struct lister *lister)
{
	struct ts_client *client = lister->client;
	uint64_t left = lister->limit - lister->count;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { .failed = lister->after.failed };
	ts_buffer_format(&target, "/v1/%s?limit=%" PRIu64, lister->listed,
			 left < PAGE_SIZE ? left : PAGE_SIZE);
	ts_arguments_append_query(&client->arguments, &target);
	ts_query_add(&target, "after",
		     lister->after.size ? ts_buffer_c_string(&lister->after) : NULL);
	ts_cleanup_json json_t *page = NULL;
	struct ts_error *err =
		ts_server_call(client->server, "GET", ts_buffer_c_string(&target), &page);
	const json_t *rows = json_object_get(page, lister->listed), *row;
	if (err || !json_is_array(rows))
		return err ? err : ts_server_confused(client->server);
	size_t i;
	json_array_foreach (rows, i, row)
		append_row(lister, row);
	lister->after.size = 0;
	if (i && lister->count < lister->limit)
		ts_buffer_text(&lister->after, ts_text_of(ts_json_member(page, "next")));
	return ts_output_drain(&client->output, &lister->out);
}

static struct ts_error *prepare(struct ts_arguments *arguments)
{
	static const char *const of_files[] = { "name", "id", "keep", "sort" };
	if (!ts_arguments_is(arguments, "listed", "builds"))
		return ts_arguments_set_default(arguments, "sort", "time");
	for (size_t i = 0; i < TS_ARRAY_SIZE(of_files); i++)
		if (ts_arguments_get(arguments, of_files[i], NULL))
			return ts_error_format(
				TS_ERROR_BAD_OPTION,
				"--name, --id, --cache and --sort are for files; leave "
				"them out with --builds");
	return NULL;
}

static struct ts_error *run(struct ts_client *client)
{
	const struct ts_arguments *arguments = &client->arguments;
	ts_cleanup(lister_deinit) struct lister lister = {
		client, ts_arguments_get(arguments, "listed", "binaries"),
		ts_arguments_is(arguments, "format", "json"), .limit = UINT64_MAX
	};
	const char *limit = ts_arguments_get(arguments, "limit", NULL);
	if (limit && (!ts_parse_decimal(ts_text_of(limit), &lister.limit) || !lister.limit))
		return ts_bad_flag_value("limit", "a number from 1 on", limit);
	if (lister.is_json)
		ts_buffer_format(&lister.out, "{\"%s\":[", lister.listed);
	struct ts_error *err = print_page(&lister);
	while (!err && (lister.after.size || lister.after.failed))
		err = print_page(&lister);
	return err || !lister.is_json ? err : ts_output_write(&client->output, TS_TEXT("]}\n"));
}

const struct ts_command ts_list_command = {
	.name = "list",
	.summary = "list the binaries, traces or builds that were kept",
	.description =
		"Prints a line for each that you or the shared space has, the newest first. Tabs\n"
		"separate these fields:\n"
		"\n"
		"  binaries  build-id, digest, name, kind, size, time, owner, builds\n"
		"  traces    id, name, title, kind, size, time, owner, access, builds\n"
		"  builds    labels, files, size, time, owner, exemption\n"
		"\n"
		"A TIME is like 2026-01-31 or 2026-01-31T12:00:00Z, or an age like 7d.\n",
	.examples = "  tracesymc list --label build=1234\n"
		    "  tracesymc list --name libssl --since 7d\n"
		    "  tracesymc list --builds --label branch=main --limit 10\n"
		    "  tracesymc list --traces --format json\n",
	.flags = { flags, ts_client_flags },
	.prepare = prepare,
	.run = run,
};
