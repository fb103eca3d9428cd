#include "daemon/indexer/symbols.h"

#include "common/mapping_symbol.h"
#include "daemon/indexer/elf/contents.h"
#include "daemon/indexer/elf/go.h"
#include "daemon/indexer/elf/plt.h"
#include "daemon/indexer/overlays.h"
#include "daemon/indexer/twins.h"

void ts_symbols_deinit(struct ts_symbols *symbols)
{
	ts_binary_symbol_vector_deinit(&symbols->all);
	ts_span_vector_deinit(&symbols->extents);
	ts_elf_destroy(symbols->mini_debug_info);
	ts_buffer_deinit(&symbols->stub_names);
	ts_string_set_deinit(&symbols->shared_names);
	free(symbols->defined);
	free(symbols->twin_lines);
}

static bool section_holds(const struct ts_elf_section *section, uint64_t address)
{
	return (section->header.sh_flags & SHF_ALLOC) && address >= section->address &&
	       address - section->address < section->header.sh_size;
}

/* The number of the section at an address, or 0. `guess` is tried first. */
static uint32_t section_at(const struct ts_elf *elf, uint64_t address, uint32_t guess)
{
	if (guess < elf->sections.size && section_holds(&elf->sections.data[guess], address))
		return guess;
	ts_vector_for_each (section, &elf->sections)
		if (section_holds(section, address) && !(section->header.sh_flags & SHF_TLS))
			return section - elf->sections.data;
	return 0;
}

static struct ts_error *add_table(struct ts_symbols *symbols, const struct ts_elf *elf,
				  uint32_t type)
{
	struct ts_symbol_table table = ts_symbol_table_open(elf, ts_elf_section_of_type(elf, type));
	if (!ts_binary_symbol_vector_reserve(&symbols->all, table.count))
		return &ts_enomem;
	uint32_t file = 0;
	for (size_t i = 0; i < table.count; i++) {
		struct ts_binary_symbol symbol = { .elf = ts_symbol_table_get(&table, i) };
		if (!symbol.elf.defined)
			continue;
		if ((elf != symbols->elf || elf->lacks_sections) && symbol.elf.section)
			symbol.elf.section =
				section_at(symbols->elf, symbol.elf.address, symbol.elf.section);
		if (symbol.elf.type == STT_FILE)
			file = symbols->all.size + 1;
		/* A linker makes a hidden symbol local, and may list it after any file. */
		symbol.file = symbol.elf.binding == STB_LOCAL && !symbol.elf.is_hidden ? file : 0;
		symbols->all.data[symbols->all.size++] = symbol;
	}
	return NULL;
}

/* In the first ABI of 64-bit PowerPC, a function's symbol is that of a pointer to its code. */
static void follow_descriptors(struct ts_symbols *symbols, const struct ts_elf *program)
{
	const struct ts_elf_section *descriptors = ts_elf_section_named(program, ".opd");
	if (program->header.e_machine != EM_PPC64 || program->header.e_type == ET_REL ||
	    !descriptors)
		return;
	ts_vector_for_each (symbol, &symbols->all) {
		struct ts_cursor cursor = ts_elf_cursor(program, descriptors);
		ts_cursor_seek(&cursor, symbol->elf.address - descriptors->address);
		uint64_t entry = ts_cursor_u64(&cursor);
		if (entry && ts_elf_symbol_is_function(&symbol->elf)) {
			symbol->elf.address = entry;
			symbol->elf.section = section_at(symbols->elf, entry, 0);
		}
	}
}

static struct ts_error *add_stubs(struct ts_symbols *symbols, const struct ts_elf *program)
{
	const struct ts_text suffix = TS_TEXT("@plt");
	ts_cleanup(ts_plt_stub_vector_deinit) struct ts_plt_stub_vector stubs = { 0 };
	struct ts_error *err = ts_plt_find_stubs(program, &stubs);
	if (err)
		return err;
	size_t size = 0;
	ts_vector_for_each (stub, &stubs)
		size += stub->target.size + suffix.size;
	struct ts_buffer *names = &symbols->stub_names;
	if (!ts_buffer_reserve(names, size) ||
	    !ts_binary_symbol_vector_reserve(&symbols->all, stubs.size))
		return &ts_enomem;
	ts_vector_for_each (stub, &stubs) {
		struct ts_elf_symbol symbol = {
			.name = { names->data + names->size, stub->target.size + suffix.size },
			.value = stub->address,
			.size = stub->size,
			.address = stub->address,
			.section = section_at(symbols->elf, stub->address, 0),
			.type = STT_FUNC,
		};
		ts_buffer_text(names, stub->target);
		ts_buffer_text(names, suffix);
		symbols->all.data[symbols->all.size++] = (struct ts_binary_symbol){ .elf = symbol };
	}
	return NULL;
}

static size_t full_table_size(const struct ts_elf *elf)
{
	return ts_elf_cursor(elf, ts_elf_section_of_type(elf, SHT_SYMTAB)).size;
}

static struct ts_error *add_go_functions(struct ts_symbols *symbols)
{
	ts_cleanup(ts_go_table_deinit) struct ts_go_table table;
	struct ts_error *err = ts_go_table_open(symbols->elf, &table);
	if (err)
		return err;
	if (!ts_binary_symbol_vector_reserve(&symbols->all, table.count))
		return &ts_enomem;
	uint32_t section = 0;
	for (size_t i = 0; i < table.count; i++) {
		struct ts_go_function function;
		if (!ts_go_table_get(&table, i, &function))
			continue;
		section = section_at(symbols->elf, function.start, section);
		symbols->all.data[symbols->all.size++] =
			(struct ts_binary_symbol){ .elf = { .name = function.name,
							    .value = function.start,
							    .size = function.size,
							    .address = function.start,
							    .section = section,
							    .type = STT_FUNC,
							    .defined = true } };
	}
	return NULL;
}

/* MiniDebugInfo holds only what the dynamic table lacks. */
static struct ts_error *add_stripped_tables(struct ts_symbols *symbols, struct ts_damage *damage)
{
	struct ts_error *err = ts_damage_absorb(
		damage, ts_elf_open_mini_debug_info(symbols->elf, &symbols->mini_debug_info));
	if (!err && !ts_overlays_separate(symbols->mini_debug_info))
		err = &ts_enomem;
	if (!err && symbols->mini_debug_info)
		err = add_table(symbols, symbols->mini_debug_info, SHT_SYMTAB);
	symbols->is_stripped = !symbols->all.size;
	if (!err && symbols->is_stripped)
		err = add_go_functions(symbols);
	return err ? err : add_table(symbols, symbols->elf, SHT_DYNSYM);
}

struct ts_error *ts_symbols_load(struct ts_symbols *symbols, const struct ts_elf *program,
				 const struct ts_elf *debug, struct ts_damage *damage)
{
	symbols->elf = full_table_size(debug) > full_table_size(program) ? debug : program;
	struct ts_error *err = full_table_size(symbols->elf)
				       ? add_table(symbols, symbols->elf, SHT_SYMTAB)
				       : add_stripped_tables(symbols, damage);
	if (err)
		return err;
	symbols->listed_count = symbols->all.size;
	follow_descriptors(symbols, program);
	return add_stubs(symbols, program);
}

/* Assemblers mark instruction sets with `$x` and the like, and RISC-V keeps its `.L` labels. */
static bool is_marker(uint16_t machine, struct ts_text name)
{
	return ts_text_starts_with(name, TS_TEXT(".L")) || ts_is_mapping_symbol(machine, name);
}

static bool names_an_address(const struct ts_elf *elf, const struct ts_elf_symbol *symbol)
{
	if (!symbol->name.size || !symbol->section ||
	    !section_holds(&elf->sections.data[symbol->section], symbol->address))
		return false;
	/* Such as `_init`: with no section to end it, it would reach over all unexported code. */
	if (elf->lacks_sections && !symbol->size)
		return false;
	if (symbol->type == STT_NOTYPE)
		return !is_marker(elf->header.e_machine, symbol->name);
	return symbol->type == STT_OBJECT || ts_elf_symbol_is_function(symbol);
}

/* The largest, and of those the last in the table, as llvm-symbolizer has it. But the code at an
 * ifunc's address is its resolver. */
static bool displaces(const struct ts_elf_symbol *later, const struct ts_elf_symbol *best)
{
	if (later->size != best->size)
		return later->size > best->size;
	return later->type != STT_GNU_IFUNC || best->type != STT_FUNC;
}

/* Link symbols of one address, and return the one to show where DWARF does not choose. */
static size_t link_aliases(struct ts_symbols *symbols, const struct ts_span *group, size_t count)
{
	struct ts_binary_symbol *all = symbols->all.data;
	size_t best = 0;
	for (size_t i = 0; count > 1 && i < count; i++) {
		all[group[i].item].next_alias = group[(i + 1) % count].item + 1;
		if (displaces(&all[group[i].item].elf, &all[group[best].item].elf))
			best = i;
	}
	return best;
}

/* Each symbol that names an address, reaching to the end of its section at most. */
static bool list_spans(struct ts_symbols *symbols, struct ts_span_vector *spans)
{
	if (!ts_span_vector_reserve(spans, symbols->all.size))
		return false;
	for (size_t i = 0; i < symbols->all.size; i++) {
		const struct ts_elf_symbol *symbol = &symbols->all.data[i].elf;
		if (!names_an_address(symbols->elf, symbol))
			continue;
		const struct ts_elf_section *section =
			&symbols->elf->sections.data[symbol->section];
		uint64_t size = section->header.sh_size - (symbol->address - section->address);
		if (symbol->size && symbol->size < size)
			size = symbol->size;
		spans->data[spans->size++] = (struct ts_span){ .start = symbol->address,
							       .end = symbol->address + size,
							       .item = i };
		symbols->names_code |= ts_elf_is_code(section) && i < symbols->listed_count;
	}
	return ts_spans_sort(spans->data, spans->size);
}

struct ts_error *ts_symbols_place(struct ts_symbols *symbols)
{
	ts_cleanup_spans struct ts_span_vector spans = { 0 };
	if (!list_spans(symbols, &spans))
		return &ts_enomem;
	size_t kept = 0;
	uint64_t enclosing_end = 0;
	for (size_t first = 0, next = 0; first < spans.size; first = next) {
		while (next < spans.size && spans.data[next].start == spans.data[first].start)
			next++;
		struct ts_span span =
			spans.data[first + link_aliases(symbols, &spans.data[first], next - first)];
		if (symbols->all.data[span.item].elf.size) {
			enclosing_end = span.end > enclosing_end ? span.end : enclosing_end;
		} else {
			/* A label ends at the next symbol, or with the one that it is inside. */
			if (next < spans.size && spans.data[next].start < span.end)
				span.end = spans.data[next].start;
			if (enclosing_end > span.start && enclosing_end < span.end)
				span.end = enclosing_end;
		}
		span.rank = kept; /* An inner symbol hides the one around it. */
		spans.data[kept++] = span;
	}
	if (!ts_spans_flatten(spans.data, kept, &symbols->extents))
		return &ts_enomem;
	return ts_twins_prepare(symbols);
}

/* Those in `.opd` are PowerPC's descriptors. */
static bool is_function_in_data(const struct ts_elf *elf, const struct ts_elf_symbol *symbol)
{
	const struct ts_elf_section *section = &elf->sections.data[symbol->section];
	return symbol->type == STT_FUNC && !ts_elf_is_code(section) && symbol->size &&
	       section_holds(section, symbol->address) &&
	       section_holds(section, symbol->address + symbol->size - 1) &&
	       strcmp(section->name, ".opd") != 0;
}

static struct ts_span span_of(const struct ts_elf_section *section)
{
	return (struct ts_span){ .start = section->address,
				 .end = section->address + section->header.sh_size };
}

struct ts_error *ts_symbols_code_spans(const struct ts_symbols *symbols, bool whole_sections,
				       struct ts_span_vector *ret)
{
	const struct ts_elf *elf = symbols->elf;
	ts_cleanup_spans struct ts_span_vector spans = { 0 };
	ts_vector_for_each (section, &elf->sections)
		if (ts_elf_is_code(section) && !ts_span_vector_append(&spans, span_of(section)))
			return &ts_enomem;
	ts_vector_for_each (symbol, &symbols->all) {
		const struct ts_elf_symbol *function = &symbol->elf;
		if (!is_function_in_data(elf, function))
			continue;
		struct ts_span own = { .start = function->address,
				       .end = function->address + function->size };
		if (!ts_span_vector_append(
			    &spans,
			    whole_sections ? span_of(&elf->sections.data[function->section]) : own))
			return &ts_enomem;
	}
	/* An object that is nothing but DWARF has no code that could contradict it. */
	if (elf->header.e_type == ET_REL && !ts_elf_loads_anything(elf) &&
	    !ts_span_vector_append(&spans, (struct ts_span){ .end = TS_OBJECT_BASE }))
		return &ts_enomem;
	return ts_spans_flatten(spans.data, spans.size, ret) ? NULL : &ts_enomem;
}

const struct ts_binary_symbol *ts_symbols_find(const struct ts_symbols *symbols, uint64_t address)
{
	const struct ts_span *span = ts_spans_find(&symbols->extents, address);
	return span ? &symbols->all.data[span->item] : NULL;
}
