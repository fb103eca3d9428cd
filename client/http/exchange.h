/** @file
 * One HTTP request and its reply, as both transports see them. */
#ifndef TS_HTTP_EXCHANGE_H
#define TS_HTTP_EXCHANGE_H

#include "client/files/local_file.h"
#include "client/http/resumption.h"
#include "client/output.h"
#include "common/percent.h"

enum {
	TS_CONNECT_SECONDS = 10,
	/* Twice the time after which a daemon that is still indexing says so. */
	TS_SILENCE_SECONDS = 600,
};

/** A stretch of a request's body: a whole file if there is one, or else text. */
struct ts_body_part {
	const struct ts_local_file *file;
	struct ts_text text;
};

/** Borrows all that it points to. A request can be sent any number of times. */
struct ts_http_request {
	const char *method;
	const char *target;	  /* Path and query, encoded. NULL if memory ran out. */
	const char *content_type; /* NULL for a raw body. */
	const struct ts_body_part *parts;
	size_t part_count;
	const struct ts_local_file *lent_files; /* Only on a unix socket: see common/lending.h. */
	size_t lent_count;
	struct ts_output *output;	  /* Takes the body of a successful reply, if given. */
	struct ts_resumption *resumption; /* May be NULL. */
	const char *verb, *subject;	  /* For the progress line, if given. */
};

/** A zeroed one is empty. */
struct ts_response {
	int status;		  /* 0 until the head has arrived. */
	struct ts_buffer headers; /* Lines, the status line among them. */
	struct ts_buffer body;	  /* Unless it went to the request's output. */
	bool broke_off;		  /* The server took the connection, and closed it too soon. */
};

void ts_response_deinit(struct ts_response *response);

static inline uint64_t ts_body_part_size(const struct ts_body_part *part)
{
	return part->file ? (uint64_t)part->file->status.st_size : part->text.size;
}

static inline bool ts_request_has_body(const struct ts_http_request *request)
{
	return strcmp(request->method, "POST") == 0 || strcmp(request->method, "PATCH") == 0;
}

uint64_t ts_request_body_size(const struct ts_http_request *request);

/** Have later requests ask for an answer that knows of what was just sent, since a balancer may
 * pass them to another daemon. */
void ts_note_upload(void);

/** For transports: the lines of the headers that do not depend on the transport. */
void ts_append_headers(const struct ts_http_request *request, struct ts_buffer *out);

/** Take the value of the next header called @p name off @p headers. */
bool ts_next_header(struct ts_text *headers, const char *name, struct ts_text *ret);
/** The value of the first header called @p name; empty if there is none. */
struct ts_text ts_response_header(const struct ts_response *response, const char *name);

/** For transports: add a line of the head, with its line end. The empty line sets `status`, unless
 * it ends an interim reply, which is dropped. */
ts_must_check struct ts_error *ts_response_add_line(struct ts_response *response,
						    struct ts_text line);
/** For transports: pass on the next bytes of the body. */
ts_must_check struct ts_error *ts_response_add_body(struct ts_response *response,
						    const struct ts_http_request *request,
						    struct ts_text bytes);

#endif
