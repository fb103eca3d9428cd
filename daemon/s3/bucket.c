#include "daemon/s3/bucket.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/log.h"

#define MAX_TIMEOUT (TS_SECOND * 60 * 60 * 24)

static const char *either_variable(const char *preferred, const char *other)
{
	return ts_s3_variable(ts_s3_variable(preferred) ? preferred : other);
}

struct ts_error *ts_s3_create(const char *location, int64_t timeout, struct ts_s3 **ret)
{
	ts_cleanup_free struct ts_s3 *s3 = calloc(1, sizeof(*s3));
	if (!s3)
		return &ts_enomem;
	const char *endpoint = either_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
	const char *region = either_variable("AWS_REGION", "AWS_DEFAULT_REGION");
	struct ts_error *err;
	if ((err = ts_s3_address_parse(location, endpoint, region, &s3->address)) ||
	    (err = ts_s3_credentials_read(&s3->credentials)))
		return err;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return ts_error_format(TS_ERROR_INTERNAL, "cannot initialize libcurl");
	s3->timeout = timeout < MAX_TIMEOUT ? timeout : MAX_TIMEOUT;
	pthread_mutex_init(&s3->lock, NULL);
	*ret = ts_steal(s3);
	return NULL;
}

void ts_s3_stop(struct ts_s3 *s3)
{
	s3->stopped = true;
}

void ts_s3_destroy(struct ts_s3 *s3)
{
	if (!s3)
		return;
	while (s3->idle_count)
		curl_easy_cleanup(s3->idle[--s3->idle_count]);
	curl_global_cleanup();
	free(s3);
}

CURL *ts_s3_take_handle(struct ts_s3 *s3)
{
	TS_HOLD(&s3->lock);
	return s3->idle_count ? s3->idle[--s3->idle_count] : curl_easy_init();
}

void ts_s3_give_back_handle(struct ts_s3 *s3, CURL *curl)
{
	curl_easy_reset(curl);
	TS_HOLD(&s3->lock);
	if (s3->idle_count < TS_S3_MAX_IDLE_HANDLES)
		s3->idle[s3->idle_count++] = curl;
	else
		curl_easy_cleanup(curl);
}

/* Reading a small file costs little beside a request, and misses no change. */
void ts_s3_current_credentials(struct ts_s3 *s3, struct ts_s3_credentials *ret)
{
	ts_cleanup_error struct ts_error *err = ts_s3_credentials_read(ret);
	TS_HOLD(&s3->lock);
	if (err && !s3->credentials_are_stale)
		ts_log("%s; keeping the former credentials", err->message);
	s3->credentials_are_stale = err;
	if (err)
		*ret = s3->credentials;
	else
		s3->credentials = *ret;
}

void ts_s3_note(struct ts_s3 *s3, enum ts_s3_activity activity, const struct ts_error *err)
{
	static const char *const failures[TS_S3_ACTIVITY_COUNT] = {
		[TS_S3_GET] = "cannot read from the bucket",
		[TS_S3_LIST] = "cannot list the bucket",
		[TS_S3_PUT] = "cannot write to the bucket",
		[TS_S3_DELETE] = "cannot delete from the bucket",
		[TS_S3_COLLECT] = "cannot remove deleted files from the bucket",
	};
	if (s3->stopped || (!err && s3->works[activity]))
		return;
	TS_HOLD(&s3->lock);
	char *problem = s3->problems[activity];
	bool is_news = !*problem;
	s3->works[activity] = !err;
	*problem = '\0';
	if (err)
		snprintf(problem, TS_S3_PROBLEM_SIZE, "%s: %s", failures[activity], err->message);
	/* That the store is down has been logged. */
	if (err && is_news && !s3->down)
		ts_log("%s", problem);
}

struct ts_s3_state ts_s3_state(struct ts_s3 *s3)
{
	struct ts_s3_state state = { .answers = !s3->down,
				     .refused = s3->refused,
				     .requests = s3->requests,
				     .failures = s3->failures,
				     .bytes_sent = s3->bytes_sent,
				     .bytes_received = s3->bytes_received };
	TS_HOLD(&s3->lock);
	for (size_t i = 0; i < TS_S3_ACTIVITY_COUNT && !*state.problem; i++)
		snprintf(state.problem, sizeof(state.problem), "%s", s3->problems[i]);
	state.up = state.answers && !*state.problem;
	return state;
}
