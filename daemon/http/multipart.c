#include "daemon/http/multipart.h"

#include <strings.h>

#include "common/scan.h"

enum {
	MAX_HEADER_BYTES = 16 << 10
};

static struct ts_error *malformed(const char *fault)
{
	return ts_error_format(TS_ERROR_BAD_REQUEST,
			       "the multipart body %s; send it as `curl -F` does", fault);
}

static size_t find(struct ts_text text, struct ts_text needle)
{
	const char *found =
		text.size ? memmem(text.data, text.size, needle.data, needle.size) : NULL;
	return found ? (size_t)(found - text.data) : text.size;
}

/* Takes what comes before @p separator off @p rest, and the separator too. */
static struct ts_text take_until(struct ts_text *rest, struct ts_text separator)
{
	struct ts_text taken = { rest->data, find(*rest, separator) };
	*rest = ts_text_skip(*rest,
			     taken.size < rest->size ? taken.size + separator.size : taken.size);
	return taken;
}

static bool is_word(struct ts_text text, const char *word)
{
	return ts_text_is_word(ts_text_trim(text), word);
}

/* Takes a token or a quoted string, and the `;` after it. */
static void take_value(struct ts_text *rest, struct ts_buffer *value)
{
	*rest = ts_text_trim(*rest);
	if (!ts_text_starts_with(*rest, TS_TEXT("\""))) {
		ts_buffer_text(value, ts_text_trim(take_until(rest, TS_TEXT(";"))));
		return;
	}
	size_t i = 1;
	for (; i < rest->size && rest->data[i] != '"'; i++) {
		struct ts_text here = ts_text_skip(*rest, i);
		i += ts_text_starts_with(here, TS_TEXT("\\\"")) ||
		     ts_text_starts_with(here, TS_TEXT("\\\\"));
		ts_buffer_char(value, rest->data[i]);
	}
	*rest = ts_text_skip(*rest, i);
	take_until(rest, TS_TEXT(";"));
}

/* Append the value of the parameter @p name of a header such as `form-data; name="trace"`. */
static bool find_parameter(struct ts_text header, const char *name, struct ts_buffer *value)
{
	size_t start = value->size;
	for (take_until(&header, TS_TEXT(";")); header.size; value->size = start) {
		bool found = is_word(take_until(&header, TS_TEXT("=")), name);
		take_value(&header, value);
		if (found)
			return true;
	}
	return false;
}

struct ts_error *ts_multipart_parser_init(struct ts_multipart_parser *parser,
					  const char *content_type,
					  const struct ts_multipart_handler *handler, void *context)
{
	*parser = (struct ts_multipart_parser){ .handler = handler, .context = context };
	ts_buffer_string(&parser->delimiter, "\r\n--");
	/* The first delimiter has no line before it to end. */
	ts_buffer_string(&parser->pending, "\r\n");
	if (!find_parameter(ts_text_of(content_type), "boundary", &parser->delimiter))
		return malformed("has no boundary in its Content-Type");
	return ts_buffer_check(&parser->delimiter);
}

void ts_multipart_parser_deinit(struct ts_multipart_parser *parser)
{
	ts_buffer_deinit(&parser->delimiter);
	ts_buffer_deinit(&parser->pending);
}

static struct ts_error *begin_part(const struct ts_multipart_parser *parser, struct ts_text headers)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer name = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer file_name = { 0 };
	while (headers.size) {
		struct ts_text line = take_until(&headers, TS_TEXT("\r\n"));
		if (!is_word(take_until(&line, TS_TEXT(":")), "Content-Disposition") ||
		    !find_parameter(line, "name", &name) || !name.size)
			continue;
		bool is_file = find_parameter(line, "filename", &file_name);
		if (!ts_buffer_c_string(&name) || !ts_buffer_c_string(&file_name))
			return &ts_enomem;
		return parser->handler->begin_part(parser->context, name.data,
						   is_file ? file_name.data : NULL);
	}
	return malformed("has a part without a name");
}

/* Each step takes what it can off @p rest, and stays in its state if it needs more bytes. */
static struct ts_error *read_headers(struct ts_multipart_parser *parser, struct ts_text *rest)
{
	if (ts_text_starts_with(*rest, TS_TEXT("--"))) {
		parser->state = TS_MULTIPART_EPILOGUE;
		return NULL;
	}
	size_t size = find(*rest, TS_TEXT("\r\n\r\n"));
	if (size > MAX_HEADER_BYTES)
		return malformed("has a part with over 16 KiB of headers");
	if (size == rest->size)
		return NULL;
	parser->state = TS_MULTIPART_CONTENT;
	return begin_part(parser, take_until(rest, TS_TEXT("\r\n\r\n")));
}

static struct ts_error *read_content(struct ts_multipart_parser *parser, struct ts_text *rest)
{
	struct ts_text delimiter = ts_buffer_view(&parser->delimiter);
	struct ts_text content = { rest->data, find(*rest, delimiter) };
	bool is_wanted = parser->state == TS_MULTIPART_CONTENT;
	if (content.size < rest->size) {
		parser->state = TS_MULTIPART_HEADERS;
		*rest = ts_text_skip(*rest, content.size + delimiter.size);
	} else {
		/* The last bytes may be the start of a delimiter. */
		content.size -= content.size < delimiter.size ? content.size : delimiter.size;
		*rest = ts_text_skip(*rest, content.size);
	}
	return is_wanted ? parser->handler->write_part(parser->context, content.data, content.size)
			 : NULL;
}

struct ts_error *ts_multipart_parser_write(struct ts_multipart_parser *parser, const char *bytes,
					   size_t size)
{
	struct ts_buffer *pending = &parser->pending;
	ts_buffer_append(pending, bytes, size);
	struct ts_text rest = ts_buffer_view(pending);
	struct ts_error *err = ts_buffer_check(pending);
	for (bool advanced = true; advanced && !err && parser->state != TS_MULTIPART_EPILOGUE;) {
		unsigned before = parser->state;
		err = before == TS_MULTIPART_HEADERS ? read_headers(parser, &rest)
						     : read_content(parser, &rest);
		advanced = parser->state != before;
	}
	pending->size = err || parser->state == TS_MULTIPART_EPILOGUE ? 0 : rest.size;
	if (pending->size)
		memmove(pending->data, rest.data, rest.size);
	return err;
}

struct ts_error *ts_multipart_parser_finish(const struct ts_multipart_parser *parser)
{
	if (parser->state == TS_MULTIPART_EPILOGUE)
		return NULL;
	return malformed(parser->state == TS_MULTIPART_PREAMBLE ? "does not hold its boundary"
								: "is cut short");
}
