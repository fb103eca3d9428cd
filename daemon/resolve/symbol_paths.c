#include "daemon/resolve/symbol_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/elf_identity.h"
#include "common/lock.h"
#include "common/log.h"
#include "daemon/resolve/matching.h"

enum {
	MAX_FILES = 2000000,
	MAX_DEPTH = 64,
	IDLE_TIMES_SCAN = 10
};

/* A scan this short is repeated at every miss. */
#define NEGLIGIBLE_SCAN (20 * TS_MILLISECOND)

struct path_entry {
	uint64_t stamp; /* Changes with the file. */
	uint32_t key;	/* TS_NOT_FOUND for a file that is not ELF. */
	uint32_t previous_with_key;
	struct ts_import_record record;
};
TS_DEFINE_VECTOR(path_entry_vector, struct path_entry)

struct path_listing {
	struct ts_string_set paths;
	struct path_entry_vector entries; /* By path. */
	struct ts_string_set keys;
	struct ts_u32_vector last_with_key;
};

struct ts_symbol_paths {
	const struct ts_string_vector *folders;
	pthread_mutex_t lock;
	struct path_listing listing;
	int64_t next_scan;
};

TS_DEFINE_CLEANUP(FTS *, fts_close)

static void listing_deinit(struct path_listing *listing)
{
	ts_string_set_deinit(&listing->paths);
	path_entry_vector_deinit(&listing->entries);
	ts_string_set_deinit(&listing->keys);
	ts_u32_vector_deinit(&listing->last_with_key);
}

struct ts_error *ts_symbol_paths_create(const struct ts_string_vector *folders,
					struct ts_symbol_paths **ret)
{
	ts_vector_for_each (folder, folders)
		if (access(*folder, R_OK) < 0)
			ts_log_error(
				ts_error_errno(errno, "cannot read --symbol-path %s yet", *folder));
	struct ts_symbol_paths *paths = malloc(sizeof(*paths));
	if (!paths)
		return &ts_enomem;
	*paths = (struct ts_symbol_paths){ .folders = folders, .lock = PTHREAD_MUTEX_INITIALIZER };
	*ret = paths;
	return NULL;
}

void ts_symbol_paths_destroy(struct ts_symbol_paths *paths)
{
	if (paths)
		listing_deinit(&paths->listing);
	free(paths);
}

static uint64_t stamp_of(const struct stat *status)
{
	const int64_t fields[] = { (int64_t)status->st_dev, (int64_t)status->st_ino,
				   status->st_size, status->st_ctim.tv_sec,
				   status->st_ctim.tv_nsec };
	return ts_hash_bytes(fields, sizeof(fields));
}

/* Empty for a file that is not ELF. */
static struct ts_key read_key(const FTSENT *file)
{
	struct ts_key key = { "" };
	ts_cleanup_close int fd = open(file->fts_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return key;
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf;
	ts_cleanup_error struct ts_error *err = ts_elf_identity_init(&elf, fd, file->fts_path);
	if (!err)
		key = *elf.build_id.text ? ts_key_of("build-id", elf.build_id.text)
					 : ts_key_of("name", basename(file->fts_path));
	return key;
}

static bool file_under_key(struct path_listing *listing, struct ts_text key,
			   struct path_entry *entry)
{
	struct ts_u32_vector *last = &listing->last_with_key;
	entry->key = ts_string_set_add(&listing->keys, key);
	if (!ts_u32_vector_ensure(last, entry->key, TS_NOT_FOUND))
		return false;
	entry->previous_with_key = last->data[entry->key];
	last->data[entry->key] = listing->entries.size;
	return true;
}

static bool add_file(struct path_listing *listing, const struct path_listing *old,
		     const FTSENT *file)
{
	struct ts_text path = ts_text_of(file->fts_path), key = { 0 };
	uint32_t number = ts_string_set_add(&listing->paths, path);
	if (number != listing->entries.size)
		return number != TS_NOT_FOUND;

	struct path_entry entry = { .stamp = stamp_of(file->fts_statp), .key = TS_NOT_FOUND };
	struct ts_key new_key;
	number = ts_string_set_find(&old->paths, path);
	if (number < old->entries.size && old->entries.data[number].stamp == entry.stamp) {
		entry = old->entries.data[number];
		if (entry.key != TS_NOT_FOUND)
			key = ts_string_set_get(&old->keys, entry.key);
	} else {
		new_key = read_key(file);
		key = ts_text_of(new_key.text);
	}
	return (!key.size || file_under_key(listing, key, &entry)) &&
	       path_entry_vector_append(&listing->entries, entry);
}

/* Links to files count. Links to folders are not followed, so that a scan stays where it is put. */
static bool is_regular(const FTSENT *file)
{
	return file->fts_info == FTS_F ||
	       (file->fts_info == FTS_SL && stat(file->fts_path, file->fts_statp) == 0 &&
		S_ISREG(file->fts_statp->st_mode));
}

static struct ts_error *scan(const char *folder, const struct path_listing *old,
			     struct path_listing *listing)
{
	char *roots[] = { (char *)folder, NULL };
	ts_cleanup(fts_closep) FTS *walk =
		fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	if (!walk)
		return ts_error_errno(errno, "cannot scan a symbol path");
	for (FTSENT *file; (file = fts_read(walk));) {
		if (file->fts_level >= MAX_DEPTH)
			fts_set(walk, file, FTS_SKIP);
		if (listing->entries.size == MAX_FILES) {
			ts_log("the symbol paths hold more than %d files; the rest is ignored",
			       MAX_FILES);
			break;
		}
		if (is_regular(file) && !add_file(listing, old, file))
			return &ts_enomem;
	}
	return NULL;
}

struct ts_error *ts_symbol_paths_rescan(struct ts_symbol_paths *paths)
{
	TS_HOLD(&paths->lock);
	int64_t start = ts_now();
	if (start < paths->next_scan)
		return NULL;
	ts_cleanup(listing_deinit) struct path_listing listing = { 0 };
	ts_vector_for_each (folder, paths->folders) {
		struct ts_error *err = scan(*folder, &paths->listing, &listing);
		if (err)
			return err;
	}
	struct path_listing old = paths->listing;
	paths->listing = listing;
	listing = old;
	int64_t duration = ts_now() - start;
	if (duration > NEGLIGIBLE_SCAN && old.entries.size)
		paths->next_scan = start + IDLE_TIMES_SCAN * duration;
	return NULL;
}

void ts_symbol_paths_visit(struct ts_symbol_paths *paths, const char *key, ts_path_visitor *visit,
			   void *context)
{
	TS_HOLD(&paths->lock);
	struct path_listing *listing = &paths->listing;
	uint32_t key_number = ts_string_set_find(&listing->keys, ts_text_of(key));
	if (key_number == TS_NOT_FOUND)
		return;
	for (uint32_t number = listing->last_with_key.data[key_number]; number != TS_NOT_FOUND;
	     number = listing->entries.data[number].previous_with_key)
		visit(context, ts_string_set_get(&listing->paths, number).data,
		      &listing->entries.data[number].record);
}
