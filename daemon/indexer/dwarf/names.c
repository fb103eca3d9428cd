#include "daemon/indexer/dwarf/names.h"

#include <ctype.h>

enum {
	MAX_REFERENCES = 32 /* In a row; compilers make three. */
};

static struct ts_text read_name(struct ts_dwarf_reader *reader,
				const struct ts_dwarf_attributes *entry,
				enum ts_attribute attribute, bool *damaged)
{
	struct ts_text name = ts_dwarf_text(reader, entry, attribute);
	*damaged |= !name.data && ts_dwarf_can_read(reader, entry, attribute);
	return name;
}

/* Fill in what the entries before this one left open. */
static void complete(struct ts_dwarf_reader *reader, const struct ts_dwarf_attributes *entry,
		     struct ts_dwarf_function *function)
{
	if (!function->name.size)
		function->name = read_name(reader, entry, TS_AT_LINKAGE_NAME, &function->damaged);
	if (!function->short_name.size)
		function->short_name = read_name(reader, entry, TS_AT_NAME, &function->damaged);
	if (!function->line)
		function->line = ts_dwarf_number(entry, TS_AT_LINE);
	if (!function->has_file && entry->forms[TS_AT_FILE]) {
		function->has_file = true;
		function->file = entry->values[TS_AT_FILE];
		function->file_unit = entry->unit;
	}
}

static bool has_name_tag(const struct ts_dwarf_attributes *entry)
{
	return entry->tag == DW_TAG_subprogram || entry->tag == DW_TAG_inlined_subroutine ||
	       entry->tag == DW_TAG_variable || entry->tag == DW_TAG_member ||
	       entry->tag == DW_TAG_formal_parameter;
}

struct ts_dwarf_function ts_dwarf_names_function(struct ts_dwarf_reader *reader, uint64_t offset)
{
	struct ts_dwarf_function function = { 0 };
	struct ts_dwarf_attributes entry;
	bool found = ts_dwarf_read_entry(reader, offset, &entry), is_whole = false;
	const struct ts_dwarf_unit *unit = found ? entry.unit : NULL;
	for (size_t count = 0; found && count < MAX_REFERENCES && has_name_tag(&entry); count++) {
		complete(reader, &entry, &function);
		is_whole = !ts_dwarf_can_read(reader, &entry, TS_AT_ORIGIN) ||
			   (function.name.size && function.short_name.size && function.line &&
			    function.has_file);
		found = !is_whole && ts_dwarf_follow(reader, &entry, TS_AT_ORIGIN, &entry);
	}
	if (!function.name.size) {
		function.name = function.short_name;
		function.damaged |= !is_whole;
	}
	if (function.file_unit == unit)
		function.file_unit = NULL;
	return function;
}

/* From the parameter `this`, through its qualifiers and its pointer, to the class. */
static struct ts_dwarf_declaration class_of(struct ts_dwarf_reader *reader,
					    struct ts_dwarf_attributes entry,
					    const struct ts_dwarf_unit *unit)
{
	enum ts_attribute next = TS_AT_OBJECT;
	for (size_t count = 0;
	     count < MAX_REFERENCES && ts_dwarf_follow(reader, &entry, next, &entry); count++) {
		next = entry.forms[TS_AT_TYPE] ? TS_AT_TYPE : TS_AT_ORIGIN;
		if (!entry.forms[next])
			return (struct ts_dwarf_declaration){
				.class_name = ts_dwarf_text(reader, &entry, TS_AT_NAME),
				.file = entry.unit == unit ? ts_dwarf_number(&entry, TS_AT_FILE)
							   : 0,
				.line = ts_dwarf_number(&entry, TS_AT_LINE),
			};
	}
	return (struct ts_dwarf_declaration){ 0 };
}

struct ts_dwarf_declaration ts_dwarf_names_declaration(struct ts_dwarf_reader *reader,
						       uint64_t offset)
{
	struct ts_dwarf_declaration declaration = { 0 }, owner = { 0 };
	struct ts_dwarf_attributes entry;
	bool found = ts_dwarf_read_entry(reader, offset, &entry);
	const struct ts_dwarf_unit *unit = found ? entry.unit : NULL;
	for (size_t count = 0; found && count < MAX_REFERENCES; count++) {
		if (!declaration.line)
			declaration.line = ts_dwarf_number(&entry, TS_AT_LINE);
		if (!declaration.file && entry.unit == unit)
			declaration.file = ts_dwarf_number(&entry, TS_AT_FILE);
		if (!owner.class_name.size && !owner.line)
			owner = class_of(reader, entry, unit);
		found = ts_dwarf_follow(reader, &entry, TS_AT_ORIGIN, &entry);
	}
	declaration.class_name = owner.class_name;
	/* GCC gives a lambda no place but that of its class, which has no name. */
	return declaration.line || owner.class_name.size ? declaration : owner;
}

struct ts_text ts_dwarf_names_of_unit(struct ts_dwarf_reader *reader,
				      const struct ts_dwarf_unit *unit, enum ts_attribute attribute)
{
	struct ts_dwarf_attributes root;
	return ts_dwarf_read_entry(reader, unit->first_entry, &root)
		       ? ts_dwarf_text(reader, &root, attribute)
		       : (struct ts_text){ 0 };
}

/* A cross-compiler may have run on Windows. */
static bool is_absolute(struct ts_text path)
{
	return path.data[0] == '/' || ts_text_starts_with(path, TS_TEXT("\\\\")) ||
	       (path.size > 2 && isalpha((unsigned char)path.data[0]) && path.data[1] == ':' &&
		strchr("/\\", path.data[2]));
}

size_t ts_dwarf_join_path(struct ts_buffer *out, struct ts_text path)
{
	if (!path.size)
		return out->size;
	if (is_absolute(path))
		out->size = 0;
	if (out->size && out->data[out->size - 1] != '/')
		ts_buffer_char(out, '/');
	size_t start = out->size;
	ts_buffer_text(out, path);
	return start;
}
