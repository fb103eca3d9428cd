#include "daemon/job/log_symbols.h"

#include <elf.h>

#include "common/scan.h"

void ts_log_symbols_deinit(struct ts_log_symbols *symbols)
{
	ts_pair_set_deinit(&symbols->numbers);
	ts_pair_set_deinit(&symbols->searched_modules);
	ts_u64_vector_deinit(&symbols->values);
}

static uint64_t symbol_key(uint32_t name, uint64_t address)
{
	return ((uint64_t)name * TS_SMALLEST_PAGE) + (address % TS_SMALLEST_PAGE);
}

/* Note the module's exported symbols that the log names. */
static struct ts_error *search_module(struct ts_log_symbols *symbols,
				      const struct ts_job_trace *input, uint32_t module)
{
	const struct ts_index *index = input->bindings[module].module.binary.index;
	const struct ts_string_set *wanted = &ts_log_facts(input->trace)->symbols;
	for (size_t i = 0; i < ts_index_info(index)->symbol_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(index, i, &symbol);
		if (err)
			return err;
		struct ts_text name = symbol.name.linkage;
		if (symbol.binding == STB_LOCAL || !name.size)
			continue;
		uint32_t number = ts_string_set_find(wanted, ts_scan_field(&name, '@'));
		if (number == TS_NOT_FOUND)
			continue;
		number = ts_pair_set_add(&symbols->numbers, module,
					 symbol_key(number, symbol.value));
		if (!ts_u64_vector_ensure(&symbols->values, number, symbol.value))
			return &ts_enomem;
	}
	return ts_pair_set_add(&symbols->searched_modules, module, 0) == TS_NOT_FOUND ? &ts_enomem
										      : NULL;
}

/* The run-time address tells the versions of a symbol apart, and gives most other builds away. */
static struct ts_error *add_symbol(struct ts_log_symbols *symbols, const struct ts_job_trace *input,
				   const struct ts_log_frame *frame, uint64_t *address,
				   enum ts_reason *reason_ret)
{
	struct ts_error *err;
	if (ts_pair_set_find(&symbols->searched_modules, frame->module, 0) == TS_NOT_FOUND &&
	    (err = search_module(symbols, input, frame->module)))
		return err;
	uint32_t name = ts_string_set_find(&ts_log_facts(input->trace)->symbols, frame->symbol);
	uint32_t number =
		ts_pair_set_find(&symbols->numbers, frame->module,
				 symbol_key(name, frame->runtime_address - frame->address));
	if (number == TS_NOT_FOUND)
		*reason_ret = TS_REASON_UNKNOWN_SYMBOL;
	else
		*address += symbols->values.data[number];
	return NULL;
}

struct ts_error *ts_log_frame_address(struct ts_log_symbols *symbols,
				      const struct ts_job_trace *input,
				      const struct ts_log_frame *frame, uint64_t *address_ret,
				      enum ts_reason *reason_ret)
{
	const struct ts_binding *binding = &input->bindings[frame->module];
	*address_ret = frame->address;
	*reason_ret = TS_REASON_NONE;
	if (frame->style == TS_LOG_ANDROID && binding->has_file_offsets)
		return ts_index_file_offset(binding->module.binary.index, frame->address,
					    address_ret, reason_ret);
	return frame->symbol.size ? add_symbol(symbols, input, frame, address_ret, reason_ret)
				  : NULL;
}

bool ts_is_signal_return(struct ts_text name)
{
	static const char *const names[] = { "__restore_rt",
					     "__restore",
					     "__kernel_rt_sigreturn",
					     "__kernel_sigreturn",
					     "__default_rt_sa_restorer",
					     "__default_sa_restorer",
					     NULL };
	return ts_text_any(name, ts_text_equal, names);
}
