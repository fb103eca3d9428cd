/** @file
 * Which space a request's files go to. What a caller sends for a job stays in a space of their own.
 * Only data, which they ask to be kept, is ever published to the shared one. */
#ifndef TS_PUBLISHING_H
#define TS_PUBLISHING_H

#include "daemon/job/request.h"

/** Where the caller's data goes. */
const char *ts_data_space(const struct ts_caller *caller);
/** The space whose files the caller may list, download, keep and delete as their own. For one who
 * has none, it is the shared space, where their rights are those of any reader. */
const char *ts_personal_space(const struct ts_caller *caller);
bool ts_may_delete(const struct ts_caller *caller, const char *space);
/** Whether what @p owner has put into the shared space is known to be the caller's. */
bool ts_has_published(const struct ts_caller *caller, const char *owner);

/** Make @p ret an anonymous caller. @p session is their secret, or NULL. */
ts_must_check struct ts_error *ts_caller_init_anonymous(struct ts_caller *ret, const char *session,
							bool is_guest);
/** Give a job that brings binaries, and has no session, a space that only the same files reach. */
void ts_isolate_job(struct ts_request *request);

/** Copy a stored file into a spool, as if the caller had uploaded it as data of @p space. */
ts_must_check struct ts_error *ts_spool_stored_file(const struct ts_request *request,
						    const char *space, const struct ts_file *file,
						    struct ts_spool **ret);
/** As ts_catalog_remove(), but binaries take their split units along. */
ts_must_check struct ts_error *ts_remove_files(const struct ts_request *request,
					       struct ts_removal removal, bool *found_ret);
/** Remove the caller's cached copy of a file, which would hide one that they have published. */
void ts_drop_cached_copy(const struct ts_request *request, const char *type, const char *digest);

#endif
