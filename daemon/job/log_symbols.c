#include "daemon/job/log_symbols.h"

#include <elf.h>

#include "common/scan.h"

void ts_log_symbols_deinit(struct ts_log_symbols *symbols)
{
	ts_pair_set_deinit(&symbols->names);
	ts_pair_set_deinit(&symbols->searched_modules);
	ts_u32_vector_deinit(&symbols->last);
	ts_log_symbol_vector_deinit(&symbols->all);
	ts_log_placement_vector_deinit(&symbols->placements);
}

static struct ts_error *note_symbol(struct ts_log_symbols *symbols, uint32_t module, uint32_t name,
				    const struct ts_symbol *symbol)
{
	uint32_t number = ts_pair_set_add(&symbols->names, module, name);
	if (!ts_u32_vector_ensure(&symbols->last, number, TS_NOT_FOUND) ||
	    !ts_log_symbol_vector_append(
		    &symbols->all,
		    (struct ts_log_symbol){ symbol->value, symbol->address, symbol->size,
					    UINT64_MAX, symbol->section, symbols->last.data[number],
					    symbol->binding == STB_LOCAL }))
		return &ts_enomem;
	symbols->last.data[number] = symbols->all.size - 1;
	return NULL;
}

struct start {
	uint64_t address;
	uint32_t section;
};
TS_DEFINE_VECTOR(start_vector, struct start)

static int compare_starts(const void *left, const void *right)
{
	const struct start *a = left, *b = right;
	return (a->address > b->address) - (a->address < b->address);
}

/* kallsyms knows no sizes, so the kernel prints the distance to the next symbol. */
static void measure(struct ts_log_symbol *symbol, const struct start_vector *starts)
{
	size_t low = 0;
	for (size_t high = starts->size; low < high;) {
		size_t middle = low + ((high - low) / 2);
		if (starts->data[middle].address <= symbol->address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < starts->size && starts->data[low].section == symbol->section)
		symbol->room = starts->data[low].address - symbol->address;
}

static bool is_in_kallsyms(const struct ts_symbol *symbol)
{
	struct ts_text name = symbol->name.linkage;
	return symbol->section && symbol->type != STT_SECTION && *name.data != '$' &&
	       !ts_text_starts_with(name, TS_TEXT(".L"));
}

/* Note the module's symbols that the log names. */
static struct ts_error *search_module(struct ts_log_symbols *symbols,
				      const struct ts_job_trace *input, uint32_t module)
{
	const struct ts_index *index = input->bindings[module].module.binary.index;
	const struct ts_log_facts *facts = ts_log_facts(input->trace);
	ts_cleanup(start_vector_deinit) struct start_vector starts = { 0 };
	size_t first = symbols->all.size;
	for (size_t i = 0; i < ts_index_info(index)->symbol_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (err)
			return err;
		struct ts_text name = symbol.name.linkage;
		if (!name.size || symbol.type == STT_FILE)
			continue;
		if (facts->has_sized_symbols && is_in_kallsyms(&symbol) &&
		    !start_vector_append(&starts, (struct start){ symbol.address, symbol.section }))
			return &ts_enomem;
		uint32_t number = ts_string_set_find(&facts->symbols, ts_scan_field(&name, '@'));
		if (number != TS_NOT_FOUND && (err = note_symbol(symbols, module, number, &symbol)))
			return err;
		number = symbol.name.demangled.data == symbol.name.linkage.data
				 ? TS_NOT_FOUND
				 : ts_string_set_find(&facts->symbols, symbol.name.demangled);
		if (number != TS_NOT_FOUND && (err = note_symbol(symbols, module, number, &symbol)))
			return err;
	}
	ts_vector_sort(&starts, compare_starts);
	for (size_t i = first; i < symbols->all.size; i++)
		measure(&symbols->all.data[i], &starts);
	return ts_pair_set_add(&symbols->searched_modules, module, 0) == TS_NOT_FOUND ? &ts_enomem
										      : NULL;
}

/* The size, or else the run-time address, tells namesakes and versions apart, and gives most other
 * builds away. glibc knows only exported symbols. */
static bool may_be(const struct ts_log_symbol *symbol, const struct ts_log_frame *frame)
{
	if (frame->size)
		return frame->size == symbol->size || frame->size == symbol->room ||
		       (symbol->room == UINT64_MAX && frame->size > symbol->size);
	if (!frame->runtime_address)
		return !symbol->size || frame->address <= symbol->size;
	return !symbol->is_local &&
	       !((frame->runtime_address - frame->address - symbol->value) % TS_SMALLEST_PAGE);
}

static struct ts_error *add_symbol(struct ts_log_symbols *symbols, const struct ts_job_trace *input,
				   const struct ts_log_frame *frame, uint64_t *address,
				   enum ts_reason *reason_ret)
{
	struct ts_error *err;
	if (ts_pair_set_find(&symbols->searched_modules, frame->module, 0) == TS_NOT_FOUND &&
	    (err = search_module(symbols, input, frame->module)))
		return err;
	uint32_t name = ts_string_set_find(&ts_log_facts(input->trace)->symbols, frame->symbol);
	uint32_t number = ts_pair_set_find(&symbols->names, frame->module, name);
	const struct ts_log_symbol *found = NULL;
	*reason_ret = TS_REASON_UNKNOWN_SYMBOL;
	for (number = number == TS_NOT_FOUND ? number : symbols->last.data[number];
	     number != TS_NOT_FOUND; number = symbols->all.data[number].namesake) {
		const struct ts_log_symbol *symbol = &symbols->all.data[number];
		/* glibc's frames may count from the stub of another version. */
		if (frame->style != TS_LOG_GLIBC && !(frame->runtime_address && symbol->is_local))
			*reason_ret = TS_REASON_MODULE_MISMATCH;
		if (!may_be(symbol, frame))
			continue;
		if (found && found->address != symbol->address) {
			*reason_ret = TS_REASON_AMBIGUOUS_SYMBOL;
			return NULL;
		}
		found = symbol;
	}
	if (found) {
		*address += frame->runtime_address ? found->value : found->address;
		*reason_ret = TS_REASON_NONE;
	}
	return NULL;
}

static struct ts_error *add_image(const struct ts_index *index, const struct ts_log_frame *frame,
				  uint64_t *address)
{
	uint64_t start;
	struct ts_error *err = ts_index_load_address(index, &start);
	start -= start % TS_SMALLEST_PAGE;
	/* What a user calls an offset may be one from the bias, which is 0 in a fixed executable.
	 */
	if (!err && (frame->style != TS_LOG_PATTERN || *address < start))
		*address += start;
	return err;
}

static struct ts_error *add_mapping(const struct ts_index *index, const struct ts_log_frame *frame,
				    uint64_t *address, enum ts_reason *reason_ret)
{
	uint64_t start = 0;
	bool found;
	struct ts_error *err = ts_index_code_mapping(index, frame->size, &start, &found);
	*address += start;
	if (!found)
		*reason_ret = TS_REASON_MODULE_MISMATCH;
	return err;
}

struct ts_error *ts_log_frame_address(struct ts_log_symbols *symbols,
				      const struct ts_job_trace *input,
				      const struct ts_log_frame *frame, uint64_t *address_ret,
				      enum ts_reason *reason_ret)
{
	const struct ts_binding *binding = &input->bindings[frame->module];
	const struct ts_index *index = binding->module.binary.index;
	*address_ret = frame->address;
	*reason_ret = TS_REASON_NONE;
	if (frame->style == TS_LOG_ANDROID && binding->has_file_offsets)
		return ts_index_file_offset(index, frame->address, address_ret, reason_ret);
	switch (frame->origin) {
	case TS_FROM_IMAGE:
		return add_image(index, frame, address_ret);
	case TS_FROM_SYMBOL:
		return add_symbol(symbols, input, frame, address_ret, reason_ret);
	case TS_FROM_MAPPING:
		return add_mapping(index, frame, address_ret, reason_ret);
	case TS_FROM_PROCESS:
		*reason_ret = TS_REASON_UNKNOWN_BASE;
		return NULL;
	default:
		return NULL;
	}
}

bool ts_is_signal_return(struct ts_text name)
{
	static const char *const names[] = { "__restore_rt",
					     "__restore",
					     "__kernel_rt_sigreturn",
					     "__kernel_sigreturn",
					     "__default_rt_sa_restorer",
					     "__default_sa_restorer",
					     "<signal handler called>", /* gdb's words. */
					     NULL };
	return ts_text_any(name, ts_text_equal, names);
}
