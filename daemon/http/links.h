/** @file
 * Short-lived secrets with which a browser, which cannot reach a unix socket, acts as a caller who
 * can. Thread-safe. Times are those of ts_now(). */
#ifndef TS_LINKS_H
#define TS_LINKS_H

#include <pthread.h>

#include "common/clock.h"
#include "daemon/http/tokens.h"

#define TS_LINK_LIFETIME (TS_SECOND * 8 * 3600)
/** An open page calls every 20 seconds, but a browser may slow a hidden one to once a minute. */
#define TS_LINK_GRACE (150 * TS_SECOND)

enum {
	TS_MAX_LINKS = 512,
	TS_MAX_LINKS_PER_CALLER = 32,
	TS_LINK_SECRET_BYTES = 32,
};

struct ts_link {
	struct ts_token token;
	int64_t expires_at;
};
TS_DEFINE_VECTOR(ts_link_vector, struct ts_link)

/** A zeroed one is empty. */
struct ts_links {
	pthread_mutex_t lock;
	struct ts_link_vector links; /* Oldest first. */
	int64_t in_use_until;
};

struct ts_link_secret {
	char text[2 * TS_LINK_SECRET_BYTES + 1];
};

void ts_links_deinit(struct ts_links *links);

/** The link is never an administrator. A caller at their limit loses their oldest. */
ts_must_check struct ts_error *ts_links_add(struct ts_links *links, const struct ts_caller *caller,
					    int64_t now, struct ts_link_secret *ret);
bool ts_links_find(struct ts_links *links, const struct ts_digest *digest, int64_t now,
		   struct ts_caller *ret);
/** A page has called on the links' port. */
void ts_links_note_visit(struct ts_links *links, int64_t now);
/** Whether a link was made, or a page has called, within TS_LINK_GRACE. */
bool ts_links_are_in_use(struct ts_links *links, int64_t now);

#endif
