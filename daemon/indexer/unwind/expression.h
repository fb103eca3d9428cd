/** @file
 * Finds the value that a rule gives a register, from the callee's registers and the saved stack. */
#ifndef TS_UNWIND_EXPRESSION_H
#define TS_UNWIND_EXPRESSION_H

#include "daemon/indexer/unwind/rules.h"

struct ts_unwind_state {
	uint64_t registers[TS_UNWIND_REGISTERS];
	uint32_t known;
	uint64_t address, frame; /* Of the code, and what DWARF calls the CFA. */
	const unsigned char *stack;
	uint64_t stack_start, stack_size;
	bool is_x86;
	bool has_overrun; /* Something was to be read from beyond the saved bytes. */
};

/** False if the word was not saved. */
static inline bool ts_unwind_read(struct ts_unwind_state *state, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - state->stack_start;
	if (offset >= state->stack_size || state->stack_size - offset < sizeof(*ret)) {
		state->has_overrun |= address >= state->stack_start;
		return false;
	}
	memcpy(ret, state->stack + offset, sizeof(*ret));
	*ret = le64toh(*ret);
	return true;
}

/** False if it needs what is not known. */
bool ts_unwind_evaluate(struct ts_unwind_state *state, const struct ts_register_rule *rule,
			uint64_t *ret);

#endif
