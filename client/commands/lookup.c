#include "client/jobs/lookup.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/command.h"
#include "client/console.h"
#include "client/files/companion_paths.h"
#include "client/jobs/styles.h"
#include "client/line_reader.h"
#include "common/symbol_offset.h"

enum {
	TEXT_BATCH_ADDRESSES = 128 << 10,
	/* JSON is one document, hence one request, and this is the daemon's limit for that. */
	MAX_JSON_ADDRESSES = 4000000,
	MAX_REPORTED_LINES = 20,
};

struct hex {
	char text[sizeof("0xffffffffffffffff")];
};

struct address_filter {
	struct ts_client *client;
	struct ts_lookup lookup;
	bool is_json;
	struct hex load_bias, mapping_start, mapping_offset; /* Settings point at these. */
	struct ts_replies replies;
	struct ts_buffer batch;
	size_t batch_count;
	uint64_t bad_lines;
};

/* clang-format off */
static const struct ts_flag flags[] = {
	{ "exe", 'e', "FILE", .help = "the binary; also --obj" },
	{ "obj", 0, "FILE", .sets = "exe" },
	{ "build-id", 0, "ID", .help = "a stored binary, by build-id or digest" },
	{ "format", 0, "text|json", "json prints one document at the end of the input", TS_JOB },
	{ "data", 0, NULL, "name variables, as llvm-symbolizer's DATA does", TS_JOB, "kind", "data" },
	{ "locals", 0, NULL, "list local variables, as its FRAME does", TS_JOB, "kind", "frame" },
	{ "load-bias", 0, "HEX", .help = "addresses are run-time ones, moved by HEX" },
	{ "adjust-vma", 0, "N", .help = "the same, in decimal unless it has 0x" },
	{ "mapping", 0, "START:OFFSET", .help = "they lie in this line of /proc/PID/maps" },
	{ "address-kind", 0, "virtual|file_offset", "they are link-time addresses or file offsets",
	  TS_JOB },
	{ "adjust", 0, "none|all|all_but_first", "which of them are return addresses", TS_JOB },
	{ 0 },
};
/* clang-format on */

static void filter_deinit(struct address_filter *filter)
{
	ts_lookup_deinit(&filter->lookup);
	ts_replies_deinit(&filter->replies);
	ts_buffer_deinit(&filter->batch);
}

static struct ts_error *set_option(struct address_filter *filter, const char *name,
				   const char *value)
{
	return ts_arguments_set(&filter->client->arguments, name, value, TS_FLAG_JOB);
}

static struct ts_error *set_number(struct address_filter *filter, const char *name, uint64_t value,
				   struct hex *storage)
{
	snprintf(storage->text, sizeof(storage->text), "0x%" PRIx64, value);
	return set_option(filter, name, storage->text);
}

static struct ts_error *read_mapping(struct address_filter *filter, const char *mapping)
{
	size_t split = strcspn(mapping, ":,");
	uint64_t start, offset;
	if (!mapping[split] || !ts_parse_hex((struct ts_text){ mapping, split }, &start) ||
	    !ts_parse_hex(ts_text_of(mapping + split + 1), &offset))
		return ts_bad_flag_value("mapping", "START:OFFSET in hex", mapping);
	struct ts_error *err = set_number(filter, "mapping_start", start, &filter->mapping_start);
	return err ? err : set_number(filter, "mapping_offset", offset, &filter->mapping_offset);
}

static struct ts_error *read_placement(struct address_filter *filter)
{
	const struct ts_arguments *arguments = &filter->client->arguments;
	const char *bias = ts_arguments_get(arguments, "load-bias", NULL);
	const char *vma = ts_arguments_get(arguments, "adjust-vma", NULL);
	const char *mapping = ts_arguments_get(arguments, "mapping", NULL);
	uint64_t value;
	if (!!bias + !!vma + !!mapping > 1)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "give only one of --load-bias, --adjust-vma and --mapping");
	if (mapping)
		return read_mapping(filter, mapping);
	if (bias && !ts_parse_hex(ts_text_of(bias), &value))
		return ts_bad_flag_value("load-bias", "a hex number", bias);
	if (vma && !(strncasecmp(vma, "0x", 2) == 0 ? ts_parse_hex(ts_text_of(vma), &value)
						    : ts_parse_decimal(ts_text_of(vma), &value)))
		return ts_bad_flag_value("adjust-vma", "a decimal number, or hex with 0x", vma);
	return bias || vma ? set_number(filter, "load_bias", value, &filter->load_bias) : NULL;
}

static struct ts_error *refuse_text_flags(const struct ts_arguments *arguments)
{
	static const char *const settings[] = { "style", "print-address", "pretty",
						"paths", "verbose",	  "kind" };
	bool is_shaped = strcmp(ts_arguments_get(arguments, "names", "linkage"), "linkage") != 0;
	for (size_t i = 0; i < TS_ARRAY_SIZE(settings); i++)
		is_shaped |= ts_arguments_get(arguments, settings[i], NULL) != NULL;
	return is_shaped ? ts_error_format(
				   TS_ERROR_BAD_OPTION,
				   "-a, -p, -s, --data, --locals, --functions, "
				   "--output-style, --relativenames and --verbose shape text; "
				   "leave them out with --format json")
			 : NULL;
}

static struct ts_error *read_settings(struct address_filter *filter)
{
	struct ts_error *err;
	struct ts_arguments *arguments = &filter->client->arguments;
	filter->is_json = ts_arguments_is(arguments, "format", "json");
	if ((err = filter->is_json ? refuse_text_flags(arguments) : ts_style_settle(arguments)))
		return err;
	return read_placement(filter);
}

static struct ts_error *choose_binary(struct address_filter *filter)
{
	const char *path = ts_arguments_get(&filter->client->arguments, "exe", NULL);
	const char *id = ts_arguments_get(&filter->client->arguments, "build-id", NULL);
	if (!path == !id)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "name the binary with either -e FILE or --build-id ID");
	return path ? ts_lookup_init_file(&filter->lookup, filter->client, path)
		    : ts_lookup_init_id(&filter->lookup, filter->client, id);
}

static const char *module_name(const struct address_filter *filter)
{
	return filter->lookup.path ? filter->lookup.path : filter->lookup.id.text;
}

/* Only the JSON style is laid out here. All else is streamed as it comes. */
static struct ts_error *send_batch(struct address_filter *filter)
{
	struct ts_text addresses = ts_buffer_view(&filter->batch);
	if (!ts_arguments_is(&filter->client->arguments, "style", "json"))
		return ts_lookup_run(&filter->lookup, addresses);
	struct ts_lookup_extras extras = { .module_name = module_name(filter) };
	struct ts_error *err =
		ts_lookup_fetch(&filter->lookup, addresses, &extras, &filter->replies.text);
	return err ? err : ts_replies_flush(&filter->replies);
}

static struct ts_error *answer_batch(struct address_filter *filter)
{
	struct ts_error *err;
	if (!filter->batch_count && !filter->is_json)
		return NULL;
	if ((err = ts_buffer_check(&filter->batch)) || (err = send_batch(filter)))
		return err;
	filter->batch.size = filter->batch_count = 0;
	/* The first address of the input was in this batch. */
	return ts_arguments_is(&filter->client->arguments, "adjust", "all_but_first")
		       ? set_option(filter, "adjust", "all")
		       : NULL;
}

/* False if @p word is no address. */
static bool add_address(struct address_filter *filter, struct ts_text word)
{
	uint64_t address;
	struct ts_symbol_offset named;
	bool is_number = ts_parse_hex(word, &address);
	if (!is_number && !ts_parse_symbol_offset(word, &named))
		return false;
	/* In brackets, no name can pass for a number or for JSON. */
	if (!is_number)
		ts_buffer_format(&filter->batch, "<%.*s+%" PRIu64 "/%" PRIu64 ">",
				 TS_TEXT_ARGS(named.name), named.offset, named.size);
	else if (word.size < sizeof(struct hex))
		ts_buffer_text(&filter->batch, word);
	else
		ts_buffer_hex(&filter->batch, address); /* Without its many leading zeros. */
	ts_buffer_char(&filter->batch, '\n');
	filter->batch_count++;
	return true;
}

/* In text, the line gets the reply of a miss, so that a driver stays in step. */
static struct ts_error *answer_bad_line(struct address_filter *filter,
					const struct ts_line_reader *reader, struct ts_text line)
{
	ts_cleanup_error struct ts_error *complaint = ts_error_prefix(
		ts_error_at_line(
			TS_ERROR_BAD_REQUEST, reader->line_number,
			"'%.*s' is not an address; give one hex number or SYMBOL+OFFSET a line",
			TS_TEXT_EXCERPT(line)),
		"%s", reader->name);
	if (filter->is_json)
		return ts_steal(complaint);
	if (++filter->bad_lines <= MAX_REPORTED_LINES)
		ts_say("%s", complaint->message);
	struct ts_error *err = answer_batch(filter);
	if (err)
		return err;
	struct ts_question question = { TS_ASK_NOTHING, .module = ts_text_of(module_name(filter)) };
	ts_replies_add_miss(&filter->replies, &question, NULL);
	return ts_replies_flush(&filter->replies);
}

static struct ts_error *take_lines(struct address_filter *filter, struct ts_line_reader *reader)
{
	struct ts_error *err = NULL;
	for (struct ts_text line; !err && ts_line_reader_next(reader, &line);) {
		bool is_whole = line.size < TS_LINE_READER_BYTES;
		line = ts_text_trim(line);
		if (!is_whole || (line.size && !add_address(filter, line)))
			err = answer_bad_line(filter, reader, line);
		else if (!filter->is_json && filter->batch_count == TEXT_BATCH_ADDRESSES)
			err = answer_batch(filter);
		else if (filter->batch_count > MAX_JSON_ADDRESSES)
			err = ts_error_format(TS_ERROR_TOO_LARGE,
					      "--format json takes at most %d addresses; split the "
					      "input or use text",
					      MAX_JSON_ADDRESSES);
	}
	return err;
}

static struct ts_error *filter_stdin(struct address_filter *filter)
{
	struct ts_error *err;
	ts_cleanup(ts_line_reader_deinit) struct ts_line_reader reader = {
		.fd = STDIN_FILENO, .name = "standard input"
	};
	while (!reader.at_end) {
		/* A driver waits for its answers before it writes more. */
		if (!filter->is_json && filter->batch_count && !ts_line_reader_is_ready(&reader) &&
		    (err = answer_batch(filter)))
			return err;
		if ((err = ts_line_reader_fill(&reader)) || (err = take_lines(filter, &reader)))
			return err;
	}
	if (filter->bad_lines > MAX_REPORTED_LINES)
		ts_say("%" PRIu64 " more lines were not addresses",
		       filter->bad_lines - MAX_REPORTED_LINES);
	return NULL;
}

static struct ts_error *run(struct ts_client *client)
{
	struct ts_error *err;
	ts_cleanup(filter_deinit) struct address_filter filter = { .client = client,
								   .replies.client = client };
	char **words = client->arguments.operands;
	size_t count = client->arguments.operand_count;
	bool from_stdin = !count || (count == 1 && strcmp(words[0], "-") == 0);
	filter.replies.is_list = !from_stdin;
	for (size_t i = 0; !from_stdin && i < count; i++)
		if (!add_address(&filter, ts_text_trim(ts_text_of(words[i]))))
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "'%s' is not an address; give a hex number such as "
					       "0x1139 or main+0x19, and the binary with -e FILE",
					       words[i]);
	if ((err = read_settings(&filter)) || (err = choose_binary(&filter)) ||
	    (from_stdin && (err = filter_stdin(&filter))))
		return err;
	return answer_batch(&filter);
}

const struct ts_command ts_lookup_command = {
	.name = "lookup",
	.usage = "(-e FILE | --build-id ID) [ADDRESS...]",
	.summary = "print the function, file and line of addresses",
	.description =
		"Prints the frames of each address, innermost first, as llvm-symbolizer does.\n"
		"Addresses are hex, with or without 0x, or count from a symbol, as in main+0x19.\n"
		"If none is given, they are read from stdin, one a line, and each is answered as\n"
		"it comes.\n",
	.examples = "  tracesymc lookup -e ./app 0x1139 main+0x19\n"
		    "  tracesymc lookup -e ./app -pa --load-bias 0x55d0c0a00000 < addresses.txt\n"
		    "  tracesymc lookup --build-id fb66c2a1d0e3b4f5 --format json 1139\n",
	.flags = { flags, ts_style_flags, ts_companion_flags, ts_client_flags },
	.operand = "ADDRESS",
	.max_operands = SIZE_MAX,
	.run = run,
};
