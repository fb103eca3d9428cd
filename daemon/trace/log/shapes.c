#include "daemon/trace/log/shapes/parsers.h"

static const struct ts_log_wording appended = { " in ", " ", "" }, in_place = { "", " ", "" },
				   as_gdb = { "", " () at ", "" }, as_valgrind = { "", " (", ")" },
				   as_boost = { " ", " at ", "" };

#define STEPPED TS_RULE_STEPPED
#define RETURNS TS_RULE_RETURNS
#define PC_THEN_RETURNS TS_RULE_PC_THEN_RETURNS
#define ONLY_RETURNS TS_RULE_ONLY_RETURNS
#define EITHER TS_RULE_RETURNS_OR_STEPPED
#define LINES TS_ENDS_AT_OTHER_LINE
#define NUMBERS TS_ENDS_AT_LOWER_NUMBER
#define MARKS TS_ENDS_AT_MARK
#define OF_SANITIZER (TS_SHAPE_RENUMBERS | TS_SHAPE_GUESSES)
#define ROW(style, parser, addresses, from, ...)                                                   \
	{ .name = (style),                                                                         \
	  .parse = (parser),                                                                       \
	  .rule = (addresses),                                                                     \
	  .origin = TS_FROM_##from,                                                                \
	  .order = __VA_ARGS__ }

// clang-format off
const struct ts_log_shape ts_log_shapes[TS_LOG_STYLE_COUNT] = {
	[TS_LOG_SANITIZER] =	ROW("sanitizer", ts_parse_sanitizer, STEPPED, LINK, NUMBERS, NULL,
				    OF_SANITIZER),
	[TS_LOG_LLVM] =		ROW("sanitizer", NULL, RETURNS, LINK, NUMBERS, NULL, OF_SANITIZER,
				    TS_LOG_SANITIZER),
	[TS_LOG_THREAD_SANITIZER] = ROW("sanitizer", NULL, STEPPED, LINK, NUMBERS, NULL,
					OF_SANITIZER, TS_LOG_SANITIZER),
	[TS_LOG_FINISHED] =	ROW("sanitizer", NULL, STEPPED, LINK, NUMBERS, NULL, OF_SANITIZER,
				    TS_LOG_SANITIZER),
	[TS_LOG_SUMMARY] =	ROW("", NULL, STEPPED, LINK, TS_IN_NO_STACK, NULL, TS_SHAPE_GUESSES),
	[TS_LOG_ANDROID] =	ROW("android", NULL, STEPPED, LINK, NUMBERS, &appended,
				    TS_SHAPE_GUESSES),

	/* An element says itself whether it is a return address. */
	[TS_LOG_MARKUP] =	ROW("markup", NULL, STEPPED, LINK, NUMBERS),
	[TS_LOG_PC] =		ROW("", NULL, STEPPED, LINK, TS_IN_NO_STACK),
	[TS_LOG_DATA] =		ROW("", ts_parse_global, STEPPED, LINK, TS_IN_NO_STACK),
	[TS_LOG_SYMBOL] =	ROW("", NULL, STEPPED, LINK, TS_IN_NO_STACK),

	[TS_LOG_GLIBC] =	ROW("glibc", ts_parse_glibc, RETURNS, LINK, LINES, &appended,
				    TS_SHAPE_REPEATS_PC),
	[TS_LOG_STATIC_GLIBC] =	ROW("glibc", ts_parse_static_glibc, RETURNS, PROCESS, LINES,
				    &appended, TS_SHAPE_REPEATS_PC, TS_LOG_GLIBC),
	[TS_LOG_CEPH] =		ROW("glibc", ts_parse_ceph, RETURNS, PROCESS, LINES, &appended, 0,
				    TS_LOG_GLIBC),

	[TS_LOG_GDB] =		ROW("gdb", ts_parse_gdb, PC_THEN_RETURNS, PROCESS, NUMBERS, &as_gdb),
	[TS_LOG_SYSTEMD] =	ROW("systemd", ts_parse_systemd, PC_THEN_RETURNS, IMAGE, NUMBERS,
				    &in_place),
	[TS_LOG_EU_STACK] =	ROW("eu-stack", ts_parse_eu_stack, PC_THEN_RETURNS, PROCESS, NUMBERS,
				    &appended),
	[TS_LOG_GFORTRAN] =	ROW("gfortran", ts_parse_gfortran, EITHER, PROCESS, NUMBERS,
				    &appended),
	[TS_LOG_VALGRIND] =	ROW("valgrind", ts_parse_valgrind, STEPPED, PROCESS, MARKS,
				    &as_valgrind),

	[TS_LOG_JVM] =		ROW("jvm", ts_parse_jvm, PC_THEN_RETURNS, IMAGE, MARKS, &appended,
				    TS_SHAPE_REPEATS_PC),
	[TS_LOG_GLOG] =		ROW("glog", ts_parse_glog, RETURNS, PROCESS, LINES, &in_place,
				    TS_SHAPE_REPEATS_PC),
	[TS_LOG_ABSEIL] =	ROW("abseil", NULL, ONLY_RETURNS, PROCESS, LINES, &in_place),
	[TS_LOG_ENVOY] =	ROW("envoy", ts_parse_envoy, ONLY_RETURNS, PROCESS, NUMBERS,
				    &appended),
	[TS_LOG_BOOST] =	ROW("boost", ts_parse_boost, RETURNS, PROCESS, NUMBERS, &as_boost),
	[TS_LOG_CLICKHOUSE] =	ROW("clickhouse", ts_parse_clickhouse, RETURNS, PROCESS, NUMBERS,
				    &in_place),
	[TS_LOG_MONGODB] =	ROW("mongodb", ts_parse_mongodb, RETURNS, IMAGE, LINES, NULL,
				    TS_SHAPE_SHARES_LINE),
	[TS_LOG_SEASTAR] =	ROW("addresses", ts_parse_seastar, EITHER, PROCESS, LINES, &appended,
				    TS_SHAPE_SHARES_LINE | TS_SHAPE_STEPS_PC),

	[TS_LOG_KERNEL] =	ROW("kernel", ts_parse_kernel, RETURNS, SYMBOL, LINES, &appended,
				    TS_SHAPE_SHARES_LINE | TS_SHAPE_PATCHED),
	[TS_LOG_DMESG] =	ROW("dmesg", ts_parse_dmesg, STEPPED, MAPPING, MARKS, &appended),
	[TS_LOG_ESP_IDF] =	ROW("esp-idf", ts_parse_esp_idf, STEPPED, PROCESS, LINES, &appended,
				    TS_SHAPE_SHARES_LINE),
	[TS_LOG_ZEPHYR] =	ROW("zephyr", ts_parse_zephyr, RETURNS, PROCESS, NUMBERS, &appended),

	[TS_LOG_PATTERN] =	ROW("pattern", NULL, EITHER, PROCESS, LINES, &appended),
};
// clang-format on

void ts_log_set_shape(struct ts_log_frame *frame, enum ts_log_style style)
{
	frame->style = style;
	frame->rule = ts_log_shapes[style].rule;
	frame->origin = ts_log_shapes[style].origin;
}

static bool parse_as(enum ts_log_style style, ts_log_parser *parse,
		     const struct ts_log_state *state, struct ts_text line,
		     struct ts_log_frame *frame)
{
	*frame = (struct ts_log_frame){ 0 };
	ts_log_set_shape(frame, style);
	return parse(state, line, frame);
}

bool ts_log_parse_frame(const struct ts_log_state *state, struct ts_text line,
			struct ts_log_frame *ret)
{
	if (ts_log_is_summary(line))
		return parse_as(TS_LOG_SUMMARY, ts_parse_summary, state, line, ret);
	/* What follows a frame on its line is of the same shape, or else glibc's. */
	enum ts_log_style last = state->in_line;
	if (last && ts_log_style_has(last, TS_SHAPE_SHARES_LINE))
		return parse_as(last, ts_log_shapes[last].parse, state, line, ret);
	for (enum ts_log_style style = 0; style < TS_LOG_STYLE_COUNT; style++)
		if (ts_log_shapes[style].parse &&
		    parse_as(style, ts_log_shapes[style].parse, state, line, ret))
			return true;
	return false;
}

struct ts_frame ts_log_own_frame(const struct ts_log_frame *frame)
{
	struct ts_frame own = { .file = frame->place };
	/* The byte before a return address that counts 0 from its symbol is in another function. */
	if (frame->is_finished || !frame->symbol.size || frame->address ||
	    !frame->is_return_address)
		own.function = (struct ts_name){ frame->function, frame->function };
	for (int i = 0; i < 2; i++) {
		struct ts_text file = own.file;
		uint64_t number;
		if (!ts_parse_decimal(ts_cut_all(&file, isdigit), &number) || number > UINT32_MAX ||
		    !ts_text_cut_suffix(&file, TS_TEXT(":")))
			break;
		own.file = file;
		own.column = own.line;
		own.line = number;
	}
	return own;
}
