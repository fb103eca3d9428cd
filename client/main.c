/* tracesymc: finds the command, reads its arguments and runs it. */
#include "client/command.h"
#include "client/wording.h"

static const struct ts_command *const commands[] = {
#define X(name) &ts_##name##_command,
	TS_COMMANDS(X)
#undef X
};

static const struct ts_command overview = {
	.usage = "COMMAND [ARGUMENT...]",
	.description =
		"Turns addresses and traces into function names, files and lines. A daemon reads\n"
		"each binary once and answers from its index ever after.\n"
		"\n"
		"The daemon is --server, else $TRACESYM_SERVER (with $TRACESYM_TOKEN), else the\n"
		"system's, else a private one that starts by itself. There is nothing to set up.\n"
		"Exit status: 0 on success, unknown addresses included; 1 on failure; 2 on wrong\n"
		"usage.\n",
	.examples = "  tracesymc lookup -e ./app 0x1139\n"
		    "  tracesymc symbolize -e ./app app.trace\n"
		    "  tracesymc --server https://symbols.example.com upload build/\n"
		    "  tracesymc lookup --help\n",
	.flags = { ts_client_flags },
};

static const struct ts_command *command_called(const char *name)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(commands); i++)
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
	return NULL;
}

static bool awaits_value(const char *word)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(commands); i++)
		if (ts_flags_await_value(commands[i]->flags, word))
			return true;
	return false;
}

/* Options may stand before the command, so it is the first name that is no option's value. It is
 * taken out of the arguments. */
static const struct ts_command *take_command(int *argc, char **argv)
{
	for (int i = 1; i < *argc && strcmp(argv[i], "--") != 0; i++) {
		const struct ts_command *command = command_called(argv[i]);
		if (command && !awaits_value(argv[i - 1])) {
			for ((*argc)--; i <= *argc; i++)
				argv[i] = argv[i + 1];
			return command;
		}
	}
	return &overview;
}

static struct ts_error *show_help(struct ts_client *client, const struct ts_command *command)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	ts_buffer_string(&out, "Usage: tracesymc");
	if (command->name)
		ts_buffer_format(&out, " %s", command->name);
	ts_buffer_format(&out, " [OPTION...]%s%s\n\n%s", command->usage ? " " : "",
			 command->usage ? command->usage : "", command->description);
	if (command == &overview) {
		ts_buffer_string(&out, "\nCommands:\n");
		for (size_t i = 0; i < TS_ARRAY_SIZE(commands); i++)
			ts_buffer_format(&out, "  %-11s %s\n", commands[i]->name,
					 commands[i]->summary);
	}
	ts_buffer_string(&out, "\nOptions:\n");
	ts_flags_append_help(command->flags, &out);
	ts_buffer_format(&out, "\nExamples:\n%s", command->examples);
	return ts_output_drain(&client->output, &out);
}

static struct ts_error *check_operands(const struct ts_command *command,
				       const struct ts_arguments *arguments)
{
	if (command == &overview)
		return ts_error_format(TS_ERROR_BAD_OPTION, "a command is missing");
	return ts_command_check_operands(command, arguments);
}

/* Takes @p err over. */
static struct ts_error *point_to_help(struct ts_error *err, const struct ts_command *command)
{
	if (err->code != TS_ERROR_BAD_OPTION)
		return err;
	ts_cleanup_error struct ts_error *cause = err;
	return ts_error_format(cause->code, "%s; see 'tracesymc %s%s--help'", cause->message,
			       command->name ? command->name : "", command->name ? " " : "");
}

static const char *first_operand(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (argv[i][0] != '-' && !awaits_value(argv[i - 1]))
			return argv[i];
	return NULL;
}

static struct ts_error *run(struct ts_client *client, int argc, char **argv)
{
	struct ts_error *err;
	struct ts_arguments *arguments = &client->arguments;
	const struct ts_command *command = take_command(&argc, argv);
	const char *word = first_operand(argc, argv);
	if (word == argv[1] && word && strcmp(word, "help") == 0)
		return show_help(client, command);
	if (word && command == &overview)
		return point_to_help(
			ts_error_format(TS_ERROR_BAD_OPTION, "unknown command '%s'", word),
			command);
	ts_wording_use_flags(command->flags);
	arguments->ends_at_operand = command->runs_a_program;
	if ((err = ts_arguments_parse(arguments, argc, argv, command->flags)))
		return point_to_help(err, command);
	if (ts_arguments_is(arguments, "help", "true"))
		return show_help(client, command);
	if (ts_arguments_is(arguments, "version", "true"))
		return ts_output_write(&client->output, TS_TEXT("tracesymc " PACKAGE_VERSION "\n"));
	if ((err = check_operands(command, arguments)) ||
	    (command->prepare && (err = command->prepare(arguments))))
		return point_to_help(err, command);
	return (err = ts_client_open(client)) ? err : command->run(client);
}

int main(int argc, char **argv)
{
	struct ts_client client;
	ts_client_init(&client);
	return ts_client_finish(&client, run(&client, argc, argv));
}
