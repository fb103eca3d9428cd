#include "client/http/patience.h"

#include "client/console.h"
#include "common/clock.h"

#define DEFAULT_TIMEOUT (300 * TS_SECOND)
#define MAX_TIMEOUT (INT64_MAX / 2)

enum {
	/* A daemon that is indexing says so well within this, so a longer silence is a hang. */
	BRIEF_SILENCE_SECONDS = 15,
	WAITS_PER_SILENCE = 4,
};

struct ts_patience *ts_patience(void)
{
	static struct ts_patience patience = { TS_SILENCE_SECONDS, INT64_MAX };
	return &patience;
}

/* A slip in a test suite's environment must not cost its reports their names. */
int64_t ts_patience_read_timeout(void)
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

void ts_patience_lower(int64_t timeout, int64_t total)
{
	int64_t seconds = timeout / TS_SECOND;
	if (seconds > BRIEF_SILENCE_SECONDS)
		seconds = BRIEF_SILENCE_SECONDS;
	*ts_patience() = (struct ts_patience){ seconds ? (int)seconds : 1, ts_now() + total };
}

int ts_patience_wait(void)
{
	int64_t wait = ts_patience()->silence_seconds * TS_SECOND / WAITS_PER_SILENCE;
	int64_t half_left = (ts_patience()->deadline - ts_now()) / 2;
	if (wait > half_left)
		wait = half_left > 0 ? half_left : 0;
	return (int)(wait / TS_MILLISECOND);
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
