#include "daemon/indexer/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "common/bitcode.h"
#include "common/file.h"
#include "common/symbol_map.h"
#include "daemon/index/protocol.h"
#include "daemon/indexer/bitcode/object.h"
#include "daemon/indexer/symbol_map.h"

void ts_inputs_deinit(struct ts_inputs *inputs)
{
	ts_elf_destroy(inputs->program);
	ts_elf_destroy(inputs->debug);
	ts_elf_destroy(inputs->dwz);
	ts_vector_for_each (dwo, &inputs->dwos)
		ts_elf_destroy(*dwo);
	ts_elf_vector_deinit(&inputs->dwos);
	ts_buffer_deinit(&inputs->names);
	ts_buffer_deinit(&inputs->addresses);
}

struct ts_error *ts_open_input(int fd, struct ts_elf **ret)
{
	if (ts_is_bitcode(fd))
		return ts_bitcode_open(fd, ret);
	return ts_is_symbol_map(fd) ? ts_symbol_map_open(fd, ret) : ts_elf_open(fd, ret);
}

static struct ts_error *add(struct ts_inputs *inputs, struct ts_text role, int fd)
{
	if (ts_text_equal(role, TS_TEXT("names")))
		return ts_read_all(fd, TS_MAX_NAME_LIST_SIZE, "the names", &inputs->names);
	if (ts_text_equal(role, TS_TEXT("addresses")))
		return ts_read_all(fd, TS_MAX_NAME_LIST_SIZE, "the addresses", &inputs->addresses);
	struct ts_elf **place = NULL;
	if (ts_text_equal(role, TS_TEXT("program"))) {
		place = &inputs->program;
	} else if (ts_text_equal(role, TS_TEXT("debug"))) {
		place = &inputs->debug;
	} else if (ts_text_equal(role, TS_TEXT("dwz"))) {
		place = &inputs->dwz;
	} else if (ts_text_equal(role, TS_TEXT("dwo"))) {
		if (!ts_elf_vector_append(&inputs->dwos, NULL))
			return &ts_enomem;
		place = ts_vector_last(&inputs->dwos);
	}
	if (!place || *place)
		return ts_error_format(TS_ERROR_BAD_REQUEST,
				       "the role '%.*s' is unknown or repeated",
				       TS_TEXT_EXCERPT(role));
	struct ts_error *err = ts_open_input(fd, place);
	return place == &inputs->program
		       ? err
		       : ts_error_prefix(err, "the %.*s file", TS_TEXT_ARGS(role));
}

struct ts_error *ts_receive_file(int socket, char role[static TS_ROLE_SIZE], int *fd_ret)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ role, TS_ROLE_SIZE - 1 },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	*fd_ret = -1;
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
	if (size <= 0)
		return size ? ts_error_errno(errno, "cannot receive the files") : NULL;
	role[size] = '\0';
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof(int)))
		return ts_error_format(TS_ERROR_INTERNAL, "a role came without its file");
	memcpy(fd_ret, CMSG_DATA(header), sizeof(*fd_ret));
	return NULL;
}

struct ts_error *ts_inputs_receive(struct ts_inputs *inputs, int socket)
{
	for (;;) {
		char role[TS_ROLE_SIZE];
		ts_cleanup_close int fd = -1;
		struct ts_error *err = ts_receive_file(socket, role, &fd);
		if (err || fd < 0 || (err = add(inputs, ts_text_of(role), fd)))
			return err;
	}
}

void ts_named_inputs_deinit(struct ts_named_input_vector *named)
{
	ts_vector_for_each (input, named)
		ts_closep(&input->fd);
	ts_named_input_vector_deinit(named);
}

struct ts_error *ts_named_inputs_open(struct ts_named_input_vector *named, const char *argument)
{
	const char *equals = strchr(argument, '=');
	if (!equals)
		return ts_error_format(TS_ERROR_BAD_REQUEST, "'%s' is not ROLE=PATH", argument);
	struct ts_named_input input = { { argument, equals - argument },
					open(equals + 1, O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
	if (input.fd < 0)
		return ts_error_errno(errno, "cannot open %s", equals + 1);
	if (ts_named_input_vector_append(named, input))
		return NULL;
	close(input.fd);
	return &ts_enomem;
}

struct ts_error *ts_inputs_add_named(struct ts_inputs *inputs,
				     const struct ts_named_input_vector *named)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < named->size && !err; i++)
		err = add(inputs, named->data[i].role, named->data[i].fd);
	return err;
}
