#include "daemon/resolve/demangler.h"

#include <errno.h>
#include <sys/mman.h>

#include "common/file.h"
#include "daemon/index/protocol.h"
#include "daemon/resolve/child.h"
#include "daemon/resolve/internal.h"

static struct ts_error *write_names(int fd, const struct ts_string_set *names)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer list = { 0 };
	for (size_t i = 0; i < ts_string_set_size(names); i++) {
		ts_buffer_string(&list, ts_string_set_get(names, i).data);
		ts_buffer_char(&list, '\0');
	}
	struct ts_error *err = ts_buffer_check(&list);
	if (!err)
		err = ts_write_all(fd, list.data, list.size, "the names");
	lseek(fd, 0, SEEK_SET);
	return err;
}

struct ts_error *ts_demangle_names(struct ts_resolver *resolver, const char *space,
				   const struct ts_string_set *names, struct ts_buffer *out)
{
	struct ts_indexer *indexer = &resolver->indexer;
	ts_cleanup(ts_ticket_release) struct ts_ticket ticket =
		ts_indexer_ticket(space, space, true);
	ts_fair_queue_wait(&indexer->inspections, &ticket);
	ts_cleanup_close int input = memfd_create("names", MFD_CLOEXEC);
	ts_cleanup_close int output = memfd_create("demangled", MFD_CLOEXEC);
	if (input < 0 || output < 0)
		return ts_error_errno(errno, "cannot start the indexer");
	struct ts_child_limits limits = ts_indexer_limits(indexer);
	ts_cleanup(ts_child_deinit) struct ts_child child;
	struct ts_error *err;
	if ((err = ts_child_init(&child, indexer->path, "demangle", output, limits)) ||
	    (err = write_names(input, names)) || (err = ts_child_send(&child, "names", input)) ||
	    (err = ts_child_finish(&child)))
		return err;
	lseek(output, 0, SEEK_SET);
	return ts_read_all(output, TS_MAX_NAME_LIST_SIZE, "the demangled names", out);
}
