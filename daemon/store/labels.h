/** @file
 * The labels of a build. As one text, they are lines of KEY=VALUE in byte order, without a last
 * line end, so that equal sets are equal texts. */
#ifndef TS_LABELS_H
#define TS_LABELS_H

#include "common/error.h"
#include "common/json_writer.h"

enum {
	TS_MAX_LABELS = 16,
	TS_MAX_LABELS_SIZE = 2000, /* An entry of PostgreSQL's indexes takes little more. */
};

/** A zeroed one is empty. */
struct ts_labels {
	char text[TS_MAX_LABELS_SIZE + 1];
};

/** Check @p label, which is KEY=VALUE, and add it. Blanks around key and value are dropped. */
ts_must_check struct ts_error *ts_labels_add(struct ts_labels *labels, const char *label);
/** The member `labels`, from their text. */
void ts_labels_write_json(const char *labels, struct ts_json *json);

/** Whether @p text is UTF-8 without control characters. */
bool ts_is_one_line(struct ts_text text);

#endif
