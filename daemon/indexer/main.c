/* tracesym-indexer: the only part of tracesym that parses binaries. See daemon/index/protocol.h. */
#include <malloc.h>
#include <stdio.h>

#include "daemon/index/protocol.h"
#include "daemon/indexer/build.h"
#include "daemon/indexer/inspect.h"

enum {
	/* Each arena of the allocator reserves 64 MiB of the address space that the daemon limits.
	 */
	MAX_ARENAS = 8
};

static const char usage[] =
	"usage: " TS_INDEXER_NAME " inspect|index [ROLE=PATH]...\n"
	"tracesymd runs this program. The roles are program, debug, dwz and dwo.\n";

static struct ts_error *run(bool inspect, char **arguments)
{
	ts_cleanup(ts_inputs_deinit) struct ts_inputs inputs = { 0 };
	struct ts_error *err = *arguments ? NULL : ts_inputs_receive(&inputs, STDIN_FILENO);
	for (; *arguments && !err; arguments++)
		err = ts_inputs_open(&inputs, *arguments);
	if (err)
		return err;
	if (!inputs.program)
		return ts_error_format(TS_ERROR_BAD_REQUEST, "no file has the role 'program'");
	return inspect ? ts_inspect(inputs.program, STDOUT_FILENO)
		       : ts_build_index(&inputs, STDOUT_FILENO);
}

int main(int argc, char **argv)
{
	if (argc < 2 || (strcmp(argv[1], "inspect") != 0 && strcmp(argv[1], "index") != 0)) {
		fputs(usage, stderr);
		return 2;
	}
#ifdef M_ARENA_MAX
	mallopt(M_ARENA_MAX, MAX_ARENAS);
#endif
	ts_cleanup_error struct ts_error *err = run(strcmp(argv[1], "inspect") == 0, argv + 2);
	if (!err)
		return 0;
	/* A message may quote the binary, and must stay one line. */
	fprintf(stderr, "%s: ", ts_error_code_name(err->code));
	for (const char *c = err->message; *c; c++)
		fputc((unsigned char)*c < ' ' ? '?' : *c, stderr);
	fputc('\n', stderr);
	return 1;
}
