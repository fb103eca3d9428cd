#include "daemon/resolve/family.h"

#include <stdio.h>

#include "daemon/index/index.h"
#include "daemon/resolve/anonymous.h"
#include "daemon/resolve/facts.h"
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

static bool crashes_indexer(struct ts_store *store, const struct ts_file *file)
{
	ts_cleanup_error struct ts_error *failure =
		ts_failures_recall(store, ts_index_key(&file, 1).text);
	return failure && failure->code == TS_ERROR_INDEXER_FAILED;
}

/* The last one stays, so that the answer is the crash and not `missing`. */
static void drop_crashing(struct ts_store *store, struct ts_file_vector *family)
{
	for (size_t i = family->size; i-- > 0 && family->size > 1;) {
		if (!crashes_indexer(store, family->data[i]))
			continue;
		ts_file_destroy(family->data[i]);
		memmove(family->data + i, family->data + i + 1,
			(--family->size - i) * sizeof(struct ts_file *));
	}
}

static bool is_senior(const struct ts_file *a, const struct ts_file *b)
{
	if (a->own != b->own)
		return a->own;
	return a->keep != b->keep ? a->keep : a->since < b->since;
}

/* The senior file, or the senior program, that does not conflict. */
static const struct ts_file *find_senior(const struct ts_file_vector *family, bool with_code)
{
	const struct ts_file *senior = NULL;
	ts_vector_for_each (file, family)
		if (!(*file)->conflicting &&
		    (!with_code || ts_facts_is_kind((*file)->facts, "program")) &&
		    (!senior || is_senior(*file, senior)))
			senior = *file;
	return senior;
}

static void mark_conflicts_with(struct ts_file_vector *family, const struct ts_file *senior)
{
	for (size_t i = 0; senior && i < family->size; i++)
		family->data[i]->conflicting |=
			ts_facts_conflict(family->data[i]->facts, senior->facts);
}

static bool contains(const struct ts_file_vector *files, const struct ts_file *wanted)
{
	ts_vector_for_each (file, files)
		if ((*file)->id == wanted->id)
			return true;
	return false;
}

/* A debug file holds no code to compare, so it goes with the program that it is tied to. */
static struct ts_error *mark_debug_files(struct ts_store *store, const char *space,
					 struct ts_file_vector *family,
					 const struct ts_file *program)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector sent = { 0 };
	struct ts_error *err = ts_catalog_find_by_key(
		store, space, ts_key_of("companion-of", program->digest.text).text, &sent);
	ts_vector_for_each (file, family)
		if (ts_facts_is_kind((*file)->facts, "debug") &&
		    (ts_facts_linked(program->facts, (*file)->facts) || contains(&sent, *file)))
			(*file)->conflicting = true;
	return err;
}

struct ts_error *ts_family_find(struct ts_store *store, const char *space, const char *build_id,
				struct ts_file_vector *family)
{
	struct ts_error *err =
		build_id ? ts_catalog_find_by_key(store, space,
						  ts_key_of("build-id", build_id).text, family)
			 : NULL;
	ts_demote_anonymous(family, 0, space, false);
	drop_crashing(store, family);
	mark_conflicts_with(family, find_senior(family, false));
	mark_conflicts_with(family, find_senior(family, true));
	ts_vector_for_each (file, family)
		if (!err && (*file)->conflicting && ts_facts_is_kind((*file)->facts, "program"))
			err = mark_debug_files(store, space, family, *file);
	return err;
}

bool ts_family_disowns(const struct ts_file_vector *family, const struct ts_digest *digest,
		       const json_t *facts)
{
	ts_vector_for_each (file, family)
		if (strcmp((*file)->digest.text, digest->text) == 0)
			return (*file)->conflicting;
	ts_vector_for_each (file, family)
		if (!(*file)->conflicting && ts_facts_conflict((*file)->facts, facts))
			return true;
	return false;
}
