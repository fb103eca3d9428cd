/** @file
 * Finds the route for a method and a path. The table is passed in, since some of its jobs use the
 * server that calls this. */
#ifndef TS_ROUTER_H
#define TS_ROUTER_H

#include "daemon/job/request.h"

enum ts_body_kind {
	TS_BODY_NONE,
	TS_BODY_TEXT,	/* Held in memory. */
	TS_BODY_FILES,	/* Spooled to disk, unless it is JSON. */
	TS_BODY_UPLOAD, /* The same, and data unless the option `keep` says otherwise. */
};

/** Who may call a route. */
enum ts_audience {
	TS_FOR_CALLERS,
	TS_FOR_ANYONE, /* Without a token. The job gets no caller, so it must touch no space. */
	TS_FOR_LOCAL_USERS,
};

struct ts_route {
	const char *method, *pattern;
	ts_job *job;
	enum ts_body_kind body;
	/** The reply can be long, so the job runs beside the thread that sends it. */
	bool streams;
	enum ts_audience audience;
};

struct ts_routes {
	const struct ts_route *rows;
	size_t count;
};

/** Gives @p request its id if the route has an {id} or a {name}, and the option `section` if it
 * ends in a {section}. With TS_ERROR_BAD_METHOD, @p allowed lists the methods that the path has. */
ts_must_check struct ts_error *ts_route_find(const struct ts_routes *routes, const char *method,
					     const char *path, struct ts_buffer *allowed,
					     struct ts_request *request,
					     const struct ts_route **ret);

#endif
