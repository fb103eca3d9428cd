#include "daemon/indexer/unwind/expression.h"

#include <dwarf.h>

enum {
	MAX_DEPTH = 16,
	X86_64_ADDRESS = 16, /* A PLT's rule reads the address as a register. */
};

static bool read_register(const struct ts_unwind_state *state, uint64_t number, uint64_t offset,
			  uint64_t *ret)
{
	if (state->is_x86 && number == X86_64_ADDRESS) {
		*ret = state->address + offset;
		return true;
	}
	if (number >= TS_UNWIND_REGISTERS || !(state->known & TS_REGISTER_BIT(number)))
		return false;
	*ret = state->registers[number] + offset;
	return true;
}

/* False if the operation takes something from the stack, or has no value. */
static bool push_operand(const struct ts_unwind_state *state, const Dwarf_Op *operation,
			 uint64_t *ret)
{
	uint8_t atom = operation->atom;
	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return read_register(state, atom - DW_OP_breg0, operation->number, ret);
	if (atom == DW_OP_bregx)
		return read_register(state, operation->number, operation->number2, ret);
	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		*ret = atom - DW_OP_lit0;
	else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		*ret = operation->number;
	else if (atom == DW_OP_call_frame_cfa)
		*ret = state->frame;
	else
		return false;
	return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
	const uint64_t a = *left, shift = right % 64;
	const int order = TS_COMPARE((int64_t)a, (int64_t)right);
	const struct {
		uint8_t atom;
		uint64_t value;
	} results[] = {
		{ DW_OP_plus, a + right }, { DW_OP_minus, a - right }, { DW_OP_mul, a * right },
		{ DW_OP_and, a & right },  { DW_OP_or, a | right },    { DW_OP_xor, a ^ right },
		{ DW_OP_shl, a << shift }, { DW_OP_shr, a >> shift },  { DW_OP_ge, order >= 0 },
		{ DW_OP_gt, order > 0 },   { DW_OP_le, order <= 0 },   { DW_OP_lt, order < 0 },
		{ DW_OP_eq, order == 0 },  { DW_OP_ne, order != 0 },   { DW_OP_drop, a },
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(results); i++)
		if (results[i].atom == atom) {
			*left = results[i].value;
			return true;
		}
	return false;
}

/* What compilers and linkers put in unwind tables, which has no branches. */
static bool run(struct ts_unwind_state *state, const struct ts_register_rule *rule, uint64_t *ret)
{
	uint64_t stack[MAX_DEPTH + 1];
	size_t depth = 0;
	for (const Dwarf_Op *next = rule->operations; next < rule->operations + rule->offset;
	     next++) {
		if (depth == MAX_DEPTH)
			return false;
		if (push_operand(state, next, &stack[depth])) {
			depth++;
			continue;
		}
		if (!depth)
			return false;
		uint64_t *top = &stack[depth - 1];
		if (next->atom == DW_OP_plus_uconst)
			*top += next->number;
		else if (next->atom == DW_OP_dup)
			stack[depth++] = *top;
		else if (next->atom == DW_OP_deref
				 ? !ts_unwind_read(state, *top, top)
				 : !--depth || !combine(next->atom, top - 1, *top))
			return false;
	}
	if (depth)
		*ret = stack[depth - 1];
	return depth;
}

bool ts_unwind_evaluate(struct ts_unwind_state *state, const struct ts_register_rule *rule,
			uint64_t *ret)
{
	switch (rule->kind) {
	case TS_RULE_SAVED:
		return ts_unwind_read(state, state->frame + rule->offset, ret);
	case TS_RULE_REGISTER:
		return read_register(state, rule->from, rule->offset, ret);
	case TS_RULE_FRAME:
		*ret = state->frame + rule->offset;
		return true;
	case TS_RULE_EXPRESSION:
		return run(state, rule, ret);
	case TS_RULE_SAVED_AT:
		return run(state, rule, ret) && ts_unwind_read(state, *ret, ret);
	default:
		return false;
	}
}
