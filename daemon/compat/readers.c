/* How ftrace.py and symbolize.py read their input, where that is not the usual way. */
#include <ctype.h>

#include "daemon/trace/calltree.h"
#include "daemon/trace/cygprofile.h"

/* For a word that ftrace.py cannot read. No code is there. */
#define NO_ADDRESS UINT64_MAX

/* As C does, so that bare digits are decimal. */
static uint64_t read_as_c(struct ts_text word)
{
	char digits[32] = "", *end;
	if (word.size >= sizeof(digits) || !isdigit((unsigned char)word.data[0]))
		return NO_ADDRESS;
	memcpy(digits, word.data, word.size);
	uint64_t address = strtoull(digits, &end, 0);
	return *end ? NO_ADDRESS : address;
}

static bool read_address(struct ts_calltree_line *line)
{
	bool is_hex = ts_parse_hex(line->word, &line->address);
	if (!is_hex || !line->has_prefix)
		line->address = line->has_prefix ? NO_ADDRESS : read_as_c(line->word);
	return is_hex || line->has_brackets;
}

/* The script takes any two words for a call, and fails on one. */
static bool may_be_title(const struct ts_calltree_line *line)
{
	return line->type == TS_LINE_MALFORMED && line->module.size;
}

/* It has a level for every two blanks of any kind. */
static struct ts_error *open_as_ftrace_py(struct ts_trace *trace)
{
	static const struct ts_calltree_dialect dialect = { 1, 2, read_address, may_be_title };
	return ts_calltree_open(trace, &dialect);
}

const struct ts_reader ts_ftrace_py_reader = {
	.kind = "calltree",
	.variant = "ftrace.py",
	.yields = TS_FORM_STACKS | TS_FORM_CALLS,
	.open = open_as_ftrace_py,
	.read = ts_calltree_read,
};

/* symbolize.py knows one file, that of line 1, and not where its mapping ends. */
static const struct ts_mapping *find_in_first_file(const struct ts_mappings *mappings,
						   uint64_t address)
{
	const struct ts_mapping *mapping = ts_mappings_find(mappings, address);
	if (mapping)
		return mapping->path ? NULL : mapping;
	return address >= mappings->first.start ? &mappings->first : NULL;
}

static const struct ts_cygprofile_dialect one_file = {
	.find = find_in_first_file,
	.unmapped = "the address is not in the file of line 1",
	.title_line = 2,
};

/* That file is the module, with calls or without. */
static struct ts_error *add_first_file(struct ts_trace *trace, struct ts_text text)
{
	struct ts_maps_line line;
	if (!ts_maps_line_parse(text, &line) || !line.executable)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "this is not an executable mapping; begin the log with the "
				       "binary's r-xp line of /proc/PID/maps");
	uint32_t module;
	struct ts_error *err = ts_trace_add_module(
		trace, line.path.size ? line.path : TS_TEXT("[anonymous]"), &module);
	if (err)
		return err;
	trace->modules.data[module].locations = TS_LOCATION_FILE_OFFSET;
	trace->modules.data[module].placement =
		(struct ts_placement){ line.start, line.end, line.offset };
	return NULL;
}

static struct ts_error *open_as_symbolize_py(struct ts_trace *trace)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct ts_text first;
	struct ts_error *err = ts_lines_next(&lines, &first) ? add_first_file(trace, first) : NULL;
	err = ts_lines_finish(&lines, err);
	return err ? err : ts_cygprofile_open(trace, &one_file);
}

static struct ts_error *read_as_symbolize_py(const struct ts_trace *trace,
					     struct ts_event_sink *sink)
{
	return ts_cygprofile_read(trace, &one_file, sink);
}

const struct ts_reader ts_symbolize_py_reader = {
	.kind = "cygprofile",
	.variant = "symbolize.py",
	.yields = TS_FORM_STACKS | TS_FORM_CALLS,
	.open = open_as_symbolize_py,
	.read = read_as_symbolize_py,
};
