#include "daemon/http/links.h"

#include "common/lock.h"
#include "common/random.h"

void ts_links_deinit(struct ts_links *links)
{
	ts_link_vector_deinit(&links->links);
}

static bool belongs_to(const struct ts_link *link, const struct ts_caller *caller)
{
	return strcmp(link->token.caller.name, caller->name) == 0;
}

/* Drops what has expired, and all but the newest few of the caller's. */
static void make_room(struct ts_link_vector *links, const struct ts_caller *caller, int64_t now)
{
	size_t own = 0, kept = 0;
	ts_vector_for_each (link, links)
		own += belongs_to(link, caller);
	ts_vector_for_each (link, links) {
		bool is_surplus = belongs_to(link, caller) && own-- >= TS_MAX_LINKS_PER_CALLER;
		if (!is_surplus && link->expires_at > now)
			links->data[kept++] = *link;
	}
	links->size = kept;
}

struct ts_error *ts_links_add(struct ts_links *links, const struct ts_caller *caller, int64_t now,
			      struct ts_link_secret *ret)
{
	ts_format_random_hex(TS_LINK_SECRET_BYTES, ret->text);
	struct ts_link link = { { ts_digest_of(ts_text_of(ret->text)), *caller },
				now + TS_LINK_LIFETIME };
	link.token.caller.is_admin = link.token.caller.is_local = false;

	TS_HOLD(&links->lock);
	make_room(&links->links, caller, now);
	if (links->links.size == TS_MAX_LINKS)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "the daemon has handed out %d links; try again when some "
				       "have expired",
				       TS_MAX_LINKS);
	links->in_use_until = now + TS_LINK_GRACE;
	return ts_link_vector_append(&links->links, link) ? NULL : &ts_enomem;
}

bool ts_links_find(struct ts_links *links, const struct ts_digest *digest, int64_t now,
		   struct ts_caller *ret)
{
	const struct ts_link *found = NULL;
	TS_HOLD(&links->lock);
	ts_vector_for_each (link, &links->links)
		found = ts_secret_digest_equal(&link->token.digest, digest) ? link : found;
	if (!found || found->expires_at <= now)
		return false;
	*ret = found->token.caller;
	return true;
}

void ts_links_note_visit(struct ts_links *links, int64_t now)
{
	TS_HOLD(&links->lock);
	links->in_use_until = now + TS_LINK_GRACE;
}

bool ts_links_are_in_use(struct ts_links *links, int64_t now)
{
	TS_HOLD(&links->lock);
	return now < links->in_use_until;
}
