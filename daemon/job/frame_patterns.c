#include "daemon/job/frame_patterns.h"

#include "daemon/job/traces.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/log/log.h"

void ts_read_frame_patterns(struct ts_options *options, struct ts_string_vector *ret)
{
	size_t position = 0;
	for (const char *value; (value = ts_options_next(options, "frame_pattern", &position));)
		if (!ts_string_vector_append(ret, value))
			ts_options_fail(options, &ts_enomem);
}

struct ts_error *ts_apply_frame_patterns(const struct ts_string_vector *patterns,
					 struct ts_trace **trace)
{
	if (!patterns->size || !ts_trace_yields(*trace, TS_FORM_LOG))
		return NULL;
	struct ts_error *err = ts_log_add_patterns(*trace, patterns);
	if (err)
		ts_trace_close(ts_steal(*trace));
	return err;
}

static bool is_text(int fd)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	ts_cleanup_error struct ts_error *err = ts_read_head(fd, &head);
	return !err && (!head.size || !memchr(head.data, '\0', head.size));
}

struct ts_error *ts_open_part_with_patterns(const struct ts_part *part, const char *kind,
					    const struct ts_string_vector *patterns,
					    struct ts_trace **ret)
{
	if (!kind && patterns->size && is_text(part->spool->fd))
		kind = "crashlog";
	struct ts_error *err = ts_open_trace_part(part, kind, ret);
	return err ? err : ts_apply_frame_patterns(patterns, ret);
}
