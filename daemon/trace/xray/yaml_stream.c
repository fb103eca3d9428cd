#include "daemon/trace/xray/yaml_stream.h"

#include <nettle/base64.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "common/file.h"
#include "common/scan.h"

void ts_yaml_fail(struct ts_yaml *yaml, const char *format, ...)
{
	if (yaml->error)
		return;
	char fault[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(fault, sizeof(fault), format, arguments);
	va_end(arguments);
	yaml->is_malformed = true;
	yaml->error = ts_error_at_line(TS_ERROR_BAD_TRACE, yaml->line + 1,
				       "%s; check that this is %s as llvm-xray writes it", fault,
				       yaml->what);
}

static int read_bytes(void *context, unsigned char *bytes, size_t size, size_t *size_ret)
{
	struct ts_yaml *yaml = context;
	yaml->error = ts_read_at(yaml->fd, bytes, size, yaml->offset, yaml->what, size_ret);
	yaml->offset += yaml->error ? 0 : *size_ret;
	return !yaml->error;
}

static yaml_event_type_t peek(struct ts_yaml *yaml)
{
	if (yaml->must_advance && !yaml->error) {
		yaml->must_advance = false;
		yaml_event_delete(&yaml->event);
		if (yaml_parser_parse(&yaml->parser, &yaml->event)) {
			yaml->line = yaml->event.start_mark.line;
		} else {
			yaml->line = yaml->parser.mark.line;
			if (yaml->parser.error != YAML_READER_ERROR)
				yaml->line = yaml->parser.problem_mark.line;
			ts_yaml_fail(yaml, "the YAML is not valid (%s)",
				     yaml->parser.problem ? yaml->parser.problem : "out of memory");
		}
	}
	return yaml->error ? YAML_NO_EVENT : yaml->event.type;
}

static bool take(struct ts_yaml *yaml, yaml_event_type_t type)
{
	bool found = peek(yaml) == type;
	yaml->must_advance |= found;
	return found;
}

void ts_yaml_init(struct ts_yaml *yaml, int fd, const char *what)
{
	*yaml = (struct ts_yaml){ .what = what, .fd = fd, .must_advance = true };
	if (yaml_parser_initialize(&yaml->parser))
		yaml_parser_set_input(&yaml->parser, read_bytes, yaml);
	else
		yaml->error = &ts_enomem;
	if (!take(yaml, YAML_STREAM_START_EVENT) || !take(yaml, YAML_DOCUMENT_START_EVENT))
		ts_yaml_fail(yaml, "the file is empty");
}

struct ts_error *ts_yaml_finish(struct ts_yaml *yaml)
{
	bool has_ended = take(yaml, YAML_DOCUMENT_END_EVENT);
	/* A last `---` opens a document with nothing in it. */
	while (has_ended && take(yaml, YAML_DOCUMENT_START_EVENT))
		has_ended = take(yaml, YAML_SCALAR_EVENT) && !yaml->event.data.scalar.length &&
			    take(yaml, YAML_DOCUMENT_END_EVENT);
	if (!has_ended || !take(yaml, YAML_STREAM_END_EVENT))
		ts_yaml_fail(yaml, "a second document follows");
	yaml_event_delete(&yaml->event);
	yaml_parser_delete(&yaml->parser);
	return yaml->error;
}

void ts_yaml_begin_mapping(struct ts_yaml *yaml)
{
	if (!take(yaml, YAML_MAPPING_START_EVENT))
		ts_yaml_fail(yaml, "keys and values should begin here");
}

bool ts_yaml_next_key(struct ts_yaml *yaml)
{
	if (take(yaml, YAML_MAPPING_END_EVENT))
		return false;
	struct ts_text key = ts_yaml_text(yaml);
	snprintf(yaml->key, sizeof(yaml->key), "%.*s", TS_TEXT_EXCERPT(key));
	return !yaml->error;
}

bool ts_yaml_key_is(const struct ts_yaml *yaml, const char *key)
{
	return strcmp(yaml->key, key) == 0;
}

bool ts_yaml_begin_list(struct ts_yaml *yaml)
{
	if (take(yaml, YAML_SEQUENCE_START_EVENT))
		return true;
	if (!take(yaml, YAML_SCALAR_EVENT) || yaml->event.data.scalar.length)
		ts_yaml_fail(yaml, "a list should begin here");
	return false;
}

bool ts_yaml_next_item(struct ts_yaml *yaml)
{
	return !take(yaml, YAML_SEQUENCE_END_EVENT) && !yaml->error;
}

struct ts_text ts_yaml_text(struct ts_yaml *yaml)
{
	if (take(yaml, YAML_SCALAR_EVENT))
		return (struct ts_text){ (const char *)yaml->event.data.scalar.value,
					 yaml->event.data.scalar.length };
	ts_yaml_fail(yaml, "a plain value should stand here");
	return (struct ts_text){ 0 };
}

void ts_yaml_bytes(struct ts_yaml *yaml, struct ts_buffer *out)
{
	struct ts_text text = ts_yaml_text(yaml);
	const char *tag = text.size ? (const char *)yaml->event.data.scalar.tag : NULL;
	if (!tag || strcmp(tag, "tag:yaml.org,2002:binary") != 0) {
		ts_buffer_text(out, text);
		return;
	}
	size_t size = BASE64_DECODE_LENGTH(text.size);
	if (!ts_buffer_reserve(out, size))
		return;
	struct base64_decode_ctx decoder;
	base64_decode_init(&decoder);
	if (base64_decode_update(&decoder, &size, (uint8_t *)out->data + out->size, text.size,
				 text.data) &&
	    base64_decode_final(&decoder))
		out->size += size;
	else
		ts_yaml_fail(yaml, "%s is not in base64", yaml->key);
}

static uint64_t parse_number(struct ts_yaml *yaml, struct ts_text text, uint64_t max)
{
	uint64_t number;
	bool is_hex = text.size > 2 && strncasecmp(text.data, "0x", 2) == 0;
	if ((is_hex ? ts_parse_hex(text, &number) : ts_parse_decimal(text, &number)) &&
	    number <= max)
		return number;
	ts_yaml_fail(yaml, "%s cannot be '%.*s'", yaml->key, TS_TEXT_EXCERPT(text));
	return 0;
}

uint64_t ts_yaml_number(struct ts_yaml *yaml, uint64_t max)
{
	return parse_number(yaml, ts_yaml_text(yaml), max);
}

int32_t ts_yaml_int32(struct ts_yaml *yaml)
{
	struct ts_text text = ts_yaml_text(yaml);
	bool negative = ts_scan(&text, TS_TEXT("-"));
	int64_t magnitude = (int64_t)parse_number(yaml, text, (uint64_t)INT32_MAX + negative);
	return (int32_t)(negative ? -magnitude : magnitude);
}

size_t ts_yaml_choice(struct ts_yaml *yaml, const char *const *choices)
{
	struct ts_text text = ts_yaml_text(yaml);
	for (size_t i = 0; choices[i]; i++)
		if (ts_text_is_word(text, choices[i]))
			return i;
	ts_yaml_fail(yaml, "%s cannot be '%.*s'", yaml->key, TS_TEXT_EXCERPT(text));
	return 0;
}
