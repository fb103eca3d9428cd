#include "daemon/resolve/plan.h"

#include <stdio.h>

#include "daemon/resolve/candidates.h"
#include "daemon/resolve/matching.h"

enum {
	MAX_NAMED_MISSING_UNITS = 5,
	MAX_FILES_OF_ONE_UNIT = 4,
};

struct planner {
	struct ts_store *store;
	const char *space;
	struct ts_plan *plan;
	struct ts_file_vector
		candidates; /* Less the files that the plan has taken, which are NULL. */
	const struct ts_unstored_file *unstored;
	size_t unstored_count;
	struct ts_error **outage; /* The first search that the store could not answer. */
	bool by_digest, debug_is_certain, omits_units;
	bool only_trusted; /* A token published this build, so no anonymous file adds to it. */
};

static void planner_deinit(struct planner *planner)
{
	ts_files_deinit(&planner->candidates);
}

/* What the store does know still answers. */
static struct ts_error *note_outage(const struct planner *planner, struct ts_error *err)
{
	if (err && err->code == TS_ERROR_UNAVAILABLE && !*planner->outage)
		*planner->outage = ts_steal(err);
	return ts_error_unless(err, TS_ERROR_UNAVAILABLE);
}

static struct ts_error *find_candidates(struct planner *planner, const char *build_id)
{
	return note_outage(planner, ts_candidates_find(planner->store, planner->space, build_id,
						       &planner->candidates));
}

static struct ts_error *copy_file(const struct ts_file *file, struct ts_file **ret)
{
	if (!(*ret = malloc(sizeof(**ret))))
		return &ts_enomem;
	**ret = *file;
	(*ret)->info = NULL;
	return ((*ret)->name = strdup(file->name))
		       ? ts_file_info_copy(file->info, false, &(*ret)->info)
		       : &ts_enomem;
}

static struct ts_error *find_unstored(const struct planner *planner, const char *key,
				      struct ts_file_vector *files)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < planner->unstored_count && !err; i++)
		if (ts_string_set_find(&planner->unstored[i].keys, ts_text_of(key)) != TS_NOT_FOUND)
			err = ts_file_vector_append(files, NULL)
				      ? copy_file(&planner->unstored[i].file, ts_vector_last(files))
				      : &ts_enomem;
	return err;
}

static struct ts_error *find(const struct planner *planner, const char *prefix, const char *value,
			     struct ts_file_vector *files)
{
	if (!value)
		return NULL;
	size_t first = files->size;
	struct ts_key key = ts_key_of(prefix, value);
	struct ts_error *err = find_unstored(planner, key.text, files);
	if (err)
		return err;
	err = ts_catalog_find_by_key(planner->store, planner->space, key.text, files);
	ts_demote_anonymous(files, first, planner->space, planner->only_trusted);
	return note_outage(planner, err);
}

/* Moves a candidate, if there is one, into the plan. */
static struct ts_error *adopt(struct ts_plan *plan, struct ts_file **candidate,
			      const struct ts_file **ret)
{
	if (!candidate)
		return NULL;
	if (!ts_file_vector_append(&plan->files, *candidate))
		return &ts_enomem;
	*ret = ts_steal(*candidate);
	return NULL;
}

/* Candidates come in the order of preference, so only a higher rank displaces an earlier one. */
static bool outranks(const struct ts_file *file, struct ts_file *const *best)
{
	return !best || ts_info_rank(file->info) > ts_info_rank((*best)->info);
}

static struct ts_error *choose_by_build_id(struct planner *planner, const char *build_id)
{
	struct ts_error *err = find_candidates(planner, build_id);
	struct ts_file **best = NULL;
	ts_vector_for_each (file, &planner->candidates)
		if (!(*file)->conflicting && outranks(*file, best) &&
		    (!best || !ts_info_is_renamed((*file)->info, (*best)->info)))
			best = file;
	return err ? err : adopt(planner->plan, best, &planner->plan->named);
}

static struct ts_error *choose_by_digest(struct planner *planner, const char *digest)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err = planner->unstored ? copy_file(&planner->unstored->file, &file)
						 : ts_catalog_find(planner->store, planner->space,
								   TS_FILE_BINARY, digest, &file);
	if (err || !file || (err = find_candidates(planner, file->info->build_id)))
		return err;
	file->conflicting = ts_candidates_conflict(&planner->candidates, &file->digest, file->info);
	return adopt(planner->plan, &file, &planner->plan->named);
}

/* Where two builds have shared a build-id, only the code itself tells which file is whose. */
static bool build_id_suffices(const struct ts_file *a, const struct ts_file *b)
{
	return (!a->conflicting && !b->conflicting) ||
	       (a->info->kind == TS_KIND_PROGRAM && b->info->kind == TS_KIND_PROGRAM);
}

static struct ts_file **find_program(const struct ts_file_vector *files,
				     const struct ts_file *debug, bool linked)
{
	ts_vector_for_each (file, files)
		if (*file && (*file)->info->kind == TS_KIND_PROGRAM &&
		    !ts_info_conflicts((*file)->info, debug->info) &&
		    ts_info_rank((*file)->info) < ts_info_rank(debug->info) &&
		    (linked || build_id_suffices(*file, debug)))
			return file;
	return NULL;
}

/* A debug file lacks the segments, the PLT and the XRay map of its program. */
static struct ts_error *choose_program(struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	ts_cleanup(ts_files_deinit) struct ts_file_vector linked = { 0 };
	struct ts_error *err = find(planner, "debuglink", plan->named->info->crc32, &linked);
	struct ts_file **program = find_program(&linked, plan->named, true);
	if (err ||
	    (!program && !(program = find_program(&planner->candidates, plan->named, false))))
		return err;
	plan->debug = plan->named;
	planner->debug_is_certain = true;
	return adopt(plan, program, &plan->program);
}

static bool improves(const struct ts_file *file, const struct ts_file *program,
		     struct ts_file *const *best, bool vouched)
{
	return ts_info_rank(file->info) > ts_info_rank(program->info) && outranks(file, best) &&
	       ts_info_describes(file->info, program->info, vouched);
}

static struct ts_error *choose_debug(struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	const struct ts_file *program = plan->program;
	ts_cleanup(ts_files_deinit) struct ts_file_vector vouched = { 0 };
	struct ts_error *err;
	if ((err = find(planner, "crc32", program->info->debuglink.id, &vouched)) ||
	    (err = find(planner, "companion-of", program->digest.text, &vouched)))
		return err;
	struct ts_file **best = NULL;
	ts_vector_for_each (file, &vouched)
		if (improves(*file, program, best, true))
			best = file;
	planner->debug_is_certain = best;

	/* A file with only the build-id to show must have the names of the best one so far. */
	ts_vector_for_each (file, &planner->candidates)
		if (*file && build_id_suffices(*file, program) &&
		    improves(*file, program, best, false) &&
		    (!best || !ts_info_is_renamed((*file)->info, (*best)->info)))
			best = file;
	return adopt(plan, best, &plan->debug);
}

static const struct ts_file *dwarf_file(const struct ts_plan *plan)
{
	return plan->debug ? plan->debug : plan->program;
}

static const struct ts_file_info *dwarf_info(const struct ts_plan *plan)
{
	return dwarf_file(plan)->info;
}

static struct ts_error *add_want(struct ts_want_vector *wants, const char *role,
				 const struct ts_file_link *link)
{
	struct ts_want want = { role, link->name ? link->name : "", link->id, NULL };
	return ts_want_vector_append(wants, want) ? NULL : &ts_enomem;
}

static struct ts_want describe_debug_file(struct ts_plan *plan)
{
	const struct ts_file_link *link = &plan->program->info->debuglink;
	struct ts_want want = { "debug", link->name, plan->build_id, link->id };
	if (!want.name && want.id && strlen(want.id) >= 2) {
		snprintf(plan->debug_path, sizeof(plan->debug_path), ".build-id/%.2s/%s.debug",
			 want.id, want.id + 2);
		want.name = plan->debug_path;
	}
	return want;
}

static struct ts_error *want_debug(const struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	bool has_lines = ts_plan_has(plan, TS_HAS_LINES);
	bool is_borrowed = plan->debug && !planner->debug_is_certain;
	if (has_lines && !is_borrowed)
		return NULL;
	struct ts_want want = describe_debug_file(plan);
	/* A linker's build-id covers the names in DWARF, but not those in the symbol table. */
	if (is_borrowed && (want.crc32 || !has_lines))
		ts_warn(&plan->warnings,
			"its names come from another file with the same build-id and code; if "
			"a function was renamed since, supply %s",
			want.name);
	const char *lack = ts_plan_has(plan, TS_HAS_SYMBOLS)
				   ? "no debug information, so no source lines"
				   : "no symbols and no debug information";
	bool lacks_lines = !has_lines && !ts_plan_has(plan, TS_HAS_GO_TABLE);
	if (lacks_lines && want.name)
		ts_warn(&plan->warnings, "it has %s; supply its debug file %s, or build with -g",
			lack, want.name);
	else if (lacks_lines)
		ts_warn(&plan->warnings, "it has %s; build with -g and do not strip it", lack);
	struct ts_want_vector *wants = has_lines ? &plan->unconfirmed : &plan->wants;
	return !want.name || ts_want_vector_append(wants, want) ? NULL : &ts_enomem;
}

static struct ts_error *choose_dwz(const struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	const struct ts_file_link *link = &dwarf_info(plan)->dwz;
	if (!link->id)
		return NULL;
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_error *err = find(planner, "build-id", link->id, &files);
	if (err || files.size)
		return err ? err : adopt(plan, &files.data[0], &plan->dwz);
	if (!(err = add_want(&plan->wants, "dwz", link)))
		ts_warn(&plan->warnings,
			"its shared debug file %s is missing, so some names are unknown; supply it",
			ts_vector_last(&plan->wants)->name);
	return err;
}

static bool holds(const struct ts_string_set *keys, const char *unit_id)
{
	return unit_id &&
	       ts_string_set_find(keys, ts_text_of(ts_key_of("dwo", unit_id).text)) != TS_NOT_FOUND;
}

/* @p held gathers the units of the files so far, so that a package is taken only once. */
static struct ts_error *adopt_units(struct ts_plan *plan, struct ts_file **file,
				    struct ts_string_set *held)
{
	size_t held_before = ts_string_set_size(held);
	if (!ts_keys_add_own(held, (*file)->info))
		return &ts_enomem;
	const struct ts_file *adopted;
	return ts_string_set_size(held) > held_before ? adopt(plan, file, &adopted) : NULL;
}

/* clang keeps a DWO id when an edit only moves lines, so the files that were sent for this very
 * binary come first, and those sent for another are never used. */
static struct ts_error *choose_sent_units(const struct planner *planner, struct ts_string_set *held)
{
	struct ts_plan *plan = planner->plan;
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_error *err = find(planner, "units-of", dwarf_file(plan)->digest.text, &files);
	if (!err && !planner->by_digest)
		err = find(planner, "units-of", plan->build_id, &files);
	for (size_t i = 0; i < files.size && !err; i++)
		err = adopt_units(plan, &files.data[i], held);
	return err;
}

static struct ts_error *choose_unit_by_id(const struct planner *planner,
					  const struct ts_file_link *unit,
					  struct ts_string_set *held)
{
	struct ts_plan *plan = planner->plan;
	const char *id = unit->id;
	if (!holds(held, id)) {
		ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
		struct ts_error *err = find(planner, "dwo", id, &files);
		/* The indexer sees whether they agree. */
		for (size_t i = 0; i < files.size && i < MAX_FILES_OF_ONE_UNIT && !err; i++)
			err = adopt_units(plan, &files.data[i], held);
		if (err)
			return err;
	}
	return add_want(holds(held, id) ? &plan->unconfirmed : &plan->wants, "dwo", unit);
}

static struct ts_error *list_needed_units(struct ts_plan *plan)
{
	const struct ts_file_info *info = dwarf_info(plan);
	for (size_t i = 0; i < info->needed_unit_count; i++)
		if (info->needed_units[i].id &&
		    ts_string_set_add(&plan->needed_units, ts_text_of(info->needed_units[i].id)) ==
			    TS_NOT_FOUND)
			return &ts_enomem;
	return NULL;
}

static struct ts_error *choose_units(const struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	const struct ts_file_link *needed = dwarf_info(plan)->needed_units;
	ts_cleanup(ts_string_set_deinit) struct ts_string_set sent = { 0 };
	ts_cleanup(ts_string_set_deinit) struct ts_string_set found = { 0 };
	size_t first_want = plan->wants.size, i;
	if (needed && !ts_keys_add_own(&sent, plan->program->info))
		return &ts_enomem;
	struct ts_error *err = needed ? choose_sent_units(planner, &sent) : NULL;
	for (i = 0; needed && !err && i < dwarf_info(plan)->needed_unit_count; i++)
		if (!holds(&sent, needed[i].id))
			err = choose_unit_by_id(planner, &needed[i], &found);
	if (err)
		return err;
	size_t missing = plan->wants.size - first_want;
	for (i = 0; i < missing && i < MAX_NAMED_MISSING_UNITS; i++)
		ts_warn(&plan->warnings,
			"%s is missing, so the functions inlined in that unit are unknown, and "
			"lines that may be theirs are left out; supply it or the .dwp",
			plan->wants.data[first_want + i].name);
	if (missing > i)
		ts_warn(&plan->warnings, "%zu more .dwo files are missing", missing - i);
	return NULL;
}

static int compare_digests(const void *a, const void *b)
{
	return strcmp((*(struct ts_file *const *)a)->digest.text,
		      (*(struct ts_file *const *)b)->digest.text);
}

/* Puts the program first, and gives the same files the same key however they were found. */
static void seal(struct ts_plan *plan)
{
	if (plan->files.data[0] != plan->program) {
		struct ts_file *program = plan->files.data[1];
		plan->files.data[1] = plan->files.data[0];
		plan->files.data[0] = program;
	}
	size_t first_unit = 1 + (plan->debug != NULL) + (plan->dwz != NULL);
	qsort(plan->files.data + first_unit, plan->files.size - first_unit,
	      sizeof(struct ts_file *), compare_digests);

	plan->files_key =
		ts_index_key((const struct ts_file *const *)plan->files.data, plan->files.size);
	plan->key = plan->files_key;
}

static bool is_published(const struct planner *planner, const struct ts_file *file)
{
	ts_vector_for_each (other, &planner->candidates)
		if (*other && !(*other)->own &&
		    strcmp((*other)->digest.text, file->digest.text) == 0)
			return true;
	return !file->own || strcmp(planner->space, TS_SHARED_SPACE) == 0;
}

/* An index that was ready at once would tell a caller that another space has the same files. */
static void keep_index_private(const struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	bool is_private = false;
	for (size_t i = 0; i < plan->files.size && !is_private; i++)
		is_private = !is_published(planner, plan->files.data[i]);
	if (!is_private)
		return;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, plan->files_key.text);
	ts_hasher_field(&hasher, planner->space);
	plan->key = ts_hasher_finish(&hasher);
}

static struct ts_error *choose_companions(struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	const struct ts_file_info *info = plan->named->info;
	struct ts_error *err = NULL;
	if (!ts_file_info_stands_alone(info))
		return NULL;
	if (info->kind == TS_KIND_DEBUG)
		err = choose_program(planner);
	else if (!info->has[TS_HAS_LINES])
		err = choose_debug(planner);
	if (err || (err = choose_dwz(planner)) || (err = list_needed_units(plan)) ||
	    (!planner->omits_units && (err = choose_units(planner))))
		return err;
	return want_debug(planner);
}

/* A caller's cached copy has no labels, but the farm's copy of the same file may. */
static void find_labels(struct planner *planner)
{
	struct ts_plan *plan = planner->plan;
	const struct ts_file *const files[] = { plan->named, plan->program, plan->debug };
	for (size_t i = 0; i < TS_ARRAY_SIZE(files) && !plan->labelled; i++) {
		if (files[i] && files[i]->build_count)
			plan->labelled = files[i];
		ts_vector_for_each (file, &planner->candidates)
			if (!plan->labelled && files[i] && *file && (*file)->build_count &&
			    strcmp((*file)->digest.text, files[i]->digest.text) == 0)
				plan->labelled = plan->namesake = ts_steal(*file);
	}
}

static struct ts_error *create(struct planner wish, const char *id, struct ts_plan **ret)
{
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = calloc(1, sizeof(*plan));
	if (!plan)
		return &ts_enomem;
	plan->references = 1;
	ts_cleanup_error struct ts_error *outage = NULL;
	ts_cleanup(planner_deinit) struct planner planner = wish;
	planner.plan = plan;
	planner.outage = &outage;
	planner.by_digest = ts_id_is_digest(id);
	const char *space = planner.space;
	struct ts_error *err = planner.by_digest ? choose_by_digest(&planner, id)
						 : choose_by_build_id(&planner, id);
	*ret = NULL;
	if (err || !plan->named)
		return err ? err : ts_steal(outage);
	planner.only_trusted =
		ts_file_is_trusted(plan->named, space) ||
		(!plan->named->conflicting && ts_any_file_is_trusted(&planner.candidates, space));
	plan->program = plan->named;
	plan->build_id = plan->named->info->build_id;
	if ((err = choose_companions(&planner)))
		return err;
	plan->is_tentative = outage;
	if (plan->wants.size && (outage || (outage = ts_catalog_sync(planner.store, INT64_MAX))))
		ts_warn(&plan->warnings, "the store may have more files for it, but %s",
			outage->message);
	seal(plan);
	keep_index_private(&planner);
	find_labels(&planner);
	*ret = ts_steal(plan);
	return NULL;
}

struct ts_error *ts_plan_create(struct ts_store *store, const char *space, const char *id,
				struct ts_plan **ret)
{
	return create((struct planner){ .store = store, .space = space }, id, ret);
}

struct ts_error *ts_plan_create_without_units(struct ts_store *store, const char *space,
					      const char *id, struct ts_plan **ret)
{
	return create((struct planner){ .store = store, .space = space, .omits_units = true }, id,
		      ret);
}

struct ts_error *ts_plan_create_unstored(struct ts_store *store, const char *space,
					 const struct ts_unstored_file *files, size_t count,
					 struct ts_plan **ret)
{
	struct planner planner = { store, space, .unstored = files, .unstored_count = count };
	return create(planner, files->file.digest.text, ret);
}

struct ts_plan *ts_plan_retain(struct ts_plan *plan)
{
	plan->references++;
	return plan;
}

struct ts_plan *ts_plan_with_locals(struct ts_plan *plan)
{
	struct ts_plan *variant = malloc(sizeof(*variant));
	if (!variant)
		return NULL;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, "locals");
	ts_hasher_field(&hasher, plan->key.text);
	*variant = (struct ts_plan){ .named = plan->named,
				     .build_id = plan->build_id,
				     .files = plan->files,
				     .program = plan->program,
				     .debug = plan->debug,
				     .dwz = plan->dwz,
				     .key = ts_hasher_finish(&hasher),
				     .base = ts_plan_retain(plan),
				     .references = 1 };
	variant->files_key = variant->key;
	return variant;
}

void ts_plan_release(struct ts_plan *plan)
{
	if (!plan || --plan->references)
		return;
	if (plan->base)
		ts_plan_release(plan->base);
	else
		ts_files_deinit(&plan->files);
	ts_file_destroy(plan->namesake);
	ts_string_set_deinit(&plan->needed_units);
	ts_want_vector_deinit(&plan->wants);
	ts_want_vector_deinit(&plan->unconfirmed);
	ts_warnings_deinit(&plan->warnings);
	free(plan);
}

void ts_plan_hash_builds(const struct ts_plan *plan, struct ts_hasher *hasher)
{
	const struct ts_file *file = plan ? plan->labelled : NULL;
	ts_hasher_field(hasher, file ? file->builds : "");
	if (file)
		ts_hasher_update(hasher, &file->build_count, sizeof(file->build_count));
}

bool ts_plan_has(const struct ts_plan *plan, enum ts_feature feature)
{
	ts_vector_for_each (file, &plan->files)
		if (*file != plan->dwz && (*file)->info->has[feature])
			return true;
	return false;
}

const char *ts_plan_label(const struct ts_plan *plan)
{
	if (*plan->named->name)
		return plan->named->name;
	return plan->build_id ? plan->build_id : plan->named->digest.text;
}

static bool holds_needed_unit(const struct ts_file_info *info, const struct ts_plan *plan)
{
	for (size_t i = 0; i < info->unit_count; i++)
		if (info->units[i].id &&
		    ts_string_set_find(&plan->needed_units, ts_text_of(info->units[i].id)) !=
			    TS_NOT_FOUND)
			return true;
	return false;
}

bool ts_plan_companion_keys(const struct ts_plan *plan, const struct ts_file_info *info,
			    struct ts_string_set *keys)
{
	if (info->units)
		return ts_keys_add(keys, "units-of", dwarf_file(plan)->digest.text) &&
		       ts_keys_add(keys, "units-of", plan->build_id);
	return ts_keys_add(keys, "companion-of", plan->named->digest.text) &&
	       ts_keys_add_own(keys, info);
}

bool ts_plan_accepts(const struct ts_plan *plan, const struct ts_file_info *info)
{
	const struct ts_file_info *named = plan->named->info;
	if (info->units)
		return holds_needed_unit(info, plan);
	const char *dwz_id = dwarf_info(plan)->dwz.id;
	if (dwz_id && info->build_id && strcmp(info->build_id, dwz_id) == 0)
		return true;
	return ts_info_describes(info, named, true) ||
	       (info->kind == TS_KIND_PROGRAM && ts_info_describes(named, info, true));
}
