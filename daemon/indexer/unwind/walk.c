#include "daemon/indexer/unwind/walk.h"

#include "daemon/indexer/unwind/expression.h"

enum {
	/* In an AArch64 signal frame: a siginfo, and the ucontext up to its registers. */
	AARCH64_SAVED_REGISTERS = 128 + 176 + 8,
};
/* `mov x8, #139; svc #0`. The kernel gives this code no rules that restore the registers. */
#define AARCH64_SIGNAL_RETURN TS_TEXT("\x68\x11\x80\xd2\x01\x00\x00\xd4")
/* Above these bits, pointer authentication signs a return address. */
#define AARCH64_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct walk {
	const struct ts_unwind_process *process;
	uint32_t machine;
	unsigned stack_pointer;
	struct ts_unwind_state state;
	bool is_return_address;
	const struct ts_unwind_mapping *mapping; /* Of the latest frame. */
	struct ts_unwound_stack result;
	struct ts_buffer *out;
};

static const struct ts_unwind_mapping *find_mapping(const struct walk *walk, uint64_t address)
{
	const struct ts_unwind_mapping *last = walk->mapping, *all = walk->process->mappings;
	if (last && address >= last->start && address < last->end)
		return last;
	size_t count = walk->process->mapping_count;
	size_t i = ts_partition_point(at, count, all[at].end <= address);
	return i < count && all[i].start <= address ? &all[i] : NULL;
}

/* Returns false, for the caller to pass on. */
static bool end(struct walk *walk, enum ts_unwind_end reason)
{
	walk->result.end = reason;
	walk->result.module = walk->mapping ? walk->mapping->module : UINT32_MAX;
	return false;
}

static bool give_up(struct walk *walk)
{
	return end(walk, walk->state.has_overrun ? TS_UNWIND_SHORT_STACK : TS_UNWIND_NO_RULE);
}

static void add_frame(struct walk *walk, uint64_t location, bool is_return_address)
{
	struct ts_unwound_frame frame = { location, walk->mapping->module, is_return_address };
	ts_buffer_append(walk->out, &frame, sizeof(frame));
	walk->result.frame_count++;
}

static bool leave_aarch64_handler(struct walk *walk)
{
	struct ts_unwind_state *state = &walk->state;
	uint64_t at = state->registers[walk->stack_pointer] + AARCH64_SAVED_REGISTERS;
	for (size_t i = 0; i <= TS_UNWIND_REGISTERS; i++, at += sizeof(uint64_t))
		if (!ts_unwind_read(state, at,
				    i < TS_UNWIND_REGISTERS ? &state->registers[i]
							    : &state->address))
			return give_up(walk);
	state->known = UINT32_MAX;
	walk->is_return_address = false;
	return true;
}

static void restore_registers(struct ts_unwind_state *state, const struct ts_unwind_rule *rule)
{
	uint64_t values[TS_UNWIND_REGISTERS];
	uint32_t found = 0, kept = rule->kept;
	for (size_t i = 0; i < rule->count; i++) {
		const struct ts_register_rule *saved = &rule->registers[i];
		uint64_t place = state->frame + saved->offset;
		/* An epilogue has popped it already. Compilers leave the rule as it was, since the
		 * bytes are still there, but those below the stack pointer were not saved. */
		if (saved->kind == TS_RULE_SAVED && place < state->stack_start)
			kept |= TS_REGISTER_BIT(saved->number);
		else if (saved->kind == TS_RULE_SAVED
				 ? ts_unwind_read(state, place, &values[i])
				 : ts_unwind_evaluate(state, saved, &values[i]))
			found |= TS_REGISTER_BIT(i);
	}
	state->known &= kept;
	for (; found; found &= found - 1) {
		const size_t i = __builtin_ctz(found);
		state->registers[rule->registers[i].number] = values[i];
		state->known |= TS_REGISTER_BIT(rule->registers[i].number);
	}
}

static bool go_to_caller(struct walk *walk, const struct ts_unwind_rule *rule)
{
	struct ts_unwind_state *state = &walk->state;
	uint64_t *stack_pointer = &state->registers[walk->stack_pointer], address;
	if (!rule->is_known)
		return end(walk, TS_UNWIND_NO_RULE);
	if (rule->return_address.kind == TS_RULE_UNDEFINED)
		return end(walk, TS_UNWIND_COMPLETE);
	if (!ts_unwind_evaluate(state, &rule->frame, &state->frame) ||
	    !ts_unwind_evaluate(state, &rule->return_address, &address))
		return give_up(walk);
	if (!address)
		return end(walk, TS_UNWIND_NO_RULE);
	/* Only a leaf can do without a frame, and only a handler can have a stack of its own. */
	if (!rule->is_signal_frame && (state->frame < *stack_pointer ||
				       (state->frame == *stack_pointer && walk->is_return_address)))
		return end(walk, TS_UNWIND_CONTRADICTION);
	restore_registers(state, rule);
	*stack_pointer = state->frame;
	state->known |= TS_REGISTER_BIT(walk->stack_pointer);
	state->address = state->is_x86 ? address : address & AARCH64_ADDRESS_MASK;
	walk->is_return_address = !rule->is_signal_frame;
	return true;
}

/* Add the frame that the state is in, and go to its caller. False at the end. */
static bool step(struct walk *walk)
{
	const uint64_t address = walk->state.address, back = walk->is_return_address;
	const struct ts_unwind_mapping *mapping = find_mapping(walk, address - back);
	if (!mapping)
		return end(walk, back ? TS_UNWIND_CONTRADICTION : TS_UNWIND_NO_RULE);
	walk->mapping = mapping;
	const uint64_t location = address - mapping->start + mapping->location;
	struct ts_unwind_tables *tables = walk->process->tables[mapping->module];
	if (!tables || ts_unwind_tables_machine(tables) != walk->machine) {
		add_frame(walk, location, back);
		return end(walk, TS_UNWIND_NO_PROGRAM);
	}
	const struct ts_unwind_rule *rule = ts_unwind_tables_find(tables, location - back);
	if (!rule) {
		walk->out->failed = true;
		return false;
	}
	if (!walk->state.is_x86 && !(back && rule->ends_call) &&
	    ts_unwind_tables_has_code(tables, location, AARCH64_SIGNAL_RETURN)) {
		add_frame(walk, location, false);
		return leave_aarch64_handler(walk);
	}
	if (!back || rule->ends_call || rule->is_signal_frame) {
		add_frame(walk, location, back && !rule->is_signal_frame);
		return go_to_caller(walk, rule);
	}
	/* makecontext() and Go begin a stack with a return into a function that never called. */
	if (!ts_unwind_tables_is_start(tables, location))
		return end(walk, TS_UNWIND_CONTRADICTION);
	add_frame(walk, location, false);
	return end(walk, TS_UNWIND_COMPLETE);
}

void ts_unwind_walk(const struct ts_unwind_process *process,
		    const struct ts_unwind_request *request, const unsigned char *stack,
		    struct ts_buffer *out)
{
	const bool is_x86 = request->machine == EM_X86_64;
	const unsigned stack_pointer = is_x86 ? TS_X86_64_STACK_POINTER : TS_AARCH64_STACK_POINTER;
	struct walk walk = {
		process,
		request->machine,
		stack_pointer,
		{ .known = request->known,
		  .address = request->address,
		  .stack = stack,
		  .stack_start = request->registers[stack_pointer],
		  .stack_size =
			  request->known & TS_REGISTER_BIT(stack_pointer) ? request->stack_size : 0,
		  .is_x86 = is_x86 },
		.result = { .end = TS_UNWIND_SHORT_STACK, .module = UINT32_MAX },
		.out = out,
	};
	memcpy(walk.state.registers, request->registers, sizeof(walk.state.registers));
	size_t head = out->size;
	ts_buffer_append(out, &walk.result, sizeof(walk.result));
	while (walk.result.frame_count < TS_MAX_UNWOUND_FRAMES && step(&walk))
		continue;
	if (!out->failed)
		memcpy(out->data + head, &walk.result, sizeof(walk.result));
}
