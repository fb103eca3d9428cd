#include "daemon/store/soundness.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/lock.h"

#define TRUSTED_FOR (3600 * TS_SECOND)

enum {
	CHUNK_SIZE = 256 << 10
};

struct ts_error *ts_digest_stored_file(int fd, const char *name, int copy_fd, struct ts_digest *ret)
{
	ts_cleanup_free char *chunk = malloc(CHUNK_SIZE);
	if (!chunk)
		return &ts_enomem;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ssize_t size;
	for (off_t offset = 0; (size = TEMP_FAILURE_RETRY(pread(fd, chunk, CHUNK_SIZE, offset)));
	     offset += size) {
		/* A bad sector, or a file system that keeps checksums, reports rot in this way. */
		if (size < 0 && errno == EIO)
			return ts_error_format(TS_ERROR_DAMAGED, "the disk cannot read %s", name);
		if (size < 0)
			return ts_error_errno(errno, "cannot read %s", name);
		struct ts_error *err =
			copy_fd < 0 ? NULL : ts_write_all(copy_fd, chunk, size, "its copy");
		if (err)
			return err;
		ts_hasher_update(&hasher, chunk, size);
	}
	*ret = ts_hasher_finish(&hasher);
	return NULL;
}

static struct ts_sound_file *slot_of(struct ts_soundness *soundness, const struct ts_digest *digest)
{
	const char *last_digits = digest->text + sizeof(digest->text) - sizeof("0000");
	return &soundness->files[strtoul(last_digits, NULL, 16) % TS_SOUND_FILES];
}

static struct ts_sound_file describe(const struct stat *status, const struct ts_digest *digest)
{
	return (struct ts_sound_file){ *digest, status->st_ino,
				       status->st_mtim.tv_sec * TS_SECOND + status->st_mtim.tv_nsec,
				       ts_now() };
}

static void remember(struct ts_soundness *soundness, const struct ts_sound_file *file)
{
	TS_HOLD(&soundness->lock);
	*slot_of(soundness, &file->digest) = *file;
}

static bool is_trusted(struct ts_soundness *soundness, const struct ts_sound_file *file)
{
	TS_HOLD(&soundness->lock);
	const struct ts_sound_file *known = slot_of(soundness, &file->digest);
	return strcmp(known->digest.text, file->digest.text) == 0 && known->inode == file->inode &&
	       known->modified_at == file->modified_at &&
	       file->hashed_at - known->hashed_at < TRUSTED_FOR;
}

void ts_soundness_note_new(struct ts_soundness *soundness, int fd, const struct ts_digest *digest)
{
	/* Dated back, so that a write within the same tick of the kernel's clock shows too. */
	struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
				    ts_timespec(ts_read_clock(CLOCK_REALTIME) - TS_SECOND) };
	struct stat status;
	if (futimens(fd, times) < 0 || fstat(fd, &status) < 0)
		return;
	struct ts_sound_file file = describe(&status, digest);
	remember(soundness, &file);
}

void ts_soundness_distrust(struct ts_soundness *soundness, const struct ts_digest *digest)
{
	remember(soundness, &(struct ts_sound_file){ .digest = *digest, .modified_at = INT64_MIN });
}

struct ts_error *ts_soundness_check(struct ts_soundness *soundness, int fd,
				    const struct ts_digest *digest, bool *sound_ret)
{
	struct stat status;
	if (fstat(fd, &status) < 0)
		return ts_error_errno(errno, "cannot read the stored file %s", digest->text);
	struct ts_sound_file file = describe(&status, digest);
	if ((*sound_ret = is_trusted(soundness, &file)))
		return NULL;
	struct ts_digest found;
	struct ts_error *err = ts_digest_stored_file(fd, digest->text, -1, &found);
	if (!err && (*sound_ret = strcmp(found.text, digest->text) == 0))
		remember(soundness, &file);
	return err;
}
