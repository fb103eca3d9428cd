#include "client/files/companions.h"

#include "client/console.h"
#include "client/path.h"

struct candidate {
	struct ts_local_file file;
	struct ts_elf_identity elf;
};

/* One kind of companion, and the id that this one must have. */
struct want {
	struct ts_error *(*check)(struct ts_companion_search *search, const struct want *want,
				  const struct candidate *candidate, bool *ret);
	const char *mismatch; /* Completes "ignoring FILE: ... BINARY". */
	const char *dwz_id;
	uint64_t dwo_id;
	const struct ts_pair_set *any_dwo_id;
};

void ts_companion_batch_deinit(struct ts_companion_batch *batch)
{
	while (batch->count)
		ts_local_file_close(&batch->files[--batch->count]);
}

struct ts_error *ts_companion_search_init(struct ts_companion_search *search,
					  const struct ts_arguments *arguments,
					  const struct ts_local_file *binary)
{
	*search = (struct ts_companion_search){ .binary = binary };
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	struct ts_error *err = ts_elf_identity_init(&elf, binary->fd, binary->name);
	if (err)
		return err;
	search->build_id = elf.build_id;
	ts_companion_paths_init(&search->paths, arguments, binary->name);
	ts_guess_by_build_id(&search->paths, elf.build_id.text, &search->by_build_id);
	if (ts_find_debuglink(&elf, &search->debuglink))
		ts_guess_by_debuglink(&search->paths, search->debuglink.name,
				      &search->by_debuglink);

	/* The daemon may have the debug file already and want only what that refers to. */
	const char *path;
	ts_path_list_for_each (path, &search->by_build_id)
		ts_companion_paths_add_file(&search->paths, path);
	ts_path_list_for_each (path, &search->by_debuglink)
		ts_companion_paths_add_file(&search->paths, path);
	return NULL;
}

void ts_companion_search_deinit(struct ts_companion_search *search)
{
	ts_companion_paths_deinit(&search->paths);
	ts_path_list_deinit(&search->by_build_id);
	ts_path_list_deinit(&search->by_debuglink);
	ts_string_set_deinit(&search->sought_dwz);
	ts_pair_set_deinit(&search->sought_dwo);
	ts_pair_set_deinit(&search->offered_files);
}

static void candidate_deinit(struct candidate *candidate)
{
	ts_elf_identity_deinit(&candidate->elf);
	ts_local_file_close(&candidate->file);
}

/* Whether @p path is an ELF file that is neither the binary itself nor offered already. */
static bool open_candidate(const struct ts_companion_search *search, const char *path,
			   struct candidate *candidate)
{
	const struct stat *status = &candidate->file.status;
	ts_cleanup_error struct ts_error *err = ts_local_file_open(path, &candidate->file);
	if (err && err->code == TS_ERROR_BAD_BINARY)
		ts_say_warning("%s", err->message);
	return !err && !ts_same_file(status, &search->binary->status) &&
	       ts_pair_set_find(&search->offered_files, status->st_dev, status->st_ino) ==
		       TS_NOT_FOUND &&
	       !(err = ts_elf_identity_init(&candidate->elf, candidate->file.fd, path));
}

/* Move the first of the @p guesses that passes the want's check to @p batch, which has room. */
static struct ts_error *offer_first(struct ts_companion_search *search, const struct want *want,
				    const struct ts_path_list *guesses,
				    struct ts_companion_batch *batch)
{
	if (guesses->failed)
		return &ts_enomem;
	const char *path, *stale = NULL;
	ts_path_list_for_each (path, guesses) {
		ts_cleanup(candidate_deinit) struct candidate candidate = { 0 };
		if (!open_candidate(search, path, &candidate))
			continue;
		bool matches = false;
		struct ts_error *err = want->check(search, want, &candidate, &matches);
		if (err)
			return err;
		if (matches) {
			const struct stat *status = &candidate.file.status;
			if (ts_pair_set_add(&search->offered_files, status->st_dev,
					    status->st_ino) == TS_NOT_FOUND)
				return &ts_enomem;
			batch->files[batch->count++] = candidate.file;
			candidate.file = (struct ts_local_file){ 0 };
			return NULL;
		}
		stale = stale ? stale : path;
	}
	if (stale && want->mismatch)
		ts_say_warning("ignoring %s: %s %s; it is from another build", stale,
			       want->mismatch, search->binary->name);
	return NULL;
}

static struct ts_error *check_build_id(struct ts_companion_search *search, const struct want *want,
				       const struct candidate *candidate, bool *ret)
{
	(void)want;
	*ret = strcmp(candidate->elf.build_id.text, search->build_id.text) == 0;
	return NULL;
}

static struct ts_error *check_crc32(struct ts_companion_search *search, const struct want *want,
				    const struct candidate *candidate, bool *ret)
{
	(void)want;
	const char *build_id = candidate->elf.build_id.text;
	if (build_id[0] && search->build_id.text[0] && strcmp(build_id, search->build_id.text) != 0)
		return NULL; /* No need to read it all. */
	uint32_t crc32;
	struct ts_error *err = ts_local_file_crc32(&candidate->file, &crc32);
	*ret = !err && crc32 == search->debuglink.crc32;
	return err;
}

static struct ts_error *check_dwz(struct ts_companion_search *search, const struct want *want,
				  const struct candidate *candidate, bool *ret)
{
	(void)search;
	struct ts_id id;
	*ret = ts_read_dwz_id(&candidate->elf, &id) && strcmp(id.text, want->dwz_id) == 0;
	return NULL;
}

/* A file that matches satisfies the wants for all of its units. */
static struct ts_error *check_dwo(struct ts_companion_search *search, const struct want *want,
				  const struct candidate *candidate, bool *ret)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector ids = { 0 };
	struct ts_error *err = ts_read_dwo_ids(&candidate->elf, &ids);
	if (err)
		return err;
	ts_vector_for_each (id, &ids)
		*ret |= want->any_dwo_id
				? ts_pair_set_find(want->any_dwo_id, 0, *id) != TS_NOT_FOUND &&
					  ts_pair_set_find(&search->sought_dwo, 0, *id) ==
						  TS_NOT_FOUND
				: *id == want->dwo_id;
	for (size_t i = 0; *ret && i < ids.size; i++)
		if (ts_pair_set_add(&search->sought_dwo, 0, ids.data[i]) == TS_NOT_FOUND)
			return &ts_enomem;
	return NULL;
}

/* The ids come from the binary itself; nothing that the daemon said is used. */
static struct ts_error *seek_debug_file(struct ts_companion_search *search,
					struct ts_companion_batch *batch)
{
	static const struct want by_crc32 = { .check = check_crc32,
					      .mismatch = "its checksum is not the one in" };
	static const struct want by_build_id = { .check = check_build_id,
						 .mismatch = "its build-id is not that of" };
	if (search->sought_debug_file)
		return NULL;
	search->sought_debug_file = true;
	size_t count = batch->count;
	/* The checksum first: it also tells apart builds that share a build-id. */
	struct ts_error *err = offer_first(search, &by_crc32, &search->by_debuglink, batch);
	if (err || batch->count > count)
		return err;
	return offer_first(search, &by_build_id, &search->by_build_id, batch);
}

static struct ts_error *seek_dwz(struct ts_companion_search *search, const char *name,
				 const char *id, struct ts_companion_batch *batch)
{
	size_t count = ts_string_set_size(&search->sought_dwz);
	uint32_t number = ts_string_set_add(&search->sought_dwz, ts_text_of(id));
	if (number != count)
		return number == TS_NOT_FOUND ? &ts_enomem : NULL;
	ts_cleanup(ts_path_list_deinit) struct ts_path_list guesses = { 0 };
	ts_guess_dwz(&search->paths, name, id, &guesses);
	struct want want = { .check = check_dwz,
			     .mismatch = "it is not the dwz file of",
			     .dwz_id = id };
	return offer_first(search, &want, &guesses, batch);
}

static bool parse_dwo_want(const json_t *want, uint64_t *id_ret)
{
	const char *role = ts_json_member(want, "role");
	return role && strcmp(role, "dwo") == 0 &&
	       ts_parse_hex(ts_text_of(ts_json_member(want, "id")), id_ret);
}

static struct ts_error *seek_packages(struct ts_companion_search *search, const json_t *wants,
				      struct ts_companion_batch *batch)
{
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set ids = { 0 };
	for (size_t i = 0; i < json_array_size(wants); i++) {
		uint64_t id;
		if (parse_dwo_want(json_array_get(wants, i), &id) &&
		    ts_pair_set_add(&ids, 0, id) == TS_NOT_FOUND)
			return &ts_enomem;
	}
	if (!ids.size)
		return NULL;
	search->sought_packages = true;
	ts_cleanup(ts_path_list_deinit) struct ts_path_list guesses = { 0 };
	ts_guess_dwp(&search->paths, &guesses);
	struct want want = { .check = check_dwo, .any_dwo_id = &ids };
	struct ts_error *err;
	size_t count;
	do {
		count = batch->count;
		err = offer_first(search, &want, &guesses, batch);
	} while (!err && batch->count > count && batch->count < TS_MAX_COMPANIONS_AT_ONCE);
	return err;
}

/* LLVM keeps a DWO id through many edits, and not all show in the file. So the one in the build
 * folder is passed over if its source was edited and compiled after the binary was linked. Times
 * elsewhere are only those of copying. */
static bool is_rebuilt(const struct ts_companion_search *search, const char *name,
		       struct stat *status)
{
	const struct stat *binary = &search->binary->status;
	ts_cleanup(candidate_deinit) struct candidate candidate = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer path = { 0 };
	struct stat source;
	return name[0] == '/' && stat(name, status) == 0 && ts_is_newer(status, binary) &&
	       open_candidate(search, name, &candidate) &&
	       ts_read_llvm_dwo_source(&candidate.elf, name, &path) &&
	       stat(path.data, &source) == 0 && ts_is_newer(&source, binary) &&
	       !ts_is_newer(&source, status);
}

static struct ts_error *seek_dwo(struct ts_companion_search *search, const char *name, uint64_t id,
				 struct ts_companion_batch *batch)
{
	size_t count = search->sought_dwo.size;
	uint32_t number = ts_pair_set_add(&search->sought_dwo, 0, id);
	if (number != count)
		return number == TS_NOT_FOUND ? &ts_enomem : NULL;
	ts_cleanup(ts_path_list_deinit) struct ts_path_list guesses = { 0 };
	ts_guess_dwo(&search->paths, name, &guesses);
	struct want want = { .check = check_dwo,
			     .mismatch = "its DWO id is not the one in",
			     .dwo_id = id };
	struct stat status;
	if (is_rebuilt(search, name, &status)) {
		ts_say_warning(
			"ignoring %s: its source was edited and compiled after %s was linked; "
			"link it again, or touch it if it is from this build",
			name, search->binary->name);
		if (ts_pair_set_add(&search->offered_files, status.st_dev, status.st_ino) ==
		    TS_NOT_FOUND)
			return &ts_enomem;
	}
	return offer_first(search, &want, &guesses, batch);
}

static struct ts_error *seek(struct ts_companion_search *search, const json_t *want,
			     struct ts_companion_batch *batch)
{
	const char *role = ts_json_member(want, "role");
	const char *name = ts_json_member(want, "name");
	const char *id = ts_json_member(want, "id");
	uint64_t dwo_id;
	if (!role || !name)
		return NULL;
	if (strcmp(role, "debug") == 0)
		return seek_debug_file(search, batch);
	if (strcmp(role, "dwz") == 0 && id)
		return seek_dwz(search, name, id, batch);
	return parse_dwo_want(want, &dwo_id) ? seek_dwo(search, name, dwo_id, batch) : NULL;
}

struct ts_error *ts_companion_search_next(struct ts_companion_search *search, const json_t *wants,
					  size_t *position, struct ts_companion_batch *batch)
{
	struct ts_error *err = search->sought_packages ? NULL : seek_packages(search, wants, batch);
	while (!err && *position < json_array_size(wants) &&
	       batch->count < TS_MAX_COMPANIONS_AT_ONCE)
		err = seek(search, json_array_get(wants, (*position)++), batch);
	return err;
}
