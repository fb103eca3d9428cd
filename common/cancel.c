#include "common/cancel.h"

#include <poll.h>

#include "common/clock.h"

#define POLL_INTERVAL (100 * TS_MILLISECOND)
/* Over TCP, a client that has only closed its sending side, as netcat does, looks like one that has
 * gone. It still gets an answer that takes less than this. */
#define TCP_GRACE TS_SECOND

static _Thread_local struct ts_cancel *current;

static int64_t coarse_now(void)
{
	return ts_read_clock(CLOCK_MONOTONIC_COARSE);
}

void ts_cancel_init(struct ts_cancel *cancel, int socket, bool is_tcp)
{
	*cancel = (struct ts_cancel){
		.socket = socket,
		.events = is_tcp ? POLLRDHUP : POLLHUP,
		.next_poll = coarse_now() + (is_tcp ? TCP_GRACE : POLL_INTERVAL),
	};
}

struct ts_cancel *ts_cancel_enter(struct ts_cancel *cancel)
{
	struct ts_cancel *outer = current;
	current = cancel->events ? cancel : NULL;
	return outer;
}

void ts_cancel_restore(struct ts_cancel **outer)
{
	current = *outer;
}

bool ts_is_cancelled(void)
{
	if (!current)
		return false;
	if (!current->is_cancelled && coarse_now() >= current->next_poll) {
		struct pollfd watched = { current->socket, current->events, 0 };
		current->is_cancelled = poll(&watched, 1, 0) > 0;
		current->next_poll = coarse_now() + POLL_INTERVAL;
	}
	return current->is_cancelled;
}

struct ts_error *ts_cancel_check(void)
{
	if (!ts_is_cancelled())
		return NULL;
	return ts_error_format(TS_ERROR_UNAVAILABLE, "the client has closed its connection; keep "
						     "it open until the reply has come");
}

int64_t ts_cancel_wake_time(int64_t deadline)
{
	int64_t soon = ts_now() + POLL_INTERVAL;
	return current && soon < deadline ? soon : deadline;
}
