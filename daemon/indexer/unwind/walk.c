#include "daemon/indexer/unwind/walk.h"

#include "common/signal_frame.h"
#include "daemon/indexer/unwind/expression.h"

enum {
	WORD = sizeof(uint64_t),
	X86_64_FRAME_POINTER = 6,
	AARCH64_FRAME_POINTER = 29,
	AARCH64_LINK = 30,
	STACK_ALIGNMENT = 16,
	MAX_BARE_LEAF_SIZE = 128,
};
/* `mov x8, #139; svc #0`. The kernel gives this code no rules that restore the registers. */
#define AARCH64_SIGNAL_RETURN TS_TEXT("\x68\x11\x80\xd2\x01\x00\x00\xd4")
/* Above these bits, pointer authentication signs a return address. */
#define AARCH64_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct walk {
	struct ts_unwind_process *process;
	uint32_t machine;
	unsigned stack_pointer;
	struct ts_unwind_state state;
	unsigned traits;			 /* Of the frame that the state is in. */
	const struct ts_unwind_mapping *mapping; /* Of the latest frame. */
	struct ts_unwound_stack result;
	struct ts_buffer *out;
};

static bool is_after_call(const struct walk *walk)
{
	return walk->traits & TS_FRAME_RETURN_ADDRESS;
}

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
	/* A frame pointer that leads astray says nothing against the tables. */
	bool was_guess = reason == TS_UNWIND_CONTRADICTION && (walk->traits & TS_FRAME_BY_POINTER);
	walk->result.end = was_guess ? TS_UNWIND_NO_RULE : reason;
	walk->result.module = walk->mapping ? walk->mapping->module : UINT32_MAX;
	return false;
}

static bool give_up(struct walk *walk)
{
	return end(walk, walk->state.has_overrun ? TS_UNWIND_SHORT_STACK : TS_UNWIND_NO_RULE);
}

/* Returns true, for the caller to pass on. */
static bool go_to(struct walk *walk, uint64_t address, unsigned traits)
{
	walk->state.address =
		walk->state.is_x86 || !traits ? address : address & AARCH64_ADDRESS_MASK;
	walk->traits = traits;
	return true;
}

/* Of a stack that has overflowed, the outermost frames tell how it began. */
static void omit_frame(struct walk *walk)
{
	struct ts_buffer *out = walk->out;
	const size_t size = sizeof(struct ts_unwound_frame);
	if (out->failed)
		return;
	char *outermost = out->data + out->size - (TS_OUTERMOST_FRAMES * size);
	memmove(outermost, outermost + size, (TS_OUTERMOST_FRAMES - 1) * size);
	out->size -= size;
	walk->result.frame_count--;
	walk->result.omitted++;
}

/* In `mapping`, which may be NULL in a dump. */
static void add_frame(struct walk *walk, unsigned traits)
{
	const struct ts_unwind_mapping *mapping = walk->mapping;
	struct ts_unwound_frame frame = { walk->state.address,
					  mapping ? mapping->module : UINT32_MAX,
					  traits | (walk->traits & TS_FRAME_BY_POINTER) };
	if (mapping && !walk->state.memory)
		frame.location += mapping->location - mapping->start;
	if (walk->result.frame_count == TS_MAX_UNWOUND_FRAMES)
		omit_frame(walk);
	ts_buffer_append(walk->out, &frame, sizeof(frame));
	walk->result.frame_count++;
}

static bool leave_handler(struct walk *walk)
{
	struct ts_unwind_state *state = &walk->state;
	const struct ts_signal_layout *layout = ts_signal_layout(walk->machine);
	const uint64_t frame = state->registers[walk->stack_pointer];
	uint64_t address;
	add_frame(walk, TS_FRAME_OF_SIGNAL);
	if (!(state->known & TS_REGISTER_BIT(walk->stack_pointer)) ||
	    !ts_unwind_read(state, frame + (layout->pc * (uint64_t)WORD), &address))
		return give_up(walk);
	for (size_t i = 0; i < layout->register_count; i++) {
		if (!ts_unwind_read(state, frame + (layout->registers[i] * (uint64_t)WORD),
				    &state->registers[i]))
			return give_up(walk);
		state->known |= TS_REGISTER_BIT(i);
	}
	return go_to(walk, address, 0);
}

/* For code without rules, such as a JIT's. On AArch64, the saved pair may lie anywhere in its
 * frame, so the stack pointer is no longer known. */
static bool follow_frame_pointer(struct walk *walk)
{
	struct ts_unwind_state *state = &walk->state;
	const unsigned number = state->is_x86 ? X86_64_FRAME_POINTER : AARCH64_FRAME_POINTER;
	const uint64_t frame = state->registers[number];
	uint64_t address;
	if (!state->memory || !(state->known & TS_REGISTER_BIT(number)) ||
	    frame < state->registers[walk->stack_pointer] ||
	    !ts_unwind_read(state, frame, &state->registers[number]) ||
	    !ts_unwind_read(state, frame + WORD, &address) || !address)
		return end(walk, TS_UNWIND_NO_RULE);
	state->registers[walk->stack_pointer] = frame + (2 * (uint64_t)WORD);
	state->known = TS_REGISTER_BIT(number) |
		       (state->is_x86 ? TS_REGISTER_BIT(walk->stack_pointer) : 0);
	return go_to(walk, address, TS_FRAME_RETURN_ADDRESS | TS_FRAME_BY_POINTER);
}

/* A call through a bad pointer has made no frame yet. A return to such an address leaves the stack
 * aligned, or the address in the link register, and nothing is known of its callers. */
static bool leave_bad_call(struct walk *walk)
{
	struct ts_unwind_state *state = &walk->state;
	uint64_t *stack_pointer = &state->registers[walk->stack_pointer];
	uint64_t address = state->registers[AARCH64_LINK];
	add_frame(walk, 0);
	if (state->is_x86 && *stack_pointer % STACK_ALIGNMENT != WORD)
		return end(walk, TS_UNWIND_NO_CALLER);
	if (state->is_x86 && !ts_unwind_read(state, *stack_pointer, &address))
		return give_up(walk);
	*stack_pointer += state->is_x86 ? WORD : 0;
	return address && address != state->address ? go_to(walk, address, TS_FRAME_RETURN_ADDRESS)
						    : end(walk, TS_UNWIND_NO_CALLER);
}

/* glibc's clone() has no rules around its system call. Such a leaf has pushed nothing if the top
 * of the stack follows a call of it. */
static bool is_in_bare_leaf(struct walk *walk, struct ts_unwind_tables *tables, uint64_t *ret)
{
	struct ts_unwind_state *state = &walk->state;
	const struct ts_unwind_mapping *mapping = walk->mapping;
	if (!state->memory || !state->is_x86 || is_after_call(walk) ||
	    !ts_unwind_read(state, state->registers[walk->stack_pointer], ret) ||
	    find_mapping(walk, *ret - 1) != mapping)
		return false;
	const struct ts_unwind_rule *caller = ts_unwind_tables_find(
		tables,
		ts_unwind_tables_offset(tables, *ret - 1 - mapping->start + mapping->location));
	walk->out->failed |= !caller;
	return caller && caller->call_distance &&
	       state->address - (*ret + caller->call_distance) < MAX_BARE_LEAF_SIZE;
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
		return follow_frame_pointer(walk);
	if (rule->return_address.kind == TS_RULE_UNDEFINED)
		return end(walk, TS_UNWIND_COMPLETE);
	if (!ts_unwind_evaluate(state, &rule->frame, &state->frame) ||
	    !ts_unwind_evaluate(state, &rule->return_address, &address))
		return state->known & TS_REGISTER_BIT(walk->stack_pointer)
			       ? give_up(walk)
			       : follow_frame_pointer(walk);
	if (!address && !(state->memory && rule->is_signal_frame))
		return end(walk, state->memory ? TS_UNWIND_NO_CALLER : TS_UNWIND_NO_RULE);
	/* Only a leaf can do without a frame, and only a handler can have a stack of its own. */
	if (!rule->is_signal_frame && (state->frame < *stack_pointer ||
				       (state->frame == *stack_pointer && is_after_call(walk))))
		return end(walk, TS_UNWIND_CONTRADICTION);
	restore_registers(state, rule);
	*stack_pointer = state->frame;
	state->known |= TS_REGISTER_BIT(walk->stack_pointer);
	return go_to(walk, address, rule->is_signal_frame ? 0 : TS_FRAME_RETURN_ADDRESS);
}

/* The return from a handler may have no tables, as in musl and under qemu-user. */
static bool is_at_signal_frame(const struct walk *walk)
{
	const struct ts_unwind_state *state = &walk->state;
	return state->memory && is_after_call(walk) &&
	       ts_dump_memory_has_signal_frame(state->memory,
					       state->registers[walk->stack_pointer]);
}

static bool step_without_tables(struct walk *walk)
{
	if (is_at_signal_frame(walk))
		return leave_handler(walk);
	add_frame(walk, walk->traits);
	return walk->mapping->module == UINT32_MAX ? follow_frame_pointer(walk)
						   : end(walk, TS_UNWIND_NO_PROGRAM);
}

static bool step_by_tables(struct walk *walk, struct ts_unwind_tables *tables)
{
	const uint64_t back = is_after_call(walk);
	const bool is_dump = walk->state.memory;
	uint64_t offset = walk->state.address - walk->mapping->start + walk->mapping->location;
	if (is_dump)
		offset = ts_unwind_tables_offset(tables, offset - back) + back;
	const struct ts_unwind_rule *rule = ts_unwind_tables_find(tables, offset - back);
	if (!rule) {
		walk->out->failed = true;
		return false;
	}
	if (is_dump && !back && !rule->is_code)
		return leave_bad_call(walk);
	if (!(back && rule->ends_call) &&
	    (is_at_signal_frame(walk) ||
	     (!walk->state.is_x86 &&
	      ts_unwind_tables_has_code(tables, offset, AARCH64_SIGNAL_RETURN))))
		return leave_handler(walk);
	if (!back || rule->ends_call || rule->is_signal_frame) {
		add_frame(walk, rule->is_signal_frame ? TS_FRAME_OF_SIGNAL : walk->traits);
		uint64_t caller;
		if (rule->is_known || !is_in_bare_leaf(walk, tables, &caller))
			return go_to_caller(walk, rule);
		walk->state.registers[walk->stack_pointer] += WORD;
		return go_to(walk, caller, TS_FRAME_RETURN_ADDRESS);
	}
	/* Go turns a fault into a call of its panic from the very instruction. Its stacks begin one
	 * byte into a function. */
	if (is_dump && walk->state.is_x86 && ts_unwind_tables_is_go(tables) &&
	    !(walk->traits & TS_FRAME_BY_POINTER) &&
	    !(ts_unwind_tables_is_start(tables, offset - 1) &&
	      ts_unwind_tables_is_start(tables, offset)))
		return go_to(walk, walk->state.address, 0);
	/* makecontext() and Go begin a stack with a return into a function that never called. */
	if (!ts_unwind_tables_is_start(tables, offset))
		return end(walk, TS_UNWIND_CONTRADICTION);
	add_frame(walk, 0);
	return end(walk, TS_UNWIND_COMPLETE);
}

/* Add the frame that the state is in, and go to its caller. False at the end. */
static bool step(struct walk *walk)
{
	const bool back = is_after_call(walk);
	const struct ts_unwind_mapping *mapping = find_mapping(walk, walk->state.address - back);
	if (!mapping && is_at_signal_frame(walk)) {
		walk->mapping = find_mapping(walk, walk->state.address);
		return leave_handler(walk);
	}
	if (!mapping && (back || !walk->state.memory))
		return end(walk, back ? TS_UNWIND_CONTRADICTION : TS_UNWIND_NO_RULE);
	if (!(walk->mapping = mapping))
		return leave_bad_call(walk);
	struct ts_unwind_tables *tables =
		mapping->module == UINT32_MAX ? NULL : walk->process->tables[mapping->module];
	return tables && ts_unwind_tables_machine(tables) == walk->machine
		       ? step_by_tables(walk, tables)
		       : step_without_tables(walk);
}

static bool may_go_on(const struct walk *walk)
{
	return walk->state.memory ? ++walk->process->dump_frames < TS_MAX_DUMP_FRAMES
				  : walk->result.frame_count < TS_MAX_UNWOUND_FRAMES;
}

void ts_unwind_walk(struct ts_unwind_process *process, const struct ts_unwind_request *request,
		    const unsigned char *stack, struct ts_buffer *out)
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
	if (request->is_of_dump) {
		walk.state.memory = &process->memory;
		walk.state.stack_start = 0; /* It has the bytes below the stack pointer too. */
	}
	size_t head = out->size;
	ts_buffer_append(out, &walk.result, sizeof(walk.result));
	while (step(&walk) && may_go_on(&walk))
		continue;
	if (!out->failed)
		memcpy(out->data + head, &walk.result, sizeof(walk.result));
}
