#include "client/files/digest_memo.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stddef.h>
#include <sys/vfs.h>
#include <zlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/path.h"
#include "common/clock.h"
#include "common/file.h"

enum {
	BUCKETS = 4096,
	RECORDS_PER_BUCKET = 8,
	/* Starts each checksum. Raising it voids the records that were made by other rules. */
	GENERATION = 1,
	EXFAT_MAGIC = 0x2011bab0,
};

/* Where the times can miss a change, a hash of the bytes stands in their place. */
struct file_key {
	uint64_t device, inode, size, modified, changed;
};

struct record {
	struct file_key key;
	struct ts_digest digest;
	uint64_t checksum; /* In place of a lock: a torn record is no record. */
};

struct bucket {
	off_t offset;
	struct record records[RECORDS_PER_BUCKET];
};

static uint64_t nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * TS_SECOND + time.tv_nsec;
}

static struct file_key key_of(const struct ts_local_file *file)
{
	const struct stat *status = &file->status;
	return (struct file_key){ status->st_dev, status->st_ino, status->st_size,
				  nanoseconds(status->st_mtim), nanoseconds(status->st_ctim) };
}

static uint32_t checksum(const void *bytes, size_t size)
{
	return crc32_z(GENERATION, bytes, size);
}

static uint32_t record_checksum(const struct record *record)
{
	return checksum(record, offsetof(struct record, checksum));
}

static int open_table(int flags)
{
	ts_cleanup_free char *folder = NULL;
	ts_cleanup_error struct ts_error *err = ts_machine_folder(&folder);
	if (err || ((flags & O_CREAT) && (err = ts_make_folders(folder, 0700))))
		return -1;
	ts_cleanup_free char *path = ts_path_format("%s/digests", folder);
	if (!path)
		return -1;
	flags |= O_NONBLOCK | O_CLOEXEC;
	int fd = open(path, flags, 0600);
	/* A run under `sudo -E` may have left it. */
	if (fd < 0 && errno == EACCES && (flags & O_CREAT) && unlink(path) == 0)
		fd = open(path, flags, 0600);
	return fd;
}

static bool read_bucket(int fd, const struct file_key *key, struct bucket *ret)
{
	size_t number = checksum(key, offsetof(struct file_key, size)) % BUCKETS;
	*ret = (struct bucket){ .offset = (off_t)(number * sizeof(ret->records)) };
	return fd >= 0 && pread(fd, ret->records, sizeof(ret->records), ret->offset) >= 0;
}

static bool find_record(struct file_key key, struct ts_digest *ret)
{
	ts_cleanup_close int fd = open_table(O_RDONLY);
	struct bucket bucket;
	if (!read_bucket(fd, &key, &bucket))
		return false;
	for (size_t i = 0; i < RECORDS_PER_BUCKET; i++) {
		const struct record *record = &bucket.records[i];
		if (memcmp(&record->key, &key, sizeof(key)) == 0 &&
		    record->checksum == record_checksum(record)) {
			*ret = record->digest;
			ret->text[sizeof(ret->text) - 1] = '\0';
			return true;
		}
	}
	return false;
}

/* The file's own record, else a free one, else any. */
static size_t choose_slot(const struct bucket *bucket, const struct record *record)
{
	for (size_t i = 0; i < RECORDS_PER_BUCKET; i++) {
		const struct record *old = &bucket->records[i];
		if (!old->digest.text[0] ||
		    (old->key.device == record->key.device && old->key.inode == record->key.inode))
			return i;
	}
	return record->checksum % RECORDS_PER_BUCKET;
}

static void add_record(struct file_key key, const struct ts_digest *digest)
{
	ts_cleanup_close int fd = open_table(O_RDWR | O_CREAT);
	struct record record = { .key = key, .digest = *digest };
	record.checksum = record_checksum(&record);
	struct bucket bucket;
	if (!read_bucket(fd, &record.key, &bucket))
		return;
	off_t offset = bucket.offset + (off_t)(choose_slot(&bucket, &record) * sizeof(record));
	if (lseek(fd, offset, SEEK_SET) == offset)
		ts_error_destroy(ts_write_all(fd, &record, sizeof(record), "the digests"));
}

struct hashes {
	XXH3_state_t quick;
	struct ts_hasher *digest; /* Optional. */
};

static void update_hashes(void *state, const void *bytes, size_t size)
{
	struct hashes *hashes = state;
	XXH3_128bits_update(&hashes->quick, bytes, size);
	if (hashes->digest)
		ts_hasher_update(hashes->digest, bytes, size);
}

static bool key_of_bytes(const struct ts_local_file *file, struct ts_hasher *digest,
			 struct file_key *ret)
{
	struct hashes hashes = { .digest = digest };
	XXH3_128bits_reset(&hashes.quick);
	ts_cleanup_error struct ts_error *err = ts_local_file_feed(file, update_hashes, &hashes);
	XXH128_hash_t hash = XXH3_128bits_digest(&hashes.quick);
	*ret = key_of(file);
	ret->modified = hash.low64;
	ret->changed = hash.high64;
	return !err;
}

/* The quick hash takes a fraction of the digest's time. A new record has both from one reading. */
static bool find_by_bytes(const struct ts_local_file *file, struct ts_digest *ret)
{
	struct file_key key;
	if (key_of_bytes(file, NULL, &key) && find_record(key, ret))
		return true;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	if (!key_of_bytes(file, &hasher, &key))
		return false;
	*ret = ts_hasher_finish(&hasher);
	add_record(key, ret);
	return true;
}

/* A file that was opened within a tick of its last change can change again and keep its times. A
 * time with no fraction suggests a file system that counts in ones or twos of seconds. */
static bool had_settled(const struct ts_local_file *file)
{
	uint64_t tick = file->status.st_ctim.tv_nsec ? 20 * TS_MILLISECOND : 2 * TS_SECOND;
	return nanoseconds(file->status.st_ctim) + tick < nanoseconds(file->opened_at);
}

/* Memory does not note a write through a mapping, an image that is swapped for another can have the
 * same inodes and times, and FAT has no time of change that a program cannot set back. */
static bool times_tell_changes(uint32_t file_system)
{
	static const uint32_t silent[] = { TMPFS_MAGIC,		 RAMFS_MAGIC,
					   HUGETLBFS_MAGIC,	 SQUASHFS_MAGIC,
					   EROFS_SUPER_MAGIC_V1, ISOFS_SUPER_MAGIC,
					   MSDOS_SUPER_MAGIC,	 EXFAT_MAGIC };
	for (size_t i = 0; i < TS_ARRAY_SIZE(silent); i++)
		if (file_system == silent[i])
			return false;
	return true;
}

/* Make sure that any write from now on changes the file's times. One through a mapping does so
 * only if its page is clean, so the pages are written out, unless nobody has the file open for
 * writing. A read lease tells that, where the file is on a disk and belongs to this user. */
static bool watch(const struct ts_local_file *file, uint32_t file_system)
{
	bool is_on_disk = file_system == EXT4_SUPER_MAGIC || file_system == XFS_SUPER_MAGIC ||
			  file_system == BTRFS_SUPER_MAGIC || file_system == F2FS_SUPER_MAGIC;
	/* A writer that comes meanwhile raises a signal, and this one is ignored by default. */
	if (is_on_disk && fcntl(file->fd, F_SETSIG, SIGURG) == 0) {
		if (fcntl(file->fd, F_SETLEASE, F_RDLCK) == 0)
			return fcntl(file->fd, F_SETLEASE, F_UNLCK) == 0;
		if (errno == EAGAIN)
			return false;
	}
	return fdatasync(file->fd) == 0 || errno == EROFS;
}

/* The file that this thread is about to read, if it may be remembered. */
static _Thread_local struct file_key watched;

bool ts_digest_memo_find(const struct ts_local_file *file, struct ts_digest *ret)
{
	struct statfs system;
	watched = (struct file_key){ 0 };
	if (file->is_copy || fstatfs(file->fd, &system) < 0)
		return false;
	if (!times_tell_changes(system.f_type))
		return find_by_bytes(file, ret);
	if (find_record(key_of(file), ret))
		return true;
	if (had_settled(file) && watch(file, system.f_type))
		watched = key_of(file);
	return false;
}

bool ts_digest_memo_may_have(const struct ts_local_file *file)
{
	struct statfs system;
	struct file_key key = key_of(file);
	if (fstatfs(file->fd, &system) < 0 || times_tell_changes(system.f_type))
		return find_record(key, &(struct ts_digest){ 0 });
	ts_cleanup_close int fd = open_table(O_RDONLY);
	struct bucket bucket;
	const struct file_key *old =
		read_bucket(fd, &key, &bucket)
			? &bucket.records[choose_slot(&bucket, &(struct record){ .key = key })].key
			: NULL;
	return old && old->device == key.device && old->inode == key.inode && old->size == key.size;
}

void ts_digest_memo_add(const struct ts_local_file *file, const struct ts_digest *digest)
{
	struct file_key key = key_of(file);
	if (memcmp(&key, &watched, sizeof(key)) == 0)
		add_record(key, digest);
}
