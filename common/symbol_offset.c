#include "common/symbol_offset.h"

#include <ctype.h>

#include "common/scan.h"

static bool parse_number(struct ts_text text, uint64_t *ret)
{
	bool is_hex = text.size > 2 && tolower((unsigned char)text.data[1]) == 'x';
	return is_hex ? ts_parse_hex(text, ret) : ts_parse_decimal(text, ret);
}

bool ts_parse_symbol_offset(struct ts_text text, struct ts_symbol_offset *ret)
{
	text = ts_text_trim(text);
	if (ts_text_cut_suffix(&text, TS_TEXT(">")) && !ts_scan(&text, TS_TEXT("<")))
		return false;
	const char *plus = ts_text_find_last(text, TS_TEXT("+"));
	if (!plus)
		return false;
	*ret = (struct ts_symbol_offset){ .name = ts_text_trim(ts_text_between(text.data, plus)) };
	struct ts_text numbers = ts_text_trim(ts_text_between(plus + 1, ts_text_end(text)));
	bool has_size = ts_text_find(numbers, TS_TEXT("/"));
	for (size_t i = 0; i < ret->name.size; i++)
		if (iscntrl((unsigned char)ret->name.data[i]))
			return false;
	return ret->name.size && !isdigit((unsigned char)ret->name.data[0]) &&
	       parse_number(ts_scan_field(&numbers, '/'), &ret->offset) &&
	       (!has_size || parse_number(numbers, &ret->size));
}
