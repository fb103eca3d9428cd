/** @file
 * What a job is given and what it fills in, with no word of HTTP. */
#ifndef TS_REQUEST_H
#define TS_REQUEST_H

#include "common/cancel.h"
#include "common/reason.h"
#include "common/stream.h"
#include "daemon/job/limiter.h"
#include "daemon/job/options.h"
#include "daemon/report/verdict.h"
#include "daemon/resolve/early.h"

/** What all requests share. */
struct ts_service {
	struct ts_store *store;
	struct ts_resolver *resolver;
	struct ts_lru *traces, *trees;
	struct ts_limiter *limiter;
	struct ts_server *server; /* For the routes that are about HTTP itself. */
	const char *state_folder;
	int64_t started_at;
};

/** The name of every caller on TCP who has no token. */
#define TS_ANONYMOUS "anonymous"

struct ts_caller {
	char name[TS_SPACE_SIZE];
	char space[TS_SPACE_SIZE]; /* Their own. They read it, and then the shared one. */
	bool is_admin;
	bool is_local;	     /* A uid on a unix socket. */
	bool publishes;	     /* Their data goes to the shared space. */
	bool deletes_shared; /* They may also remove it from there. */
	bool is_anonymous;   /* They may add to that, but neither replace nor delete. */
	bool is_guest;	     /* Anonymous, on a daemon where others have tokens. */
	bool lacks_session;  /* Anonymous, and not told apart from others who are. */
};

/** A file that came with the request. */
struct ts_part {
	char *field;	 /* Empty for a raw body. */
	char *file_name; /* May be empty. Only ever compared and shown. */
	struct ts_spool *spool;
	struct ts_error *refusal; /* Of a dump that could not be read, and is not in the spool. */
};
TS_DEFINE_VECTOR(ts_part_vector, struct ts_part)

void ts_part_deinit(struct ts_part *part);

struct ts_request {
	const struct ts_service *service;
	struct ts_caller caller;
	struct ts_id id; /* The {id} or {name} in the path, if the route has one. */
	struct ts_options options;
	struct ts_part_vector parts;
	struct ts_lent_file_vector lent_files;
	struct ts_buffer text; /* A body that is held in memory. */
	bool is_json;

	struct ts_account *account; /* The caller's, borrowed. */
	uint64_t held_memory, held_connections, input_size;
	struct ts_ticket long_job;
	struct ts_cancel cancel;
};

void ts_request_deinit(struct ts_request *request);

/** Count a body that now takes @p size bytes of memory against the caller's share. */
ts_must_check struct ts_error *ts_request_hold_memory(struct ts_request *request, uint64_t size);
/** Count lent files against the caller's share of connections, until the body is dropped. */
ts_must_check struct ts_error *ts_request_hold_descriptors(struct ts_request *request,
							   uint64_t count);
/** Free the files and the text, and give their share of memory back. */
void ts_request_drop_body(struct ts_request *request);
/** Call before working on @p size more bytes. Once they make a long job, it waits for a slot. */
ts_must_check struct ts_error *ts_request_add_input(struct ts_request *request, uint64_t size);

/** Ask for the option `wait`, and return when the waiting for indexes ends. */
int64_t ts_request_deadline(struct ts_request *request);

/* jansson takes about a hundred times a document's size. */
enum {
	TS_MAX_JSON_SIZE = 2 << 20
};

enum ts_media_type {
	TS_MEDIA_JSON,
	TS_MEDIA_TEXT,
	TS_MEDIA_FOREIGN_JSON, /* In another tool's shape, so its warnings go into headers. */
	TS_MEDIA_BYTES,
	TS_MEDIA_TAR,
	TS_MEDIA_YAML,
	TS_MEDIA_CSV,
	TS_MEDIA_METRICS,
	TS_MEDIA_HTML,
	TS_MEDIA_CSS,
	TS_MEDIA_JAVASCRIPT,
	TS_MEDIA_SVG,
};

enum ts_outcome {
	TS_OUTCOME_DONE,
	TS_OUTCOME_ACCEPTED, /* The work goes on after the reply. */
	TS_OUTCOME_EMPTY,
};

/** What is said of a reply before its first byte. It must be final when `out` is first pumped. */
struct ts_reply_head {
	enum ts_outcome outcome;
	enum ts_media_type media_type;
	enum ts_verdict verdict;
	bool is_page; /* One of the files of the page, which a browser may show or run. */
	bool counts_misses;
	uint64_t misses[TS_REASON_COUNT]; /* Addresses without frames, by reason. */
};

/** A stretch of an open file. The reply owns the name and the descriptor. */
struct ts_reply_file {
	char *name; /* NULL: there is no file. */
	int fd;
	uint64_t offset, size;
	time_t stored_at;  /* In the caller's space: the file's own times are those of anyone's
			      upload. */
	bool is_revocable; /* So no browser or proxy may keep it. */
};

struct ts_reply {
	struct ts_reply_head head;
	struct ts_warnings warnings; /* Like the head, unless the reply is JSON. */
	struct ts_stream out;
	struct ts_reply_file file; /* In place of `out`. */
	/** Named in an error, when a file was stored all the same. */
	struct ts_digest stored_digest;
};

void ts_reply_deinit(struct ts_reply *reply);
uint64_t ts_reply_unresolved(const struct ts_reply *reply);

/** Open the reply's JSON object. */
struct ts_json ts_reply_begin_json(struct ts_reply *reply);
/** Close it. */
ts_must_check struct ts_error *ts_reply_end_json(struct ts_reply *reply, struct ts_json *json);

/** An error before `out` has passed anything on replaces the reply; a later one breaks it off. */
typedef struct ts_error *ts_job(struct ts_request *request, struct ts_reply *reply);

#endif
