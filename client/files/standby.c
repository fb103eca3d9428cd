#include "client/files/standby.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "client/files/binary.h"

enum {
	TURN_FD = STDERR_FILENO + 1
};

/* It keeps none of the driver's pipes, so it can neither hold them open nor add a late reply. */
static bool detach(int lifeline, int turn)
{
	int null = open("/dev/null", O_WRONLY);
	if (setsid() < 0 || dup2(lifeline, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
	    dup2(null, STDERR_FILENO) < 0 || dup2(turn, TURN_FD) < 0)
		return false;
	closefrom(TURN_FD + 1);
	return true;
}

static struct ts_error *take_over(struct ts_client *client, const char *path)
{
	ts_cleanup(ts_binary_deinit) struct ts_binary binary = { 0 };
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err;
	/* The old connection ended in the middle of a request. */
	if ((err = ts_server_copy(client->server, &client->server)) ||
	    (err = ts_binary_share(client, path, TS_AS_CACHE, &binary)))
		return err;
	close(TURN_FD);
	return ts_binary_await_index(client, binary.digest.text, path, &response);
}

void ts_standby_start(struct ts_standby *standby)
{
	int ends[2];
	if (standby->pid || standby->turn < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return;
	if ((standby->pid = fork()) == 0) {
		char byte;
		if (detach(ends[0], standby->turn) &&
		    TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) == 0)
			ts_error_destroy(take_over(standby->client, standby->path));
		_exit(EXIT_SUCCESS);
	}
	close(ends[0]);
	standby->lifeline = ends[1];
}

void ts_standby_dismiss(struct ts_standby *standby)
{
	if (standby->pid > 0) {
		TEMP_FAILURE_RETRY(write(standby->lifeline, "", 1));
		TEMP_FAILURE_RETRY(waitpid(standby->pid, NULL, 0));
	}
	if (standby->pid)
		close(standby->lifeline);
}
