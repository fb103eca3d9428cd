#include "common/symbol_map.h"

#include <ctype.h>
#include <unistd.h>

enum {
	MIN_ADDRESS_DIGITS = 4,
	HEAD_SIZE = 4096,
	CHECKED_LINES = 3,
};

bool ts_symbol_map_line_parse(struct ts_text text, struct ts_symbol_map_line *ret)
{
	struct ts_text address = ts_text_next_word(&text);
	struct ts_text second = ret->size_or_type = ts_text_next_word(&text);
	uint64_t size;
	ret->name = ts_text_trim(text);
	return address.size >= MIN_ADDRESS_DIGITS && ts_parse_hex(address, &ret->address) &&
	       ret->name.size && !memchr(ret->name.data, '\0', ret->name.size) &&
	       (ts_parse_hex(second, &size) ||
		(second.size == 1 && isgraph((unsigned char)second.data[0])));
}

bool ts_is_symbol_map(int fd)
{
	char bytes[HEAD_SIZE];
	ssize_t size = pread(fd, bytes, sizeof(bytes), 0);
	struct ts_text rest = { bytes, size > 0 ? size : 0 };
	size_t count = 0;
	while (rest.size && count < CHECKED_LINES) {
		struct ts_text line = ts_text_trim(ts_text_next_line(&rest));
		if (line.size && !ts_symbol_map_line_parse(line, &(struct ts_symbol_map_line){ 0 }))
			return count && !rest.size; /* The head may end within a line. */
		count += line.size > 0;
	}
	return count;
}
