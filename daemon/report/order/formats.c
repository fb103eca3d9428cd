#include "daemon/report/order/formats.h"

#include "common/scan.h"

struct order_writer {
	enum ts_order_format format;
	const struct ts_functions *functions;
	struct ts_buffer *out;
	struct ts_warnings *warnings;
	struct ts_buffer entry;
	struct ts_string_set written;
	bool out_of_memory;
};

static void writer_deinit(struct order_writer *writer)
{
	ts_buffer_deinit(&writer->entry);
	ts_string_set_deinit(&writer->written);
}

static bool is_new(struct order_writer *writer, struct ts_text entry)
{
	size_t count = ts_string_set_size(&writer->written);
	uint32_t number = ts_string_set_add(&writer->written, entry);
	writer->out_of_memory |= number == TS_NOT_FOUND;
	return number == count;
}

/* lld trims each line, takes `#` for a comment, and has no way to quote. */
static void write_symbol(struct order_writer *writer, struct ts_text name)
{
	if (name.data[0] == '#' || ts_text_trim(name).size != name.size) {
		ts_warn(writer->warnings,
			"'%.*s' is left out, since a list of symbols cannot hold that name; "
			"the format ld-script can",
			TS_TEXT_EXCERPT(name));
	} else if (is_new(writer, name)) {
		ts_buffer_text(writer->out, name);
		ts_buffer_char(writer->out, '\n');
	}
}

static bool needs_quotes(struct ts_text pattern)
{
	for (size_t i = 0; i < pattern.size; i++) {
		char c = pattern.data[i];
		if (!(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z') && !(c >= '0' && c <= '9') &&
		    c != '_' && c != '.')
			return true;
	}
	return false;
}

/* The linkers read a section's name as a glob, in quotes too. They agree on no escape for a quote
 * or a backslash, so any character may stand in the place of those. */
static void append_as_glob(struct ts_buffer *out, struct ts_text name)
{
	for (size_t i = 0; i < name.size; i++) {
		char c = name.data[i];
		if (c == '*' || c == '?' || c == '[')
			ts_buffer_format(out, "[%c]", c);
		else if (c == '"' || c == '\\')
			ts_buffer_char(out, '?');
		else
			ts_buffer_char(out, c);
	}
}

static void write_section(struct order_writer *writer, const char *prefix, struct ts_text name)
{
	writer->entry.size = 0;
	ts_buffer_string(&writer->entry, prefix);
	append_as_glob(&writer->entry, name);
	struct ts_text pattern = ts_buffer_view(&writer->entry);
	if (!is_new(writer, pattern))
		return;
	if (writer->format == TS_ORDER_SECTIONS)
		ts_buffer_format(writer->out, "%.*s\n", TS_TEXT_ARGS(pattern));
	else if (needs_quotes(pattern))
		ts_buffer_format(writer->out, "    *(\"%.*s\")\n", TS_TEXT_ARGS(pattern));
	else
		ts_buffer_format(writer->out, "    *(%.*s)\n", TS_TEXT_ARGS(pattern));
}

static bool has_cold_part(const struct ts_functions *functions, const struct ts_function_name *name)
{
	struct ts_function_key key = { .stem = name->key.stem, .is_cold = true };
	return !name->key.is_cold &&
	       !ts_name_range_is_empty(ts_functions_with_stem(functions, &key));
}

/* The start-up files have no section for each function, and every run executes them. */
static void write_start_files(struct order_writer *writer, struct ts_text name)
{
	if (ts_text_equal(name, TS_TEXT("_start")) && is_new(writer, name))
		ts_buffer_string(writer->out, "    *crt1.o(.text .text.*)\n");
	else if (ts_text_equal(name, TS_TEXT("frame_dummy")) && is_new(writer, name))
		ts_buffer_string(writer->out,
				 "    *crtbegin*.o(.text .text.*)\n    KEEP(*(.fini))\n");
}

/* A linked binary does not say which prefix the compiler chose, so each is listed. */
static void write_sections(struct order_writer *writer, const struct ts_function_name *name)
{
	static const char *const prefixes[] = { ".text.", ".text.hot.", ".text.startup.",
						".text.exit." };
	struct ts_text linkage = name->name.linkage, parent = linkage;
	if (ts_text_cut_suffix(&parent, TS_TEXT(".cold"))) {
		write_section(writer, ".text.unlikely.", parent);
		write_section(writer, ".text.split.", parent);
		return;
	}
	for (size_t i = 0; i < TS_ARRAY_SIZE(prefixes); i++)
		write_section(writer, prefixes[i], linkage);
	/* If the function has a cold part, that is what lies in this section. */
	if (!has_cold_part(writer->functions, name))
		write_section(writer, ".text.unlikely.", linkage);
	/* Clang gives initializers no sections of their own, even with -ffunction-sections. */
	if (ts_text_any(linkage, ts_text_starts_with, ts_initializer_prefixes))
		write_section(writer, ".text.startup", TS_TEXT(""));
}

struct ts_error *ts_orderfile_write(enum ts_order_format format,
				    const struct ts_functions *functions,
				    const struct ts_u32_vector *order, struct ts_buffer *out,
				    struct ts_warnings *warnings)
{
	static const struct {
		const char *head, *tail;
	} frames[] = {
		[TS_ORDER_SYMBOLS] = { "", "" },
		/* gold puts first whatever is not listed. */
		[TS_ORDER_SECTIONS] = { "", ".text\n.text.*\n" },
		[TS_ORDER_LD_SCRIPT] = { "SECTIONS {\n  .text.ordered : {\n",
					 "  }\n} INSERT BEFORE .text;\n" },
	};
	ts_cleanup(writer_deinit) struct order_writer writer = {
		.format = format, .functions = functions, .out = out, .warnings = warnings
	};
	ts_buffer_string(out, frames[format].head);
	ts_vector_for_each (function, order) {
		/* Any of a function's aliases may be the one that its section is named after. */
		ts_for_each_name (name, functions, *function) {
			if (format == TS_ORDER_SYMBOLS)
				write_symbol(&writer, name->name.linkage);
			else
				write_sections(&writer, name);
			if (format == TS_ORDER_LD_SCRIPT)
				write_start_files(&writer, name->name.linkage);
		}
	}
	ts_buffer_string(out, frames[format].tail);
	return writer.out_of_memory || writer.entry.failed ? &ts_enomem : ts_buffer_check(out);
}
