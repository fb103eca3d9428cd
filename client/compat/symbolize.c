/* symbolize.py: a cygprofile log as names, lines or sections. */
#include "client/compat/compat.h"
#include "client/console.h"
#include "common/file.h"

static const struct ts_flag flags[] = {
	{ .name = "outputType",
	  .letter = 't',
	  .value = "TYPE",
	  .help = "symbolize (the default), lineize or orderfile" },
	{ 0 },
};

/* The reply holds the script's two streams. Its whole lines go to one or the other, and the rest
 * waits. */
static struct ts_error *split_streams(struct ts_output *output, struct ts_text bytes)
{
	struct ts_buffer *pending = output->filter_context;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer results = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer misses = { 0 };
	for (const char *end; bytes.size && (end = memchr(bytes.data, '\n', bytes.size));) {
		size_t size = end + 1 - bytes.data;
		ts_buffer_append(pending, bytes.data, size);
		struct ts_text line = ts_buffer_view(pending);
		bool is_miss = ts_text_starts_with(line, TS_TEXT("WARNING: Did not find "));
		ts_buffer_text(is_miss ? &misses : &results, line);
		pending->size = 0;
		bytes = ts_text_skip(bytes, size);
	}
	ts_buffer_text(pending, bytes);
	if (pending->failed || misses.failed)
		return &ts_enomem;
	ts_error_destroy(ts_write_all(STDERR_FILENO, misses.data, misses.size, "standard error"));
	return ts_output_drain(output, &results);
}

static const char *output_type(const struct ts_arguments *arguments)
{
	const char *type = ts_arguments_get(arguments, "outputType", "symbolize");
	if (strcmp(type, "lineize") == 0 || strcmp(type, "orderfile") == 0)
		return type;
	if (strcmp(type, "symbolize") != 0)
		ts_say_warning(
			"the output type '%s' is unknown and means symbolize; the others are "
			"lineize and orderfile",
			type);
	return "symbolize";
}

static struct ts_error *run(struct ts_client *client)
{
	struct ts_arguments *arguments = &client->arguments;
	const char *type = output_type(arguments);
	struct ts_error *err;
	if ((err = ts_arguments_set(arguments, "output-type", type, TS_FLAG_JOB)) ||
	    (err = ts_arguments_set(arguments, "exe", arguments->operands[1], 0)))
		return err;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer pending = { 0 };
	client->output.filter = split_streams;
	client->output.filter_context = &pending;
	err = ts_compat_symbolize(client, "symbolize.py", arguments->operands[0]);
	client->output.filter_context = NULL;
	if (strcmp(type, "lineize") != 0)
		client->unresolved = 0; /* Each has had its own line. */
	return err;
}

const struct ts_command ts_symbolize_drop_in = {
	.name = "symbolize.py",
	.usage = "[-t symbolize|lineize|orderfile] LOG BINARY",
	.description =
		"Prints the function, the line or the section of each call in a cygprofile log.\n"
		"For a file that a linker takes as it is, use 'tracesymc orderfile'.\n",
	.flags = { flags, ts_compat_flags },
	.operand = "LOG or BINARY",
	.min_operands = 2,
	.max_operands = 2,
	.run = run,
};
