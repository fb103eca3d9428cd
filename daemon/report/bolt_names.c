#include "daemon/report/bolt_names.h"

#include <elf.h>

struct local {
	uint64_t address, value;
	struct ts_text name, file;
	size_t position;
};
TS_DEFINE_VECTOR(local_vector, struct local)

void ts_bolt_names_deinit(struct ts_bolt_names *names)
{
	ts_string_set_deinit(&names->names);
	ts_bolt_symbol_vector_deinit(&names->symbols);
	ts_buffer_deinit(&names->scratch);
}

static struct ts_text unescape(struct ts_buffer *scratch, struct ts_text name)
{
	if (!memchr(name.data, '\\', name.size))
		return name;
	scratch->size = 0;
	for (size_t i = 0; i < name.size; i++) {
		i += name.data[i] == '\\' && i + 1 < name.size && strchr(" \\", name.data[i + 1]);
		ts_buffer_char(scratch, name.data[i]);
	}
	return ts_buffer_view(scratch);
}

/* Split STEM/N. */
static bool split_ordinal(struct ts_text name, struct ts_text *stem_ret, uint64_t *ret)
{
	struct ts_text digits = ts_text_base_name(name);
	if (digits.size == name.size || !ts_parse_decimal(digits, ret))
		return false;
	*stem_ret = (struct ts_text){ name.data, name.size - digits.size - 1 };
	return true;
}

static struct ts_error *add(struct ts_bolt_names *names, struct ts_text name)
{
	uint32_t number = ts_string_set_add(&names->names, name);
	if (!ts_bolt_symbol_vector_ensure(&names->symbols, number, (struct ts_bolt_symbol){ 0 }))
		return &ts_enomem;
	if (number >= TS_MAX_BOLT_NAMES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the directives name more than %d symbols; split the file",
				       TS_MAX_BOLT_NAMES);
	return ts_buffer_check(&names->scratch);
}

struct ts_error *ts_bolt_names_ask(struct ts_bolt_names *names, struct ts_text name)
{
	struct ts_text stem;
	uint64_t ordinal;
	name = unescape(&names->scratch, name);
	struct ts_error *err = add(names, name);
	if (err || !split_ordinal(name, &stem, &ordinal))
		return err;
	names->wants_locals = true;
	return add(names, stem);
}

static struct ts_bolt_symbol *entry_for(const struct ts_bolt_names *names, struct ts_text name)
{
	uint32_t number = ts_string_set_find(&names->names, name);
	return number == TS_NOT_FOUND ? NULL : &names->symbols.data[number];
}

static void define(struct ts_bolt_names *names, const struct ts_symbol *symbol, uint64_t value)
{
	struct ts_bolt_symbol *entry = entry_for(names, symbol->name.linkage);
	if (!entry)
		return;
	entry->is_ambiguous |= entry->is_defined && entry->value != value;
	if (entry->is_defined && names->first_wins)
		return;
	entry->is_defined = true;
	entry->value = value;
	entry->lacks_local_suffix = symbol->binding == STB_LOCAL && symbol->type == STT_FUNC;
}

/* Give @p local the next number under its name, or under its name and @p file. */
static void count_local(struct ts_bolt_names *names, const struct local *local, struct ts_text file)
{
	struct ts_buffer *name = &names->scratch;
	name->size = 0;
	ts_buffer_text(name, local->name);
	ts_buffer_string(name, file.size ? "/" : "");
	ts_buffer_text(name, file);
	struct ts_bolt_symbol *stem = entry_for(names, ts_buffer_view(name));
	if (!stem)
		return;
	ts_buffer_char(name, '/');
	ts_buffer_decimal(name, ++stem->locals_seen);
	struct ts_bolt_symbol *entry = entry_for(names, ts_buffer_view(name));
	if (entry && !entry->is_defined) {
		entry->is_defined = true;
		entry->value = local->value;
	}
}

static int compare_locals(const void *left, const void *right)
{
	const struct local *a = left, *b = right;
	return a->address != b->address ? TS_COMPARE(a->address, b->address)
					: TS_COMPARE(a->position, b->position);
}

/* BOLT counts in the order of addresses, not of the table. */
static struct ts_error *count_locals(struct ts_bolt_names *names, struct local_vector *locals)
{
	ts_vector_sort(locals, compare_locals);
	ts_vector_for_each (local, locals) {
		count_local(names, local, (struct ts_text){ 0 });
		if (local->file.size)
			count_local(names, local, local->file);
	}
	return ts_buffer_check(&names->scratch);
}

struct ts_error *ts_bolt_names_find(struct ts_bolt_names *names, const struct ts_index *index)
{
	const struct ts_index_info *info = ts_index_info(index);
	ts_cleanup(local_vector_deinit) struct local_vector locals = { 0 };
	struct ts_text file = { 0 };
	for (size_t i = 0; names->symbols.size && i < info->symbol_count + info->stub_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (err)
			return err;
		if (symbol.type == STT_FILE)
			file = symbol.name.linkage;
		if (symbol.type == STT_FILE || symbol.type == STT_SECTION)
			continue;
		if (i >= info->symbol_count)
			symbol.binding = STB_GLOBAL;
		bool has_thumb_bit = info->machine == EM_ARM && symbol.type == STT_FUNC;
		struct local local = { symbol.address, symbol.value & ~(uint64_t)has_thumb_bit,
				       symbol.name.linkage, file, i };
		define(names, &symbol, local.value);
		if (names->wants_locals && symbol.binding == STB_LOCAL && symbol.section &&
		    !local_vector_append(&locals, local))
			return &ts_enomem;
	}
	return count_locals(names, &locals);
}

struct ts_bolt_symbol ts_bolt_names_get(struct ts_bolt_names *names, struct ts_text name)
{
	name = unescape(&names->scratch, name);
	const struct ts_bolt_symbol *entry = entry_for(names, name);
	struct ts_text stem;
	uint64_t ordinal;
	if (entry && entry->is_defined)
		return *entry;
	if (!split_ordinal(name, &stem, &ordinal) || ordinal != 1 ||
	    !(entry = entry_for(names, stem)))
		return (struct ts_bolt_symbol){ 0 };
	struct ts_bolt_symbol global = *entry;
	global.has_needless_suffix = true;
	return global;
}

/* Numbers of names stand in for their texts. */
struct namesake {
	uint64_t address;
	size_t position;
	uint32_t name;
};
TS_DEFINE_VECTOR(namesake_vector, struct namesake)

static int compare_namesakes(const void *left, const void *right)
{
	const struct namesake *a = left, *b = right;
	if (a->name != b->name)
		return TS_COMPARE(a->name, b->name);
	return a->address != b->address ? TS_COMPARE(a->address, b->address)
					: TS_COMPARE(a->position, b->position);
}

struct ts_error *ts_number_locals(struct ts_bolt_function_vector *functions,
				  const struct ts_index *index)
{
	ts_cleanup(ts_string_set_deinit) struct ts_string_set names = { 0 };
	ts_cleanup(namesake_vector_deinit) struct namesake_vector locals = { 0 };
	ts_vector_for_each (function, functions)
		if (ts_string_set_add(&names, function->name) == TS_NOT_FOUND)
			return &ts_enomem;
	for (size_t i = 0; i < ts_index_info(index)->symbol_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (err)
			return err;
		struct namesake local = { symbol.address, i,
					  ts_string_set_find(&names, symbol.name.linkage) };
		if (local.name != TS_NOT_FOUND && symbol.binding == STB_LOCAL && symbol.section &&
		    !namesake_vector_append(&locals, local))
			return &ts_enomem;
	}
	ts_vector_sort(&locals, compare_namesakes);
	ts_vector_for_each (function, functions) {
		struct namesake own = { function->address, 0,
					ts_string_set_find(&names, function->name) };
		size_t first = ts_partition_point(i, locals.size, locals.data[i].name < own.name);
		size_t at = ts_partition_point(i, locals.size,
					       compare_namesakes(&locals.data[i], &own) < 0);
		if (at < locals.size && locals.data[at].name == own.name &&
		    locals.data[at].address == own.address)
			function->ordinal = at - first + 1;
	}
	return NULL;
}

void ts_write_bolt_name(struct ts_buffer *out, const struct ts_bolt_function *function)
{
	for (size_t i = 0; i < function->name.size; i++) {
		char c = function->name.data[i];
		ts_buffer_string(out, c == ' ' || c == '\\' ? "\\" : "");
		ts_buffer_char(out, c);
	}
	if (function->ordinal)
		ts_buffer_format(out, "/%zu", function->ordinal);
}
