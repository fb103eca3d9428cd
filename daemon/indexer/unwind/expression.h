/** @file
 * Finds the value that a rule gives a register, from the callee's registers and the saved stack. */
#ifndef TS_UNWIND_EXPRESSION_H
#define TS_UNWIND_EXPRESSION_H

#include "daemon/indexer/unwind/memory.h"
#include "daemon/indexer/unwind/rules.h"

enum {
	TS_LOWEST_ADDRESS = 64 << 10
};

struct ts_unwind_state {
	uint64_t registers[TS_UNWIND_REGISTERS];
	uint32_t known;
	uint64_t address, frame; /* Of the code, and what DWARF calls the CFA. */
	const unsigned char *stack;
	uint64_t stack_start, stack_size;
	const struct ts_dump_memory *memory; /* For a dump, in place of those three. */
	bool is_x86;
	bool has_overrun; /* Something was to be read from beyond the saved bytes. */
};

/** False if the word was not saved. */
static inline bool ts_unwind_read(struct ts_unwind_state *state, uint64_t address, uint64_t *ret)
{
	if (state->memory) {
		bool is_known = ts_dump_memory_read(state->memory, address, ret);
		/* What is no address of a stack has been cleared. */
		state->has_overrun |= !is_known && address >= TS_LOWEST_ADDRESS;
		return is_known;
	}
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
