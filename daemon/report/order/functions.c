#include "daemon/report/order/functions.h"

#include <elf.h>

#include "common/scan.h"

enum {
	USUAL_ALIGNMENT = 16
};

static bool marks_a_clone(struct ts_text component)
{
	static const char *const words[] = { "__part",	    "__uniq",	  "argelim",   "argprom",
					     "clone",	    "cold",	  "constprop", "isra",
					     "llvm",	    "localalias", "lto_priv",  "part",
					     "specialized", NULL };
	return ts_text_any(component, ts_text_equal, words) ||
	       ts_parse_decimal(component, &(uint64_t){ 0 });
}

/* Not every dot starts a suffix: Go writes `main.run`, and Rust `core..clone..Clone`. */
struct ts_function_key ts_function_key_of(struct ts_text name, struct ts_text file)
{
	struct ts_function_key key = { .stem = name, .unit = file };
	struct ts_text rest = name, previous = ts_scan_field(&rest, '.');
	while (rest.size) {
		struct ts_text component = ts_scan_field(&rest, '.');
		if (key.stem.size == name.size && previous.size && marks_a_clone(component))
			key.stem.size = component.data - 1 - name.data;
		if (key.stem.size < name.size) {
			key.is_cold |= ts_text_equal(component, TS_TEXT("cold"));
			if (ts_text_equal(previous, TS_TEXT("__uniq")))
				key.unit = component;
		}
		previous = component;
	}
	return key;
}

static int compare_stems(const struct ts_function_key *a, const struct ts_function_key *b)
{
	int order = ts_text_compare(a->stem, b->stem);
	return order ? order : TS_COMPARE(a->is_cold, b->is_cold);
}

static int compare_keys(const struct ts_function_key *a, const struct ts_function_key *b)
{
	int order = compare_stems(a, b);
	return order ? order : ts_text_compare(a->unit, b->unit);
}

static int compare_names(const void *left, const void *right)
{
	const struct ts_function_name *a = left, *b = right;
	int order = compare_keys(&a->key, &b->key);
	if (!order)
		order = ts_text_compare(a->name.linkage, b->name.linkage);
	return order ? order : TS_COMPARE(a->function, b->function);
}

struct code_symbol {
	struct ts_name name;
	struct ts_text file;
	uint64_t address, size, section_end;
	bool is_versioned, is_fixed;
};
TS_DEFINE_VECTOR(code_symbol_vector, struct code_symbol)

static int compare_symbols(const void *left, const void *right)
{
	const struct code_symbol *a = left, *b = right;
	return a->address != b->address ? TS_COMPARE(a->address, b->address)
					: TS_COMPARE(a->is_versioned, b->is_versioned);
}

static bool may_be_function(const struct ts_symbol *symbol)
{
	return symbol->section && symbol->name.linkage.size &&
	       (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC ||
		(symbol->type == STT_NOTYPE && symbol->size));
}

static struct ts_error *add_if_code(const struct ts_index *index, const struct ts_symbol *symbol,
				    struct ts_text file, struct code_symbol_vector *symbols)
{
	struct ts_section section;
	struct ts_error *err = ts_index_section(index, symbol->section, &section);
	if (err || !(section.flags & SHF_EXECINSTR) ||
	    section.size > UINT64_MAX - section.address ||
	    symbol->address - section.address >= section.size)
		return err;
	static const char *const fixed[] = { ".init",	 ".fini", ".plt", ".plt.got",
					     ".plt.sec", ".iplt", NULL };
	struct ts_text name = symbol->name.linkage;
	struct code_symbol code = {
		.name = symbol->name,
		.file = symbol->binding == STB_LOCAL ? file : (struct ts_text){ 0 },
		.address = symbol->address,
		.size = symbol->size,
		.section_end = section.address + section.size,
		.is_versioned = memchr(name.data, '@', name.size),
		.is_fixed = ts_text_any(section.name, ts_text_equal, fixed),
	};
	return code_symbol_vector_append(symbols, code) ? NULL : &ts_enomem;
}

static struct ts_error *read_symbols(const struct ts_index *index,
				     struct code_symbol_vector *symbols)
{
	struct ts_text file = { 0 };
	for (size_t i = 0; i < ts_index_info(index)->symbol_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (!err && may_be_function(&symbol))
			err = add_if_code(index, &symbol, file, symbols);
		if (err)
			return err;
		if (symbol.type == STT_FILE)
			file = ts_text_base_name(symbol.name.linkage);
	}
	return NULL;
}

/* Make one function of the symbols at the address of @p first, and return the symbol after them,
 * or NULL if memory runs out. There must be room for the names. */
static const struct code_symbol *add_function(struct ts_functions *functions,
					      const struct code_symbol *first,
					      const struct code_symbol *end)
{
	uint32_t number = functions->all.size;
	uint64_t size = 0;
	const struct code_symbol *symbol = first;
	for (; symbol < end && symbol->address == first->address; symbol++) {
		if (symbol->size > size)
			size = symbol->size;
		/* `f@@VERSION` is the linker's own spelling, which its input does not have. */
		if (symbol->is_versioned == first->is_versioned)
			functions->names.data[functions->names.size++] = (struct ts_function_name){
				.name = symbol->name,
				.key = ts_function_key_of(symbol->name.linkage, symbol->file),
				.is_fixed = symbol->is_fixed,
				.function = number,
			};
	}
	if (!size)
		size = (symbol < end ? symbol->address : UINT64_MAX) - first->address;
	if (size > first->section_end - first->address)
		size = first->section_end - first->address;
	return ts_extents_add(&functions->all, first->address, size, TS_NOT_FOUND) ? symbol : NULL;
}

struct ts_error *ts_functions_load(struct ts_functions *functions, const struct ts_index *index)
{
	ts_cleanup(code_symbol_vector_deinit) struct code_symbol_vector symbols = { 0 };
	struct ts_error *err = read_symbols(index, &symbols);
	if (err || !symbols.size)
		return err;
	if (!ts_function_name_vector_reserve(&functions->names, symbols.size))
		return &ts_enomem;
	ts_vector_sort(&symbols, compare_symbols);
	const struct code_symbol *end = symbols.data + symbols.size;
	for (const struct code_symbol *symbol = symbols.data; symbol < end;)
		if (!(symbol = add_function(functions, symbol, end)))
			return &ts_enomem;

	struct ts_function_name *names = functions->names.data;
	ts_vector_sort(&functions->names, compare_names);
	for (size_t i = functions->names.size; i--;) {
		struct ts_extent *function = &functions->all.data[names[i].function];
		names[i].next = function->name;
		function->name = i;
	}
	return NULL;
}

void ts_functions_deinit(struct ts_functions *functions)
{
	ts_extents_deinit(&functions->all);
	ts_function_name_vector_deinit(&functions->names);
}

typedef int key_order(const struct ts_function_key *a, const struct ts_function_key *b);

/* The first name for which @p compare gives at least @p least. */
static uint32_t search(const struct ts_functions *functions, const struct ts_function_key *key,
		       key_order *compare, int least)
{
	return ts_partition_point(i, functions->names.size,
				  compare(&functions->names.data[i].key, key) < least);
}

struct ts_name_range ts_functions_with_stem(const struct ts_functions *functions,
					    const struct ts_function_key *key)
{
	return (struct ts_name_range){ search(functions, key, compare_stems, 0),
				       search(functions, key, compare_stems, 1) };
}

struct ts_name_range ts_functions_with_key(const struct ts_functions *functions,
					   const struct ts_function_key *key)
{
	return (struct ts_name_range){ search(functions, key, compare_keys, 0),
				       search(functions, key, compare_keys, 1) };
}

struct ts_name_range ts_functions_with_prefix(const struct ts_functions *functions,
					      struct ts_text prefix)
{
	uint32_t first =
		search(functions, &(struct ts_function_key){ .stem = prefix }, compare_stems, 0);
	uint32_t end = first;
	while (end < functions->names.size &&
	       ts_text_starts_with(functions->names.data[end].key.stem, prefix))
		end++;
	return (struct ts_name_range){ first, end };
}

const char *const ts_initializer_prefixes[] = { "_GLOBAL__I_", "_GLOBAL__sub_I_",
						"__cxx_global_array_dtor", "__cxx_global_var_init",
						NULL };

uint64_t ts_function_footprint(const struct ts_functions *functions, uint32_t function)
{
	const struct ts_extent *own = &functions->all.data[function];
	uint64_t room = function + 1 < functions->all.size ? own[1].address - own->address : 0;
	uint64_t padding = -own->size % USUAL_ALIGNMENT;
	if (room <= own->size)
		return own->size;
	return room - own->size < padding ? room : own->size + padding;
}
