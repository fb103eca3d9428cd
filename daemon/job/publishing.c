#include "daemon/job/publishing.h"

#include <stdio.h>

#include "common/log.h"
#include "daemon/store/spaces.h"

enum {
	MIN_SESSION_SIZE = 16,
	SPACE_DIGITS = 32,
};

const char *ts_data_space(const struct ts_caller *caller)
{
	return caller->publishes ? TS_SHARED_SPACE : caller->space;
}

const char *ts_personal_space(const struct ts_caller *caller)
{
	return caller->lacks_session ? TS_SHARED_SPACE : caller->space;
}

bool ts_may_delete(const struct ts_caller *caller, const char *space)
{
	return strcmp(space, TS_SHARED_SPACE) == 0
		       ? caller->deletes_shared
		       : !caller->lacks_session && strcmp(space, caller->space) == 0;
}

bool ts_has_published(const struct ts_caller *caller, const char *owner)
{
	return caller->publishes && !caller->is_anonymous && strcmp(owner, caller->name) == 0;
}

static void name_space(struct ts_caller *caller, struct ts_hasher *hasher)
{
	struct ts_digest digest = ts_hasher_finish(hasher);
	snprintf(caller->space, sizeof(caller->space), TS_ANONYMOUS_SPACE ":%.*s", SPACE_DIGITS,
		 ts_digest_hex(&digest));
}

struct ts_error *ts_caller_init_anonymous(struct ts_caller *ret, const char *session, bool is_guest)
{
	if (session && strlen(session) < MIN_SESSION_SIZE)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       "a Tracesym-Session of under %d characters can be guessed; "
				       "make one with `openssl rand -hex 32`",
				       MIN_SESSION_SIZE);
	*ret = (struct ts_caller){ .name = TS_ANONYMOUS,
				   .space = TS_ANONYMOUS_SPACE,
				   .publishes = true,
				   .is_anonymous = true,
				   .is_guest = is_guest,
				   .lacks_session = !session };
	if (!session)
		return NULL;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, "session");
	ts_hasher_field(&hasher, session);
	name_space(ret, &hasher);
	return NULL;
}

/* Not a random space, so that a job with the same files finds them inspected and indexed. */
void ts_isolate_job(struct ts_request *request)
{
	if (!request->caller.lacks_session)
		return;
	bool has_files = false;
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_field(&hasher, "files");
	ts_vector_for_each (part, &request->parts) {
		if (!*part->field || strcmp(part->field, "trace") == 0)
			continue;
		has_files = true;
		ts_hasher_field(&hasher, part->spool->digest.text);
		ts_hasher_field(&hasher, part->file_name);
	}
	if (has_files)
		name_space(&request->caller, &hasher);
}

struct ts_error *ts_spool_stored_file(const struct ts_request *request, const char *space,
				      const struct ts_file *file, struct ts_spool **ret)
{
	struct ts_store *store = request->service->store;
	ts_cleanup_close int fd = -1;
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	struct ts_error *err;
	if (!(err = ts_catalog_open(store, file, &fd)) &&
	    !(err = ts_spool_create_for(store, space, TS_SPOOL_DATA, &spool)) &&
	    !(err = ts_spool_fill(spool, fd, file->digest.text)))
		*ret = ts_steal(spool);
	return err;
}

struct ts_error *ts_remove_files(const struct ts_request *request, struct ts_removal removal,
				 bool *found_ret)
{
	return strcmp(removal.type, TS_FILE_BINARY) == 0
		       ? ts_resolver_remove(request->service->resolver, removal, found_ret)
		       : ts_catalog_remove(request->service->store, &removal, found_ret);
}

void ts_drop_cached_copy(const struct ts_request *request, const char *type, const char *digest)
{
	const struct ts_caller *caller = &request->caller;
	struct ts_store *store = request->service->store;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	bool found;
	ts_log_error(ts_catalog_find(store, caller->space, type, digest, &file));
	if (file && file->own && !file->keep)
		ts_log_error(ts_remove_files(
			request, (struct ts_removal){ caller->space, type, .id = digest }, &found));
}
