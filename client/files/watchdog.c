#include "client/files/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	LOCK_FD = STDERR_FILENO + 1
};

bool ts_detach(int input, int kept)
{
	int null = open("/dev/null", O_RDWR);
	if (null < 0 || setsid() < 0 || dup2(input < 0 ? null : input, STDIN_FILENO) < 0 ||
	    dup2(null, STDOUT_FILENO) < 0 || dup2(null, STDERR_FILENO) < 0 ||
	    dup2(kept < 0 ? null : kept, LOCK_FD) < 0)
		return false;
	closefrom(LOCK_FD + 1);
	return true;
}

void ts_watchdog_start(struct ts_watchdog *watchdog)
{
	int ends[2];
	if (!watchdog || watchdog->pid || watchdog->lock < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return;
	if ((watchdog->pid = fork()) == 0) {
		char byte;
		if (ts_detach(ends[0], watchdog->lock) &&
		    TEMP_FAILURE_RETRY(read(STDIN_FILENO, &byte, 1)) == 0) {
			watchdog->lock = LOCK_FD;
			watchdog->finish(watchdog);
		}
		_exit(EXIT_SUCCESS);
	}
	close(ends[0]);
	watchdog->pipe = ends[1];
}

void ts_watchdog_stop(struct ts_watchdog *watchdog)
{
	if (watchdog->pid > 0) {
		TEMP_FAILURE_RETRY(write(watchdog->pipe, "", 1));
		TEMP_FAILURE_RETRY(waitpid(watchdog->pid, NULL, 0));
	}
	if (watchdog->pid)
		close(watchdog->pipe);
}
