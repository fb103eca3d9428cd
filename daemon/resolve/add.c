/* Takes a binary into the catalog. */
#include "daemon/resolve/anonymous.h"
#include "daemon/resolve/facts.h"
#include "daemon/resolve/family.h"
#include "daemon/resolve/internal.h"
#include "daemon/store/spaces.h"

static struct ts_error *learn_facts(struct ts_resolver *resolver, const struct ts_spool *spool,
				    const char *space, struct ts_file **known_ret, json_t **ret)
{
	struct ts_error *err =
		ts_error_unless(ts_catalog_find(resolver->store, space, TS_FILE_BINARY,
						spool->digest.text, known_ret),
				TS_ERROR_DAMAGED);
	const struct ts_file *known = *known_ret;
	if (err || !known || known->facts_version != TS_INDEX_VERSION)
		return err ? err : ts_indexer_inspect(&resolver->indexer, space, spool, ret);
	*ret = json_incref(known->facts);
	return NULL;
}

static struct ts_error *check_expectations(const json_t *facts, const struct ts_upload *upload)
{
	const char *build_id = ts_json_member(facts, "build_id");
	if (upload->build_id && (!build_id || strcmp(build_id, upload->build_id) != 0))
		return ts_error_format(TS_ERROR_MISMATCH, "its build-id is %s, not %s",
				       build_id ? build_id : "missing", upload->build_id);
	if (upload->companion_of && !ts_plan_accepts(upload->companion_of, facts))
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"its id, checksum, code or symbols do not match %s; send the "
			"file from the same build",
			ts_plan_label(upload->companion_of));
	return NULL;
}

/* An anonymous upload may mend a trusted file, and changes nothing else about it. */
static struct ts_error *mend(struct ts_store *store, struct ts_spool *spool,
			     const struct ts_file *trusted)
{
	ts_cleanup_error struct ts_error *err = ts_catalog_verify(store, trusted);
	if (!err || err->code != TS_ERROR_MISSING)
		return ts_steal(err);
	struct ts_new_file file = { .space = TS_SHARED_SPACE,
				    .type = TS_FILE_BINARY,
				    .keep = true,
				    .facts = trusted->facts,
				    .facts_version = trusted->facts_version };
	return ts_catalog_add(store, spool, &file);
}

/* Once a file answers for a build-id, the symbol paths and servers are no longer asked for it. */
static struct ts_error *fetch_rivals(struct ts_resolver *resolver, const json_t *facts,
				     const struct ts_upload *upload)
{
	const char *build_id = ts_json_member(facts, "build_id");
	ts_cleanup(ts_plan_releasep) struct ts_plan *plan = NULL;
	ts_cleanup_error struct ts_error *err =
		build_id ? ts_resolver_plan(resolver, upload->space, build_id, upload->deadline,
					    &plan)
			 : NULL;
	return err && err->code == TS_ERROR_PENDING ? ts_steal(err) : NULL;
}

struct ts_error *ts_resolver_add(struct ts_resolver *resolver, struct ts_spool *spool,
				 const struct ts_upload *upload)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *known = NULL;
	ts_cleanup_json json_t *facts = NULL;
	ts_cleanup(ts_string_set_deinit) struct ts_string_set keys = { 0 };
	struct ts_error *err;
	if ((err = learn_facts(resolver, spool, upload->space, &known, &facts)) ||
	    (err = check_expectations(facts, upload)))
		return err;
	if (upload->is_anonymous && known && ts_file_is_trusted(known, upload->space))
		return mend(resolver->store, spool, known);
	if (upload->companion_of ? !ts_plan_companion_keys(upload->companion_of, facts, &keys)
				 : !ts_facts_keys(facts, &keys))
		return &ts_enomem;
	if (!ts_facts_mark_anonymous(facts, upload->is_anonymous))
		return &ts_enomem;
	if (upload->is_anonymous &&
	    ((err = fetch_rivals(resolver, facts, upload)) ||
	     (err = ts_restrict_anonymous(resolver->store, upload, &spool->digest, facts, &keys))))
		return err;

	bool is_unlisted = strcmp(upload->space, TS_ANONYMOUS_SPACE) == 0;
	bool may_name = !is_unlisted && !(upload->is_anonymous && known && *known->name);
	struct ts_new_file file = { .space = upload->space,
				    .type = TS_FILE_BINARY,
				    .name = may_name ? upload->name : NULL,
				    .keep = upload->keep,
				    .facts = facts,
				    .facts_version = TS_INDEX_VERSION,
				    .keys = is_unlisted ? NULL : &keys };
	ts_cleanup(ts_files_deinit) struct ts_file_vector family = { 0 };
	if ((err = ts_catalog_add(resolver->store, spool, &file)) ||
	    (err = ts_family_find(resolver->store, upload->space, ts_json_member(facts, "build_id"),
				  &family)) ||
	    !ts_family_disowns(&family, &spool->digest, facts))
		return err;
	return ts_error_format(TS_ERROR_CONFLICT,
			       "other code is stored under the build-id %s; name this file by its "
			       "digest %s, or delete the other",
			       ts_json_member(facts, "build_id"), spool->digest.text);
}
