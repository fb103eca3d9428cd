#include "common/cues.h"

#include <ctype.h>

#include "common/cleanup.h"

static inline size_t pair_at(const char *bytes)
{
	uint16_t pair;
	memcpy(&pair, bytes, sizeof(pair));
	return pair & 0x7f7f;
}

/* Roughly, in logs. */
static unsigned frequency_of(char c)
{
	if (c == ' ' || c == '0' || c == 'e' || c == 't')
		return 16;
	if (c && strchr("123456789aoinsrlcd:.-\"", c))
		return 8;
	return islower((unsigned char)c) && c != 'x' && c != 'k' ? 4 : 1;
}

static struct ts_text without_line_start(struct ts_text cue)
{
	return ts_text_skip(cue, cue.size > 1 && *cue.data == '\n');
}

static void allow_neighbours(struct ts_cue_set *set, size_t number)
{
	struct ts_text cue = without_line_start(set->cues[number]);
	bool starts_line = cue.size < set->cues[number].size;
	for (size_t place = 0; place < TS_ARRAY_SIZE(set->allowed); place++) {
		size_t at = set->anchors[number] + place - TS_CUE_REACH; /* It may wrap. */
		for (int byte = 0; byte <= UINT8_MAX; byte++)
			if (at < cue.size
				    ? (char)byte == cue.data[at]
				    : !starts_line || at != SIZE_MAX || ts_is_line_end((char)byte))
				set->allowed[place][byte] |= UINT64_C(1) << number;
	}
}

void ts_cue_set_init(struct ts_cue_set *set, const struct ts_text *cues, size_t count)
{
	*set = (struct ts_cue_set){ .cues = cues, .count = count };
	for (size_t i = 0; i < count; i++) {
		struct ts_text cue = without_line_start(cues[i]);
		const char *best = cue.data;
		for (const char *at = best; at + 1 < cue.data + cue.size; at++)
			if (frequency_of(at[0]) * frequency_of(at[1]) <
			    frequency_of(best[0]) * frequency_of(best[1]))
				best = at;
		set->anchors[i] = best - cue.data;
		allow_neighbours(set, i);
		if (cue.size > 1)
			set->is_anchor[pair_at(best)] = true;
		for (int next = 0; cue.size == 1 && next <= INT8_MAX; next++)
			set->is_anchor[pair_at((char[]){ *best, (char)next })] = true;
	}
}

static bool has_cue_at(const struct ts_cue_set *set, struct ts_text text, size_t at,
		       size_t *cue_ret)
{
	const unsigned char *bytes = (const unsigned char *)text.data + at;
	uint64_t left = set->allowed[TS_CUE_REACH][*bytes];
	if (at >= TS_CUE_REACH && at + TS_CUE_REACH < text.size)
		left &= set->allowed[0][bytes[-2]] & set->allowed[1][bytes[-1]] &
			set->allowed[3][bytes[1]] & set->allowed[4][bytes[2]];
	for (; left; left &= left - 1) {
		size_t i = __builtin_ctzll(left), start = at - set->anchors[i];
		struct ts_text cue = without_line_start(set->cues[i]);
		if (at < set->anchors[i] ||
		    (cue.size < set->cues[i].size && start &&
		     !ts_is_line_end(text.data[start - 1])) ||
		    !ts_text_starts_with(ts_text_skip(text, start), cue))
			continue;
		if (cue_ret)
			*cue_ret = i;
		return true;
	}
	return false;
}

size_t ts_find_cue(const struct ts_cue_set *set, struct ts_text text, size_t from, size_t *cue_ret)
{
	const bool *is_anchor = set->is_anchor;
	for (; from + 8 < text.size; from += 8) {
		const char *at = text.data + from;
		/* One branch for eight places. */
		if (!(is_anchor[pair_at(at)] + is_anchor[pair_at(at + 1)] +
		      is_anchor[pair_at(at + 2)] + is_anchor[pair_at(at + 3)] +
		      is_anchor[pair_at(at + 4)] + is_anchor[pair_at(at + 5)] +
		      is_anchor[pair_at(at + 6)] + is_anchor[pair_at(at + 7)]))
			continue;
		for (size_t i = 0; i < 8; i++)
			if (is_anchor[pair_at(at + i)] && has_cue_at(set, text, from + i, cue_ret))
				return from + i;
	}
	while (from < text.size && !has_cue_at(set, text, from, cue_ret))
		from++;
	return from;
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
