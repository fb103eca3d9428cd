#include "daemon/resolve/anonymous.h"

#include "daemon/resolve/facts.h"
#include "daemon/resolve/family.h"

#define MARK "anonymous"

bool ts_facts_mark_anonymous(json_t *facts, bool is_anonymous)
{
	json_object_del(facts, MARK);
	return !is_anonymous || json_object_set_new(facts, MARK, json_true()) == 0;
}

bool ts_file_is_anonymous(const struct ts_file *file)
{
	return json_object_get(file->facts, MARK);
}

bool ts_file_is_trusted(const struct ts_file *file, const char *space)
{
	return file->keep && !ts_file_is_anonymous(file) &&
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
		if (ts_file_is_anonymous(file) && only_trusted) {
			ts_file_destroy(file);
			continue;
		}
		files->data[kept++] = file;
		if (ts_file_is_anonymous(file)) {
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

/* Whether a file with @p facts would answer in the place of @p stored. */
static bool is_rival(const struct ts_file *stored, const json_t *facts)
{
	if (stored->conflicting)
		return false;
	/* Other code gives way to data, but what the daemon has fetched is only cache. */
	if (ts_facts_conflict(stored->facts, facts))
		return !stored->keep;
	return ts_file_is_trusted(stored, TS_SHARED_SPACE) ||
	       (ts_facts_has(stored->facts, "lines") && ts_facts_has(facts, "lines")) ||
	       (ts_facts_is_kind(stored->facts, ts_json_member(facts, "kind")) &&
		ts_facts_rank(stored->facts) == ts_facts_rank(facts));
}

static bool has_member(const struct ts_file_vector *family, const struct ts_digest *digest)
{
	ts_vector_for_each (file, family)
		if (strcmp((*file)->digest.text, digest->text) == 0)
			return true;
	return false;
}

struct ts_error *ts_restrict_anonymous(struct ts_store *store, const struct ts_upload *upload,
				       const struct ts_digest *digest, const json_t *facts,
				       struct ts_string_set *keys)
{
	const struct ts_plan *owner = upload->companion_of;
	if (owner && ts_file_is_trusted(owner->named, upload->space))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s was published with a token; add files to it with a "
				       "publish token, or send them with keep=false",
				       ts_plan_label(owner));
	ts_cleanup(ts_files_deinit) struct ts_file_vector family = { 0 };
	struct ts_error *err =
		ts_family_find(store, upload->space, ts_json_member(facts, "build_id"), &family);
	bool has_rival = false;
	ts_vector_for_each (file, &family)
		has_rival |= is_rival(*file, facts);
	if (err || !has_rival || has_member(&family, digest))
		return err;
	ts_string_set_deinit(keys);
	*keys = (struct ts_string_set){ 0 };
	if (owner && !has_member(&family, &owner->named->digest))
		return ts_keys_add(keys, "companion-of", owner->named->digest.text) ? NULL
										    : &ts_enomem;
	ts_warn(upload->warnings,
		"another file answers for its build-id, and only a publish token can replace "
		"that; name this one by its digest %s",
		digest->text);
	return NULL;
}
