#include "common/maps_line.h"

#include "common/scan.h"

/* Two hex numbers around @p separator. */
static bool parse_pair(struct ts_text word, char separator, uint64_t *first, uint64_t *second)
{
	return ts_parse_hex(ts_scan_field(&word, separator), first) && ts_parse_hex(word, second);
}

static bool are_permissions(struct ts_text word)
{
	static const char granted[] = "rwxs", withheld[] = "---p";
	if (word.size != sizeof(granted) - 1)
		return false;
	/* gperftools writes a shared mapping's last letter as `-`. */
	for (size_t i = 0; i < word.size; i++)
		if (word.data[i] != granted[i] && word.data[i] != withheld[i] &&
		    word.data[i] != '-')
			return false;
	return true;
}

static void parse_file(struct ts_text rest, struct ts_maps_line *line)
{
	struct ts_text after = rest;
	uint64_t major, minor;
	if (parse_pair(ts_text_next_word(&after), ':', &major, &minor) &&
	    ts_parse_decimal(ts_text_next_word(&after), &line->inode)) {
		line->device_major = major;
		line->device_minor = minor;
		rest = after;
	}
	line->path = ts_text_trim(rest);
	ts_text_cut_suffix(&line->path, TS_TEXT(" (deleted)"));
}

bool ts_maps_line_parse(struct ts_text text, struct ts_maps_line *ret)
{
	struct ts_maps_line line = { 0 };
	if (!parse_pair(ts_text_next_word(&text), '-', &line.start, &line.end))
		return false;
	struct ts_text permissions = ts_text_next_word(&text);
	if (!are_permissions(permissions) || !ts_parse_hex(ts_text_next_word(&text), &line.offset))
		return false;
	line.executable = permissions.data[2] == 'x';
	parse_file(text, &line);
	*ret = line;
	return true;
}
