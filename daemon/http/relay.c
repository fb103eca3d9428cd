#include "daemon/http/relay.h"

#include "common/lock.h"
#include "common/log.h"
#include "daemon/http/response.h"
#include "daemon/job/attempts.h"

struct ts_relay {
	ts_job *job;
	struct ts_request *request;
	struct ts_reply *reply;
	pthread_t thread;

	/* The sender's own. */
	struct ts_connection *connection;
	struct ts_buffer sending;
	size_t sent;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct ts_buffer ready;
	struct MHD_Response *response; /* Made at the first chunk. */
	struct ts_error *error;
	bool began, ended, abandoned;
};

static void swap(struct ts_buffer *a, struct ts_buffer *b)
{
	struct ts_buffer kept = *a;
	*a = *b;
	*b = kept;
}

/* Refills `sending`, or returns the code with which the stream ends. */
static ssize_t next_chunk(struct ts_relay *relay)
{
	TS_HOLD(&relay->lock);
	while (!relay->ready.size && !relay->ended)
		pthread_cond_wait(&relay->changed, &relay->lock);
	if (relay->error) {
		ts_log("a reply was broken off: %s", relay->error->message);
		return MHD_CONTENT_READER_END_WITH_ERROR;
	}
	relay->sending.size = relay->sent = 0;
	swap(&relay->sending, relay->ready.size ? &relay->ready : &relay->reply->out.buffer);
	pthread_cond_broadcast(&relay->changed);
	return relay->sending.size ? 0 : MHD_CONTENT_READER_END_OF_STREAM;
}

static ssize_t read_output(void *context, __attribute__((unused)) uint64_t position, char *bytes,
			   size_t capacity)
{
	struct ts_relay *relay = context;
	ts_connection_pause(relay->connection);
	ssize_t end = relay->sent == relay->sending.size ? next_chunk(relay) : 0;
	if (end)
		return end;
	size_t size = relay->sending.size - relay->sent;
	size = size < capacity ? size : capacity;
	memcpy(bytes, relay->sending.data + relay->sent, size);
	relay->sent += size;
	ts_connection_await_reader(relay->connection, size);
	return (ssize_t)size;
}

static struct ts_error *hand_over(void *context, struct ts_buffer *buffer)
{
	struct ts_relay *relay = context;
	TS_HOLD(&relay->lock);
	/* Made here, because the job may add warnings while the sender would read them. */
	if (!relay->began) {
		relay->response = ts_response_describe(
			MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, TS_STREAM_CHUNK_SIZE,
							  read_output, relay, NULL),
			relay->reply);
		relay->began = true;
	}
	while (relay->ready.size && !relay->abandoned)
		pthread_cond_wait(&relay->changed, &relay->lock);
	if (relay->abandoned)
		return ts_error_format(TS_ERROR_UNAVAILABLE, "the client has gone");
	swap(&relay->ready, buffer);
	pthread_cond_broadcast(&relay->changed);
	return NULL;
}

static void *run_job(void *argument)
{
	struct ts_relay *relay = argument;
	struct ts_error *err = ts_run_job(relay->job, relay->request, relay->reply);
	TS_HOLD(&relay->lock);
	relay->error = err ? err : ts_buffer_check(&relay->reply->out.buffer);
	relay->ended = true;
	pthread_cond_broadcast(&relay->changed);
	return NULL;
}

static bool wait_for_output(struct ts_relay *relay)
{
	TS_HOLD(&relay->lock);
	while (!relay->began && !relay->ended)
		pthread_cond_wait(&relay->changed, &relay->lock);
	return relay->began;
}

struct ts_error *ts_relay_start(ts_job *job, struct ts_request *request, struct ts_reply *reply,
				struct ts_relay **ret)
{
	struct ts_relay *relay = malloc(sizeof(*relay));
	if (!relay)
		return &ts_enomem;
	*relay = (struct ts_relay){ .job = job,
				    .request = request,
				    .reply = reply,
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .changed = PTHREAD_COND_INITIALIZER };
	reply->out.flush = hand_over;
	reply->out.context = relay;
	int status = pthread_create(&relay->thread, NULL, run_job, relay);
	if (status) {
		free(relay);
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "the daemon cannot start another thread; try again");
	}
	if (wait_for_output(relay)) {
		*ret = relay;
		return NULL;
	}
	struct ts_error *err = ts_steal(relay->error);
	ts_relay_destroy(relay);
	*ret = NULL;
	return err;
}

void ts_relay_destroy(struct ts_relay *relay)
{
	if (!relay)
		return;
	pthread_mutex_lock(&relay->lock);
	relay->abandoned = true;
	pthread_cond_broadcast(&relay->changed);
	pthread_mutex_unlock(&relay->lock);
	pthread_join(relay->thread, NULL);
	if (relay->response)
		MHD_destroy_response(relay->response);
	ts_error_destroy(relay->error);
	ts_buffer_deinit(&relay->sending);
	ts_buffer_deinit(&relay->ready);
	free(relay);
}

struct MHD_Response *ts_relay_response(struct ts_relay *relay, struct ts_connection *connection)
{
	relay->connection = connection;
	return ts_steal(relay->response);
}
