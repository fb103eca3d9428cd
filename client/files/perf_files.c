#include "client/files/perf_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <time.h>

#include "client/files/dumps.h"
#include "client/files/stored.h"
#include "client/path.h"
#include "common/clock.h"
#include "common/elf_identity.h"
#include "common/file.h"
#include "common/perf_file.h"
#include "common/scan.h"
#include "common/symbol_map.h"
#include "common/tar.h"

enum {
	HEAD_SIZE = 8192,
	MMAP_PATH_OFFSET = 32,
	MMAP2_PATH_OFFSET = 64,
	IDENTITY_SIZE = 3,
	MAX_SHORT_WALKS = 16,
	FEATURE_HOST = 3,
	FEATURE_RELEASE = 4,
	MAX_NOTES_SIZE = 64 << 10,
};

bool ts_is_perf_recording(const struct ts_local_file *file)
{
	char head[HEAD_SIZE];
	ssize_t size = file->name ? pread(file->fd, head, sizeof(head), 0) : 0;
	return size > 0 && ts_is_perf_file((struct ts_text){ head, size });
}

static struct ts_error *append_member(int archive, const char *folder, const char *name)
{
	ts_cleanup_free char *path = ts_path_format("%s/%s", folder, name);
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	struct ts_error *err = path ? ts_local_file_open(path, &file) : &ts_enomem;
	if (err)
		return err;
	ts_tar_append_header(&bytes, name, file.status.st_size);
	if ((err = ts_buffer_check(&bytes)) ||
	    (err = ts_write_all(archive, bytes.data, bytes.size, ts_temporary_folder())))
		return err;
	for (ssize_t left = file.status.st_size, count; left; left -= count)
		if ((count = sendfile(archive, file.fd, NULL, left)) <= 0)
			return ts_error_errno(count ? errno : EIO, "cannot copy %s into %s", path,
					      ts_temporary_folder());
	static const char zeros[TS_TAR_BLOCK_SIZE];
	return ts_write_all(archive, zeros, ts_tar_padding(file.status.st_size),
			    ts_temporary_folder());
}

static int is_member(const struct dirent *entry)
{
	return strlen(entry->d_name) < sizeof((struct ts_tar_header){ 0 }.name) &&
	       (strcmp(entry->d_name, "data") == 0 ||
		ts_text_starts_with(ts_text_of(entry->d_name), TS_TEXT("data.")));
}

static struct ts_error *pack_folder(const char *folder, struct ts_local_file *ret)
{
	struct dirent **entries;
	int count = scandir(folder, &entries, is_member, versionsort);
	if (count < 0)
		return ts_error_errno(errno, "cannot read %s", folder);
	struct ts_error *err = ts_local_file_copy(-1, folder, TS_TEXT(""), ret);
	for (int i = 0; i < count; i++) {
		if (!err)
			err = append_member(ret->fd, folder, entries[i]->d_name);
		free(entries[i]);
	}
	free((void *)entries);
	if (!err && fstat(ret->fd, &ret->status) < 0)
		return ts_error_errno(errno, "cannot copy %s", folder);
	return err;
}

struct ts_error *ts_open_trace_input(const char *path, struct ts_local_file *ret)
{
	struct ts_id id;
	if (ts_names_stored_trace(path, &id)) {
		*ret = (struct ts_local_file){ strdup(id.text), -1, .is_copy = true,
					       .is_stored = true };
		return ret->name ? NULL : &ts_enomem;
	}
	ts_cleanup_free char *inner = ts_path_format("%s/data", path);
	ts_cleanup(ts_local_file_close) struct ts_local_file header = { 0 };
	ts_cleanup_error struct ts_error *err = inner ? ts_local_file_open(inner, &header) : NULL;
	if (!err && ts_is_perf_recording(&header))
		return pack_folder(path, ret);
	struct ts_error *failure = ts_local_file_open_with(path, ts_copy_trace, ret);
	return failure || ret->is_copy ? failure : ts_replace_dump(ret);
}

/* Only an error ends a walk early. */
static struct ts_error *end_search(void)
{
	return ts_error_format(TS_ERROR_CONFLICT, "the search is over");
}

void ts_perf_mappings_deinit(struct ts_perf_mappings *mappings)
{
	ts_string_set_deinit(&mappings->keys);
	ts_buffer_deinit(&mappings->key);
}

/* A key is a path, and then the first few of its device, inode and generation. */
static struct ts_text make_key(struct ts_buffer *key, struct ts_text path, const uint64_t *identity,
			       size_t count)
{
	key->size = 0;
	ts_buffer_text(key, path);
	ts_buffer_char(key, '\0');
	ts_buffer_append(key, identity, count * sizeof(*identity));
	return ts_buffer_view(key);
}

static bool add_keys(struct ts_perf_mappings *mappings, struct ts_text path,
		     const uint64_t *identity, size_t count)
{
	for (size_t i = 0; i <= count; i++)
		if (ts_string_set_add(&mappings->keys,
				      make_key(&mappings->key, path, identity, i)) == TS_NOT_FOUND)
			return false;
	return !mappings->key.failed;
}

static struct ts_error *collect_keys(void *context, struct ts_perf_record *record)
{
	struct ts_perf_mappings *mappings = context;
	struct ts_cursor *body = &record->body;
	if (record->type != TS_PERF_MMAP && record->type != TS_PERF_MMAP2)
		return NULL;
	char map[sizeof(TS_JIT_MAP_PREFIX) + 16];
	snprintf(map, sizeof(map), TS_JIT_MAP_PREFIX "%" PRIu32 ".map", ts_cursor_u32(body));
	ts_cursor_seek(body, MMAP_PATH_OFFSET);
	uint64_t identity[IDENTITY_SIZE] = { 0 };
	if (record->type == TS_PERF_MMAP2) {
		uint32_t major = ts_cursor_u32(body), minor = ts_cursor_u32(body);
		identity[0] = makedev(major, minor);
		identity[1] = ts_cursor_u64(body);
		identity[2] = ts_cursor_u64(body);
		ts_cursor_seek(body, MMAP2_PATH_OFFSET);
	}
	bool has_inode = identity[1] && !(record->misc & TS_PERF_MMAP_HAS_BUILD_ID);
	struct ts_text path = ts_cursor_string(body);
	if (ts_text_starts_with(path, TS_TEXT(TS_KERNEL_MODULE)))
		path = TS_TEXT(TS_KERNEL_MODULE);
	if (!add_keys(mappings, ts_text_of(map), identity, 0) ||
	    !add_keys(mappings, path, identity, has_inode ? IDENTITY_SIZE : 0))
		return &ts_enomem;
	bool is_found = ts_string_set_find(&mappings->keys, mappings->wanted) != TS_NOT_FOUND;
	return is_found && mappings->walks <= MAX_SHORT_WALKS ? end_search() : NULL;
}

/* Most files are mapped near the start, so the first few walks end once they have their answer. */
static bool has_key(struct ts_perf_mappings *mappings, const struct ts_local_file *file,
		    const char *path, const uint64_t *identity, size_t count)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	if (mappings->file != file) {
		ts_perf_mappings_deinit(mappings);
		*mappings = (struct ts_perf_mappings){ .file = file };
	}
	mappings->wanted = make_key(&key, ts_text_of(path), identity, count);
	if (!mappings->is_whole &&
	    ts_string_set_find(&mappings->keys, mappings->wanted) == TS_NOT_FOUND) {
		ts_cleanup(ts_perf_file_deinit) struct ts_perf_file recording;
		ts_cleanup_error struct ts_error *err =
			ts_perf_file_init(&recording, file->fd, file->status.st_size);
		mappings->walks++;
		if (!err)
			err = ts_perf_file_walk(&recording, collect_keys, mappings, NULL);
		mappings->is_whole = !err;
	}
	return ts_string_set_find(&mappings->keys, mappings->wanted) != TS_NOT_FOUND;
}

bool ts_perf_recording_maps(struct ts_perf_mappings *mappings, const struct ts_local_file *file,
			    const char *name)
{
	return has_key(mappings, file, name, NULL, 0);
}

void ts_guess_in_perf_cache(const char *build_id, struct ts_path_list *list)
{
	static const char *const names[] = { "elf", "vdso", "kallsyms" };
	const char *chosen = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
	if ((!chosen && !home) || strlen(build_id) < 3 || strchr(build_id, '/'))
		return;
	for (size_t i = 0; i < TS_ARRAY_SIZE(names); i++)
		ts_path_list_add(list, "%s%s/.build-id/%.2s/%s/%s", chosen ? chosen : home,
				 chosen ? "" : "/.debug", build_id, build_id + 2, names[i]);
}

static bool is_running_kernel(const char *build_id)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	ts_cleanup_close int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	ts_cleanup_error struct ts_error *err =
		fd < 0 ? NULL : ts_read_all(fd, MAX_NOTES_SIZE, "the kernel's notes", &bytes);
	struct ts_cursor notes = { (const unsigned char *)bytes.data, err ? 0 : bytes.size,
				   .big_endian = BYTE_ORDER == BIG_ENDIAN };
	struct ts_id running;
	return ts_find_build_id_note(notes, sizeof(uint32_t), &running) &&
	       strcmp(running.text, build_id) == 0;
}

struct host {
	struct utsname running;
	unsigned matches; /* A bit for each feature. */
};

static void compare_feature(struct host *host, uint64_t number, struct ts_cursor feature)
{
	ts_cursor_u32(&feature);
	struct ts_text value = ts_cursor_string(&feature);
	if ((number == FEATURE_HOST && ts_text_equal(value, ts_text_of(host->running.nodename))) ||
	    (number == FEATURE_RELEASE && ts_text_equal(value, ts_text_of(host->running.release))))
		host->matches |= 1U << number;
}

static struct ts_error *compare_piped_feature(void *context, struct ts_perf_record *record)
{
	uint64_t number = ts_cursor_u64(&record->body);
	if (record->type == TS_PERF_FEATURE)
		compare_feature(context, number, record->body);
	return record->type == TS_PERF_SAMPLE ? end_search() : NULL;
}

static bool is_since_boot(const struct stat *status)
{
	struct sysinfo system;
	return sysinfo(&system) == 0 && status->st_mtime >= time(NULL) - system.uptime;
}

/* For want of a build-id: it is from this host and release, and no older than the last boot. */
static bool is_of_this_boot(const struct ts_local_file *file)
{
	ts_cleanup(ts_perf_file_deinit) struct ts_perf_file recording;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	ts_cleanup_error struct ts_error *err =
		ts_perf_file_init(&recording, file->fd, file->status.st_size);
	struct host host = { .matches = 0 };
	if (err || uname(&host.running) < 0 || !is_since_boot(&file->status))
		return false;
	struct ts_cursor feature;
	for (unsigned number = FEATURE_HOST; number <= FEATURE_RELEASE && !err; number++)
		if (!(err = ts_perf_file_feature(&recording, number, &bytes, &feature)))
			compare_feature(&host, number, feature);
	if (!err && !recording.features)
		err = ts_perf_file_walk(&recording, compare_piped_feature, &host, NULL);
	return host.matches == (1U << FEATURE_HOST | 1U << FEATURE_RELEASE);
}

struct ts_error *ts_copy_from_kernel(const struct ts_local_file *recording, const char *kernel_id,
				     const char *name, bool is_checked, struct ts_local_file *ret)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes it as a number.
	const ElfW(Ehdr) *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
	bool is_vdso = vdso && strcmp(name, "[vdso]") == 0;
	if ((!is_vdso && strcmp(name, TS_KERNEL_MODULE) != 0) ||
	    !(is_checked ||
	      (kernel_id ? is_running_kernel(kernel_id) : is_of_this_boot(recording))))
		return NULL;
	if (is_vdso) {
		size_t size = vdso->e_shoff + ((size_t)vdso->e_shnum * vdso->e_shentsize);
		return ts_local_file_copy(-1, name, (struct ts_text){ (const char *)vdso, size },
					  ret);
	}
	ts_cleanup_close int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
	return fd < 0 ? NULL : ts_local_file_copy(fd, "/proc/kallsyms", TS_TEXT(""), ret);
}

bool ts_is_jit_map_path(const char *path)
{
	struct ts_text rest = ts_text_of(path);
	return ts_scan(&rest, TS_TEXT(TS_JIT_MAP_PREFIX)) && ts_scan_all(&rest, isdigit).size &&
	       ts_text_equal(rest, TS_TEXT(".map"));
}

struct ts_error *ts_check_jit_map(const struct ts_local_file *recording, const char *path,
				  bool is_in_sysroot)
{
	struct stat status;
	const char *fault = NULL;
	if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
		fault = "it is a link";
	else if (is_in_sysroot)
		return NULL;
	else if (status.st_uid && status.st_uid != geteuid() &&
		 status.st_uid != recording->status.st_uid)
		fault = "it belongs to another user";
	else if (!is_since_boot(&status) || !is_of_this_boot(recording))
		fault = "it and the recording may not be from one boot of this machine";
	return fault ? ts_error_format(
			       TS_ERROR_MISMATCH,
			       "the map is not used, since %s; if it is right, give it with -e",
			       fault)
		     : NULL;
}

/* Whether the recording maps the file's path, and only ever other inodes of its file system. Their
 * numbers are used again, under another generation if both sides know one. */
static bool maps_other_inode(struct ts_perf_mappings *mappings,
			     const struct ts_local_file *recording,
			     const struct ts_local_file *file)
{
	long generation = 0;
	if (ioctl(file->fd, FS_IOC_GETVERSION, &generation) < 0)
		generation = 0;
	const uint64_t exact[] = { file->status.st_dev, file->status.st_ino, (uint32_t)generation };
	const uint64_t listed[] = { exact[0], exact[1], 0 };
	return !has_key(mappings, recording, file->name, exact, IDENTITY_SIZE - !generation) &&
	       !has_key(mappings, recording, file->name, listed, IDENTITY_SIZE) &&
	       has_key(mappings, recording, file->name, exact, 1);
}

static int64_t nanoseconds_of(int64_t seconds, int64_t nanoseconds)
{
	return (seconds * TS_SECOND) + nanoseconds;
}

struct ts_error *ts_check_not_replaced(struct ts_perf_mappings *mappings,
				       const struct ts_local_file *recording, const char *path,
				       bool has_build_id)
{
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	struct statx birth;
	struct ts_error *err = ts_local_file_open(path, &file);
	if (err)
		return err;
	if (!has_build_id &&
	    (ts_is_newer(&file.status, &recording->status) ||
	     (maps_other_inode(mappings, recording, &file) && is_of_this_boot(recording))))
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"the file has been replaced since it ran, and the recording has no "
			"build-id; give the build that ran with -e");
	if (!has_build_id || recording->is_copy ||
	    statx(recording->fd, "", AT_EMPTY_PATH, STATX_BTIME, &birth) < 0 ||
	    !(birth.stx_mask & STATX_BTIME))
		return NULL;
	const struct timespec change = file.status.st_ctim, end = recording->status.st_mtim;
	const int64_t changed = nanoseconds_of(change.tv_sec, change.tv_nsec);
	if (changed < nanoseconds_of(birth.stx_btime.tv_sec, birth.stx_btime.tv_nsec) ||
	    changed > nanoseconds_of(end.tv_sec, end.tv_nsec) ||
	    !maps_other_inode(mappings, recording, &file))
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_OPTION,
		"%s was replaced while perf ran, so the recording has the build-id of "
		"its successor; record with --buildid-mmap, or use --exclude-module",
		path);
}
