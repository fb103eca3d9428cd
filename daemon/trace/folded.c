/* Folded stacks: a line has names joined by `;`, the outermost first, and then a weight. See
 * docs/stacks.md. */
#include <inttypes.h>

#include "common/scan.h"
#include "daemon/trace/lines.h"
#include "daemon/trace/trace.h"

enum {
	MAX_DECIMALS = 6,
	/* Detection cannot see the weight of a line that is longer than the head. */
	LONG_LINE = 4096,
	FRAMES_OF_A_LONG_LINE = 16,
};

struct folded {
	unsigned decimals;    /* Weights are whole when their point moves this far. */
	bool has_two_weights; /* As difffolded.pl writes them: before and after. */
	uint64_t title_line;  /* 0 if there is none. */
};

struct folded_weight {
	struct ts_text whole, fraction;
};

/* Take the last word off the trimmed @p line, if it is a number. */
static bool cut_weight(struct ts_text *line, struct folded_weight *ret)
{
	size_t start = line->size;
	while (start && !ts_is_blank(line->data[start - 1]))
		start--;
	struct ts_text word = ts_text_skip(*line, start);
	*ret = (struct folded_weight){ .whole = ts_scan_all(&word, isdigit) };
	if (ts_scan(&word, TS_TEXT(".")))
		ret->fraction = ts_scan_all(&word, isdigit);
	if (word.size || !ret->whole.size)
		return false;
	while (ret->fraction.size && ts_text_end(ret->fraction)[-1] == '0')
		ret->fraction.size--;
	*line = ts_text_trim((struct ts_text){ line->data, start });
	return true;
}

static struct ts_error *scale(struct folded_weight weight, unsigned decimals, uint64_t *ret)
{
	bool fits = ts_parse_decimal(weight.whole, ret);
	for (size_t i = 0; i < decimals && fits; i++)
		fits = !__builtin_mul_overflow(*ret, 10, ret) &&
		       !__builtin_add_overflow(
			       *ret, i < weight.fraction.size ? weight.fraction.data[i] - '0' : 0,
			       ret);
	return fits ? NULL
		    : ts_error_format(TS_ERROR_BAD_TRACE,
				      "the weight %.*s does not fit in 64 bits; use a larger unit",
				      TS_TEXT_EXCERPT(weight.whole));
}

/* `#7` is no comment, but XRay's name for an unknown function. */
static bool is_comment(struct ts_text line)
{
	return !line.size || (ts_scan(&line, TS_TEXT("#")) && !ts_scan_all(&line, isdigit).size);
}

/* Prose has a blank after its semicolons, and a terminal's colours have them after an escape. */
static size_t count_joints(struct ts_text line)
{
	size_t count = 0;
	for (size_t i = 1; i + 1 < line.size; i++)
		count += line.data[i] == ';' && !ts_is_blank(line.data[i + 1]);
	return memchr(line.data, '\033', line.size) ? 0 : count;
}

/* After a title at most, all lines have a weight and one has several frames. If three in four have
 * both, the others are faults to report. */
static bool detect_folded(struct ts_text head)
{
	size_t lines = 0, weighed = 0, nested = 0;
	bool is_cut = head.size >= LONG_LINE;
	for (bool is_first = true; head.size;) {
		struct ts_text line = ts_text_trim(ts_text_next_line(&head));
		if (is_comment(line))
			continue;
		size_t joints = count_joints(line);
		bool may_go_on = is_cut && !head.size;
		bool is_stack = cut_weight(&line, &(struct folded_weight){ 0 }) ||
				(may_go_on && joints >= FRAMES_OF_A_LONG_LINE);
		lines += is_stack || !(is_first || may_go_on);
		weighed += is_stack;
		nested += is_stack && joints;
		is_first = false;
	}
	return nested && (weighed == lines || 4 * nested >= 3 * lines);
}

static struct ts_error *malformed(struct ts_text line)
{
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "'%.*s' is not a folded stack; write names joined by ';', a space "
			       "and a number, as in 'main;parse 12'",
			       TS_TEXT_EXCERPT(line));
}

static void note_decimals(struct folded *folded, struct folded_weight weight)
{
	if (weight.fraction.size > folded->decimals)
		folded->decimals =
			weight.fraction.size < MAX_DECIMALS ? weight.fraction.size : MAX_DECIMALS;
}

/* Find the title, the number of weights and their decimals. */
static struct ts_error *find_layout(const struct ts_trace *trace, struct folded *folded)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct folded if_two = { .has_two_weights = true };
	bool has_stacks = false, is_nested = false;
	for (struct ts_text line; ts_lines_next(&lines, &line);) {
		struct folded_weight weight;
		if (is_comment(line = ts_text_trim(line)))
			continue;
		bool has_joint = memchr(line.data, ';', line.size);
		if (!cut_weight(&line, &weight)) {
			if (has_stacks || folded->title_line || count_joints(line))
				return ts_lines_finish(&lines, malformed(line));
			if_two.title_line = folded->title_line = lines.number;
			continue;
		}
		has_stacks = true;
		is_nested |= has_joint;
		note_decimals(folded, weight);
		note_decimals(&if_two, weight);
		if ((if_two.has_two_weights = if_two.has_two_weights && cut_weight(&line, &weight)))
			note_decimals(&if_two, weight);
	}
	if (is_nested && if_two.has_two_weights)
		*folded = if_two;
	return ts_lines_finish(&lines, NULL);
}

/* Without a @p sink, this adds the names to @p names. With one, it finds them there. */
static struct ts_error *read_stack(const struct folded *folded, struct ts_text line,
				   struct ts_string_set *names, struct ts_event_sink *sink)
{
	uint64_t weights[2] = { 0 };
	struct ts_error *err = NULL;
	for (size_t i = 1 + folded->has_two_weights; i-- && !err;) {
		struct folded_weight weight;
		err = cut_weight(&line, &weight) ? scale(weight, folded->decimals, &weights[i])
						 : malformed(line);
	}
	struct ts_event event = { .module = TS_NO_MODULE };
	/* A final `;`, which llvm-xray writes, begins no name. */
	while (!err && (line.size || !event.depth)) {
		struct ts_text name = ts_text_trim(ts_scan_field(&line, ';'));
		event.depth++;
		if (!sink) {
			err = ts_add_name(names, name, &(uint32_t){ 0 });
			continue;
		}
		event.location = ts_string_set_find(names, name);
		event.weight = line.size ? 0 : weights[sink->value];
		err = ts_event_sink_put(sink, event);
	}
	return err;
}

static struct ts_error *read_folded(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	const struct folded *folded = trace->state;
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct ts_error *err = NULL;
	for (struct ts_text line; !err && ts_lines_next(&lines, &line);)
		if (!is_comment(line = ts_text_trim(line)) && lines.number != folded->title_line)
			err = read_stack(folded, line, (struct ts_string_set *)&trace->names, sink);
	return ts_lines_finish(&lines, err);
}

static struct ts_error *open_folded(struct ts_trace *trace)
{
	static const struct ts_value one[] = { { "samples", "samples" }, { 0 } };
	static const struct ts_value two[] = { { "before", "samples" },
					       { "after", "samples" },
					       { 0 } };
	struct folded *folded = trace->state = calloc(1, sizeof(*folded));
	struct ts_error *err = folded ? find_layout(trace, folded) : &ts_enomem;
	if (err)
		return err;
	trace->values = folded->has_two_weights ? two : one;
	trace->main_value = folded->has_two_weights;
	if (folded->title_line)
		ts_warn(&trace->warnings,
			"line %" PRIu64 " is not a folded stack and was taken for a title",
			folded->title_line);
	if (folded->has_two_weights)
		ts_warn(&trace->warnings, "every line ends in two numbers; the second is its "
					  "weight, unless you give value=before");
	if (folded->decimals)
		ts_warn(&trace->warnings,
			"some weights are not whole, so all were multiplied by 1%0*d",
			(int)folded->decimals, 0);
	return read_folded(trace, NULL);
}

const struct ts_reader ts_folded_reader = {
	.kind = "folded",
	.title = "Folded stacks",
	.yields = TS_FORM_STACKS,
	.has_only_names = true,
	.detect = detect_folded,
	.open = open_folded,
	.read = read_folded,
};
