/** @file
 * A request's body of files and options, as multipart/form-data. */
#ifndef TS_HTTP_MULTIPART_H
#define TS_HTTP_MULTIPART_H

#include "client/http/exchange.h"
#include "common/json_tree.h"
#include "common/vector.h"

enum {
	TS_BOUNDARY_BYTES = 16
};

TS_DEFINE_VECTOR(ts_body_part_vector, struct ts_body_part)
TS_DEFINE_VECTOR(ts_owned_texts, char *)

/** A zeroed one is empty. */
struct ts_multipart {
	char boundary[(2 * TS_BOUNDARY_BYTES) + 1];
	char *type;
	struct ts_body_part_vector parts;
	struct ts_owned_texts texts;
	bool failed;
};

/** Append @p file, which is borrowed. @p field is a plain word. */
void ts_multipart_add(struct ts_multipart *multipart, const char *field, const char *file_name,
		      const struct ts_local_file *file);
/** Append a file that is made of @p parts, whose texts are borrowed. */
void ts_multipart_add_text(struct ts_multipart *multipart, const char *field,
			   const struct ts_body_part *parts, size_t count);
void ts_multipart_add_option(struct ts_multipart *multipart, const char *name, const char *value);
/** Append an option `module` for each binding in @p digests (files/modules.h). */
void ts_multipart_add_modules(struct ts_multipart *multipart, json_t *digests);
/** Make the parts, at least one, the body of @p request, which then borrows from @p multipart. */
ts_must_check struct ts_error *ts_multipart_attach(struct ts_multipart *multipart,
						   struct ts_http_request *request);
void ts_multipart_deinit(struct ts_multipart *multipart);

#endif
