#include "client/http/timeouts.h"

#include "client/console.h"
#include "common/clock.h"

#define DEFAULT_TIMEOUT (300 * TS_SECOND)
#define MAX_TIMEOUT (INT64_MAX / 2)

enum {
	/* A daemon that is indexing says so well within this, so a longer silence is a hang. */
	BRIEF_SILENCE_SECONDS = 15,
	WAITS_PER_SILENCE = 4,
};

struct ts_timeouts *ts_timeouts(void)
{
	static struct ts_timeouts timeouts = { TS_SILENCE_SECONDS, INT64_MAX };
	return &timeouts;
}

/* A slip in a test suite's environment must not cost its reports their names. */
int64_t ts_timeout_from_environment(void)
{
	const char *setting = getenv("TRACESYM_TIMEOUT");
	int64_t timeout;
	if (!setting || !*setting)
		return DEFAULT_TIMEOUT;
	if (ts_parse_duration(ts_text_of(setting), &timeout))
		return timeout < MAX_TIMEOUT ? timeout : MAX_TIMEOUT;
	ts_say_warning("ignoring TRACESYM_TIMEOUT, which takes a time such as 30s, not '%s'",
		       setting);
	return DEFAULT_TIMEOUT;
}

void ts_timeouts_lower(int64_t timeout, int64_t total)
{
	int64_t seconds = timeout / TS_SECOND;
	if (seconds > BRIEF_SILENCE_SECONDS)
		seconds = BRIEF_SILENCE_SECONDS;
	*ts_timeouts() = (struct ts_timeouts){ seconds ? (int)seconds : 1, ts_now() + total };
}

int ts_timeouts_wait_option(void)
{
	int64_t wait = ts_timeouts()->silence_seconds * TS_SECOND / WAITS_PER_SILENCE;
	int64_t half_left = (ts_timeouts()->deadline - ts_now()) / 2;
	if (wait > half_left)
		wait = half_left > 0 ? half_left : 0;
	return (int)(wait / TS_MILLISECOND);
}

struct ts_error *ts_timeouts_check(const struct ts_response *response, const char *name)
{
	int64_t deadline = ts_timeouts()->deadline, left = deadline - ts_now();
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
