#include "client/files/upload_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "client/http/timeouts.h"
#include "client/path.h"
#include "client/service/health.h"
#include "common/clock.h"

enum {
	POLL_MILLISECONDS = 5,
	POLLS_PER_CHECK = 400,
	/* Its holder may have been suspended. */
	MAX_WAIT_SECONDS = 60,
};

/* One byte of the empty file stands for each inode. */
static bool lock(int fd, const struct stat *status)
{
	struct flock byte = { .l_type = F_WRLCK,
			      .l_start = (off_t)(status->st_ino % INT32_MAX),
			      .l_len = 1 };
	return fcntl(fd, F_OFD_SETLK, &byte) == 0;
}

bool ts_upload_lock_try(const struct stat *status, int *ret)
{
	*ret = ts_open_cache_file("uploads.lock");
	return *ret < 0 || lock(*ret, status) || (errno != EAGAIN && errno != EACCES);
}

struct ts_error *ts_upload_lock_take(struct ts_server_handle *server, const char *path, int *ret)
{
	struct stat status;
	*ret = -1;
	if (stat(path, &status) < 0)
		return NULL;
	int64_t start = ts_now();
	ts_cleanup_close int fd = ts_open_cache_file("uploads.lock");
	for (unsigned polls = 1; fd >= 0 && !lock(fd, &status); polls++) {
		if ((errno != EAGAIN && errno != EACCES) ||
		    ts_now() - start > MAX_WAIT_SECONDS * TS_SECOND ||
		    ts_now() > ts_timeouts()->deadline)
			return NULL;
		struct ts_error *err = polls % POLLS_PER_CHECK ? NULL : ts_check_health(server);
		if (err)
			return err;
		poll(NULL, 0, POLL_MILLISECONDS);
	}
	*ret = ts_steal_fd(&fd);
	return NULL;
}
