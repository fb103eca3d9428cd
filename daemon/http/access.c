#include "daemon/http/access.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "common/lock.h"
#include "daemon/http/origin.h"

void ts_access_deinit(struct ts_access *access)
{
	ts_tokens_deinit(&access->tokens);
	ts_links_deinit(&access->links);
}

struct ts_error *ts_access_load(struct ts_access *access)
{
	const char *path = access->settings->token_file;
	ts_cleanup(ts_tokens_deinit) struct ts_tokens tokens = { 0 };
	struct ts_error *err = path ? ts_tokens_read(path, &tokens) : NULL;
	if (err)
		return err;
	TS_HOLD(&access->tokens_lock);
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
static struct ts_secret_digest digest_of_bearer(const char *authorization)
{
	struct ts_text rest = ts_text_of(authorization), scheme = ts_text_next_word(&rest);
	bool is_bearer = scheme.size == strlen("Bearer") &&
			 strncasecmp(scheme.data, "Bearer", scheme.size) == 0;
	return ts_secret_digest(is_bearer ? ts_text_trim(rest) : TS_TEXT(""));
}

static struct ts_error *identify_link(struct ts_access *access, const char *authorization,
				      struct ts_caller *ret)
{
	struct ts_secret_digest digest = digest_of_bearer(authorization);
	if (ts_links_find(&access->links, &digest, ts_now(), ret))
		return NULL;
	return ts_error_format(TS_ERROR_UNAUTHORIZED,
			       "the link is unknown or has expired; run `tracesymc open` again");
}

static struct ts_error *identify_token(struct ts_access *access, const char *authorization,
				       struct ts_caller *ret)
{
	struct ts_secret_digest digest = digest_of_bearer(authorization);
	TS_HOLD(&access->tokens_lock);
	const struct ts_token *token = ts_tokens_find(&access->tokens, &digest);
	if (!token)
		return ts_error_format(TS_ERROR_UNAUTHORIZED,
				       "the daemon does not know this token; check TRACESYM_TOKEN "
				       "or the header `Authorization: Bearer SECRET`");
	*ret = token->caller;
	return NULL;
}

static struct ts_error *identify_peer(struct MHD_Connection *connection, struct ts_caller *ret)
{
	int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	struct ucred peer;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return ts_error_errno(errno, "cannot identify the caller");
	snprintf(ret->name, sizeof(ret->name), "uid:%u", peer.uid);
	memcpy(ret->space, ret->name, sizeof(ret->space));
	ret->is_admin = peer.uid == 0 || peer.uid == geteuid();
	ret->is_local = true;
	return NULL;
}

/* A wrong token never falls back to a uid or to anonymous: its uploads would land elsewhere. */
static struct ts_error *identify(struct ts_access *access, struct MHD_Connection *connection,
				 const struct ts_listener *listener, struct ts_caller *ret)
{
	const char *authorization = header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
	if (listener->serves_links)
		return identify_link(access, authorization, ret);
	if (authorization && access->settings->token_file)
		return identify_token(access, authorization, ret);
	if (!listener->host)
		return identify_peer(connection, ret);
	if (!access->settings->anonymous)
		return ts_error_format(TS_ERROR_UNAUTHORIZED,
				       "the daemon needs a token; set TRACESYM_TOKEN or send the "
				       "header `Authorization: Bearer SECRET`");
	*ret = (struct ts_caller){ .name = TS_ANONYMOUS, .space = TS_SHARED_SPACE };
	return NULL;
}

static struct ts_error *authorize(const struct ts_caller *caller, const struct ts_route *route)
{
	if (route->audience == TS_FOR_LOCAL_USERS && !caller->is_local)
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "%s is for callers on a unix socket who send no token",
				       route->pattern);
	return NULL;
}

struct ts_error *ts_access_check(struct ts_access *access, struct MHD_Connection *connection,
				 const struct ts_listener *listener, const struct ts_route *route,
				 struct ts_caller *ret)
{
	struct ts_error *err = ts_check_origin(header(connection, MHD_HTTP_HEADER_HOST),
					       header(connection, MHD_HTTP_HEADER_ORIGIN), listener,
					       &access->settings->allowed_hosts);
	if (!err && listener->serves_links)
		ts_links_note_visit(&access->links, ts_now());
	if (err || (route && route->audience == TS_FOR_ANYONE))
		return err;
	if ((err = identify(access, connection, listener, ret)))
		return err;
	return route ? authorize(ret, route) : NULL;
}
