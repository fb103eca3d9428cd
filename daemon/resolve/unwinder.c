#include "daemon/resolve/unwinder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/cancel.h"
#include "daemon/resolve/internal.h"

enum {
	/* So many are unwound in about a second. */
	FEW_STACKS = 100000,
	BATCH_SIZE = 64 << 10,
	PIPE_SIZE = 1 << 20,
	STACKS_BETWEEN_WATCHES = 1024,
};

static struct ts_error *watch(void *context)
{
	struct ts_unwinder *unwinder = context;
	struct ts_error *err = ts_cancel_check();
	return err ? err : ts_scratch_follow(unwinder->output, unwinder->space, 0);
}

struct ts_error *ts_unwinder_init(struct ts_unwinder *unwinder, struct ts_resolver *resolver,
				  const char *space, uint64_t count, struct ts_scratch *output)
{
	struct ts_indexer *indexer = &resolver->indexer;
	*unwinder = (struct ts_unwinder){ resolver->store,
					  space,
					  output,
					  ts_indexer_ticket(space, NULL, count <= FEW_STACKS),
					  { .input = -1, .messages = -1 },
					  .pipe = -1 };
	ts_fair_queue_wait(&indexer->indexings, &unwinder->ticket);
	struct ts_child_limits limits = ts_indexer_limits(indexer);
	limits.watch = watch;
	limits.context = unwinder;
	struct ts_error *err = ts_scratch_open(output, resolver->store);
	return err ? err
		   : ts_child_init(&unwinder->child, indexer->path, "unwind", output->fd, limits);
}

void ts_unwinder_deinit(struct ts_unwinder *unwinder)
{
	ts_child_deinit(&unwinder->child);
	ts_closep(&unwinder->pipe);
	ts_buffer_deinit(&unwinder->requests);
	ts_ticket_release(&unwinder->ticket);
}

static struct ts_error *send_file(struct ts_unwinder *unwinder, const char *role, uint32_t module,
				  const struct ts_file *file)
{
	char numbered[32];
	snprintf(numbered, sizeof(numbered), "%s %u", role, (unsigned)module);
	ts_cleanup_close int fd = -1;
	struct ts_error *err = ts_catalog_open(unwinder->store, file, &fd);
	return err ? err : ts_child_send(&unwinder->child, numbered, fd);
}

struct ts_error *ts_unwinder_add_program(struct ts_unwinder *unwinder, uint32_t module,
					 const struct ts_plan *plan)
{
	struct ts_error *err = send_file(unwinder, "program", module, plan->program);
	return err || !plan->debug ? err : send_file(unwinder, "debug", module, plan->debug);
}

struct ts_error *ts_unwinder_add_trace(struct ts_unwinder *unwinder, int fd)
{
	return ts_child_send(&unwinder->child, "trace", fd);
}

static struct ts_error *open_pipe(struct ts_unwinder *unwinder)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return ts_error_errno(errno, "cannot start the unwinder");
	ts_cleanup_close int its_end = ends[0];
	unwinder->pipe = ends[1];
	fcntl(unwinder->pipe, F_SETFL, O_NONBLOCK);
	fcntl(unwinder->pipe, F_SETPIPE_SZ, PIPE_SIZE); /* A smaller one is only slower. */
	return ts_child_send(&unwinder->child, "stacks", its_end);
}

static struct ts_error *flush(struct ts_unwinder *unwinder)
{
	struct ts_text batch = ts_buffer_view(&unwinder->requests);
	unwinder->requests.size = 0;
	struct ts_error *err = ts_buffer_check(&unwinder->requests);
	if (!err && unwinder->pipe < 0)
		err = open_pipe(unwinder);
	return err ? err : ts_child_write(&unwinder->child, unwinder->pipe, batch);
}

struct ts_error *ts_unwinder_add_stack(struct ts_unwinder *unwinder,
				       const struct ts_unwind_request *request,
				       const struct ts_unwind_mapping *mappings, const void *stack)
{
	struct ts_buffer *requests = &unwinder->requests;
	ts_buffer_append(requests, request, sizeof(*request));
	if (request->mapping_count != TS_SAME_MAPPINGS)
		ts_buffer_append(requests, mappings, request->mapping_count * sizeof(*mappings));
	if (!request->stack_offset)
		ts_buffer_append(requests, stack, request->stack_size);
	struct ts_error *err = ++unwinder->count % STACKS_BETWEEN_WATCHES ? NULL : watch(unwinder);
	return err || requests->size < BATCH_SIZE ? err : flush(unwinder);
}

struct ts_error *ts_unwinder_finish(struct ts_unwinder *unwinder)
{
	struct ts_error *err = flush(unwinder);
	ts_closep(&unwinder->pipe);
	return err || (err = ts_child_finish(&unwinder->child)) ? err : watch(unwinder);
}
