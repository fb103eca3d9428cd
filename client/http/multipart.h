/** @file
 * A request's body of files, as multipart/form-data. */
#ifndef TS_HTTP_MULTIPART_H
#define TS_HTTP_MULTIPART_H

#include "client/http/exchange.h"

/** A zeroed one is empty. */
struct ts_multipart {
	char *type, *head, *end;
	struct ts_body_part *parts;
};

/** Make @p files, at least one, the body of @p request, which then borrows from them and from the
 * empty @p multipart. @p field and @p file_name are plain words. */
ts_must_check struct ts_error *ts_multipart_attach(struct ts_multipart *multipart,
						   const char *field, const char *file_name,
						   const struct ts_local_file *files, size_t count,
						   struct ts_request *request);
void ts_multipart_deinit(struct ts_multipart *multipart);

#endif
