#include "common/escapes.h"

#include "common/json_writer.h"
#include "common/scan.h"

enum {
	LAST_CODE_POINT = 0x10ffff,
	HIGH_SURROGATES = 0xd800,
	LOW_SURROGATES = 0xdc00,
	SURROGATES_END = 0xe000,
	LONGEST_ENTITY = 12,
};

static const struct entity {
	const char *name;
	char character;
} entities[] = {
	{ "lt", '<' }, { "gt", '>' }, { "amp", '&' }, { "quot", '"' }, { "apos", '\'' },
};

static bool take_number(struct ts_text *rest, size_t digits, unsigned base, uint32_t *ret)
{
	*ret = 0;
	for (size_t i = 0; i < digits; i++) {
		int c = i < rest->size ? tolower((unsigned char)rest->data[i]) : 0;
		unsigned digit = isdigit(c) ? c - '0' : c - 'a' + 10;
		if (!isxdigit(c) || digit >= base || *ret > LAST_CODE_POINT)
			return false;
		*ret = *ret * base + digit;
	}
	*rest = ts_text_skip(*rest, digits);
	return digits;
}

static struct ts_unescaped of_byte(uint32_t byte)
{
	return (struct ts_unescaped){ { (char)byte }, 1 };
}

static struct ts_unescaped of_code_point(uint32_t point)
{
	if (point < 0x80)
		return of_byte(point);
	if (point > LAST_CODE_POINT || (point >= HIGH_SURROGATES && point < SURROGATES_END))
		return (struct ts_unescaped){ 0 };
	struct ts_unescaped result = { .size = 2 + (point >= 0x800) + (point >= 0x10000) };
	for (size_t i = result.size - 1; i; i--, point >>= 6)
		result.bytes[i] = (char)(0x80 | (point & 0x3f));
	result.bytes[0] = (char)((0xff00 >> result.size) | point);
	return result;
}

/* Each reader starts after the mark, and returns nothing if that begins no escape. */

/* Other numbers after a # are those of frames, and so is this one before "pc". */
static struct ts_unescaped read_syslog(struct ts_text *rest)
{
	uint32_t byte;
	if (!take_number(rest, 3, 8, &byte) || !byte || byte >= ' ' ||
	    !strchr("\t\n\r\033", (int)byte) || ts_text_starts_with(*rest, TS_TEXT(" pc ")))
		return (struct ts_unescaped){ 0 };
	return of_byte(byte);
}

static struct ts_unescaped read_backslash(struct ts_text *rest)
{
	static const char letters[] = "nrtbfe\"'\\/", meanings[] = "\n\r\t\b\f\033\"'\\/";
	const char *letter = rest->size ? memchr(letters, *rest->data, sizeof(letters) - 1) : NULL;
	uint32_t point, low;
	if (letter) {
		*rest = ts_text_skip(*rest, 1);
		return of_byte(meanings[letter - letters]);
	}
	if (ts_scan(rest, TS_TEXT("u"))) {
		if (!take_number(rest, 4, 16, &point))
			return (struct ts_unescaped){ 0 };
		if (point >= HIGH_SURROGATES && point < LOW_SURROGATES &&
		    ts_scan(rest, TS_TEXT("\\u")) && take_number(rest, 4, 16, &low) &&
		    low >= LOW_SURROGATES && low < SURROGATES_END)
			point = 0x10000 + ((point - HIGH_SURROGATES) << 10) + low - LOW_SURROGATES;
		return of_code_point(point);
	}
	bool is_hex = ts_scan(rest, TS_TEXT("x"));
	return take_number(rest, is_hex ? 2 : 3, is_hex ? 16 : 8, &point) && point <= UINT8_MAX
		       ? of_byte(point)
		       : (struct ts_unescaped){ 0 };
}

static struct ts_unescaped read_xml(struct ts_text *rest)
{
	const char *end =
		memchr(rest->data, ';', rest->size < LONGEST_ENTITY ? rest->size : LONGEST_ENTITY);
	if (!end)
		return (struct ts_unescaped){ 0 };
	struct ts_text name = { rest->data, end - rest->data };
	*rest = ts_text_skip(*rest, name.size + 1);
	for (size_t i = 0; i < TS_ARRAY_SIZE(entities); i++)
		if (ts_text_equal(name, ts_text_of(entities[i].name)))
			return of_byte(entities[i].character);
	uint32_t point;
	if (!ts_scan(&name, TS_TEXT("#")))
		return (struct ts_unescaped){ 0 };
	unsigned base = ts_scan(&name, TS_TEXT("x")) ? 16 : 10;
	return take_number(&name, name.size, base, &point) ? of_code_point(point)
							   : (struct ts_unescaped){ 0 };
}

static bool needs_percent(uint32_t byte)
{
	return byte == '\n' || byte == '\r' || byte == '%';
}

static struct ts_unescaped read_percent(struct ts_text *rest)
{
	uint32_t byte;
	return take_number(rest, 2, 16, &byte) && needs_percent(byte) ? of_byte(byte)
								      : (struct ts_unescaped){ 0 };
}

static void write_syslog(struct ts_text text, struct ts_buffer *out)
{
	for (size_t i = 0; i < text.size; i++)
		if ((unsigned char)text.data[i] < ' ')
			ts_buffer_format(out, "#%03o", text.data[i]);
		else
			ts_buffer_char(out, text.data[i]);
}

/* A JSON string without its quotes, and with the short form of a line end. */
static void write_backslash(struct ts_text text, struct ts_buffer *out)
{
	while (text.size) {
		size_t size = ts_line_size(text);
		ts_json_escape(out, (struct ts_text){ text.data, size });
		if (size < text.size)
			ts_buffer_string(out, text.data[size++] == '\n' ? "\\n" : "\\r");
		text = ts_text_skip(text, size);
	}
}

static void write_xml(struct ts_text text, struct ts_buffer *out)
{
	for (size_t i = 0; i < text.size; i++) {
		size_t known = 0;
		while (known < TS_ARRAY_SIZE(entities) && entities[known].character != text.data[i])
			known++;
		if (known < TS_ARRAY_SIZE(entities))
			ts_buffer_format(out, "&%s;", entities[known].name);
		else if ((unsigned char)text.data[i] < ' ')
			ts_buffer_format(out, "&#%d;", text.data[i]);
		else
			ts_buffer_char(out, text.data[i]);
	}
}

static void write_percent(struct ts_text text, struct ts_buffer *out)
{
	for (size_t i = 0; i < text.size; i++)
		if (needs_percent(text.data[i]))
			ts_buffer_format(out, "%%%02X", text.data[i]);
		else
			ts_buffer_char(out, text.data[i]);
}

static const struct {
	char mark;
	struct ts_unescaped (*read)(struct ts_text *rest);
	void (*write)(struct ts_text text, struct ts_buffer *out);
} escapings[TS_ESCAPING_COUNT] = {
	[TS_ESCAPE_SYSLOG] = { '#', read_syslog, write_syslog },
	[TS_ESCAPE_BACKSLASH] = { '\\', read_backslash, write_backslash },
	[TS_ESCAPE_XML] = { '&', read_xml, write_xml },
	[TS_ESCAPE_PERCENT] = { '%', read_percent, write_percent },
};

char ts_escape_mark(enum ts_escaping escaping)
{
	return escapings[escaping].mark;
}

struct ts_unescaped ts_unescape_next(enum ts_escaping escaping, struct ts_text *rest)
{
	char first = rest->data[0];
	struct ts_text after = *rest = ts_text_skip(*rest, 1);
	if (first != escapings[escaping].mark)
		return of_byte(first);
	struct ts_unescaped result = escapings[escaping].read(&after);
	if (!result.size)
		return of_byte(first);
	*rest = after;
	return result;
}

void ts_unescape(enum ts_escaping escaping, struct ts_buffer *text)
{
	struct ts_text rest = ts_buffer_view(text);
	for (text->size = 0; rest.size;) {
		const char *mark = memchr(rest.data, escapings[escaping].mark, rest.size);
		size_t plain = mark ? (size_t)(mark - rest.data) : rest.size;
		memmove(text->data + text->size, rest.data, plain);
		text->size += plain;
		if (!(rest = ts_text_skip(rest, plain)).size)
			break;
		struct ts_unescaped next = ts_unescape_next(escaping, &rest);
		ts_buffer_append(text, next.bytes, next.size);
	}
}

void ts_escape(enum ts_escaping escaping, struct ts_text text, struct ts_buffer *out)
{
	escapings[escaping].write(text, out);
}

/* It looks at every mark, also at an escaped one, and so finds `\\n` too. */
const char *ts_find_escaped_line_end(enum ts_escaping escaping, struct ts_text text)
{
	const char *at;
	while (text.size && (at = memchr(text.data, escapings[escaping].mark, text.size))) {
		struct ts_text rest = ts_text_skip(text, at - text.data);
		text = ts_text_skip(rest, 1);
		if (ts_unescape_next(escaping, &rest).bytes[0] == '\n' &&
		    (escaping != TS_ESCAPE_BACKSLASH || !rest.size ||
		     !isalpha((unsigned char)*rest.data)))
			return at;
	}
	return NULL;
}

size_t ts_find_cut(struct ts_text line, size_t from)
{
	const char *cut = NULL;
	for (enum ts_escaping escaping = 0; escaping < TS_ESCAPING_COUNT && !cut; escaping++)
		cut = ts_find_escaped_line_end(escaping, ts_text_skip(line, from));
	while (cut && cut > line.data && cut[-1] == '\\')
		cut--;
	return cut ? cut - line.data : 0;
}
