#include "daemon/http/lent_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "common/lending.h"

static bool is_another_users(int socket)
{
	struct ucred peer;
	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) <
		       0 ||
	       peer.uid != geteuid();
}

/* Takes @p fd over. */
static struct ts_error *adopt(int socket, int fd, struct ts_lent_file_vector *files)
{
	/* Whoever serves such a file can stall each read of it, and each new process closing it. */
	struct statfs system;
	if (is_another_users(socket) &&
	    (fstatfs(fd, &system) < 0 || system.f_type == FUSE_SUPER_MAGIC)) {
		close(fd);
		return ts_error_format(
			TS_ERROR_BAD_REQUEST,
			"a file on FUSE cannot be lent to a shared daemon; upload it");
	}
	struct ts_lent_file file = { .fd = fd };
	/* The indexer gets this very descriptor, and must not be able to write. */
	bool is_fit = (fcntl(fd, F_GETFL) & (O_ACCMODE | O_PATH)) == O_RDONLY &&
		      fstat(fd, &file.status) == 0 && S_ISREG(file.status.st_mode);
	if (is_fit && ts_lent_file_vector_append(files, file))
		return NULL;
	close(fd);
	return is_fit ? &ts_enomem
		      : ts_error_format(TS_ERROR_BAD_REQUEST,
					"a lent file must be regular, and open for reading only");
}

/* The caller's time runs, and once it is up, the socket is shut down. */
static struct ts_error *receive(int socket, size_t count, struct ts_lent_file_vector *files)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(TS_MAX_LENT_FILES * sizeof(int))];
	char byte;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_LEN(count * sizeof(int)) };
	bool has_come =
		send(socket, TS_LENDING_CUE, strlen(TS_LENDING_CUE), MSG_NOSIGNAL) > 0 &&
		TEMP_FAILURE_RETRY(poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, -1)) > 0 &&
		recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) > 0;
	const struct cmsghdr *header = has_come ? CMSG_FIRSTHDR(&message) : NULL;
	size_t size = header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS
			      ? header->cmsg_len - CMSG_LEN(0)
			      : 0;
	struct ts_error *err = NULL;
	for (size_t offset = 0; offset + sizeof(int) <= size; offset += sizeof(int)) {
		int fd;
		memcpy(&fd, CMSG_DATA(header) + offset, sizeof(fd));
		if (err)
			close(fd);
		else
			err = adopt(socket, fd, files);
	}
	if (err || files->size == count)
		return err;
	return ts_error_format(
		TS_ERROR_BAD_REQUEST,
		"%zu of the %zu lent files arrived, as happens behind a proxy; upload "
		"them",
		files->size, count);
}

struct ts_error *ts_receive_lent_files(struct MHD_Connection *http,
				       struct ts_connection *connection, struct ts_request *request)
{
	const char *value =
		MHD_lookup_connection_value(http, MHD_HEADER_KIND, TS_LENT_FILES_HEADER);
	uint64_t count;
	if (!value)
		return NULL;
	if (!connection->is_local)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       "files can only be lent over a unix socket; upload them");
	if (!ts_parse_decimal(ts_text_of(value), &count) || !count || count > TS_MAX_LENT_FILES)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       TS_LENT_FILES_HEADER " must be a number from 1 to %d",
				       TS_MAX_LENT_FILES);
	struct ts_error *err = ts_request_hold_descriptors(request, count);
	if (err)
		return err;
	ts_connection_await(connection);
	err = receive(connection->fd, count, &request->lent_files);
	ts_connection_pause(connection);
	return err;
}
