/* tracesym-compat: runs the drop-in whose name it was called by. */
#include "client/compat/compat.h"
#include "client/path.h"

static const struct ts_command *const drop_ins[] = {
#define X(name) &ts_##name##_drop_in,
	TS_DROP_INS(X)
#undef X
		NULL,
};

static struct ts_error *show_help(struct ts_client *client, const struct ts_command *command)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer out = { 0 };
	ts_buffer_format(&out, "usage: %s %s\n\n%s\nOptions:\n", command->name, command->usage,
			 command->description);
	ts_flags_append_help(command->flags, &out);
	return ts_output_drain(&client->output, &out);
}

static struct ts_error *run(struct ts_client *client, const struct ts_command *command, int argc,
			    char **argv)
{
	client->arguments.allows_abbreviations = true;
	struct ts_error *err = ts_arguments_parse(&client->arguments, argc, argv, command->flags);
	if (err)
		return err;
	if (ts_arguments_is(&client->arguments, "help", "true"))
		return show_help(client, command);
	if ((err = ts_command_check_operands(command, &client->arguments)) ||
	    (err = ts_client_open(client)))
		return err;
	return command->run(client);
}

static struct ts_error *dispatch(struct ts_client *client, int argc, char **argv)
{
	const struct ts_command *const *command = drop_ins;
	while (*command && (!argc || strcmp((*command)->name, ts_path_base(argv[0])) != 0))
		command++;
	if (!*command)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "run one of the scripts in the folder compat instead");
	ts_cleanup_error struct ts_error *err = run(client, *command, argc, argv);
	if (!err || err->code != TS_ERROR_BAD_OPTION)
		return ts_steal(err);
	return ts_error_format(err->code, "%s; usage: %s %s", err->message, (*command)->name,
			       (*command)->usage);
}

int main(int argc, char **argv)
{
	struct ts_client client;
	ts_client_init(&client);
	return ts_client_finish(&client, dispatch(&client, argc, argv));
}
