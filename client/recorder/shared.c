#include "client/recorder/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/recorder/claim.h"
#include "client/recorder/linking.h"
#include "client/recorder/stacks.h"
#include "common/cleanup.h"
#include "common/text.h"

struct ts_recording_header *_Atomic ts_shared;
ts_thread_local bool ts_is_aside;

static struct ts_recording_header nothing_to_join
	__attribute__((section(TS_RECORDER_SECTION))) = { .stopped = true };

struct ts_aside ts_step_aside(void)
{
	struct ts_aside aside = { .saved_errno = errno };
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &aside.blocked);
	ts_is_aside = true;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &aside.cancel_state);
	return aside;
}

void ts_step_back(const struct ts_aside *aside)
{
	pthread_setcancelstate(aside->cancel_state, NULL);
	ts_is_aside = false;
	pthread_sigmask(SIG_SETMASK, &aside->blocked, NULL);
	errno = aside->saved_errno;
}

static void *give_up(const char *subject, const char *reason)
{
	dprintf(STDERR_FILENO, "tracesym: %s is not recorded: %s: %s\n",
		program_invocation_short_name, subject, reason);
	return NULL;
}

static struct ts_recording_header *map_recording(int fd, const char *path)
{
	struct ts_recording_header header;
	struct stat status;
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || !ts_is_recording(&header) ||
	    fstat(fd, &status) < 0 || (uint64_t)status.st_size < header.size)
		return give_up(path, "not a recording of this version");
	struct ts_recording_header *shared =
		mmap(NULL, header.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	if (shared == MAP_FAILED)
		return give_up("cannot map the recording (try a smaller size)", strerror(errno));
	madvise(shared, header.size, MADV_DONTDUMP);
	shared->joined = true;
	return shared;
}

static struct ts_recording_header *open_recording(const char *path)
{
	ts_cleanup_close int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd >= 0)
		return map_recording(fd, path);
	/* A process may well be started after the recording has ended and gone. */
	return errno == ENOENT ? NULL : give_up(path, strerror(errno));
}

static bool read_options(struct ts_recording_options *options)
{
	const char *kind = secure_getenv("TRACESYM_RECORD_KIND");
	const char *size = secure_getenv("TRACESYM_RECORD_MAX_SIZE");
	struct rlimit limit;
	if (kind && !ts_parse_recording_kind(kind, &options->kind))
		return give_up("TRACESYM_RECORD_KIND", "give calltree, cygprofile, timed or xray");
	if (size && !(ts_parse_size(ts_text_of(size), &options->size) &&
		      ts_is_recording_size(options->size)))
		return give_up("TRACESYM_RECORD_MAX_SIZE", "give a size from 64K to 32G");
	/* To pass the limit would raise SIGXFSZ. */
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < options->size)
		return give_up("TRACESYM_RECORD_MAX_SIZE", "give a size within 'ulimit -f'");
	return true;
}

/* Without `tracesymc record`, the first process makes a file and tells its children. */
static struct ts_recording_header *create_recording(const char *path)
{
	struct ts_recording_options options = { TS_RECORDING_CALLTREE, TS_DEFAULT_RECORDING_SIZE,
						TS_DEFAULT_RECORDING_DEPTH };
	if (!read_options(&options))
		return NULL;
	/* An earlier run may still have the file mapped, and would not survive its truncation. */
	struct stat old;
	if (lstat(path, &old) == 0 && S_ISREG(old.st_mode))
		unlink(path);
	ts_cleanup_close int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	struct ts_recording_header header = ts_new_recording(options);
	static char absolute[PATH_MAX];
	if (fd < 0 || write(fd, &header, sizeof(header)) < 0 ||
	    ftruncate(fd, (off_t)options.size) < 0 || !realpath(path, absolute) ||
	    setenv(TS_RECORDING_VARIABLE, absolute, true) < 0)
		return give_up(path, strerror(errno));
	return map_recording(fd, path);
}

static void join(void)
{
	const char *existing = secure_getenv(TS_RECORDING_VARIABLE);
	const char *wanted = secure_getenv("TRACESYM_RECORD");
	struct ts_recording_header *shared = NULL;
	if (existing)
		shared = open_recording(existing);
	else if (wanted && *wanted)
		shared = create_recording(wanted);
	if (shared) {
		ts_linking_init();
		ts_stacks_init();
	}
	ts_shared = shared ? shared : &nothing_to_join;
}

struct ts_recording_header *ts_shared_join(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (!environ) /* The C library has not started yet. */
		return NULL;
	TS_STEP_ASIDE();
	pthread_once(&once, join);
	return ts_shared;
}

/* Before the program can change its environment or drop its rights. */
__attribute__((constructor)) static void join_at_start(void)
{
	ts_shared_join();
}

void ts_shared_note_loss(enum ts_recording_loss loss)
{
	if (!(ts_shared->losses & loss))
		ts_shared->losses |= loss;
}

void *ts_shared_claim(enum ts_block_type type, size_t size)
{
	return ts_claim_block(ts_shared, type, size);
}

void *ts_map_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (pages != MAP_FAILED)
		return pages;
	ts_shared_note_loss(TS_LOSS_NO_MEMORY);
	return NULL;
}
