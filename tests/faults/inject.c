/* Linked into a copy of the daemon, it fails the allocations or writes that tests/endure/faults.py
 * names in a file which both have mapped. The linker's --wrap sends the daemon's own calls here,
 * and SQLite is handed the same functions. */
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum kind {
	NONE,
	ALLOCATION,
	FULL_DISK,
	BROKEN_DISK
};

/* Calls of that kind are counted from 1, and those from `first` to `last` fail. */
static struct control {
	atomic_int kind, first, last, calls;
} *control;

static bool fails(enum kind kind, int number)
{
	if (!control || control->kind != (int)kind)
		return false;
	int call = ++control->calls;
	if (call < control->first || call > control->last)
		return false;
	errno = number;
	return true;
}

static bool allocation_fails(void)
{
	return fails(ALLOCATION, ENOMEM);
}

static bool disk_fails(void)
{
	return fails(FULL_DISK, ENOSPC) || fails(BROKEN_DISK, EIO);
}

static bool write_fails(int fd)
{
	struct stat status;
	return fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       disk_fails();
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define WRAP(type, name, parameters, arguments, condition, failure)                                \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return (condition) ? (failure) : __real_##name arguments;                          \
	}

// clang-format off
WRAP(void *, malloc, (size_t size), (size), allocation_fails(), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), allocation_fails(), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), allocation_fails(), NULL)
WRAP(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size),
     allocation_fails(), NULL)
WRAP(char *, strdup, (const char *text), (text), allocation_fails(), NULL)
WRAP(char *, strndup, (const char *text, size_t size), (text, size), allocation_fails(), NULL)
WRAP(int, vasprintf, (char **text, const char *format, va_list values), (text, format, values),
     allocation_fails(), -1)
WRAP(ssize_t, write, (int fd, const void *bytes, size_t size), (fd, bytes, size),
     write_fails(fd), -1)
WRAP(int, renameat, (int from, const char *name, int to, const char *new_name),
     (from, name, to, new_name), disk_fails(), -1)
// clang-format on

int __wrap_asprintf(char **text, const char *format, ...);
int __wrap_asprintf(char **text, const char *format, ...)
{
	va_list values;
	va_start(values, format);
	int size = __wrap_vasprintf(text, format, values);
	va_end(values);
	return size;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)

/* These replace the C library's for SQLite too. Nothing here outlives the machine, so they need not
 * sync. */
int fsync(int fd)
{
	(void)fd;
	return fails(BROKEN_DISK, EIO) ? -1 : 0;
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

static ssize_t write_for_sqlite(int fd, const void *bytes, size_t size, off64_t offset)
{
	return disk_fails() ? -1 : pwrite64(fd, bytes, size, offset);
}

static sqlite3_mem_methods sqlite_memory;

static void *allocate_for_sqlite(int size)
{
	return allocation_fails() ? NULL : sqlite_memory.xMalloc(size);
}

static void *reallocate_for_sqlite(void *old, int size)
{
	return allocation_fails() ? NULL : sqlite_memory.xRealloc(old, size);
}

__attribute__((constructor)) static void install(void)
{
	const char *path = getenv("FAULT_CONTROL");
	int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (control == MAP_FAILED) {
		perror("FAULT_CONTROL");
		exit(EXIT_FAILURE);
	}
	close(fd);

	sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
	sqlite3_mem_methods methods = sqlite_memory;
	methods.xMalloc = allocate_for_sqlite;
	methods.xRealloc = reallocate_for_sqlite;
	sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
	sqlite3_vfs *files = sqlite3_vfs_find(NULL);
	files->xSetSystemCall(files, "pwrite", (sqlite3_syscall_ptr)write_for_sqlite);
	files->xSetSystemCall(files, "pwrite64", (sqlite3_syscall_ptr)write_for_sqlite);
}
