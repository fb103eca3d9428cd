#include "common/percent.h"

#include <ctype.h>

void ts_percent_encode(struct ts_buffer *out, const char *text, const char *safe)
{
	for (; *text; text++)
		if (isalnum((unsigned char)*text) || strchr(safe, *text))
			ts_buffer_char(out, *text);
		else
			ts_buffer_format(out, "%%%02X", (unsigned char)*text);
}

void ts_percent_decode(struct ts_buffer *out, struct ts_text text)
{
	for (size_t i = 0; i < text.size; i++) {
		uint64_t byte = (unsigned char)text.data[i];
		if (byte == '%' && text.size - i > 2 &&
		    ts_parse_hex((struct ts_text){ text.data + i + 1, 2 }, &byte))
			i += 2;
		ts_buffer_char(out, (char)byte);
	}
}

void ts_query_add(struct ts_buffer *target, const char *name, const char *value)
{
	if (!value)
		return;
	bool has_query = target->size && memchr(target->data, '?', target->size);
	ts_buffer_format(target, "%c%s=", has_query ? '&' : '?', name);
	ts_percent_encode(target, value, TS_SAFE_IN_QUERY);
}
