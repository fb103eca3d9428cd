#include "client/jobs/styles.h"

#include <inttypes.h>

#include "common/json_writer.h"

/* clang-format off */
const struct ts_flag ts_style_flags[] = {
	{ "output-style", 0, "LLVM|GNU|JSON", "GNU has no columns and no empty lines", TS_JOB,
	  .sets = "style" },
	{ "inlines", 'i', NULL, "print inlined frames (the default)", TS_JOB },
	{ "inlining", 0, "true|false", NULL, TS_JOB, .sets = "inlines", .implies = "true" },
	{ "no-inlines", 0, NULL, "print one frame an address", TS_JOB, "inlines", "false" },
	{ "demangle", 'C', "true|false", "demangle names (the default)", TS_JOB, .implies = "true" },
	{ "no-demangle", 0, NULL, "print linkage names", TS_JOB, "demangle", "false" },
	{ "functions", 'f', "linkage|short|none", "short names have no scope or parameters",
	  .sets = "names", .implies = "linkage" },
	{ "addresses", 'a', NULL, "print each address first", TS_JOB, .sets = "print-address" },
	{ "print-address", TS_JOB },
	{ "pretty-print", 'p', NULL, "print one line a frame, or indent JSON", TS_JOB, .sets = "pretty" },
	{ "basenames", 's', NULL, "print files without their folders", .sets = "paths",
	  .implies = "base" },
	{ "relativenames", 0, NULL, "print files without the build folder", .sets = "paths",
	  .implies = "relative" },
	{ "skip-line-zero", 0, NULL, "for line 0, print the nearest line before it", TS_JOB },
	{ "verbose", 0, NULL, "also print where each function starts", TS_JOB },
	{ 0 },
};
/* clang-format on */

struct ts_error *ts_style_settle(struct ts_arguments *arguments)
{
	static const struct {
		const char *setting, *choice, *option, *value;
	} meanings[] = {
		{ "names", "none", "functions", "false" },
		{ "names", "short", "short_names", "true" },
		{ "paths", "base", "basenames", "true" },
		{ "paths", "relative", "relative_names", "true" },
	};
	struct ts_error *err = ts_arguments_set(arguments, "format", "text", TS_FLAG_JOB);
	for (size_t i = 0; i < TS_ARRAY_SIZE(meanings) && !err; i++)
		if (ts_arguments_is(arguments, meanings[i].setting, meanings[i].choice))
			err = ts_arguments_set(arguments, meanings[i].option, meanings[i].value,
					       TS_FLAG_JOB);
	return err;
}

void ts_replies_deinit(struct ts_replies *replies)
{
	ts_buffer_deinit(&replies->text);
}

static bool is(const struct ts_replies *replies, const char *setting, const char *value)
{
	return ts_arguments_is(&replies->client->arguments, setting, value);
}

static bool names_an_address(const struct ts_question *question)
{
	return question->kind != TS_ASK_NOTHING && !question->symbol.size;
}

static void add_json_miss(struct ts_replies *replies, const struct ts_question *question,
			  const char *error)
{
	struct ts_buffer *out = &replies->text;
	struct ts_json json = { .out = out };
	ts_json_begin_object(&json, NULL);
	if (names_an_address(question))
		ts_json_hex(&json, "Address", question->address);
	if (error) {
		ts_json_begin_object(&json, "Error");
		ts_json_string(&json, "Message", error);
		ts_json_end_object(&json);
	} else if (question->kind == TS_ASK_DATA) {
		ts_json_key(&json, "Data");
		ts_buffer_string(out, "{\"Name\":\"\",\"Size\":\"0x0\",\"Start\":\"0x0\"}");
	} else if (question->kind == TS_ASK_FRAME || question->symbol.size) {
		ts_json_begin_array(&json, question->kind == TS_ASK_FRAME ? "Frame" : "Loc");
		ts_json_end_array(&json);
	}
	ts_json_text(&json, "ModuleName", question->module);
	if (question->symbol.size) {
		ts_json_text(&json, "SymName", question->symbol);
	} else if (!error && question->kind == TS_ASK_CODE && question->is_unreadable &&
		   !is(replies, "inlines", "false")) {
		ts_json_begin_array(&json, "Symbol");
		ts_json_end_array(&json);
	} else if (!error && (question->kind == TS_ASK_CODE || question->kind == TS_ASK_NOTHING)) {
		ts_json_key(&json, "Symbol");
		ts_buffer_string(out, "[{\"Column\":0,\"Discriminator\":0,\"FileName\":\"\","
				      "\"FunctionName\":\"\",\"Line\":0,\"StartAddress\":\"\","
				      "\"StartFileName\":\"\",\"StartLine\":0}]");
	}
	ts_json_end_object(&json);
	ts_buffer_char(out, '\n');
}

static void add_addr2line_miss(struct ts_replies *replies, const struct ts_question *question)
{
	bool is_pretty = is(replies, "pretty", "true");
	uint64_t address = names_an_address(question) ? question->address : 0;
	if (is(replies, "print-address", "true"))
		ts_buffer_format(&replies->text, "0x%0*" PRIx64 "%s", replies->is_narrow ? 8 : 16,
				 replies->is_narrow ? (uint32_t)address : address,
				 is_pretty ? ": " : "\n");
	if (!is(replies, "functions", "false"))
		ts_buffer_string(&replies->text, is_pretty ? "?? " : "??\n");
	ts_buffer_string(&replies->text, "??:0\n");
}

static void add_text_miss(struct ts_replies *replies, const struct ts_question *question)
{
	struct ts_buffer *out = &replies->text;
	bool is_pretty = is(replies, "pretty", "true"), is_gnu = is(replies, "style", "gnu");
	if (names_an_address(question) && is(replies, "print-address", "true")) {
		ts_buffer_hex(out, question->address);
		ts_buffer_string(out, is_pretty ? ": " : "\n");
	}
	if (question->kind == TS_ASK_DATA) {
		ts_buffer_string(out, "??\n0 0\n??:?\n");
	} else if (question->kind == TS_ASK_FRAME) {
		ts_buffer_string(out, "??\n");
	} else {
		if (!is(replies, "functions", "false"))
			ts_buffer_string(out, is_pretty ? "?? at " : "??\n");
		if (is(replies, "verbose", "true"))
			ts_buffer_string(out, "  Filename: ??\n  Line: 0\n  Column: 0\n");
		else
			ts_buffer_string(out, is_gnu ? "??:0\n" : "??:0:0\n");
	}
	if (!is_gnu)
		ts_buffer_char(out, '\n');
}

void ts_replies_add_miss(struct ts_replies *replies, const struct ts_question *question,
			 const char *error)
{
	if (is(replies, "style", "json"))
		add_json_miss(replies, question, error);
	else if (is(replies, "style", "addr2line"))
		add_addr2line_miss(replies, question);
	else
		add_text_miss(replies, question);
}

/* From one object a line to one array. */
static void join_lines(struct ts_text lines, struct ts_buffer *out)
{
	ts_buffer_char(out, '[');
	for (size_t i = 0; i + 1 < lines.size; i++)
		ts_buffer_append(out, lines.data[i] == '\n' ? "," : &lines.data[i], 1);
	ts_buffer_string(out, "]\n");
}

static struct ts_error *indent(const struct ts_replies *replies, struct ts_text lines,
			       struct ts_buffer *out)
{
	while (lines.size) {
		const char *end = memchr(lines.data, '\n', lines.size);
		size_t size = end ? (size_t)(end + 1 - lines.data) : lines.size;
		ts_cleanup_json json_t *value =
			ts_json_parse_reply((struct ts_text){ lines.data, size });
		if (!value)
			return ts_server_confused(replies->client->server);
		if (!ts_json_dump(value, JSON_INDENT(2), out))
			return &ts_enomem;
		ts_buffer_char(out, '\n');
		lines = ts_text_skip(lines, size);
	}
	return NULL;
}

struct ts_error *ts_replies_flush(struct ts_replies *replies)
{
	struct ts_error *err = ts_buffer_check(&replies->text);
	if (err || !replies->text.size)
		return err;
	if (!is(replies, "style", "json"))
		return ts_output_drain(&replies->client->output, &replies->text);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer list = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer indented = { 0 };
	struct ts_buffer *out = &replies->text;
	if (replies->is_list) {
		join_lines(ts_buffer_view(out), &list);
		out = &list;
	}
	if (is(replies, "pretty", "true") && !out->failed) {
		err = indent(replies, ts_buffer_view(out), &indented);
		out = &indented;
	}
	if (!err)
		err = ts_output_drain(&replies->client->output, out);
	replies->text.size = 0;
	return err;
}
