#include "client/service/backoff.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "client/console.h"
#include "common/clock.h"
#include "common/random.h"

enum {
	FIRST_MILLISECONDS = 250,
	MAX_DOUBLINGS = 7,
	MAX_MILLISECONDS = 30000, /* Unless the server asks for more. */
	MAX_ASKED_SECONDS = 300,
	STEP_MILLISECONDS = 100,
};

bool ts_is_passing_failure(const struct ts_response *response, const struct ts_error *err)
{
	int status = response->status;
	if (status < 300)
		return err->code == TS_ERROR_UNAVAILABLE;
	return status == 408 || status == 429 || (status >= 502 && status <= 504);
}

/* Retry-After holds seconds or a date. */
static bool read_retry_after(const struct ts_response *response, uint64_t *seconds_ret)
{
	struct ts_text header = ts_response_header(response, "Retry-After");
	if (ts_parse_decimal(header, seconds_ret))
		return true;
	char text[64];
	snprintf(text, sizeof(text), "%.*s", TS_TEXT_EXCERPT(header));
	struct tm date = { 0 };
	if (!strptime(text, "%a, %d %b %Y %T GMT", &date))
		return false;
	time_t left = timegm(&date) - time(NULL);
	*seconds_ret = left > 0 ? left : 0;
	return true;
}

static uint64_t pause_in_milliseconds(const struct ts_response *response, unsigned earlier)
{
	/* By chance, so that the callers who failed together do not return together. */
	uint64_t percent = 50 + (ts_entropy() % 50), seconds, least = 0, pause;
	if (read_retry_after(response, &seconds)) {
		least = 1000 * (seconds < MAX_ASKED_SECONDS ? seconds : MAX_ASKED_SECONDS);
		pause = least + least * earlier * percent / 100;
	} else {
		pause = (FIRST_MILLISECONDS * percent / 100)
			<< (earlier < MAX_DOUBLINGS ? earlier : MAX_DOUBLINGS);
	}
	if (pause > MAX_MILLISECONDS)
		pause = MAX_MILLISECONDS;
	return pause > least ? pause : least;
}

void ts_back_off(const struct ts_response *response, unsigned earlier)
{
	int64_t end = ts_now() + (int64_t)pause_in_milliseconds(response, earlier) * TS_MILLISECOND;
	do {
		ts_progress_update(0, 0);
		poll(NULL, 0, STEP_MILLISECONDS);
	} while (ts_now() < end);
}
