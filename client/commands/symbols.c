#include "client/command.h"
#include "client/files/binary.h"
#include "client/files/companion_paths.h"
#include "client/jobs/binary_job.h"

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "build-id", 0, "ID", .help = "a stored binary instead of FILE" },
	{ "select", 0, "text|code|defined", ".text, all executable sections, or everything", TS_JOB },
	{ "group", 0, "address|name", "print a line for each address or name", TS_JOB },
	{ "repeated", 0, NULL, "list only the names that occur more than once", TS_JOB },
	{ "demangle", 'C', NULL, "print readable C++ and Rust names", TS_JOB },
	{ "no-demangle", TS_JOB, "demangle", "false" },
	{ "fallback", 0, NULL, "for a stripped FILE, read its debug file or its exports", TS_JOB },
	{ "format", 0, "text|json", "JSON adds each symbol's type and binding", TS_JOB },
	{ 0 },
};
/* clang-format on */

static struct ts_error *run(struct ts_client *client)
{
	const struct ts_arguments *arguments = &client->arguments;
	bool needs_debug_file = ts_arguments_is(arguments, "fallback", "true");
	struct ts_binary_job job = {
		.path = arguments->operand_count ? arguments->operands[0] : NULL,
		.flags = TS_SEND_BITCODE | (needs_debug_file ? 0 : TS_SEND_ALONE),
		.before_id = "/v1/binaries/",
		.after_id = "/symbols",
	};
	return ts_binary_job_run(client, &job);
}

const struct ts_command ts_symbols_command = {
	.name = "symbols",
	.usage = "(FILE | --build-id ID)",
	.summary = "list the symbols of a binary or of LLVM bitcode",
	.description =
		"Prints the address, size, section and name of each function and object in .text,\n"
		"separated by tabs, in the order of the symbol table. For LLVM bitcode, it prints\n"
		"the names alone, sorted.\n",
	.examples = "  tracesymc symbols app\n"
		    "  tracesymc symbols --select code --demangle app\n"
		    "  tracesymc symbols --repeated --group name app\n",
	.flags = { flags, ts_companion_flags, ts_client_flags },
	.operand = "FILE",
	.max_operands = 1,
	.run = run,
};
