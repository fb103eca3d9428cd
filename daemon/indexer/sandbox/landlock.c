/* A Landlock ruleset that handles all that the running kernel can restrict, and grants nothing. */
#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "common/sanitizer.h"
#include "daemon/indexer/sandbox/sandbox.h"

/* The kernel's landlock_ruleset_attr, of which the installed header may know only a part. An older
 * kernel accepts members that it does not know, so long as they are zero. */
struct ruleset {
	uint64_t files, network, scopes;
};

#define FIRST_BITS(count) ((UINT64_C(1) << (count)) - 1)

/* What each version of the interface can restrict, from 1 on. */
static const struct ruleset versions[] = {
	{ FIRST_BITS(13), 0, 0 },
	{ FIRST_BITS(14), 0, 0 },			  /* Links and renames across folders. */
	{ FIRST_BITS(15), 0, 0 },			  /* Truncation. */
	{ FIRST_BITS(15), FIRST_BITS(2), 0 },		  /* TCP bind and connect. */
	{ FIRST_BITS(16), FIRST_BITS(2), 0 },		  /* ioctl on devices. */
	{ FIRST_BITS(16), FIRST_BITS(2), FIRST_BITS(2) }, /* Abstract sockets and signals. */
};

/* A sanitizer lists the threads and mappings of its own process. */
static int allow_own_process(int ruleset)
{
	/* Never closed: the rule lapses if the kernel drops the folder's entry and makes another.
	 */
	struct landlock_path_beneath_attr rule = {
		.allowed_access = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
		.parent_fd = open("/proc/self", O_PATH | O_CLOEXEC)
	};
	return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int ts_sandbox_hide_files(void)
{
	long version =
		syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	if (version < 1)
		return errno;
	size_t known = TS_ARRAY_SIZE(versions);
	const struct ruleset *handled =
		&versions[((size_t)version < known ? (size_t)version : known) - 1];
	ts_cleanup_close int ruleset =
		(int)syscall(SYS_landlock_create_ruleset, handled, sizeof(*handled), 0);
	if (ruleset < 0 || (TS_SANITIZED && allow_own_process(ruleset) < 0) ||
	    syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return errno;
	return 0;
}
