/* Makes a link for a browser, and opens the links' port if it is the first. */
#include "common/lock.h"
#include "daemon/http/internal.h"
#include "daemon/http/routes.h"

static struct ts_error *open_links_endpoint(struct ts_server *server)
{
	TS_HOLD(&server->endpoints_lock);
	if (server->is_stopping)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "the daemon is stopping; try again");
	if (server->links_endpoint)
		return NULL;
	struct ts_error *err = ts_listener_init(ts_endpoint_add(server), "127.0.0.1:0", false);
	struct ts_endpoint *endpoint = &server->endpoints[server->endpoint_count - 1];
	endpoint->listener.serves_links = true;
	if (err || (err = ts_endpoint_start(endpoint))) {
		ts_endpoint_deinit(endpoint);
		server->endpoint_count--;
		return err;
	}
	server->links_endpoint = endpoint;
	return NULL;
}

struct ts_error *ts_create_link(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_server *server = request->service->server;
	if (!server->settings->links)
		return ts_error_format(TS_ERROR_FORBIDDEN,
				       "this daemon opens no port for a browser; start it with "
				       "--links, or use --server private");
	struct ts_link_secret secret;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) || (err = open_links_endpoint(server)) ||
	    (err = ts_links_add(&server->access.links, &request->caller, ts_now(), &secret)))
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "url", server->links_endpoint->listener.url);
	ts_json_string(&json, "token", secret.text);
	ts_json_number(&json, "expires_in", TS_LINK_LIFETIME / TS_SECOND);
	return ts_reply_end_json(reply, &json);
}
