/* Takes a caller's binary in, and keeps an anonymous one from taking another's place. */
#include "daemon/resolve/candidates.h"
#include "daemon/resolve/intake.h"
#include "daemon/resolve/internal.h"
#include "daemon/resolve/matching.h"

/* Once a file answers for a build-id, the symbol paths and servers are no longer asked for it. */
static struct ts_error *fetch_rivals(struct ts_resolver *resolver, const struct ts_file_info *info,
				     const struct ts_upload *upload)
{
	const char *build_id = info->build_id;
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	ts_cleanup_error struct ts_error *err =
		build_id ? ts_resolver_plan(resolver, upload->space, build_id, upload->deadline,
					    &plan)
			 : NULL;
	return err && err->code == TS_ERROR_PENDING ? ts_steal(err) : NULL;
}

/* Whether a file with @p info would answer in the place of @p stored. */
static bool is_rival(const struct ts_file *stored, const struct ts_file_info *info)
{
	if (stored->conflicting)
		return false;
	/* Other code gives way to data, but what the daemon has fetched is only cache. */
	if (ts_info_conflicts(stored->info, info))
		return !stored->keep;
	return ts_file_is_trusted(stored, TS_SHARED_SPACE) ||
	       (stored->info->has[TS_HAS_LINES] && info->has[TS_HAS_LINES]) ||
	       (strcmp(stored->info->kind_name, info->kind_name) == 0 &&
		ts_info_rank(stored->info) == ts_info_rank(info));
}

/* Removes the keys with which it would take a stored file's place, and warns of that. A companion
 * for a trusted binary is refused. */
static struct ts_error *restrict_keys(struct ts_store *store, const struct ts_upload *upload,
				      const struct ts_digest *digest,
				      const struct ts_file_info *info, struct ts_string_set *keys)
{
	const struct ts_plan *owner = upload->companion_of;
	if (owner && ts_file_is_trusted(owner->named, upload->space))
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s was published with a token; add files to it with a "
				       "publish token, or send them with keep=false",
				       ts_plan_label(owner));
	ts_cleanup(ts_files_deinit) struct ts_file_vector candidates = { 0 };
	struct ts_error *err =
		ts_candidates_find(store, upload->space, info->build_id, &candidates);
	bool has_rival = false;
	ts_vector_for_each (file, &candidates)
		has_rival |= is_rival(*file, info);
	if (err || !has_rival || ts_files_find(&candidates, digest->text))
		return err;
	ts_string_set_deinit(keys);
	if (owner && !ts_files_find(&candidates, owner->named->digest.text))
		return ts_keys_add(keys, "companion-of", owner->named->digest.text) ? NULL
										    : &ts_enomem;
	ts_warn(upload->warnings,
		"another file answers for its build-id, and only a publish token can replace "
		"that; name this one by its digest %s",
		digest->text);
	return NULL;
}

struct ts_error *ts_resolver_add(struct ts_resolver *resolver, struct ts_spool *spool,
				 const struct ts_upload *upload)
{
	ts_cleanup(ts_intake_deinit) struct ts_intake intake = { resolver, spool,
								 .upload = upload };
	struct ts_error *err = ts_intake_inspect(&intake);
	if (err || !upload->is_anonymous)
		return err ? err : ts_intake_store(&intake);
	/* It may mend a trusted file that is found to be lost, and changes nothing else about it.
	 */
	if (intake.known && ts_file_is_trusted(intake.known, upload->space)) {
		if (!(err = ts_catalog_verify(resolver->store, intake.known)))
			return NULL;
		err = ts_error_unless(err, TS_ERROR_MISSING);
		return err ? err : ts_intake_store(&intake);
	}
	if ((err = fetch_rivals(resolver, intake.info, upload)) ||
	    (err = restrict_keys(resolver->store, upload, &spool->digest, intake.info,
				 &intake.keys)))
		return err;
	return ts_intake_store(&intake);
}
