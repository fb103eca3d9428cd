#include "client/symbolizer/command_line.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/files/companion_paths.h"
#include "client/path.h"
#include "common/decoder.h"
#include "common/file.h"
#include "common/scan.h"

enum {
	MAX_OPTION_FILE_BYTES = 64 << 20
};

/* clang-format off */
static const struct ts_flag llvm_flags[] = {
	{ "exe", 'e', "FILE", .help = "the binary, if requests name none; also --obj" },
	{ "obj", 0, "FILE", .sets = "exe" },
	{ "build-id", 0, "HEX", .help = "the same, for a binary that the daemon has" },
	{ "adjust-vma", 0, "N", .help = "the binary is moved up by N" },
	{ "fallback-debug-path", 0, "DIR", NULL, TS_FLAG_REPEATS, .sets = "debug-file-directory" },
	{ "filter-markup", .help = "give names to the frames of a log on stdin" },
	{ "print-source-context-lines", 0, "N", "print N lines of source with each frame",
	  .sets = "source-lines" },
	{ "untag-addresses", 0, NULL, "find a variable without HWASan's tag (the default)", TS_JOB,
	  "untag", "true" },
	{ "no-untag-addresses", 0, NULL, "find it only with the tag that its symbol has", TS_JOB,
	  "untag", "false" },
	/* These mean nothing for ELF, or are the daemon's business. */
	{ "cache-size", .value = "N" },
	{ "color", .value = "always|auto|never", .implies = "always" },
	{ "debuginfod", .help = NULL },
	{ "no-debuginfod", .help = NULL },
	{ "default-arch", .value = "ARCH" },
	{ "dia", .help = NULL },
	{ "disable-gsym", .help = NULL },
	{ "dsym-hint", .value = "DIR" },
	{ "gsym-file-directory", .value = "DIR" },
	{ "pdb", .value = "FILE" },
	{ "relative-address", .help = NULL },
	{ 0 },
};

static const struct ts_flag gnu_flags[] = {
	{ "exe", 'e', "FILE", .help = "the binary (default: a.out)" },
	{ "addresses", 'a', NULL, "print each address first", TS_JOB, .sets = "print-address" },
	{ "functions", 'f', NULL, "print function names", TS_JOB },
	{ "inlines", 'i', NULL, "print inlined frames", TS_JOB },
	{ "demangle", 'C', "STYLE", "demangle names", .sets = "mangling", .implies = "auto" },
	{ "pretty-print", 'p', NULL, "print one line a frame", TS_JOB, .sets = "pretty" },
	{ "basenames", 's', NULL, "print files without their folders", TS_JOB },
	{ "section", 'j', "NAME", "addresses are offsets into this section", TS_JOB },
	{ "target", 'b', .value = "FORMAT" },
	{ "recurse-limit", .letter = 'R' },
	{ "recursion-limit", .help = NULL },
	{ "no-recurse-limit", .letter = 'r' },
	{ "no-recursion-limit", .help = NULL },
	{ "help", .letter = 'H' },
	{ "version", .letter = 'V' },
	{ 0 },
};

static const struct ts_flag common_flags[] = {
	{ "server", 0, "ADDRESS", .help = "http://..., https://..., unix:PATH or private" },
	{ "help", 'h', .help = "show this help" },
	{ "version", 'v', .help = "show the version" },
	{ 0 },
};
/* clang-format on */

static const ts_flag_tables llvm_tables = { llvm_flags, ts_style_flags, ts_companion_flags,
					    common_flags };
static const ts_flag_tables gnu_tables = { gnu_flags, ts_companion_flags, common_flags };

static const struct ts_flag *const *tables_of(const struct ts_command_line *line)
{
	return line->original == TS_GNU_ADDR2LINE ? gnu_tables : llvm_tables;
}

void ts_command_line_deinit(struct ts_command_line *line)
{
	ts_vector_for_each (word, &line->words)
		free(*word);
	ts_word_vector_deinit(&line->words);
}

static bool names_llvm_flag(struct ts_text name)
{
	for (size_t i = 0; llvm_tables[i]; i++)
		for (const struct ts_flag *flag = llvm_tables[i]; flag->name; flag++)
			if (ts_text_equal(name, ts_text_of(flag->name)))
				return true;
	return false;
}

static struct ts_error *append(struct ts_command_line *line, const char *lead, struct ts_text text)
{
	if (!ts_word_vector_reserve(&line->words, 1))
		return &ts_enomem;
	char *word = ts_path_format("%s%.*s", lead, TS_TEXT_ARGS(text));
	line->words.data[line->words.size++] = word;
	return word ? NULL : &ts_enomem;
}

/* LLVM also spells flags as `-demangle=false`, and as `-e=FILE` or `-f=none`, even after the
 * letters of other flags. */
static struct ts_error *add_word(struct ts_command_line *line, struct ts_text word)
{
	struct ts_text rest = word;
	if (line->original == TS_GNU_ADDR2LINE || !ts_scan(&rest, TS_TEXT("-")))
		return append(line, "", word);
	struct ts_text value = rest;
	if (names_llvm_flag(ts_scan_field(&value, '=')))
		return append(line, "-", word);
	size_t count = 0;
	while (count + 1 < rest.size && strchr("aCfips", rest.data[count]) &&
	       rest.data[count + 1] != '=')
		count++;
	value = ts_text_skip(rest, count);
	const char *lead = ts_scan(&value, TS_TEXT("e="))   ? "--exe="
			   : ts_scan(&value, TS_TEXT("f=")) ? "--functions="
							    : NULL;
	if (!lead)
		return append(line, "", word);
	struct ts_error *err =
		count ? append(line, "-", (struct ts_text){ rest.data, count }) : NULL;
	return err ? err : append(line, lead, value);
}

/* Split at blanks, except in quotes and after a backslash. */
static struct ts_error *add_words(struct ts_command_line *line, struct ts_text text)
{
	struct ts_error *err = NULL;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer word = { 0 };
	char quote = 0;
	for (size_t i = 0; i <= text.size && !err; i++) {
		if (i == text.size || (!quote && ts_is_blank(text.data[i]))) {
			if (!(err = ts_buffer_check(&word)) && word.size)
				err = add_word(line, ts_buffer_view(&word));
			word.size = 0;
		} else if (text.data[i] == '\\' && i + 1 < text.size) {
			ts_buffer_char(&word, text.data[++i]);
		} else if (quote && text.data[i] == quote) {
			quote = 0;
		} else if (!quote && (text.data[i] == '"' || text.data[i] == '\'')) {
			quote = text.data[i];
		} else {
			ts_buffer_char(&word, text.data[i]);
		}
	}
	return err;
}

/* `@FILE` stands for the words in that file, if it exists. */
static struct ts_error *add_argument(struct ts_command_line *line, const char *argument)
{
	if (argument[0] != '@' || access(argument + 1, F_OK) < 0)
		return add_word(line, ts_text_of(argument));
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	struct ts_error *err = ts_local_file_open_input(argument + 1, &file);
	if (err)
		return err;
	if (file.status.st_size > MAX_OPTION_FILE_BYTES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "%s is larger than 64 MiB; give the addresses on stdin",
				       file.name);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	if (!ts_buffer_reserve(&text, file.status.st_size))
		return &ts_enomem;
	if ((err = ts_read_at(file.fd, text.data, file.status.st_size, 0, file.name, &text.size)) ||
	    (err = ts_error_prefix(ts_decode_file(&text), "%s", file.name)))
		return err;
	return add_words(line, ts_buffer_view(&text));
}

static struct ts_error *set_defaults(enum ts_original original, struct ts_arguments *arguments)
{
	bool is_gnu = original == TS_GNU_ADDR2LINE;
	struct ts_error *err;
	if (original == TS_LLVM_SYMBOLIZER)
		return NULL;
	if ((err = ts_arguments_set(arguments, "style", is_gnu ? "addr2line" : "gnu",
				    TS_FLAG_JOB)) ||
	    (err = ts_arguments_set(arguments, "inlines", "false", TS_FLAG_JOB)) ||
	    (err = ts_arguments_set(arguments, "demangle", "false", TS_FLAG_JOB)))
		return err;
	if (!is_gnu) {
		err = ts_arguments_set(arguments, "untag", "false", TS_FLAG_JOB);
		return err ? err : ts_arguments_set(arguments, "names", "none", 0);
	}
	arguments->allows_abbreviations = true;
	err = ts_arguments_set(arguments, "exe", "a.out", 0);
	return err ? err : ts_arguments_set(arguments, "functions", "false", TS_FLAG_JOB);
}

/* Markup has one layout, so the flags for styles do not reach the daemon. */
static struct ts_error *settle_for_a_log(struct ts_arguments *arguments)
{
	ts_vector_for_each (setting, &arguments->settings)
		if (strcmp(setting->name, "demangle") != 0)
			setting->traits &= ~TS_FLAG_JOB;
	struct ts_error *err = ts_arguments_set(arguments, "kind", "crashlog", TS_FLAG_JOB);
	return err ? err : ts_arguments_set(arguments, "format", "text", TS_FLAG_JOB);
}

static struct ts_error *settle(struct ts_command_line *line, struct ts_arguments *arguments)
{
	struct ts_error *err;
	const char *id = ts_arguments_get(arguments, "build-id", NULL);
	const char *vma = ts_arguments_get(arguments, "adjust-vma", "0");
	const char *lines = ts_arguments_get(arguments, "source-lines", "0");
	uint64_t bias, count;
	if (ts_arguments_get(arguments, "filter-markup", NULL))
		return settle_for_a_log(arguments);
	if (!ts_parse_decimal(ts_text_of(lines), &count))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--print-source-context-lines takes a number, not '%s'",
				       lines);
	if (id && (!ts_is_build_id(ts_text_of(id)) || *ts_arguments_get(arguments, "exe", "")))
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"--build-id takes bytes in hex, and stands instead of --obj");
	if (!ts_parse_c_number(ts_text_of(vma), &bias))
		return ts_error_format(TS_ERROR_BAD_OPTION, "--adjust-vma takes a number, not '%s'",
				       vma);
	snprintf(line->load_bias, sizeof(line->load_bias), "0x%" PRIx64, bias);
	if (bias && (err = ts_arguments_set(arguments, "load_bias", line->load_bias, TS_FLAG_JOB)))
		return err;
	if (strcmp(ts_arguments_get(arguments, "mangling", "none"), "none") != 0 &&
	    (err = ts_arguments_set(arguments, "demangle", "true", TS_FLAG_JOB)))
		return err;
	return ts_style_settle(arguments);
}

struct ts_error *ts_command_line_read(struct ts_command_line *line, char **argv,
				      struct ts_arguments *arguments)
{
	const char *name = *argv ? ts_path_base(*argv++) : "";
	line->original = strstr(name, "llvm-addr2line") ? TS_LLVM_ADDR2LINE
			 : strstr(name, "addr2line")	? TS_GNU_ADDR2LINE
							: TS_LLVM_SYMBOLIZER;
	struct ts_error *err = add_word(line, TS_TEXT(""));
	const char *variable = line->original == TS_LLVM_SYMBOLIZER ? "LLVM_SYMBOLIZER_OPTS"
								    : "LLVM_ADDR2LINE_OPTS";
	if (!err && line->original != TS_GNU_ADDR2LINE)
		err = add_words(line, ts_text_of(getenv(variable)));
	for (; *argv && !err; argv++)
		err = add_argument(line, *argv);
	if (err || (err = set_defaults(line->original, arguments)) ||
	    (err = ts_arguments_parse(arguments, (int)line->words.size, line->words.data,
				      tables_of(line))))
		return err;
	return settle(line, arguments);
}

void ts_command_line_help(const struct ts_command_line *line, struct ts_buffer *out)
{
	static const char *const names[] = { "llvm-symbolizer", "llvm-addr2line", "addr2line" };
	ts_buffer_format(
		out,
		"usage: %s [OPTION]... [ADDRESS]...\n\n"
		"tracesym's drop-in: it asks a daemon, which parses each binary only once.\n"
		"Without an ADDRESS it reads requests from stdin, one a line.\n\nOptions:\n",
		names[line->original]);
	ts_flags_append_help(tables_of(line), out);
}
