/* What ftrace.py prints before its tree. */
#include <inttypes.h>

#include "daemon/report/scripts.h"

static void write_escape(struct ts_buffer *out, unsigned char c)
{
	static const char named[] = "\t\n\r", letters[] = "tnr";
	const char *found = memchr(named, c, sizeof(named) - 1);
	if (found)
		ts_buffer_format(out, "\\%c", letters[found - named]);
	else
		ts_buffer_format(out, "\\x%02x", c);
}

void ts_write_python_string(struct ts_buffer *out, struct ts_text text)
{
	bool has_only_single = text.size && memchr(text.data, '\'', text.size) &&
			       !memchr(text.data, '"', text.size);
	char quote = has_only_single ? '"' : '\'';
	ts_buffer_char(out, quote);
	for (size_t i = 0; i < text.size; i++) {
		char c = text.data[i];
		if (c == quote || c == '\\')
			ts_buffer_char(out, '\\');
		if ((unsigned char)c < ' ' || c == 0x7f)
			write_escape(out, c);
		else
			ts_buffer_char(out, c);
	}
	ts_buffer_char(out, quote);
}

static struct ts_error *count_call(void *context, struct ts_call *call)
{
	uint64_t *roots = context;
	*roots += call->parent_mark == TS_NOT_FOUND;
	return NULL;
}

struct ts_error *ts_ftrace_py_write_counts(const struct ts_calls *calls, const bool *uncounted,
					   struct ts_stream *out)
{
	struct ts_calls top = *calls;
	top.excluded = uncounted;
	top.depth = 1;
	uint64_t roots = 0;
	struct ts_error *err = ts_calls_walk(&top, count_call, &roots);
	if (err)
		return err;
	ts_vector_for_each (module, &calls->trace->modules)
		ts_buffer_format(&out->buffer, "%s: %" PRIu64 " unique addresses\n", module->name,
				 module->spellings);
	ts_buffer_format(&out->buffer,
			 "Printing call tree with depth %" PRId64 " for %" PRIu64
			 " global variables.\n",
			 calls->depth, roots);
	return ts_stream_pump(out);
}
