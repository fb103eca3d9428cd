/* tracesym-symbolizer: llvm-symbolizer or addr2line, by the name that it is called by. */
#include <elf.h>
#include <fcntl.h>
#include <limits.h>

#include "client/console.h"
#include "client/http/timeouts.h"
#include "client/jobs/log_filter.h"
#include "client/line_reader.h"
#include "client/symbolizer/answers.h"
#include "client/symbolizer/command_line.h"

enum {
	/* Replies go out at the latest when this many bytes of requests have been read. */
	MAX_UNANSWERED_BYTES = 256 << 10
};

struct session {
	struct ts_client client;
	struct ts_command_line line;
	struct ts_replies replies;
	struct ts_answers *answers;
	struct ts_question blank; /* With the module that a flag names. */
};

/* What was meant for the program under test must not reach a daemon that we start. */
static void clean_environment(void)
{
	static const char *const variables[] = {
		"LD_PRELOAD",
		"LD_AUDIT",
		"LD_DEBUG",
		"ASAN_OPTIONS",
		"HWASAN_OPTIONS",
		"LSAN_OPTIONS",
		"MSAN_OPTIONS",
		"TSAN_OPTIONS",
		"UBSAN_OPTIONS",
		"ASAN_SYMBOLIZER_PATH",
		"MSAN_SYMBOLIZER_PATH",
		"TSAN_SYMBOLIZER_PATH",
		"UBSAN_SYMBOLIZER_PATH",
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(variables); i++)
		unsetenv(variables[i]);
}

static struct ts_error *ask(struct session *session, struct ts_text line)
{
	struct ts_question question = session->blank;
	const char *complaint = line.size < TS_LINE_READER_BYTES
					? ts_question_read(session->line.original, line, &question)
					: "the line is 64 KiB or longer";
	if (complaint) {
		question.kind = TS_ASK_NOTHING;
		ts_say("error: '%.*s': %s", (int)(line.size < PATH_MAX ? line.size : PATH_MAX),
		       line.data, complaint);
	}
	return ts_answers_ask(session->answers, &question);
}

static struct ts_error *answer(struct session *session)
{
	struct ts_error *err = ts_answers_collect(session->answers);
	return err ? err : ts_replies_flush(&session->replies);
}

static struct ts_error *serve_stdin(struct session *session)
{
	struct ts_error *err = NULL;
	ts_cleanup(ts_line_reader_deinit) struct ts_line_reader reader = {
		.fd = STDIN_FILENO, .name = "standard input"
	};
	for (size_t unanswered = 0; !err && !reader.at_end;) {
		err = ts_line_reader_fill(&reader);
		for (struct ts_text line; !err && ts_line_reader_next(&reader, &line);) {
			unanswered += line.size + 1;
			err = ask(session, line);
		}
		/* A driver waits for its answers before it writes more. */
		if (!err && (reader.at_end || unanswered > MAX_UNANSWERED_BYTES ||
			     !ts_line_reader_is_ready(&reader))) {
			err = answer(session);
			unanswered = 0;
		}
	}
	return err;
}

static struct ts_error *serve_operands(struct session *session)
{
	const struct ts_arguments *arguments = &session->client.arguments;
	struct ts_error *err = NULL;
	session->replies.is_list = true;
	for (size_t i = 0; i < arguments->operand_count && !err; i++)
		err = ask(session, ts_text_of(arguments->operands[i]));
	return err ? err : answer(session);
}

static bool is_32_bit(const char *path)
{
	unsigned char identity[EI_NIDENT];
	ts_cleanup_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && read(fd, identity, EI_NIDENT) == EI_NIDENT &&
	       identity[EI_CLASS] == ELFCLASS32;
}

/* The originals fail at once on a bad `-e`. So do we, unless a driver may wait for replies. */
static struct ts_error *refuse_file(struct session *session, const char *reason)
{
	if (!ts_arguments_is(&session->client.arguments, "style", "json"))
		return ts_error_format(TS_ERROR_BAD_BINARY, "error: '%s': %s",
				       session->blank.module.data, reason);
	ts_replies_add_miss(&session->replies, &session->blank, reason);
	return ts_replies_flush(&session->replies);
}

static struct ts_error *serve(struct session *session)
{
	struct ts_error *err;
	struct ts_client *client = &session->client;
	const char *path = ts_arguments_get(&client->arguments, "exe", "");
	const char *id = ts_arguments_get(&client->arguments, "build-id", NULL);
	session->blank =
		(struct ts_question){ .module = ts_text_of(id ? id : path), .is_build_id = id };
	const char *reason = *path ? ts_unreadable_reason(path) : NULL;
	client->exit_status = reason ? EXIT_FAILURE : EXIT_SUCCESS;
	if (reason && client->arguments.operand_count)
		return refuse_file(session, reason);
	session->replies.is_narrow = *path && !reason && is_32_bit(path);

	/* With a bad address there is no server, and every reply is a miss. */
	ts_cleanup_error struct ts_error *no_server = ts_client_open(client);
	if (no_server)
		ts_say("%s", no_server->message);
	if ((err = ts_answers_create(&session->replies, ts_timeout_from_environment(),
				     &session->answers)))
		return err;
	if (reason && (err = ts_answers_report(session->answers, &session->blank, reason)))
		return err;
	return client->arguments.operand_count ? serve_operands(session) : serve_stdin(session);
}

static struct ts_error *filter_markup(struct ts_client *client)
{
	struct ts_error *err = ts_client_open(client);
	return err ? err : ts_filter_log(client, STDIN_FILENO, "standard input");
}

static struct ts_error *run(struct session *session, char **argv)
{
	struct ts_arguments *arguments = &session->client.arguments;
	struct ts_error *err = ts_command_line_read(&session->line, argv, arguments);
	if (err) {
		session->client.exit_status = EXIT_FAILURE;
		return err;
	}
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	if (ts_arguments_get(arguments, "help", NULL))
		ts_command_line_help(&session->line, &out);
	else if (ts_arguments_get(arguments, "version", NULL))
		ts_buffer_format(&out, "%s (tracesym) " PACKAGE_VERSION "\n",
				 session->line.original == TS_GNU_ADDR2LINE ? "addr2line"
									    : "llvm-symbolizer");
	else if (ts_arguments_get(arguments, "filter-markup", NULL))
		return filter_markup(&session->client);
	else
		return serve(session);
	return ts_output_drain(&session->client.output, &out);
}

int main(int argc, char **argv)
{
	(void)argc;
	struct session session = { .replies.client = &session.client };
	ts_client_init(&session.client);
	session.client.is_drop_in = true;
	clean_environment();
	struct ts_error *err = run(&session, argv);
	ts_answers_destroy(session.answers);
	ts_replies_deinit(&session.replies);
	int status = ts_client_finish(&session.client, err);
	ts_command_line_deinit(&session.line);
	return status;
}
