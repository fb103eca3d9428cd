#include "daemon/indexer/name_list.h"

#include "common/cursor.h"
#include "common/file.h"
#include "common/parallel.h"
#include "daemon/index/protocol.h"
#include "daemon/indexer/demangle.h"

struct list {
	struct ts_cursor names;
	struct ts_buffer out;
};

static void *demangle_all(void *argument)
{
	struct list *list = argument;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer readable = { 0 };
	while (ts_cursor_left(&list->names) && list->out.size < TS_MAX_NAME_LIST_SIZE) {
		if (ts_demangle(ts_cursor_string(&list->names), &readable))
			ts_buffer_text(&list->out, ts_buffer_view(&readable));
		ts_buffer_char(&list->out, '\0');
	}
	return NULL;
}

struct ts_error *ts_demangle_list(struct ts_text names, int output)
{
	struct list list = { .names = ts_cursor_of(names) };
	bool is_done =
		ts_run_on_stack(TS_THREAD_STACK_SIZE, demangle_all, &list) && !list.out.failed;
	struct ts_error *err =
		is_done ? ts_write_all(output, list.out.data, list.out.size, "the names")
			: &ts_enomem;
	ts_buffer_deinit(&list.out);
	return err;
}
