/* Each layer by itself, in a child process; and the filter on other architectures' tables. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/sanitizer.h"
#include "daemon/indexer/sandbox/filter.h"
#include "daemon/indexer/sandbox/sandbox.h"
#include "tests/unit/unit.h"

static int no_layer(void)
{
	return 0;
}

static bool read_file(void)
{
	return open("secret", O_RDONLY) >= 0;
}

static bool create_file(void)
{
	return open("new", O_WRONLY | O_CREAT, 0600) >= 0;
}

static bool list_folder(void)
{
	return open(".", O_RDONLY | O_DIRECTORY) >= 0;
}

static bool remove_file(void)
{
	return unlink("secret") == 0;
}

static bool make_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
}

static bool run_program(void)
{
	execl("/bin/true", "true", NULL);
	return false;
}

static pid_t parent;

static bool signal_parent(void)
{
	return kill(parent, 0) == 0 || tgkill(parent, parent, 0) == 0;
}

static int input;

#if !TS_SANITIZED /* A sanitizer needs these. */
static bool find_file(void)
{
	struct stat status;
	return stat("secret", &status) == 0;
}

static bool start_process(void)
{
	pid_t pid = fork();
	if (pid == 0)
		_exit(0);
	return pid > 0;
}

static bool map_code(void)
{
	return mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool map_uncounted_memory(void)
{
	return mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool change_input(void)
{
	return write(input, "x", 1) == 1 || ftruncate(input, 0) == 0;
}
#endif

static const struct {
	int (*layer)(void);
	bool (*attempt)(void);
} denials[] = {
	{ ts_sandbox_hide_files, read_file },
	{ ts_sandbox_hide_files, create_file },
	{ ts_sandbox_hide_files, list_folder },
	{ ts_sandbox_hide_files, remove_file },
	{ ts_sandbox_hide_files, run_program },
	{ ts_sandbox_filter_calls, remove_file },
	{ ts_sandbox_filter_calls, run_program },
	{ ts_sandbox_filter_calls, make_socket },
	{ ts_sandbox_filter_calls, signal_parent },
#if !TS_SANITIZED
	{ ts_sandbox_filter_calls, read_file },
	{ ts_sandbox_filter_calls, create_file },
	{ ts_sandbox_filter_calls, find_file },
	{ ts_sandbox_filter_calls, start_process },
	{ ts_sandbox_filter_calls, map_code },
	{ ts_sandbox_filter_calls, map_uncounted_memory },
	{ ts_sandbox_filter_calls, change_input },
#endif
};

enum outcome {
	SUCCEEDED = 0,
	DENIED = 10,
	NOT_CONFINED = 11
};

static int try_under(int (*layer)(void), bool (*attempt)(void))
{
	ck_assert(chdir(ts_unit_folder()) == 0);
	ts_cleanup_close int secret = input = open("secret", O_RDWR | O_CREAT, 0600);
	ck_assert(secret >= 0);
	parent = getpid();
	pid_t pid = fork();
	if (pid == 0) {
		if (ts_sandbox_limit_process() || layer())
			_exit(NOT_CONFINED);
		_exit(attempt() ? SUCCEEDED : DENIED);
	}
	int status;
	ck_assert(waitpid(pid, &status, 0) == pid && WIFEXITED(status));
	return WEXITSTATUS(status);
}

TS_TEST_EACH(one_layer_denies_what_works_without_it, denials)
{
	ck_assert_int_eq(try_under(row->layer, row->attempt), DENIED);
	ck_assert_int_eq(try_under(no_layer, row->attempt), SUCCEEDED);
}

struct program {
	struct sock_filter code[BPF_MAXINSNS];
	size_t length;
	uint32_t architecture;
};

static void compile(struct program *program, const char *architecture)
{
	program->architecture = seccomp_arch_resolve_name(architecture);
	ts_cleanup(ts_filter_destroyp) scmp_filter_ctx filter = NULL;
	ck_assert_int_eq(ts_filter_create(program->architecture, &filter), 0);
	ts_cleanup_close int fd = memfd_create("filter", 0);
	ck_assert_int_eq(seccomp_export_bpf(filter, fd), 0);
	program->length =
		pread(fd, program->code, sizeof(program->code), 0) / sizeof(*program->code);
}

static bool jumps(const struct sock_filter *step, uint32_t value)
{
	if (BPF_OP(step->code) == BPF_JEQ)
		return value == step->k;
	ck_assert(BPF_OP(step->code) == BPF_JGE || BPF_OP(step->code) == BPF_JGT);
	return value > step->k || (value == step->k && BPF_OP(step->code) == BPF_JGE);
}

/* What the kernel would do with a call whose arguments are all @p argument, in both halves. */
static uint32_t judge(const struct program *program, uint32_t table, const char *name,
		      uint32_t argument)
{
	int number = seccomp_syscall_resolve_name_arch(table, name);
	ck_assert_msg(number >= 0, "there is no %s", name);
	uint32_t value = 0;
	for (size_t i = 0; i < program->length; i++) {
		const struct sock_filter *step = &program->code[i];
		if (step->code == (BPF_RET | BPF_K))
			return step->k;
		if (step->code == (BPF_LD | BPF_W | BPF_ABS))
			value = step->k == 0 ? (uint32_t)number : step->k == 4 ? table : argument;
		else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= step->k;
		else if (step->code == (BPF_JMP | BPF_JA))
			i += step->k;
		else
			i += jumps(step, value) ? step->jt : step->jf;
	}
	ck_abort_msg("the filter has no end");
}

/* libseccomp writes a filter in its machine's byte order, so these are the little-endian ones. */
static const struct {
	const char *name, *mmap, *seek;
} architectures[] = {
	{ "x86_64", "mmap", "lseek" },	  { "x86", "mmap2", "_llseek" },
	{ "aarch64", "mmap", "lseek" },	  { "arm", "mmap2", "_llseek" },
	{ "ppc64le", "mmap", "_llseek" }, { "riscv64", "mmap", "lseek" },
};

TS_TEST_EACH(the_filter_fits_each_table_of_system_calls, architectures)
{
	static struct program program;
	compile(&program, row->name);
	uint32_t own = program.architecture, refused = SCMP_ACT_ERRNO(ENOSYS);
	ck_assert_uint_eq(judge(&program, own, row->mmap, MAP_PRIVATE), SCMP_ACT_ALLOW);
	ck_assert_uint_eq(judge(&program, own, row->seek, 0), SCMP_ACT_ALLOW);
	ck_assert_uint_eq(judge(&program, own, "write", STDOUT_FILENO), SCMP_ACT_ALLOW);
	ck_assert_uint_eq(judge(&program, own, "clone", CLONE_THREAD), SCMP_ACT_ALLOW);
	ck_assert_uint_eq(judge(&program, own, "setitimer", 0), SCMP_ACT_ALLOW);
	ck_assert_uint_eq(judge(&program, own, "mprotect", PROT_EXEC), refused);
	ck_assert_uint_eq(judge(&program, own, "clone3", 0), refused);
	ck_assert_uint_eq(judge(&program, own, "execve", 0), refused);
	ck_assert_uint_eq(judge(&program, own, "openat", 0),
			  TS_SANITIZED ? SCMP_ACT_ALLOW : refused);
	ck_assert_uint_eq(judge(&program, SCMP_ARCH_MIPSEL, "read", 0), SCMP_ACT_KILL_PROCESS);
}
