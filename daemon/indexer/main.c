/* tracesym-indexer: the only part of tracesym that parses binaries. See daemon/index/protocol.h. */
#include <malloc.h>
#include <stdio.h>

#include "common/scan.h"
#include "daemon/index/protocol.h"
#include "daemon/indexer/build.h"
#include "daemon/indexer/inspect.h"
#include "daemon/indexer/name_list.h"
#include "daemon/indexer/sandbox/sandbox.h"
#include "daemon/indexer/unwind/serve.h"

enum {
	/* Each arena of the allocator reserves 64 MiB of the address space that the daemon limits.
	 */
	MAX_ARENAS = 8
};

static const char usage[] =
	"usage: " TS_INDEXER_NAME " inspect|glance|index|locals|demangle [" TS_ALLOW_UNCONFINED
	"] [ROLE=PATH]...\n"
	"       " TS_INDEXER_NAME " unwind [" TS_ALLOW_UNCONFINED "]\n"
	"       " TS_INDEXER_NAME " probe </dev/null\n"
	"tracesymd runs this program. The roles are program, debug, dwz, dwo, addresses and "
	"names.\n";

/* Paths are opened before the sandbox closes, and read after. */
static struct ts_error *read_arguments(struct ts_inputs *inputs, char **arguments,
				       bool allows_unconfined)
{
	ts_cleanup(ts_named_inputs_deinit) struct ts_named_input_vector named = { 0 };
	struct ts_error *err = NULL;
	for (; *arguments && !err; arguments++)
		err = ts_named_inputs_open(&named, *arguments);
	return err || (err = ts_sandbox_enter(allows_unconfined))
		       ? err
		       : ts_inputs_add_named(inputs, &named);
}

static struct ts_error *probe(void)
{
	/* The daemon sets the limits before it ends the input. */
	char byte;
	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
	return ts_sandbox_probe(STDOUT_FILENO);
}

static struct ts_error *run(const char *mode, char **arguments)
{
	ts_cleanup(ts_inputs_deinit) struct ts_inputs inputs = {
		.wants_locals = strcmp(mode, "locals") == 0
	};
	bool allows_unconfined = *arguments && strcmp(*arguments, TS_ALLOW_UNCONFINED) == 0;
	arguments += allows_unconfined;
	struct ts_error *err = *arguments ? read_arguments(&inputs, arguments, allows_unconfined)
					  : ts_sandbox_enter(allows_unconfined);
	if (!err && strcmp(mode, "unwind") == 0)
		return ts_serve_unwinding(STDIN_FILENO, STDOUT_FILENO);
	if (!err && !*arguments)
		err = ts_inputs_receive(&inputs, STDIN_FILENO);
	if (err)
		return err;
	if (strcmp(mode, "demangle") == 0)
		return ts_demangle_list(ts_buffer_view(&inputs.names), STDOUT_FILENO);
	if (!inputs.program)
		return ts_error_format(TS_ERROR_BAD_REQUEST, "no file has the role 'program'");
	bool glances = strcmp(mode, "glance") == 0;
	return glances || strcmp(mode, "inspect") == 0
		       ? ts_inspect(inputs.program, !glances, STDOUT_FILENO)
		       : ts_build_index(&inputs, STDOUT_FILENO);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	bool probes = strcmp(mode, "probe") == 0;
	static const char *const modes[] = { "inspect",	 "glance", "index", "locals",
					     "demangle", "unwind", "probe", NULL };
	if (!ts_text_any(ts_text_of(mode), ts_text_equal, modes)) {
		fputs(usage, stderr);
		return 2;
	}
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, MAX_ARENAS);
#endif
	ts_cleanup_error struct ts_error *err = probes ? probe() : run(mode, argv + 2);
	if (!err)
		return 0;
	/* A message may quote the binary, and must stay one line. */
	fprintf(stderr, "%s: ", ts_error_code_name(err->code));
	for (const char *c = err->message; *c; c++)
		fputc((unsigned char)*c < ' ' ? '?' : *c, stderr);
	fputc('\n', stderr);
	return 1;
}
