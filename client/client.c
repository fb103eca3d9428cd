#include "client/client.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "client/console.h"
#include "client/wording.h"
#include "common/percent.h"
#include "common/scan.h"

const struct ts_flag ts_client_flags[] = {
	{ .name = "output",
	  .letter = 'o',
	  .value = "PATH",
	  .help = "write to PATH, which changes only on success" },
	{ .name = "server",
	  .value = "ADDRESS",
	  .help = "http://..., https://..., unix:PATH or private" },
	{ .name = "help", .letter = 'h', .help = "show this help" },
	{ .name = "version", .help = "show the version" },
	{ 0 },
};

void ts_client_init(struct ts_client *client)
{
	*client = (struct ts_client){ .output = { .fd = STDOUT_FILENO, .name = "the output" } };
	client->was_sigpipe_ignored = signal(SIGPIPE, SIG_IGN) == SIG_IGN;
	/* Stand in for a closed standard descriptor, so that no socket takes its number. The
	 * stand-in is opened the wrong way round, so that using it still fails. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

struct ts_error *ts_client_open(struct ts_client *client)
{
	const struct ts_arguments *arguments = &client->arguments;
	struct ts_error *err =
		ts_server_create(ts_arguments_get(arguments, "server", NULL), &client->server);
	return err ? err
		   : ts_output_init(&client->output, ts_arguments_get(arguments, "output", NULL));
}

void ts_client_count_misses(struct ts_client *client, const struct ts_response *response)
{
	uint64_t count;
	if (ts_parse_decimal(ts_response_header(response, "Tracesym-Unresolved"), &count))
		client->unresolved += count;
	struct ts_text list = ts_response_header(response, "Tracesym-Reasons");
	while (list.size) {
		struct ts_text item = ts_scan_field(&list, ',');
		struct ts_text name = ts_text_trim(ts_scan_field(&item, '='));
		if (!name.size || !ts_parse_decimal(item, &count))
			continue;
		for (enum ts_reason reason = TS_REASON_NONE; reason < TS_REASON_COUNT; reason++)
			if (ts_text_equal(name, ts_text_of(ts_reason_name(reason))))
				client->unresolved_by_reason[reason] += count;
	}
}

static void sum_up_misses(const struct ts_client *client)
{
	if (!client->unresolved)
		return;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer reasons = { 0 };
	for (enum ts_reason reason = TS_REASON_NONE; reason < TS_REASON_COUNT; reason++)
		if (client->unresolved_by_reason[reason])
			ts_buffer_format(&reasons, "%s %" PRIu64 " %s (%s)",
					 reasons.size ? "," : ":",
					 client->unresolved_by_reason[reason],
					 ts_reason_meaning(reason), ts_reason_name(reason));
	ts_say("%" PRIu64 " %s unresolved%.*s", client->unresolved,
	       client->unresolved == 1 ? "address is" : "addresses are",
	       TS_TEXT_ARGS(ts_buffer_view(&reasons)));
}

const char *ts_next_warning(struct ts_text *headers, struct ts_buffer *out)
{
	struct ts_text value;
	if (!ts_next_header(headers, "Tracesym-Warning", &value))
		return NULL;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer decoded = { 0 };
	ts_percent_decode(&decoded, value);
	out->size = 0;
	ts_append_reworded(out, ts_buffer_view(&decoded), false);
	return ts_buffer_c_string(out);
}

void ts_say_warnings_of(const struct ts_response *response, const char *path)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer decoded = { 0 };
	struct ts_text headers = ts_buffer_view(&response->headers);
	for (const char *warning; (warning = ts_next_warning(&headers, &decoded));)
		if (path)
			ts_say_warning("%s: %s", path, ts_without_label(warning, path));
		else
			ts_say_warning("%s", warning);
}

int ts_client_finish(struct ts_client *client, struct ts_error *err)
{
	if (!err && !(err = ts_output_commit(&client->output)))
		sum_up_misses(client);
	ts_output_deinit(&client->output);
	ts_server_destroy(client->server);
	ts_arguments_deinit(&client->arguments);
	if (!err)
		return client->exit_status;
	if (client->output.reader_gone) {
		signal(SIGPIPE, SIG_DFL);
		raise(SIGPIPE);
	} else {
		ts_say("%s", err->message);
	}
	int status = err->code == TS_ERROR_BAD_OPTION ? TS_EXIT_USAGE : EXIT_FAILURE;
	ts_error_destroy(err);
	return client->exit_status ? client->exit_status : status;
}
