#include "client/files/background_upload.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "client/files/binary.h"
#include "client/files/digest_memo.h"
#include "client/files/upload_lock.h"
#include "client/http/timeouts.h"
#include "client/path.h"

enum {
	/* A script that links, runs and looks up in a loop then costs nothing more. */
	DELAY_MILLISECONDS = 1000,
	POLL_MILLISECONDS = 100,
	LOWEST_PRIORITY = 19,
};

struct background {
	struct ts_client *client;
	const char *path;
	struct stat status;
	struct ts_server_handle *server; /* The watcher's. */
	struct ts_sent_binary binary;
	atomic_bool has_added; /* `binary` is set, and was not stored before. */
};

static bool is_replaced(const struct background *work)
{
	struct stat now;
	return stat(work->path, &now) < 0 || !ts_same_file(&now, &work->status) ||
	       now.st_size != work->status.st_size || ts_is_newer(&now, &work->status);
}

/* The end of the process breaks an upload off, and the removal ends an indexing. */
static void *watch(void *argument)
{
	const struct background *work = argument;
	while (!is_replaced(work))
		poll(NULL, 0, POLL_MILLISECONDS);
	if (work->has_added) {
		char *target =
			ts_path_format("/v1/binaries/%s?keep=false", work->binary.digest.text);
		ts_error_destroy(ts_server_call(work->server, "DELETE", target, NULL));
	}
	_exit(EXIT_SUCCESS);
}

/* The digest is remembered last, so that other lookups are answered early until then. */
static void upload(struct background *work)
{
	struct ts_client *client = work->client;
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	ts_cleanup_error struct ts_error *err = NULL;
	ts_cleanup_close int lock = -1;
	pthread_t watcher;
	if ((err = ts_local_file_open(work->path, &file)) || is_replaced(work) ||
	    !ts_upload_lock_try(&work->status, &lock) || ts_digest_memo_may_have(&file) ||
	    (err = ts_server_copy(client->server, &work->server)) ||
	    (err = ts_server_copy(client->server, &client->server)))
		return;
	ts_server_never_start(client->server);
	ts_server_never_start(work->server);
	if (pthread_create(&watcher, NULL, watch, work) ||
	    (err = ts_binary_send_file(client, &file, TS_SEND_UNREMEMBERED, &work->binary)))
		return;
	work->has_added = work->binary.sent.size;
	if (!(err = ts_binary_await_index(client, work->binary.digest.text, work->path, &response)))
		ts_digest_memo_add(&file, &work->binary.digest);
}

void ts_upload_in_background(struct ts_client *client, const struct ts_local_file *file)
{
	/* Its parent ends at once, so that it is nobody's zombie. */
	pid_t parent = fork();
	if (parent) {
		TEMP_FAILURE_RETRY(parent > 0 ? waitpid(parent, NULL, 0) : 0);
		return;
	}
	struct background work = { client, file->name, .status = file->status };
	if (ts_detach(-1, -1) && fork() == 0) {
		setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
		*ts_timeouts() = (struct ts_timeouts){ TS_SILENCE_SECONDS, INT64_MAX };
		client->watchdog = NULL;
		poll(NULL, 0, DELAY_MILLISECONDS);
		upload(&work);
	}
	_exit(EXIT_SUCCESS);
}
