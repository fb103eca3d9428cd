/* The recorder is never loaded into a set-uid program, so the process that starts one must tell of
 * it. Each function here looks at the file, and then calls the C library's. They are only in the
 * shared library, since in a static program they would replace the C library's. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "client/recorder/set_id.h"
#include "client/recorder/tree.h"
#include "common/cleanup.h"

#define EXPORTED __attribute__((visibility("default")))

static __typeof__(execve) *next_execve, *next_execvpe;
static __typeof__(posix_spawn) *next_spawn, *next_spawnp;

/* At the start, since dlsym() is not safe after fork(). */
__attribute__((constructor)) static void find_next(void)
{
	next_execve = dlsym(RTLD_NEXT, "execve");
	next_execvpe = dlsym(RTLD_NEXT, "execvpe");
	next_spawn = dlsym(RTLD_NEXT, "posix_spawn");
	next_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
}

static void look_at(const char *path)
{
	if (!next_spawnp) /* Another library's constructor has come first. */
		find_next();
	struct ts_recording_header *shared = ts_shared;
	if (!path || !shared || shared->stopped)
		return;
	TS_STEP_ASIDE();
	if (ts_is_set_id(path, getuid(), getgid()) && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1)
		ts_note_set_id(shared, path);
}

static void look_on_path(const char *name)
{
	char path[PATH_MAX];
	bool is_found;
	{
		TS_STEP_ASIDE();
		is_found = ts_find_on_path(name, path);
	}
	look_at(is_found ? path : NULL);
}

static int run_path(const char *path, char *const argv[], char *const envp[])
{
	look_at(path);
	ts_cleanup(ts_tree_after_exec) struct ts_exec_note note = ts_tree_before_exec();
	return next_execve(path, argv, envp);
}

static int run_name(const char *file, char *const argv[], char *const envp[])
{
	look_on_path(file);
	ts_cleanup(ts_tree_after_exec) struct ts_exec_note note = ts_tree_before_exec();
	return next_execvpe(file, argv, envp);
}

/* @p rest holds the arguments after @p first, a NULL and perhaps the environment. */
static int run_list(__typeof__(execve) *run, const char *program, const char *first, va_list rest,
		    bool has_environment)
{
	size_t count = 1;
	va_list counting;
	va_copy(counting, rest);
	for (const char *argument = first; argument; argument = va_arg(counting, const char *))
		count++;
	va_end(counting);
	const char **argv = alloca(count * sizeof(*argv));
	argv[0] = first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(rest, const char *);
	return run(program, (char *const *)argv,
		   has_environment ? va_arg(rest, char *const *) : environ);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
	return run_path(path, argv, envp);
}

EXPORTED int execv(const char *path, char *const argv[])
{
	return run_path(path, argv, environ);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return run_name(file, argv, envp);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
	return run_name(file, argv, environ);
}

#define DEFINE_LIST_FORM(name, run, has_environment)                                               \
	EXPORTED int name(const char *program, const char *first, ...)                             \
	{                                                                                          \
		va_list rest;                                                                      \
		va_start(rest, first);                                                             \
		int result = run_list(run, program, first, rest, has_environment);                 \
		va_end(rest);                                                                      \
		return result;                                                                     \
	}
DEFINE_LIST_FORM(execl, run_path, false)
DEFINE_LIST_FORM(execle, run_path, true)
DEFINE_LIST_FORM(execlp, run_name, false)

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
			 const posix_spawnattr_t *attributes, char *const argv[],
			 char *const envp[])
{
	look_at(path);
	return next_spawn(pid, path, actions, attributes, argv, envp);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
			  const posix_spawnattr_t *attributes, char *const argv[],
			  char *const envp[])
{
	look_on_path(file);
	return next_spawnp(pid, file, actions, attributes, argv, envp);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
