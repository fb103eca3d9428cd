#include "daemon/http/access.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "common/lock.h"
#include "common/scan.h"
#include "daemon/http/cors.h"
#include "daemon/http/origin.h"
#include "daemon/http/proxies.h"
#include "daemon/job/publishing.h"

void ts_access_deinit(struct ts_access *access)
{
	ts_tokens_deinit(&access->tokens);
	ts_links_deinit(&access->links);
	ts_u64_vector_deinit(&access->proxy_users);
}

struct ts_error *ts_access_load(struct ts_access *access)
{
	const char *path = access->settings->token_file;
	ts_cleanup(ts_tokens_deinit) struct ts_tokens tokens = { 0 };
	struct ts_error *err = path ? ts_tokens_read(path, &tokens) : NULL;
	TS_HOLD(&access->tokens_lock);
	/* The edit that broke the file may have been meant to revoke a token. */
	if (err) {
		ts_tokens_intersect(&access->tokens, &tokens);
		return err;
	}
	struct ts_tokens former = access->tokens;
	access->tokens = tokens;
	tokens = former;
	return NULL;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Anything but a bearer's secret counts as the empty one, which no token has. */
static struct ts_digest digest_of_bearer(const char *authorization)
{
	struct ts_text rest = ts_text_of(authorization);
	bool is_bearer = ts_text_is_word(ts_text_next_word(&rest), "Bearer");
	return ts_digest_of(is_bearer ? ts_text_trim(rest) : TS_TEXT(""));
}

static struct ts_error *identify_link(struct ts_access *access, const char *authorization,
				      struct ts_caller *ret)
{
	struct ts_digest digest = digest_of_bearer(authorization);
	if (ts_links_find(&access->links, &digest, ts_now(), ret))
		return NULL;
	return ts_error_format(TS_ERROR_UNAUTHORIZED,
			       "the link is unknown or has expired; run `tracesymc open` again");
}

static struct ts_error *identify_token(struct ts_access *access, const char *authorization,
				       struct ts_caller *ret)
{
	struct ts_digest digest = digest_of_bearer(authorization);
	TS_HOLD(&access->tokens_lock);
	const struct ts_token *token = ts_tokens_find(&access->tokens, &digest);
	if (!token)
		return ts_error_format(TS_ERROR_UNAUTHORIZED,
				       "the daemon does not know this token; check TRACESYM_TOKEN "
				       "or the header `Authorization: Bearer SECRET`");
	*ret = token->caller;
	return NULL;
}

/* A connection past the limit is not held, since its place is needed for right tokens. */
static struct ts_error *slow_down(struct ts_access *access, const struct ts_connection *connection,
				  struct ts_error *refusal)
{
	if (!refusal || !ts_guesses_add(&access->guesses, connection->peer, ts_now()) ||
	    (connection->is_counted && ts_guesses_hold(&access->guesses)))
		return refusal;
	ts_error_destroy(refusal);
	return ts_error_format(TS_ERROR_BUSY, "this token is wrong, as were many others from your "
					      "address; check TRACESYM_TOKEN");
}

static struct ts_error *identify_anonymous(const struct ts_access *access,
					   const struct ts_request_head *head,
					   struct ts_caller *ret)
{
	if (!access->settings->anonymous)
		return ts_error_format(TS_ERROR_UNAUTHORIZED,
				       "the daemon needs a token; set TRACESYM_TOKEN or send the "
				       "header `Authorization: Bearer SECRET`");
	return ts_caller_init_anonymous(ret, header(head->http, "Tracesym-Session"),
					access->settings->token_file);
}

static struct ts_error *identify_proxied(const struct ts_access *access,
					 const struct ts_request_head *head, const char *evidence,
					 struct ts_caller *ret)
{
	if (!access->settings->anonymous)
		return ts_error_format(TS_ERROR_UNAUTHORIZED,
				       "the request seems to come through a proxy, since %s; send "
				       "a token, or call the socket directly as http://localhost",
				       evidence);
	struct ts_error *err = ts_check_host(header(head->http, MHD_HTTP_HEADER_HOST),
					     head->listener, &access->settings->allowed_hosts);
	return err ? err : identify_anonymous(access, head, ret);
}

static struct ts_error *identify_peer(const struct ts_access *access,
				      const struct ts_request_head *head, struct ts_caller *ret)
{
	struct ucred peer;
	if (getsockopt(head->connection->fd, SOL_SOCKET, SO_PEERCRED, &peer,
		       &(socklen_t){ sizeof(peer) }) < 0)
		return ts_error_errno(errno, "cannot identify the caller");
	const char *evidence =
		ts_proxy_evidence(head->http, head->version, peer.uid, &access->proxy_users,
				  &access->settings->allowed_hosts);
	if (evidence)
		return identify_proxied(access, head, evidence, ret);
	snprintf(ret->name, sizeof(ret->name), "uid:%u", peer.uid);
	memcpy(ret->space, ret->name, sizeof(ret->space));
	ret->is_admin = peer.uid == 0 || peer.uid == geteuid();
	ret->is_local = true;
	return NULL;
}

/* A wrong token never falls back to a uid or to anonymous: its uploads would land elsewhere. */
static struct ts_error *identify(struct ts_access *access, const struct ts_request_head *head,
				 struct ts_caller *ret)
{
	const char *authorization = header(head->http, MHD_HTTP_HEADER_AUTHORIZATION);
	if (head->listener->serves_links)
		return identify_link(access, authorization, ret);
	if (authorization && access->settings->token_file)
		return slow_down(access, head->connection,
				 identify_token(access, authorization, ret));
	return head->listener->host ? identify_anonymous(access, head, ret)
				    : identify_peer(access, head, ret);
}

static struct ts_error *authorize(const struct ts_caller *caller, const struct ts_route *route)
{
	if (route->audience == TS_FOR_LOCAL_USERS && !caller->is_local)
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s is for callers on a unix socket who send no token",
				       route->pattern);
	return NULL;
}

struct ts_error *ts_access_check_origin(const struct ts_access *access,
					const struct ts_request_head *head)
{
	const struct ts_string_vector *allowed_hosts = &access->settings->allowed_hosts;
	const char *host = header(head->http, MHD_HTTP_HEADER_HOST);
	if (head->cors_origin)
		return ts_check_host(host, head->listener, allowed_hosts);
	const char *origin = header(head->http, MHD_HTTP_HEADER_ORIGIN);
	struct ts_error *err = ts_check_origin(host, origin, head->listener, allowed_hosts);
	/* The browser knows whether an --allow-host is the proxy's name or another site's. */
	const char *site = origin ? header(head->http, "Sec-Fetch-Site") : NULL;
	if (err || !site || (strcmp(site, "cross-site") != 0 && strcmp(site, "same-site") != 0))
		return err;
	return ts_error_format(TS_ERROR_FORBIDDEN,
			       "pages from %.200s may call only " TS_CORS_PATH
			       "; for the rest, use the daemon's own page",
			       origin);
}

struct ts_error *ts_access_check(struct ts_access *access, const struct ts_request_head *head,
				 const struct ts_route *route, struct ts_caller *ret)
{
	if (head->listener->serves_links)
		ts_links_note_visit(&access->links, ts_now());
	if (route && route->audience == TS_FOR_ANYONE)
		return NULL;
	struct ts_error *err = identify(access, head, ret);
	return err || !route ? err : authorize(ret, route);
}
