/** @file
 * What the operations on stored binaries and on stored traces have in common. */
#ifndef TS_STORED_FILES_H
#define TS_STORED_FILES_H

#include "daemon/job/request.h"

/** Ask for the option `name`: a label for the file that is uploaded. NULL if there is none. */
const char *ts_upload_name(struct ts_request *request);
/** That label, or the part's base name, or NULL. */
const char *ts_part_label(const struct ts_part *part, const char *name);
/** An error unless the request brought a file. */
ts_must_check struct ts_error *ts_require_file(const struct ts_request *request, const char *what);

typedef void ts_file_writer(struct ts_json *json, const struct ts_file *file);

/** Reply with one page of the files of @p type, as the array @p key. */
ts_must_check struct ts_error *ts_list_files(struct ts_request *request, struct ts_reply *reply,
					     const char *type, const char *key,
					     ts_file_writer *write_file);

/** Remove the caller's files of @p type under the request's id, and with a publish token the shared
 * ones. */
ts_must_check struct ts_error *ts_delete_files(struct ts_request *request, struct ts_reply *reply,
					       const char *type);

#endif
