#include "daemon/indexer/sandbox/filter.h"

#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "common/sanitizer.h"

/* By name, with the variants of 32-bit machines: libseccomp leaves out what a table lacks. Nothing
 * here takes a path, not even the calls behind fstat(), which would tell whether a file exists. */
static const char *const always_allowed[] = {
	/* Descriptors. */
	"_llseek", "close", "lseek", "pread64", "read", "recvmsg",
	/* Memory. */
	"brk", "mremap", "munmap",
	/* Threads. */
	"exit", "exit_group", "futex", "futex_time64", "getpid", "gettid", "rseq",
	"sched_getaffinity", "sched_yield", "set_robust_list",
	/* The demangler's time limit. */
	"restart_syscall", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "setitimer",
	"sigreturn",
	/* The C library, and the seeds of hash tables. */
	"clock_gettime", "clock_gettime64", "getrandom", "sysinfo"
};

/* A sanitizer reads /proc, maps shadow memory, and stops the threads to look for leaks. */
static const char *const allowed_for_sanitizers[] = {
	"clock_nanosleep", "clone",	 "fstat",	 "getdents",   "getdents64",
	"getppid",	   "getrlimit",	 "gettimeofday", "madvise",    "mmap",
	"nanosleep",	   "newfstatat", "open",	 "openat",     "prctl",
	"prlimit64",	   "ptrace",	 "readlink",	 "readlinkat", "sigaltstack",
	"wait4",	   "write"
};

/* Allowed where (argument & mask) == value for each test. A test without a mask is unused. */
struct condition {
	const char *name;
	struct {
		unsigned argument;
		uint32_t mask, value;
	} tests[2];
};

static int allow(scmp_filter_ctx filter, const struct condition *condition)
{
	struct scmp_arg_cmp tests[TS_ARRAY_SIZE(condition->tests)];
	unsigned count = 0;
	for (; count < TS_ARRAY_SIZE(tests) && condition->tests[count].mask; count++)
		tests[count] =
			SCMP_CMP(condition->tests[count].argument, SCMP_CMP_MASKED_EQ,
				 condition->tests[count].mask, condition->tests[count].value);
	int number = seccomp_syscall_resolve_name(condition->name);
	if (number == __NR_SCMP_ERROR)
		return 0;
	return -seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, count, tests);
}

static int allow_all(scmp_filter_ctx filter, const char *const *names, size_t count)
{
	int status = 0;
	for (size_t i = 0; i < count && !status; i++)
		status = allow(filter, &(struct condition){ .name = names[i] });
	return status;
}

static int allow_with_conditions(scmp_filter_ctx filter, uint32_t architecture)
{
	/* There, clone() takes its flags second, and mmap() its arguments in memory. */
	bool is_s390 = architecture == SCMP_ARCH_S390 || architecture == SCMP_ARCH_S390X;
	/* These kinds of memory would not count against RLIMIT_DATA. */
	const uint32_t uncounted = MAP_SHARED | MAP_GROWSDOWN;
	const struct condition conditions[] = {
		{ "write", { { 0, UINT32_MAX, STDOUT_FILENO } } },
		{ "write", { { 0, UINT32_MAX, STDERR_FILENO } } },
		{ "writev", { { 0, UINT32_MAX, STDERR_FILENO } } },
		{ "mmap", { { 2, is_s390 ? 0 : PROT_EXEC, 0 }, { 3, uncounted, 0 } } },
		{ "mmap2", { { 2, PROT_EXEC, 0 }, { 3, uncounted, 0 } } },
		{ "mprotect", { { 2, PROT_EXEC, 0 } } },
		/* Ordinary advice is below 32; that which poisons pages is not. */
		{ "madvise", { { 2, ~UINT32_C(31), 0 } } },
		/* Threads, but no processes. clone3() hides its flags, and so stays unknown. */
		{ "clone", { { is_s390, CLONE_THREAD, CLONE_THREAD } } },
		/* For abort(). */
		{ "tgkill", { { 0, UINT32_MAX, getpid() } } },
	};
	int status = 0;
	for (size_t i = 0; i < TS_ARRAY_SIZE(conditions) && !status; i++)
		status = allow(filter, &conditions[i]);
	return status;
}

static int configure(scmp_filter_ctx filter, uint32_t architecture)
{
	int status = 0;
	if (architecture != seccomp_arch_native() &&
	    ((status = seccomp_arch_remove(filter, SCMP_ARCH_NATIVE)) ||
	     (status = seccomp_arch_add(filter, architecture))))
		return -status;
	/* A kernel too old to end the whole process ends the thread. */
	seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
	return -seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
}

int ts_filter_create(uint32_t architecture, scmp_filter_ctx *ret)
{
	scmp_filter_ctx filter = *ret = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	if (!filter)
		return ENOMEM;
	int status;
	if ((status = configure(filter, architecture)) ||
	    (status = allow_all(filter, always_allowed, TS_ARRAY_SIZE(always_allowed))) ||
	    (TS_SANITIZED && (status = allow_all(filter, allowed_for_sanitizers,
						 TS_ARRAY_SIZE(allowed_for_sanitizers)))))
		return status;
	return allow_with_conditions(filter, architecture);
}
