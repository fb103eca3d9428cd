#include "daemon/indexer/sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/sanitizer.h"
#include "daemon/indexer/sandbox/filter.h"

/* When the machine runs out of memory, one upload is a smaller loss than the daemon. */
static void volunteer_for_oom_kill(void)
{
	ts_cleanup_close int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		dprintf(fd, "1000");
}

int ts_sandbox_limit_process(void)
{
	volunteer_for_oom_kill();
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L);
	return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ? errno : 0;
}

int ts_sandbox_filter_calls(void)
{
	ts_cleanup(ts_filter_destroyp) scmp_filter_ctx filter = NULL;
	int status = ts_filter_create(seccomp_arch_native(), &filter);
	return status ? status : -seccomp_load(filter);
}

/* The kernel was built or booted without the feature, or a container's own filter withholds it. */
static bool means_absent(int status)
{
	return status == ENOSYS || status == EOPNOTSUPP || status == EPERM || status == EINVAL ||
	       status == EACCES;
}

static struct ts_error *apply(int (*layer)(void), const char *name)
{
	int status = layer();
	if (!status || means_absent(status))
		return NULL;
	return ts_error_errno(status, "cannot confine the indexer with %s", name);
}

static struct ts_error *enter_all_but_filter(void)
{
	struct ts_error *err = apply(ts_sandbox_limit_process, "no_new_privs");
	return err ? err : apply(ts_sandbox_hide_files, "Landlock");
}

/* A call that cannot fail otherwise, and that the filter refuses. */
static bool filter_holds(void)
{
	return syscall(SYS_getpgid, 0) < 0 && errno == ENOSYS;
}

/* Landlock alone is not enough: it leaves sockets open, the daemon's own among them. */
struct ts_error *ts_sandbox_enter(bool allows_unconfined)
{
	struct ts_error *err;
	if ((err = enter_all_but_filter()) || (err = apply(ts_sandbox_filter_calls, "seccomp")) ||
	    allows_unconfined || filter_holds())
		return err;
	return ts_error_format(
		TS_ERROR_INTERNAL,
		"cannot confine the indexer, since seccomp filters do not work here; "
		"allow them, or start the daemon with --allow-unconfined");
}

static bool can_open_a_path(void)
{
	ts_cleanup_close int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	return fd >= 0;
}

static bool is_limited(int resource)
{
	struct rlimit limit;
	return getrlimit(resource, &limit) == 0 && limit.rlim_max != RLIM_INFINITY;
}

static bool memory_limit_holds(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_DATA, &limit) < 0 || limit.rlim_max >= SIZE_MAX)
		return sizeof(size_t) < sizeof(uint64_t); /* Then the addresses run out first. */
	void *memory = mmap(NULL, limit.rlim_max, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory != MAP_FAILED)
		munmap(memory, limit.rlim_max);
	return memory == MAP_FAILED;
}

static const char *json_bool(bool value)
{
	return value ? "true" : "false";
}

struct ts_error *ts_sandbox_probe(int fd)
{
	bool could_open = can_open_a_path();
	struct ts_error *err = enter_all_but_filter();
	if (err)
		return err;
	/* Before the filter, which would refuse these calls in the other layers' stead. */
	bool no_new_privs = prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) == 1;
	bool landlock = could_open && !can_open_a_path();
	bool rlimits = is_limited(RLIMIT_CPU) && is_limited(RLIMIT_FSIZE) &&
		       (TS_SANITIZED || memory_limit_holds());
	if ((err = apply(ts_sandbox_filter_calls, "seccomp")))
		return err;
	bool seccomp = filter_holds();

	if (dprintf(fd, "{\"no_new_privs\":%s,\"landlock\":%s,\"seccomp\":%s,\"rlimits\":%s}\n",
		    json_bool(no_new_privs), json_bool(landlock), json_bool(seccomp),
		    json_bool(rlimits)) < 0)
		return ts_error_errno(errno, "cannot write the outcome of the probe");
	return NULL;
}
