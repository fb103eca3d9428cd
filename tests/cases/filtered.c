/* Runs a command under a seccomp filter, as a container or a service manager would.
 *
 *   filtered allow|deny ERRNO CALL[:ARGUMENT:MASK:VALUE]... -- COMMAND...
 *
 * The calls listed are the only ones that work, or the only ones that fail. */
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 5)
		return 2;
	int allows = strcmp(argv[1], "allow") == 0;
	uint32_t refusal = SCMP_ACT_ERRNO(strtoul(argv[2], NULL, 0));
	scmp_filter_ctx filter = seccomp_init(allows ? refusal : SCMP_ACT_ALLOW);
	for (argv += 3; strcmp(*argv, "--") != 0; argv++) {
		int call = seccomp_syscall_resolve_name(strtok(*argv, ":"));
		struct scmp_arg_cmp test = { .op = SCMP_CMP_MASKED_EQ };
		const char *argument = strtok(NULL, ":");
		if (argument) {
			test.arg = strtoul(argument, NULL, 0);
			test.datum_a = strtoul(strtok(NULL, ":"), NULL, 0);
			test.datum_b = strtoul(strtok(NULL, ":"), NULL, 0);
		}
		if (call != __NR_SCMP_ERROR &&
		    seccomp_rule_add_array(filter, allows ? SCMP_ACT_ALLOW : refusal, call,
					   argument != NULL, &test))
			return 2;
	}
	if (seccomp_load(filter) == 0)
		execv(argv[1], argv + 1);
	perror("filtered");
	return 2;
}
