/** @file
 * What the operations on stored binaries and on stored traces have in common. */
#ifndef TS_STORED_FILES_H
#define TS_STORED_FILES_H

#include "daemon/job/request.h"
#include "daemon/store/labels.h"

/** Ask for the option `name`: what lists call the file that is uploaded. NULL if there is none. */
const char *ts_upload_name(struct ts_request *request);
/** That name, or the part's base name, or NULL. */
const char *ts_part_label(const struct ts_part *part, const char *name);
/** An error unless the request brought a file. */
ts_must_check struct ts_error *ts_require_file(const struct ts_request *request, const char *what);

/** Ask for the option `label`. */
void ts_read_labels(struct ts_options *options, struct ts_labels *labels);
/** Ask for `label` and `exempt`. The result points into @p labels. */
struct ts_origin ts_read_origin(struct ts_request *request, bool keep, struct ts_labels *labels);

/** The members that a list and a description of a binary have in common. */
void ts_write_binary_file(struct ts_json *json, const struct ts_file *file, bool keep);
/** The members `builds` and `build_count`. */
void ts_write_builds(struct ts_json *json, const struct ts_file *file);

#endif
