#include "common/text.h"

#include "common/clock.h"
#include "common/scan.h"

size_t ts_line_size(struct ts_text text)
{
	/* In steps, so that a text with only CRs is not searched to its end for each line. */
	const size_t step = 512;
	for (size_t done = 0; done < text.size; done += step) {
		const char *start = text.data + done;
		size_t size = text.size - done < step ? text.size - done : step;
		const char *feed = memchr(start, '\n', size);
		const char *carriage = memchr(start, '\r', feed ? (size_t)(feed - start) : size);
		if (carriage || feed)
			return (carriage ? carriage : feed) - text.data;
	}
	return text.size;
}

struct ts_text ts_text_next_line(struct ts_text *rest)
{
	struct ts_text line = { rest->data, ts_line_size(*rest) };
	*rest = ts_text_skip(*rest, line.size);
	size_t end = ts_text_starts_with(*rest, TS_TEXT("\r\n")) ? 2 : rest->size > 0;
	*rest = ts_text_skip(*rest, end);
	return line;
}

uint64_t ts_line_number(struct ts_text text, size_t position)
{
	uint64_t number = 1;
	for (struct ts_text rest = text; rest.size; number++) {
		struct ts_text line = ts_text_next_line(&rest);
		if (text.size - rest.size > position || line.data + line.size == rest.data)
			break;
	}
	return number;
}

struct ts_text ts_text_base_name(struct ts_text path)
{
	const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
	return slash ? ts_text_skip(path, slash + 1 - path.data) : path;
}

size_t ts_utf8_length(struct ts_text text)
{
	const unsigned char *bytes = (const unsigned char *)text.data;
	if (!text.size)
		return 0;
	if (bytes[0] < 0x80)
		return 1;
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || text.size < length)
		return 0;
	uint32_t code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool ts_parse_hex(struct ts_text text, uint64_t *ret)
{
	/* A table of digit + 1: digits and letters alternate too randomly for a branch. */
	static const uint8_t values[256] = {
		['0'] = 1,  ['1'] = 2,	['2'] = 3,  ['3'] = 4,	['4'] = 5,  ['5'] = 6,
		['6'] = 7,  ['7'] = 8,	['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12,
		['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16, ['A'] = 11, ['B'] = 12,
		['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16,
	};
	if (text.size > 2 && text.data[0] == '0' && (text.data[1] | 0x20) == 'x')
		text = ts_text_skip(text, 2);
	if (!text.size)
		return false;
	uint64_t value = 0;
	for (size_t i = 0; i < text.size; i++) {
		unsigned digit = values[(unsigned char)text.data[i]];
		if (!digit || value >> 60)
			return false;
		value = value << 4 | (digit - 1);
	}
	*ret = value;
	return true;
}

bool ts_parse_decimal(struct ts_text text, uint64_t *ret)
{
	if (!text.size)
		return false;
	uint64_t value = 0;
	for (size_t i = 0; i < text.size; i++) {
		unsigned digit = (unsigned char)text.data[i] - '0';
		if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, digit, &value))
			return false;
	}
	*ret = value;
	return true;
}

bool ts_parse_size(struct ts_text text, uint64_t *ret)
{
	static const char units[] = { 'K', 'M', 'G', 'T' };
	uint64_t value;
	if (!ts_parse_decimal(ts_scan_all(&text, isdigit), &value) || text.size > 1)
		return false;
	if (text.size) {
		const char *unit =
			memchr(units, toupper((unsigned char)text.data[0]), sizeof(units));
		if (!unit ||
		    __builtin_mul_overflow(value, UINT64_C(1) << (10 * (unit - units + 1)), &value))
			return false;
	}
	*ret = value;
	return true;
}

static int64_t time_unit(struct ts_text name)
{
	static const struct {
		const char *name;
		int64_t nanoseconds;
	} units[] = {
		{ "", TS_SECOND },
		{ "ns", 1 },
		{ "us", 1000 },
		{ "ms", TS_MILLISECOND },
		{ "s", TS_SECOND },
		{ "m", 60 * TS_SECOND },
		{ "h", 3600 * TS_SECOND },
		{ "d", 86400 * TS_SECOND },
	};
	for (size_t i = 0; i < sizeof(units) / sizeof(units[0]); i++)
		if (ts_text_equal(name, ts_text_of(units[i].name)))
			return units[i].nanoseconds;
	return 0;
}

bool ts_parse_duration(struct ts_text text, int64_t *ret)
{
	struct ts_text whole = ts_scan_all(&text, isdigit), fraction = { 0 };
	if (ts_scan(&text, TS_TEXT(".")))
		fraction = ts_scan_all(&text, isdigit);
	int64_t unit = time_unit(text), total;
	uint64_t count;
	/* Half the range, so that adding a duration to the clock cannot overflow. */
	if (!unit || !ts_parse_decimal(whole, &count) ||
	    __builtin_mul_overflow(count, unit, &total) || total > INT64_MAX / 2)
		return false;
	for (size_t i = 0; i < fraction.size; i++) {
		unit /= 10;
		total += (fraction.data[i] - '0') * unit;
	}
	*ret = total;
	return true;
}

void ts_format_hex_bytes(const void *bytes, size_t size, char *ret)
{
	for (size_t i = 0; i < size; i++) {
		unsigned byte = ((const unsigned char *)bytes)[i];
		*ret++ = "0123456789abcdef"[byte >> 4];
		*ret++ = "0123456789abcdef"[byte & 15];
	}
	*ret = '\0';
}
