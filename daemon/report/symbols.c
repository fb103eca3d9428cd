/* Writes a list of symbols. */
#include "daemon/report/symbols.h"

#include <elf.h>

/* Whether a group begins at @p i. One does at the end too, so that the last group ends. */
static bool starts_group(const struct ts_listed_symbol_vector *symbols, size_t i,
			 enum ts_symbol_grouping grouping)
{
	if (!i || i == symbols->size)
		return true;
	const struct ts_listed_symbol *a = &symbols->data[i - 1], *b = &symbols->data[i];
	return grouping == TS_GROUP_NAME ? a->first_namesake != b->first_namesake
					 : a->value != b->value;
}

static struct ts_text shown_name(const struct ts_symbol_list *list,
				 const struct ts_listed_symbol *symbol)
{
	return list->demangle ? symbol->name.demangled : symbol->name.linkage;
}

static void write_row(const struct ts_symbol_list *list, const struct ts_listed_symbol *symbol,
		      struct ts_buffer *out)
{
	if (!list->is_bitcode) {
		ts_buffer_hex(out, symbol->value);
		ts_buffer_char(out, '\t');
		ts_buffer_decimal(out, symbol->size);
		ts_buffer_char(out, '\t');
		ts_buffer_text(out, symbol->section.size ? symbol->section : TS_TEXT("-"));
		ts_buffer_char(out, '\t');
	}
	ts_buffer_text(out, shown_name(list, symbol));
	ts_buffer_char(out, '\n');
}

static void write_cell(const struct ts_symbol_list *list, const struct ts_listed_symbol *symbol,
		       bool is_name, struct ts_buffer *out)
{
	if (is_name)
		ts_buffer_text(out, shown_name(list, symbol));
	else
		ts_buffer_hex(out, symbol->value);
}

/* A group is one line: what its members share, and then what each has of its own. */
static void write_member(const struct ts_symbol_list *list, size_t i, struct ts_buffer *out)
{
	bool shares_name = list->grouping == TS_GROUP_NAME;
	if (starts_group(&list->all, i, list->grouping))
		write_cell(list, &list->all.data[i], shares_name, out);
	ts_buffer_char(out, '\t');
	write_cell(list, &list->all.data[i], !shares_name, out);
	if (starts_group(&list->all, i + 1, list->grouping))
		ts_buffer_char(out, '\n');
}

struct ts_error *ts_symbol_list_write_text(const struct ts_symbol_list *list, struct ts_stream *out)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < list->all.size && !err; i++) {
		if (list->grouping == TS_GROUP_NONE)
			write_row(list, &list->all.data[i], &out->buffer);
		else
			write_member(list, i, &out->buffer);
		err = ts_stream_pump(out);
	}
	return err;
}

static const char *type_name(uint8_t type)
{
	static const char *const names[] = {
		[STT_NOTYPE] = "label",	 [STT_OBJECT] = "object", [STT_FUNC] = "function",
		[STT_COMMON] = "object", [STT_TLS] = "tls",	  [STT_GNU_IFUNC] = "ifunc",
	};
	return type < TS_ARRAY_SIZE(names) && names[type] ? names[type] : "other";
}

static const char *binding_name(uint8_t binding)
{
	if (binding == STB_LOCAL)
		return "local";
	return binding == STB_WEAK ? "weak" : "global";
}

static void write_object(const struct ts_symbol_list *list, const struct ts_listed_symbol *symbol,
			 struct ts_json *json)
{
	ts_json_begin_object(json, NULL);
	ts_json_text(json, "name", symbol->name.linkage);
	if (list->demangle)
		ts_json_text(json, "demangled", symbol->name.demangled);
	if (!list->is_bitcode) {
		ts_json_hex(json, "address", symbol->value);
		ts_json_number(json, "size", symbol->size);
	}
	if (symbol->section.size)
		ts_json_text(json, "section", symbol->section);
	ts_json_string(json, "type", type_name(symbol->type));
	ts_json_string(json, "binding", binding_name(symbol->binding));
	ts_json_end_object(json);
}

static struct ts_error *write_array(const struct ts_symbol_list *list,
				    const struct ts_listed_symbol_vector *symbols,
				    enum ts_symbol_grouping grouping, struct ts_json *json,
				    struct ts_stream *out)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i < symbols->size && !err; i++) {
		const struct ts_listed_symbol *symbol = &symbols->data[i];
		if (grouping != TS_GROUP_NONE && starts_group(symbols, i, grouping)) {
			ts_json_begin_object(json, NULL);
			if (grouping == TS_GROUP_NAME)
				ts_json_text(json, "name", symbol->name.linkage);
			else
				ts_json_hex(json, "address", symbol->value);
			ts_json_begin_array(json, "symbols");
		}
		write_object(list, symbol, json);
		if (grouping != TS_GROUP_NONE && starts_group(symbols, i + 1, grouping)) {
			ts_json_end_array(json);
			ts_json_end_object(json);
		}
		err = ts_stream_pump(out);
	}
	return err;
}

struct ts_error *ts_symbol_list_write_json(const struct ts_symbol_list *list, struct ts_json *json,
					   struct ts_stream *out)
{
	ts_json_begin_array(json, "repeated");
	struct ts_error *err = write_array(list, &list->repeated, TS_GROUP_NAME, json, out);
	ts_json_end_array(json);
	if (err)
		return err;
	ts_json_begin_array(json, list->grouping == TS_GROUP_NONE ? "symbols" : "groups");
	err = write_array(list, &list->all, list->grouping, json, out);
	ts_json_end_array(json);
	return err;
}
