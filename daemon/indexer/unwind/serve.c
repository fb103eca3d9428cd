#include "daemon/indexer/unwind/serve.h"

#include <errno.h>

#include "common/file.h"
#include "daemon/indexer/inputs.h"
#include "daemon/indexer/unwind/walk.h"

enum {
	BLOCK_SIZE = 128 << 10
};

struct server {
	struct ts_unwind_process process;
	int input, output, trace;
	struct ts_buffer requests, mappings, stack, answers;
	size_t position; /* In `requests`. */
};

static void server_destroy(struct server *server)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(server->process.tables); i++)
		ts_unwind_tables_destroy(server->process.tables[i]);
	ts_closep(&server->input);
	ts_closep(&server->trace);
	ts_buffer_deinit(&server->stack);
	ts_dump_memory_deinit(&server->process.memory);
	ts_buffer_deinit(&server->requests);
	ts_buffer_deinit(&server->mappings);
	ts_buffer_deinit(&server->answers);
	free(server);
}
TS_DEFINE_CLEANUP(struct server *, server_destroy)

static struct ts_error *misuse(void)
{
	return ts_error_format(TS_ERROR_INTERNAL,
			       "the unwinder's input makes no sense; install tracesym again");
}

static struct ts_error *add_file(struct server *server, struct ts_text role, int fd)
{
	bool is_program = ts_text_equal(ts_text_next_word(&role), TS_TEXT("program"));
	uint64_t module;
	if (!ts_parse_decimal(ts_text_next_word(&role), &module) || module >= TS_MAX_UNWIND_MODULES)
		return misuse();
	struct ts_unwind_tables **tables = &server->process.tables[module];
	if (is_program == (*tables != NULL))
		return misuse();
	struct ts_elf *elf = NULL;
	struct ts_error *err = ts_elf_open(fd, &elf);
	if (err || is_program)
		return err ? err : ts_unwind_tables_create(elf, tables);
	ts_unwind_tables_add_debug_file(*tables, elf);
	return NULL;
}

static struct ts_error *receive_files(struct server *server, int socket)
{
	for (;;) {
		char role[TS_ROLE_SIZE];
		ts_cleanup_close int fd = -1;
		struct ts_error *err = ts_receive_file(socket, role, &fd);
		if (err || fd < 0)
			return err ? err : misuse();
		if (strcmp(role, "stacks") == 0) {
			server->input = ts_steal_fd(&fd);
			return NULL;
		}
		if (strcmp(role, "trace") == 0 && server->trace < 0)
			server->trace = ts_steal_fd(&fd);
		else if ((err = add_file(server, ts_text_of(role), fd)))
			return err;
	}
}

/* The next @p size bytes, until the next call. NULL if the input ends before them. */
static struct ts_error *take(struct server *server, size_t size, const void **ret)
{
	struct ts_buffer *requests = &server->requests;
	*ret = NULL;
	while (!requests->data || requests->size - server->position < size) {
		requests->size -= server->position;
		if (requests->data)
			memmove(requests->data, requests->data + server->position, requests->size);
		server->position = 0;
		if (!ts_buffer_reserve(requests, BLOCK_SIZE))
			return &ts_enomem;
		ssize_t count = TEMP_FAILURE_RETRY(
			read(server->input, requests->data + requests->size, BLOCK_SIZE));
		if (count <= 0)
			return count ? ts_error_errno(errno, "cannot read the stacks") : NULL;
		requests->size += count;
	}
	*ret = requests->data + server->position;
	server->position += size;
	return NULL;
}

static struct ts_error *take_mappings(struct server *server, size_t count)
{
	struct ts_unwind_process *process = &server->process;
	const size_t size = count * sizeof(*process->mappings);
	const void *bytes = NULL;
	struct ts_error *err = count <= TS_MAX_UNWIND_MAPPINGS ? take(server, size, &bytes) : NULL;
	if (!bytes)
		return err ? err : misuse();
	server->mappings.size = 0;
	ts_buffer_append(&server->mappings, bytes, size);
	if (server->mappings.failed)
		return &ts_enomem;
	process->mappings = (const void *)server->mappings.data;
	process->mapping_count = count;
	for (size_t i = 0; i < count; i++)
		if (process->mappings[i].module >= TS_MAX_UNWIND_MODULES &&
		    process->mappings[i].module != UINT32_MAX)
			return misuse();
	return NULL;
}

static struct ts_error *flush(struct server *server)
{
	struct ts_buffer *answers = &server->answers;
	size_t size = answers->size;
	answers->size = 0;
	return answers->failed ? &ts_enomem
			       : ts_write_all(server->output, answers->data, size, "the frames");
}

/* As take(), from the trace. */
static struct ts_error *read_stack(struct server *server, const struct ts_unwind_request *request,
				   const void **ret)
{
	size_t size;
	if (!ts_buffer_reserve(&server->stack, request->stack_size + 1))
		return &ts_enomem;
	struct ts_error *err = ts_read_at(server->trace, server->stack.data, request->stack_size,
					  request->stack_offset, "the trace", &size);
	*ret = !err && size == request->stack_size ? server->stack.data : NULL;
	return err;
}

static struct ts_error *answer(struct server *server, const struct ts_unwind_request *request)
{
	const void *stack = NULL;
	struct ts_error *err = NULL;
	if (request->mapping_count != TS_SAME_MAPPINGS)
		err = take_mappings(server, request->mapping_count);
	if (!err && request->stack_size <= TS_MAX_UNWIND_STACK)
		err = request->stack_offset ? read_stack(server, request, &stack)
					    : take(server, request->stack_size, &stack);
	if (!stack)
		return err ? err : misuse();
	if (request->is_of_dump && request->stack_size &&
	    (err = ts_dump_memory_load(&server->process.memory,
				       (struct ts_text){ stack, request->stack_size })))
		return err;
	ts_unwind_walk(&server->process, request, stack, &server->answers);
	return server->answers.size >= BLOCK_SIZE || server->answers.failed ? flush(server) : NULL;
}

struct ts_error *ts_serve_unwinding(int socket, int output)
{
	ts_cleanup(server_destroyp) struct server *server = calloc(1, sizeof(*server));
	if (!server)
		return &ts_enomem;
	server->input = server->trace = -1;
	server->output = output;
	struct ts_error *err = receive_files(server, socket);
	struct ts_unwind_request request;
	for (const void *bytes; !err && !(err = take(server, sizeof(request), &bytes)) && bytes;) {
		memcpy(&request, bytes, sizeof(request));
		err = answer(server, &request);
	}
	return err ? err : flush(server);
}
