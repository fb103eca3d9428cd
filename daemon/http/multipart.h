/** @file
 * Splits a multipart/form-data body as it arrives. libmicrohttpd's own parser refuses forms that
 * real clients send, such as an unquoted name or a parameter after the boundary. */
#ifndef TS_MULTIPART_H
#define TS_MULTIPART_H

#include "common/buffer.h"

struct ts_multipart_handler {
	/** @p file_name is NULL for a plain field. */
	struct ts_error *(*begin_part)(void *context, const char *name, const char *file_name);
	struct ts_error *(*write_part)(void *context, const char *bytes, size_t size);
};

/** A zeroed one may be deinitialized. */
struct ts_multipart_parser {
	const struct ts_multipart_handler *handler;
	void *context;
	enum {
		TS_MULTIPART_PREAMBLE,
		TS_MULTIPART_HEADERS,
		TS_MULTIPART_CONTENT,
		TS_MULTIPART_EPILOGUE,
	} state;
	struct ts_buffer delimiter, pending;
};

ts_must_check struct ts_error *ts_multipart_parser_init(struct ts_multipart_parser *parser,
							const char *content_type,
							const struct ts_multipart_handler *handler,
							void *context);
void ts_multipart_parser_deinit(struct ts_multipart_parser *parser);

ts_must_check struct ts_error *ts_multipart_parser_write(struct ts_multipart_parser *parser,
							 const char *bytes, size_t size);
/** An error unless the closing boundary has come. */
ts_must_check struct ts_error *ts_multipart_parser_finish(const struct ts_multipart_parser *parser);

#endif
