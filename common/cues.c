#include "common/cues.h"

#include <ctype.h>

enum {
	/* A false start that comes sooner than this costs more than memmem() would. */
	USUAL_GAP = 256
};

static size_t find(struct ts_text text, size_t from, struct ts_text cue)
{
	while (from < text.size) {
		const char *first = memchr(text.data + from, cue.data[0], text.size - from);
		if (!first)
			break;
		size_t position = first - text.data;
		if (ts_text_starts_with(ts_text_skip(text, position), cue))
			return position;
		if (position - from < USUAL_GAP) {
			first = memmem(first, text.size - position, cue.data, cue.size);
			return first ? (size_t)(first - text.data) : text.size;
		}
		from = position + 1;
	}
	return text.size;
}

size_t ts_cue_finder_next(struct ts_cue_finder *finder, size_t from)
{
	size_t nearest = finder->text.size;
	for (size_t i = 0; i < finder->count; i++) {
		size_t *next_plus_one = &finder->next_plus_one[i];
		if (*next_plus_one <= from)
			*next_plus_one = find(finder->text, from, finder->cues[i]) + 1;
		if (*next_plus_one <= nearest)
			nearest = *next_plus_one - 1;
	}
	return nearest;
}

size_t ts_line_start(struct ts_text text, size_t position)
{
	while (position && !ts_is_line_end(text.data[position - 1]))
		position--;
	return position;
}

size_t ts_whole_lines_size(struct ts_text text)
{
	const char *last = memrchr(text.data, '\n', text.size);
	if (last)
		return last + 1 - text.data;
	while (text.size && text.data[text.size - 1] == '\r')
		text.size--;
	last = memrchr(text.data, '\r', text.size);
	return last ? last + 1 - text.data : 0;
}

size_t ts_final_colour_size(struct ts_text text)
{
	if (!text.size || (text.data[text.size - 1] != 'm' && text.data[text.size - 1] != 'K'))
		return 0;
	size_t start = text.size - 1;
	while (start &&
	       (isdigit((unsigned char)text.data[start - 1]) || text.data[start - 1] == ';'))
		start--;
	return start >= 2 && memcmp(text.data + start - 2, "\033[", 2) == 0 ? text.size - start + 2
									    : 0;
}
