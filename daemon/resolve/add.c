/* Takes a binary into the catalog. */
#include "daemon/resolve/facts.h"
#include "daemon/resolve/family.h"
#include "daemon/resolve/internal.h"

static struct ts_error *learn_facts(struct ts_resolver *resolver, const struct ts_spool *spool,
				    const char *space, json_t **ret)
{
	ts_cleanup(ts_file_destroyp) struct ts_file *known = NULL;
	struct ts_error *err = ts_error_unless(
		ts_catalog_find(resolver->store, space, TS_FILE_BINARY, spool->digest.text, &known),
		TS_ERROR_DAMAGED);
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

struct ts_error *ts_resolver_add(struct ts_resolver *resolver, struct ts_spool *spool,
				 const struct ts_upload *upload)
{
	ts_cleanup_json json_t *facts = NULL;
	ts_cleanup(ts_string_set_deinit) struct ts_string_set keys = { 0 };
	struct ts_error *err;
	if ((err = learn_facts(resolver, spool, upload->space, &facts)) ||
	    (err = check_expectations(facts, upload)))
		return err;
	if (upload->companion_of ? !ts_plan_companion_keys(upload->companion_of, facts, &keys)
				 : !ts_facts_keys(facts, &keys))
		return &ts_enomem;

	struct ts_new_file file = { .space = upload->space,
				    .type = TS_FILE_BINARY,
				    .name = upload->name,
				    .keep = upload->keep,
				    .facts = facts,
				    .facts_version = TS_INDEX_VERSION,
				    .keys = &keys };
	ts_cleanup(ts_files_deinit) struct ts_file_vector family = { 0 };
	if ((err = ts_catalog_add(resolver->store, spool, &file)) ||
	    (err = ts_family_find(resolver->store, upload->space, ts_json_member(facts, "build_id"),
				  &family)) ||
	    !ts_family_disowns(&family, &spool->digest))
		return err;
	return ts_error_format(TS_ERROR_CONFLICT,
			       "other code is stored under the build-id %s; name this file by its "
			       "digest %s, or delete the other",
			       ts_json_member(facts, "build_id"), spool->digest.text);
}
