#include "client/service/health.h"

#include "client/http/timeouts.h"
#include "common/clock.h"

enum {
	REST_FACTOR = 4,
	MAX_ATTEMPTS = 3,
};

struct ts_error *ts_check_health(struct ts_server_handle *server)
{
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_http_request request = { .method = "GET", .target = "/healthz" };
	ts_cleanup_error struct ts_error *err = ts_server_send(server, &request, &response);
	return response.status ? NULL : ts_steal(err);
}

int64_t ts_rest_after(int64_t start)
{
	int64_t now = ts_now();
	return now + (now - start) * REST_FACTOR;
}

static struct ts_error *probe(struct ts_health *health)
{
	int64_t start = ts_now();
	ts_timeouts_lower(TS_SECOND, 0);
	struct ts_error *err = ts_check_health(health->server);
	health->is_down = err;
	/* Where asking costs nothing, a daemon that is back is noticed at once. */
	health->rest_until = err && ts_now() - start > TS_SECOND / 10 ? ts_rest_after(start) : 0;
	return err;
}

struct ts_error *ts_health_admit(struct ts_health *health)
{
	return health->is_down ? probe(health) : NULL;
}

bool ts_health_may_retry(struct ts_health *health, const struct ts_error *err, int attempt)
{
	if (!err || err->code != TS_ERROR_UNAVAILABLE)
		return false;
	ts_error_destroy(probe(health));
	return !health->is_down && attempt < MAX_ATTEMPTS;
}
