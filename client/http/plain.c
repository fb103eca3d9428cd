#include "client/http/plain.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "client/console.h"
#include "client/http/timeouts.h"
#include "common/clock.h"
#include "common/lending.h"

enum {
	BUFFER_BYTES = 256 << 10,
	/* A body up to this size leaves with the head, in one write. */
	JOINED_BODY_BYTES = 16 << 10,
	/* From this size on, let the server refuse a body before it is sent. */
	ASK_FIRST_BYTES = 4 << 20,
	SEND_STEP_BYTES = 4 << 20,
	PROGRESS_MILLISECONDS = 200,
};

struct plain_transfer {
	struct ts_plain_http *http;
	const struct ts_http_request *request;
	struct ts_response *response;
	uint64_t sent, body_size;
};

void ts_plain_http_deinit(struct ts_plain_http *http)
{
	ts_closep(&http->fd);
	free(http->buffer);
}

static struct ts_error *hang_up(struct ts_plain_http *http)
{
	http->hung_up = true;
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "%s closed the connection before its answer was complete; see its "
			       "log and try again",
			       http->name);
}

static struct ts_error *malformed(const struct ts_plain_http *http)
{
	return ts_error_format(TS_ERROR_INTERNAL, "%s sent malformed HTTP; check its address",
			       http->name);
}

static void show_progress(const struct plain_transfer *transfer)
{
	ts_progress_update(transfer->sent,
			   transfer->sent < transfer->body_size ? transfer->body_size : 0);
}

static bool is_ready_within(const struct plain_transfer *transfer, short events, int seconds)
{
	int64_t deadline = ts_now() + seconds * TS_SECOND;
	struct pollfd watched = { .fd = transfer->http->fd, .events = events };
	while (poll(&watched, 1, PROGRESS_MILLISECONDS) <= 0) {
		if (ts_now() >= deadline)
			return false;
		show_progress(transfer);
	}
	return true;
}

/* Deal with the errno of a read or write on the socket. NULL means: try it again. */
static struct ts_error *recover(const struct plain_transfer *transfer, short events)
{
	if (errno == EPIPE || errno == ECONNRESET)
		return hang_up(transfer->http);
	if (errno != EAGAIN && errno != EINTR)
		return ts_error_errno(errno, "cannot talk to %s", transfer->http->name);
	if (is_ready_within(transfer, events, ts_timeouts()->silence_seconds))
		return NULL;
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "%s has been silent for %d seconds; see its log and try again",
			       transfer->http->name, ts_timeouts()->silence_seconds);
}

static struct ts_error *send_text(const struct plain_transfer *transfer, struct ts_text text)
{
	struct ts_error *err = NULL;
	while (text.size && !err) {
		ssize_t count = write(transfer->http->fd, text.data, text.size);
		if (count < 0)
			err = recover(transfer, POLLOUT);
		else
			text = ts_text_skip(text, count);
	}
	return err;
}

/* sendfile(), for the file systems that lack it. */
static ssize_t copy_to_socket(const struct ts_plain_http *http, int fd, off_t *offset, size_t size)
{
	ssize_t count = pread(fd, http->buffer, size < BUFFER_BYTES ? size : BUFFER_BYTES, *offset);
	if (count > 0 && (count = write(http->fd, http->buffer, count)) > 0)
		*offset += count;
	return count;
}

static struct ts_error *send_file(struct plain_transfer *transfer, const struct ts_local_file *file)
{
	struct ts_error *err = NULL;
	for (off_t offset = 0; offset < file->status.st_size && !err;) {
		off_t left = file->status.st_size - offset;
		size_t step = left < SEND_STEP_BYTES ? left : SEND_STEP_BYTES;
		ssize_t count = sendfile(transfer->http->fd, file->fd, &offset, step);
		if (count < 0 && errno == EINVAL)
			count = copy_to_socket(transfer->http, file->fd, &offset, step);
		if (count > 0)
			transfer->sent += count;
		else if (count < 0)
			err = recover(transfer, POLLOUT);
		else if (!(err = ts_local_file_check_unchanged(file)))
			err = ts_error_errno(ENODATA, "cannot read all of %s", file->name);
		show_progress(transfer);
	}
	return err;
}

/* Add at least a byte to what is unread. */
static struct ts_error *receive(const struct plain_transfer *transfer)
{
	struct ts_plain_http *http = transfer->http;
	size_t kept = http->unread.size;
	if (kept == BUFFER_BYTES)
		return malformed(http);
	if (kept)
		memmove(http->buffer, http->unread.data, kept);
	http->unread.data = http->buffer;
	for (;;) {
		ssize_t count = read(http->fd, http->buffer + kept, BUFFER_BYTES - kept);
		if (count > 0) {
			http->unread.size += count;
			return NULL;
		}
		struct ts_error *err = count ? recover(transfer, POLLIN) : hang_up(http);
		if (err)
			return err;
	}
}

static struct ts_text take(struct ts_plain_http *http, size_t size)
{
	struct ts_text taken = { http->unread.data, size };
	http->unread = ts_text_skip(http->unread, size);
	return taken;
}

/* With its line end, and valid until the next read. */
static struct ts_error *receive_line(const struct plain_transfer *transfer, struct ts_text *ret)
{
	struct ts_plain_http *http = transfer->http;
	for (;;) {
		const char *end = http->unread.size
					  ? memchr(http->unread.data, '\n', http->unread.size)
					  : NULL;
		if (end) {
			*ret = take(http, end + 1 - http->unread.data);
			return NULL;
		}
		struct ts_error *err = receive(transfer);
		if (err)
			return err;
	}
}

/* Read one head, which leaves the status 0 if it was an interim one. */
static struct ts_error *receive_head(const struct plain_transfer *transfer)
{
	struct ts_error *err;
	struct ts_text line;
	do {
		if ((err = receive_line(transfer, &line)) ||
		    (err = ts_response_add_line(transfer->response, line)))
			return err;
	} while (ts_text_trim(line).size);
	return NULL;
}

static struct ts_error *receive_bytes(const struct plain_transfer *transfer, uint64_t size)
{
	struct ts_error *err;
	struct ts_plain_http *http = transfer->http;
	while (size) {
		if (!http->unread.size && (err = receive(transfer)))
			return err;
		struct ts_text bytes =
			take(http, size < http->unread.size ? size : http->unread.size);
		size -= bytes.size;
		if ((err = ts_response_add_body(transfer->response, transfer->request, bytes)))
			return err;
	}
	return NULL;
}

static struct ts_error *receive_chunks(const struct plain_transfer *transfer)
{
	struct ts_error *err;
	struct ts_text line;
	for (uint64_t size = 1; size;) {
		if ((err = receive_line(transfer, &line)))
			return err;
		line.size = strcspn(line.data, ";\n");
		if (!ts_parse_hex(ts_text_trim(line), &size))
			return malformed(transfer->http);
		if ((err = receive_bytes(transfer, size)) || (err = receive_line(transfer, &line)))
			return err;
		if (size && ts_text_trim(line).size)
			return malformed(transfer->http);
	}
	while (!err && ts_text_trim(line).size) /* Trailers. */
		err = receive_line(transfer, &line);
	return err;
}

static bool header_is(const struct ts_response *response, const char *name, const char *value)
{
	struct ts_text found = ts_response_header(response, name);
	return found.size == strlen(value) && strncasecmp(found.data, value, found.size) == 0;
}

static struct ts_error *receive_body(const struct plain_transfer *transfer)
{
	const struct ts_response *response = transfer->response;
	uint64_t size;
	if (response->status == 204)
		return NULL;
	if (header_is(response, "Transfer-Encoding", "chunked"))
		return receive_chunks(transfer);
	if (ts_parse_decimal(ts_response_header(response, "Content-Length"), &size))
		return receive_bytes(transfer, size);
	/* Only the end of the connection would end this body, so a cut one would pass for whole.
	 * No daemon answers like that; of a gateway's error page, the status is enough. */
	ts_closep(&transfer->http->fd);
	return response->status < 300 ? malformed(transfer->http) : NULL;
}

static void format_head(const struct plain_transfer *transfer, struct ts_buffer *out)
{
	const struct ts_plain_http *http = transfer->http;
	const struct ts_http_request *request = transfer->request;
	ts_buffer_format(out, "%s %s%s HTTP/1.1\r\nHost: %s\r\n", request->method, http->prefix,
			 request->target, http->host);
	ts_append_headers(request, out);
	if (http->token)
		ts_buffer_format(out, "Authorization: Bearer %s\r\n", http->token);
	if (ts_request_has_body(request))
		ts_buffer_format(out, "Content-Length: %" PRIu64 "\r\n", transfer->body_size);
	if (request->lent_count)
		ts_buffer_format(out, TS_LENT_FILES_HEADER ": %zu\r\n", request->lent_count);
	/* A server that borrows no files then answers the head all the same. */
	if (transfer->body_size >= ASK_FIRST_BYTES || request->lent_count)
		ts_buffer_string(out, "Expect: 100-continue\r\n");
	ts_buffer_string(out, "\r\n");
}

static struct ts_error *lend_files(const struct plain_transfer *transfer)
{
	const struct ts_http_request *request = transfer->request;
	struct ts_plain_http *http = transfer->http;
	struct ts_error *err = receive(transfer);
	if (err || !ts_text_equal(http->unread, TS_TEXT(TS_LENDING_CUE)))
		return err ? err : receive_head(transfer);
	http->unread.size = 0;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(TS_MAX_LENT_FILES * sizeof(int))] = { 0 };
	size_t size = request->lent_count * sizeof(int);
	struct msghdr message = { .msg_iov = &(struct iovec){ (char[]){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_SPACE(size) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
				    .cmsg_level = SOL_SOCKET,
				    .cmsg_type = SCM_RIGHTS };
	for (size_t i = 0; i < request->lent_count; i++)
		memcpy(CMSG_DATA(rights) + (i * sizeof(int)), &request->lent_files[i].fd,
		       sizeof(int));
	while (!err && sendmsg(http->fd, &message, 0) < 0)
		err = recover(transfer, POLLOUT);
	return err;
}

static struct ts_error *send_request(struct plain_transfer *transfer)
{
	const struct ts_body_part *parts = transfer->request->parts;
	size_t next = 0, count = transfer->request->part_count;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	format_head(transfer, &head);
	bool lends = transfer->request->lent_count;
	for (; !lends && transfer->body_size <= JOINED_BODY_BYTES && next < count &&
	       !parts[next].file;
	     next++)
		ts_buffer_text(&head, parts[next].text);
	struct ts_error *err =
		head.failed ? &ts_enomem : send_text(transfer, ts_buffer_view(&head));
	if (!err && lends)
		err = lend_files(transfer);
	else if (!err && transfer->body_size >= ASK_FIRST_BYTES &&
		 is_ready_within(transfer, POLLIN, 1))
		err = receive_head(transfer);
	for (; !err && !transfer->response->status && next < count; next++)
		err = parts[next].file ? send_file(transfer, parts[next].file)
				       : send_text(transfer, parts[next].text);
	return err;
}

struct ts_error *ts_plain_http_exchange(struct ts_plain_http *http,
					const struct ts_http_request *request,
					struct ts_response *response)
{
	if (!http->buffer && !(http->buffer = malloc(BUFFER_BYTES)))
		return &ts_enomem;
	http->hung_up = false;
	http->unread = (struct ts_text){ 0 };
	struct plain_transfer transfer = { http, request, response, 0,
					   ts_request_body_size(request) };
	struct ts_error *err = send_request(&transfer);
	bool cut_short = err || response->status;
	if (http->hung_up) {
		/* A server that stops reading may have said why. */
		ts_error_destroy(ts_steal(err));
		http->hung_up = false;
	}
	transfer.sent = transfer.body_size;
	while (!err && !response->status)
		err = receive_head(&transfer);
	if (!err)
		err = receive_body(&transfer);
	if (err || cut_short || http->unread.size || header_is(response, "Connection", "close"))
		ts_closep(&http->fd);
	return err;
}
