#include "daemon/resolve/candidates.h"

#include <ctype.h>
#include <stdio.h>

#include "daemon/index/index.h"
#include "daemon/resolve/matching.h"
#include "daemon/store/indexes.h"

struct ts_digest ts_index_key(const struct ts_file *const *files, size_t count)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	char version[32];
	snprintf(version, sizeof(version), "index %d", TS_INDEX_VERSION);
	ts_hasher_field(&hasher, version);
	for (size_t i = 0; i < count; i++)
		ts_hasher_field(&hasher, files[i]->digest.text);
	return ts_hasher_finish(&hasher);
}

bool ts_file_is_trusted(const struct ts_file *file, const char *space)
{
	return file->keep && !file->info->is_anonymous &&
	       (!file->own || strcmp(space, TS_SHARED_SPACE) == 0);
}

bool ts_any_file_is_trusted(const struct ts_file_vector *files, const char *space)
{
	ts_vector_for_each (file, files)
		if (*file && ts_file_is_trusted(*file, space))
			return true;
	return false;
}

static int compare_ages(const void *first, const void *second)
{
	const struct ts_file *a = *(struct ts_file *const *)first;
	const struct ts_file *b = *(struct ts_file *const *)second;
	if (a->since != b->since)
		return a->since < b->since ? -1 : 1;
	return strcmp(a->digest.text, b->digest.text);
}

void ts_demote_anonymous(struct ts_file_vector *files, size_t first, const char *space,
			 bool only_trusted)
{
	for (size_t i = first; i < files->size; i++)
		only_trusted |= ts_file_is_trusted(files->data[i], space);
	size_t kept = first, anonymous = 0, end = first;
	for (size_t i = first; i < files->size; i++) {
		struct ts_file *file = files->data[i];
		if (file->info->is_anonymous && only_trusted) {
			ts_file_destroy(file);
			continue;
		}
		files->data[kept++] = file;
		if (file->info->is_anonymous) {
			anonymous++;
			end = kept;
		}
	}
	files->size = kept;
	/* They are all the shared data that is left, which the catalog lists in a row. */
	if (anonymous)
		qsort(files->data + end - anonymous, anonymous, sizeof(struct ts_file *),
		      compare_ages);
}

static bool crashes_indexer(struct ts_store *store, const struct ts_file *file)
{
	ts_cleanup_error struct ts_error *failure =
		ts_failures_recall(store, ts_index_key(&file, 1).text);
	return failure && failure->code == TS_ERROR_INDEXER_FAILED;
}

/* The last one stays, so that the answer is the crash and not `missing`. */
static void drop_crashing(struct ts_store *store, struct ts_file_vector *candidates)
{
	for (size_t i = candidates->size; i-- > 0 && candidates->size > 1;) {
		if (!crashes_indexer(store, candidates->data[i]))
			continue;
		ts_file_destroy(candidates->data[i]);
		memmove(candidates->data + i, candidates->data + i + 1,
			(--candidates->size - i) * sizeof(struct ts_file *));
	}
}

static bool precedes(const struct ts_file *a, const struct ts_file *b)
{
	if (a->own != b->own)
		return a->own;
	return a->keep != b->keep ? a->keep : a->since < b->since;
}

/* The file, or the program, that precedes all others that do not conflict. */
static const struct ts_file *find_owner(const struct ts_file_vector *candidates, bool with_code)
{
	const struct ts_file *owner = NULL;
	ts_vector_for_each (file, candidates)
		if (!(*file)->conflicting &&
		    (!with_code || (*file)->info->kind == TS_KIND_PROGRAM) &&
		    (!owner || precedes(*file, owner)))
			owner = *file;
	return owner;
}

static void mark_conflicts_with(struct ts_file_vector *candidates, const struct ts_file *owner)
{
	for (size_t i = 0; owner && i < candidates->size; i++)
		candidates->data[i]->conflicting |=
			ts_info_conflicts(candidates->data[i]->info, owner->info);
}

static bool contains(const struct ts_file_vector *files, const struct ts_file *wanted)
{
	ts_vector_for_each (file, files)
		if ((*file)->own == wanted->own &&
		    strcmp((*file)->digest.text, wanted->digest.text) == 0)
			return true;
	return false;
}

/* A debug file holds no code to compare, so it goes with the program that it is tied to. If
 * the store cannot say which that is, none is trusted. */
static struct ts_error *mark_debug_files(struct ts_store *store, const char *space,
					 struct ts_file_vector *candidates,
					 const struct ts_file *program)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector sent = { 0 };
	struct ts_error *err = ts_catalog_find_by_key(
		store, space, ts_key_of("companion-of", program->digest.text).text, &sent);
	ts_vector_for_each (file, candidates)
		if ((*file)->info->kind == TS_KIND_DEBUG &&
		    (err || ts_info_links_to(program->info, (*file)->info) ||
		     contains(&sent, *file)))
			(*file)->conflicting = true;
	return err;
}

struct ts_error *ts_candidates_find(struct ts_store *store, const char *space, const char *build_id,
				    struct ts_file_vector *candidates)
{
	struct ts_error *err =
		build_id ? ts_catalog_find_surely(store, space,
						  ts_key_of("build-id", build_id).text, candidates)
			 : NULL;
	ts_demote_anonymous(candidates, 0, space, false);
	drop_crashing(store, candidates);
	mark_conflicts_with(candidates, find_owner(candidates, false));
	mark_conflicts_with(candidates, find_owner(candidates, true));
	ts_vector_for_each (file, candidates)
		if (!err && (*file)->conflicting && (*file)->info->kind == TS_KIND_PROGRAM)
			err = mark_debug_files(store, space, candidates, *file);
	return err;
}

bool ts_candidates_conflict(const struct ts_file_vector *candidates, const struct ts_digest *digest,
			    const struct ts_file_info *info)
{
	const struct ts_file *same = ts_files_find(candidates, digest->text);
	if (same)
		return same->conflicting;
	ts_vector_for_each (file, candidates)
		if (!(*file)->conflicting && ts_info_conflicts((*file)->info, info))
			return true;
	return false;
}

struct ts_error *ts_debug_id_find(struct ts_store *store, const char *space, const char *debug_id,
				  struct ts_id *ret)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_debug_id id = { "" };
	for (size_t i = 0; strlen(debug_id) == sizeof(id.text) - 1 && debug_id[i]; i++)
		id.text[i] = (char)toupper((unsigned char)debug_id[i]);
	struct ts_error *err =
		ts_catalog_find_surely(store, space, ts_key_of("debug-id", id.text).text, &files);
	if (err)
		return err;
	ts_demote_anonymous(&files, 0, space, false);
	if (!files.size)
		return ts_error_format(TS_ERROR_MISSING,
				       "no stored binary has the debug id %.40s; upload it with "
				       "`tracesymc upload`",
				       debug_id);
	const char *first = files.data[0]->info->build_id;
	ts_vector_for_each (file, &files) {
		const char *other = (*file)->info->build_id;
		if (strcmp(first, other) != 0)
			return ts_error_format(TS_ERROR_CONFLICT,
					       "the debug id %s fits the build-ids %s and %s; ask "
					       "/v1/lookup by build-id, or delete one",
					       id.text, first, other);
	}
	return ts_id_parse(ts_text_of(first), ret);
}
