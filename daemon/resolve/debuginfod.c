#include "daemon/resolve/debuginfod.h"

#include <curl/curl.h>
#include <poll.h>

#include "common/clock.h"
#include "common/curl_protocols.h"
#include "common/lock.h"
#include "common/log.h"

enum {
	MISS_COUNT = 4096,
	MAX_REDIRECTS = 5,
	SHORT_TIMEOUT_SECONDS = 15,
	MIN_BYTES_PER_SECOND = 1024
};
#define MISS_LIFETIME (60 * TS_SECOND)
/* A server that timed out gets only the short time-out until it answers or this has passed, so that
 * it does not stall every request. */
#define HANG_LIFETIME (600 * TS_SECOND)

struct ts_debuginfod {
	const struct ts_resolver_settings *settings;
	int stop_fd;
	pthread_mutex_t lock;
	struct miss {
		uint64_t url_hash;
		int64_t expires_at;
	} misses[MISS_COUNT];
	/** For each server that has timed out and not answered since, when that is forgotten. */
	_Atomic int64_t hangs_until[];
};

struct transfer {
	const struct ts_debuginfod *client;
	struct ts_spool *spool;
	struct ts_error *error;
};

TS_DEFINE_CLEANUP(CURL *, curl_easy_cleanup)

struct ts_error *ts_debuginfod_create(const struct ts_resolver_settings *settings, int stop_fd,
				      struct ts_debuginfod **ret)
{
	ts_vector_for_each (url, &settings->debuginfod_urls)
		if (!ts_text_starts_with(ts_text_of(*url), TS_TEXT("http://")) &&
		    !ts_text_starts_with(ts_text_of(*url), TS_TEXT("https://")))
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "--debuginfod %s: give an http:// or https:// URL",
					       *url);
	if (settings->debuginfod_urls.size && curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return ts_error_format(TS_ERROR_INTERNAL, "cannot initialize libcurl");
	struct ts_debuginfod *client = calloc(
		1, sizeof(*client) + settings->debuginfod_urls.size * sizeof(*client->hangs_until));
	if (!client)
		return &ts_enomem;
	client->settings = settings;
	client->stop_fd = stop_fd;
	pthread_mutex_init(&client->lock, NULL);
	*ret = client;
	return NULL;
}

void ts_debuginfod_destroy(struct ts_debuginfod *client)
{
	if (client && client->settings->debuginfod_urls.size)
		curl_global_cleanup();
	free(client);
}

bool ts_debuginfod_hangs(const struct ts_debuginfod *client)
{
	for (size_t i = 0; i < client->settings->debuginfod_urls.size; i++)
		if (ts_now() < client->hangs_until[i])
			return true;
	return false;
}

static bool recall_miss(struct ts_debuginfod *client, uint64_t url_hash)
{
	TS_HOLD(&client->lock);
	const struct miss *miss = &client->misses[url_hash % MISS_COUNT];
	return miss->url_hash == url_hash && ts_now() < miss->expires_at;
}

static void remember_miss(struct ts_debuginfod *client, uint64_t url_hash)
{
	TS_HOLD(&client->lock);
	client->misses[url_hash % MISS_COUNT] = (struct miss){ url_hash, ts_now() + MISS_LIFETIME };
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;
	if (transfer->spool->size + size * count > transfer->client->settings->max_file_size)
		transfer->error =
			ts_error_format(TS_ERROR_TOO_LARGE, "the file is larger than --max-upload");
	else
		transfer->error = ts_spool_write(transfer->spool, bytes, size * count);
	return transfer->error ? 0 : size * count;
}

static int should_stop(void *context, __attribute__((unused)) curl_off_t download_total,
		       __attribute__((unused)) curl_off_t downloaded,
		       __attribute__((unused)) curl_off_t upload_total,
		       __attribute__((unused)) curl_off_t uploaded)
{
	const struct transfer *transfer = context;
	return poll(&(struct pollfd){ transfer->client->stop_fd, POLLIN, 0 }, 1, 0) > 0;
}

/* Leaves the spool empty after a 404. */
static struct ts_error *get(struct ts_debuginfod *client, size_t server, const char *url,
			    struct ts_spool *spool, bool *found_ret)
{
	ts_cleanup(curl_easy_cleanupp) CURL *curl = curl_easy_init();
	if (!curl)
		return &ts_enomem;
	struct transfer transfer = { client, spool, NULL };
	long seconds = (long)((client->settings->download_timeout + TS_SECOND - 1) / TS_SECOND);
	long few_seconds = seconds < SHORT_TIMEOUT_SECONDS ? seconds : SHORT_TIMEOUT_SECONDS;
	if (ts_now() < client->hangs_until[server])
		seconds = few_seconds;
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "tracesymd/" PACKAGE_VERSION);
	curl_easy_setopt(curl, TS_CURL_PROTOCOLS, TS_CURL_HTTP_ONLY);
	curl_easy_setopt(curl, TS_CURL_REDIRECT_PROTOCOLS, TS_CURL_HTTP_ONLY);
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	/* A live server connects at once, but may unpack a whole package before its first byte. */
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, few_seconds);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)MIN_BYTES_PER_SECOND);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_stop);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
	CURLcode outcome = curl_easy_perform(curl);
	if (outcome != CURLE_OPERATION_TIMEDOUT)
		client->hangs_until[server] = 0;
	else if (ts_now() >= client->hangs_until[server])
		client->hangs_until[server] = ts_now() + HANG_LIFETIME;
	long status = 0;
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	*found_ret = status != 404;
	if (transfer.error || outcome == CURLE_OK || status == 404)
		return transfer.error;
	if (outcome == CURLE_HTTP_RETURNED_ERROR)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "status %ld", status);
	return ts_error_format(TS_ERROR_UNAVAILABLE, "%s", curl_easy_strerror(outcome));
}

static const char *artifact_url(struct ts_buffer *url, const char *server, const char *build_id,
				const char *artifact)
{
	ts_buffer_string(url, server);
	while (url->size && url->data[url->size - 1] == '/')
		url->size--;
	ts_buffer_format(url, "/buildid/%s/%s", build_id, artifact);
	return ts_buffer_c_string(url);
}

struct ts_error *ts_debuginfod_download(struct ts_debuginfod *client, struct ts_store *store,
					const char *build_id, const char *artifact,
					ts_download_acceptor *accept, void *context)
{
	/* The id may come from a binary, and goes into a URL. */
	struct ts_id id;
	ts_cleanup_error struct ts_error *failure = ts_id_parse(ts_text_of(build_id), &id);
	if (failure)
		return ts_error_format(TS_ERROR_MISSING, "%s", failure->message);

	ts_vector_for_each (server, &client->settings->debuginfod_urls) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer url = { 0 };
		if (!artifact_url(&url, *server, id.text, artifact))
			return &ts_enomem;
		uint64_t url_hash = ts_hash_bytes(url.data, url.size);
		if (recall_miss(client, url_hash))
			continue;
		ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
		size_t number = server - client->settings->debuginfod_urls.data;
		bool found = false;
		struct ts_error *err;
		if (!(err = ts_spool_create(store, &spool)) &&
		    !(err = get(client, number, url.data, spool, &found)) && found &&
		    !(err = ts_spool_finish(spool)) && !(err = accept(context, spool, id.text)))
			return NULL;
		if (err) {
			ts_error_destroy(failure);
			failure = err;
			ts_log("debuginfod server %zu, %s of %s: %s", number + 1, artifact, id.text,
			       err->message);
		} else {
			remember_miss(client, url_hash);
		}
	}
	if (!failure)
		return ts_error_format(TS_ERROR_MISSING, "no debuginfod server has %s", id.text);
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "cannot download the %s of %s from a debuginfod server (%s); try "
			       "again, or upload it",
			       artifact, id.text, failure->message);
}
