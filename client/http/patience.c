#include "client/http/patience.h"

#include "common/clock.h"

struct ts_patience *ts_patience(void)
{
	static struct ts_patience patience = { TS_SILENCE_SECONDS, INT64_MAX };
	return &patience;
}

struct ts_error *ts_patience_check(const struct ts_response *response, const char *name)
{
	int64_t deadline = ts_patience()->deadline, left = deadline - ts_now();
	if (deadline == INT64_MAX || (response->status != 429 && response->status != 503))
		return NULL;
	uint64_t seconds;
	if (!ts_parse_decimal(ts_response_header(response, "Retry-After"), &seconds))
		seconds = 1;
	if (left > 0 && seconds < (uint64_t)(left / TS_SECOND))
		return NULL;
	return ts_error_format(
		TS_ERROR_INTERNAL,
		"%s is still indexing, or busy; raise TRACESYM_TIMEOUT to wait longer", name);
}
