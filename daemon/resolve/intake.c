#include "daemon/resolve/intake.h"

#include "common/dump/extract.h"
#include "daemon/resolve/candidates.h"
#include "daemon/resolve/internal.h"
#include "daemon/resolve/matching.h"
#include "daemon/store/spaces.h"

/* By now it is an extract, which the indexer would only know for no ELF file. */
static struct ts_error *refuse_dump(const struct ts_spool *spool)
{
	char head[64];
	const ssize_t size = pread(spool->fd, head, sizeof(head), 0);
	if (size <= 0 || !ts_extract_kind((struct ts_text){ head, size }))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_BINARY,
			       "the file is a core dump; give the program that crashed");
}

static struct ts_error *learn_info(struct ts_intake *intake)
{
	const struct ts_upload *upload = intake->upload;
	ts_cleanup_free struct ts_file_info *inspected = NULL;
	struct ts_error *err = ts_error_unless(
		ts_catalog_find(intake->resolver->store, upload->space, TS_FILE_BINARY,
				intake->spool->digest.text, &intake->known),
		TS_ERROR_UNAVAILABLE);
	const struct ts_file *known = intake->known;
	bool is_known = known && known->info->version == TS_INDEX_VERSION;
	if (err || (err = refuse_dump(intake->spool)) ||
	    (!is_known && (err = ts_indexer_inspect(&intake->resolver->indexer, upload->space,
						    intake->spool, &inspected))))
		return err;
	return ts_file_info_copy(is_known ? known->info : inspected, upload->is_anonymous,
				 &intake->info);
}

static struct ts_error *check_expectations(const struct ts_file_info *info,
					   const struct ts_upload *upload)
{
	const char *build_id = info->build_id;
	if (upload->build_id && (!build_id || strcmp(build_id, upload->build_id) != 0))
		return ts_error_format(TS_ERROR_MISMATCH, "its build-id is %s, not %s",
				       build_id ? build_id : "missing", upload->build_id);
	if (upload->companion_of && !ts_plan_accepts(upload->companion_of, info))
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"its id, checksum, code or symbols do not match %s; send the "
			"file from the same build",
			ts_plan_label(upload->companion_of));
	return NULL;
}

struct ts_error *ts_intake_inspect(struct ts_intake *intake)
{
	const struct ts_plan *owner = intake->upload->companion_of;
	struct ts_error *err;
	if ((err = learn_info(intake)) || (err = check_expectations(intake->info, intake->upload)))
		return err;
	bool has_keys = owner ? ts_plan_companion_keys(owner, intake->info, &intake->keys)
			      : ts_keys_add_own(&intake->keys, intake->info);
	return has_keys ? NULL : &ts_enomem;
}

void ts_intake_deinit(struct ts_intake *intake)
{
	ts_file_destroy(intake->known);
	free(intake->info);
	ts_string_set_deinit(&intake->keys);
}

struct ts_error *ts_intake_store(const struct ts_intake *intake)
{
	const struct ts_upload *upload = intake->upload;
	const struct ts_file *known = intake->known;
	const struct ts_file_info *info = intake->info;
	struct ts_store *store = intake->resolver->store;
	struct ts_spool *spool = intake->spool;
	bool is_unlisted = strcmp(upload->space, TS_ANONYMOUS_SPACE) == 0;
	bool may_name = !is_unlisted && !(upload->is_anonymous && known && *known->name);
	struct ts_new_file file = { .space = upload->space,
				    .type = TS_FILE_BINARY,
				    .name = may_name ? upload->name : NULL,
				    .keep = upload->keep,
				    .only_mends = upload->is_anonymous,
				    .is_guest = upload->is_guest,
				    .info = info,
				    .origin = upload->origin,
				    .keys = is_unlisted ? NULL : &intake->keys };
	ts_cleanup(ts_files_deinit) struct ts_file_vector candidates = { 0 };
	struct ts_error *err = ts_catalog_add(store, spool, &file);
	if (err)
		return err;
	/* Rows are added in turn, so of two rivals the later one sees the other. Data is not
	 * acknowledged on the strength of an old answer. */
	err = ts_candidates_find(store, upload->space, info->build_id, &candidates);
	if (!upload->keep)
		err = ts_error_unless(err, TS_ERROR_UNAVAILABLE);
	else if (!err)
		err = ts_catalog_sync(store, INT64_MAX);
	if (err || !ts_candidates_conflict(&candidates, &spool->digest, info))
		return err;
	return ts_error_format(TS_ERROR_CONFLICT,
			       "other code is stored under the build-id %s; name this file by its "
			       "digest %s, or delete the other",
			       info->build_id, spool->digest.text);
}
