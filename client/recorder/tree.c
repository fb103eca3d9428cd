#include "client/recorder/tree.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/recorder/linking.h"
#include "common/clock.h"

/* A stack's blocks double in size, so that a short thread takes little room. */
enum {
	FIRST_BLOCK_CALLS = 16,
	MAX_BLOCK_CALLS = 4096,
	/* Two pages. The time to get a block falls into a single call, which then looks slow. */
	MAX_TIMED_BLOCK_CALLS = 510,
	/* No function has so much code before its call to the hook. */
	LONGEST_PROLOGUE = 4096,
};

/* In a page that the kernel clears in the child of any kind of fork. */
static _Atomic uint32_t *process_id;

static bool is_timed(void)
{
	return ts_shared->kind != TS_RECORDING_CALLTREE;
}

static uint64_t now(void)
{
	if (ts_shared->first_cycles)
		return ts_read_cycles() - ts_shared->first_cycles;
	struct timespec time;
	ts_linking.clock_gettime(CLOCK_MONOTONIC, &time);
	return ((uint64_t)time.tv_sec * TS_SECOND) + time.tv_nsec;
}

__attribute__((noinline)) static bool start_block(struct ts_call_stack *stack, uint32_t needed)
{
	TS_STEP_ASIDE();
	uint32_t capacity = stack->block ? 2 * stack->block->capacity : FIRST_BLOCK_CALLS;
	uint32_t most = is_timed() ? MAX_TIMED_BLOCK_CALLS : MAX_BLOCK_CALLS;
	if (capacity > most)
		capacity = most;
	if (capacity < needed)
		capacity = needed;
	struct ts_calls_block *block = ts_shared_claim(
		TS_BLOCK_CALLS, sizeof(*block) + capacity * sizeof(block->calls[0]));
	if (!block)
		return false;
	block->pid = stack->pid;
	if (stack->block) /* A child of vfork() has another id, and yet writes for its parent. */
		block->tid = stack->block->tid;
	else
		block->tid = stack->number ? TS_COROUTINE_TIDS + stack->number : (uint32_t)gettid();
	block->capacity = capacity;
	stack->block = block;
	return true;
}

/* Atomic against the thread's own signal handlers, which on x86 takes no lock of the bus. */
static uint32_t take_from(struct ts_calls_block *block, uint32_t count)
{
#ifdef __x86_64__
	__asm__ volatile("xaddl %0, %1" : "+r"(count), "+m"(block->taken) : : "memory", "cc");
	return count;
#else
	return atomic_fetch_add_explicit(&block->taken, count, memory_order_relaxed);
#endif
}

static void *take_slots(struct ts_call_stack *stack, uint32_t count)
{
	do {
		struct ts_calls_block *block = stack->block;
		if (!block)
			continue;
		uint32_t index = take_from(block, count);
		if ((uint64_t)index + count <= block->capacity)
			return &block->calls[index];
	} while (start_block(stack, count));
	return NULL;
}

static void publish(struct ts_timed_slot *slot, unsigned tag, uint64_t time, uint64_t value)
{
	if (!slot)
		return;
	slot->value = value;
	atomic_store_explicit(&slot->stamp, time << TS_TIMED_TAG_BITS | tag, memory_order_release);
}

static void forget_process_id(void)
{
	*process_id = 0;
}

static void start_process(void)
{
	process_id = ts_map_pages(sizeof(*process_id));
	if (process_id && madvise((void *)process_id, sizeof(*process_id), MADV_WIPEONFORK) < 0)
		pthread_atfork(NULL, NULL, forget_process_id);
}

/* False also after a fork: the calls that the child inherits are in its parent's tree. */
static bool is_started(const struct ts_call_stack *stack)
{
	return stack && stack->pid && stack->pid == *process_id;
}

__attribute__((noinline)) static bool start(struct ts_call_stack *stack)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	TS_STEP_ASIDE();
	pthread_once(&once, start_process);
	if (!stack || !process_id)
		return false;
	stack->depth = stack->unrecorded_depth = 0;
	stack->block = NULL;
	*process_id = stack->pid = getpid();
	if (is_timed())
		publish(take_slots(stack, 1), TS_SLOT_START, now(), 0);
	return true;
}

/* Those from @p depth on, which have not called the exit hook. */
__attribute__((noinline)) static void end_calls(struct ts_call_stack *stack, uint32_t depth)
{
	uint64_t time = is_timed() ? now() : 0;
	while (stack->depth > depth) {
		uint32_t last = stack->depth - 1;
		struct ts_open_call call = stack->calls[last];
		atomic_signal_fence(memory_order_seq_cst);
		stack->depth = last;
		stack->unrecorded_depth = 0;
		if (time && call.ending) {
			publish(call.ending, TS_TIMED_EXIT, call.caught_at, call.place);
		} else if (time) {
			publish(take_slots(stack, 1), TS_TIMED_EXIT, time, call.place);
		} else if (call.ending) {
			struct ts_recorded_call *ending = call.ending;
			ending->depth = last;
			atomic_store_explicit(&ending->address, 1, memory_order_release);
		}
	}
}

/* A handler that runs between taking the slot and raising the depth would stand after this call
 * and yet not inside it. It gives itself away by using the same place on the stack; the slot then
 * stays empty and another is taken. */
static void *push(struct ts_call_stack *stack, const struct ts_open_call *entered, uint32_t depth,
		  uint32_t slot_count, uint64_t *time_ret)
{
	volatile struct ts_open_call *call = &stack->calls[depth];
	volatile uint32_t *stack_depth = &stack->depth;
	void *slot;
	do {
		*stack_depth = depth;
		call->stack = entered->stack;
		atomic_signal_fence(memory_order_seq_cst);
		slot = take_slots(stack, slot_count);
		*time_ret = is_timed() ? now() : 0;
		atomic_signal_fence(memory_order_seq_cst);
		call->function = entered->function;
		call->call_site = entered->call_site;
		call->hook_site = entered->hook_site;
		call->frame_top = entered->frame_top;
		call->place = entered->place;
		call->ending = NULL;
		*stack_depth = depth + 1;
	} while (call->stack != entered->stack);
	return slot;
}

__attribute__((flatten)) void ts_tree_enter(const struct ts_loaded_module *module,
					    struct ts_open_call *entered, const uint64_t *argument)
{
	entered->frame_top = ts_find_frame_top(entered);
	entered->place =
		(uint64_t)module->block << 32 | ((uintptr_t)entered->function - module->code_start);
	struct ts_call_stack *stack = ts_stack_at(entered->stack, entered->frame_top, true);
	if (!is_started(stack) && !start(stack))
		return;
	uint32_t depth = stack->depth;
	if (!depth || !ts_is_plain_callee(&stack->calls[depth - 1], entered))
		depth = ts_place_call(stack->calls, depth, entered);
	if (depth == ts_shared->max_depth) {
		stack->unrecorded_depth++;
		ts_shared_note_loss(TS_LOSS_TOO_DEEP);
		return;
	}
	if (depth < stack->depth)
		end_calls(stack, depth);
	uint64_t time;
	void *slot = push(stack, entered, depth, argument ? 2 : 1, &time);
	if (slot && !time) {
		((struct ts_recorded_call *)slot)->depth = depth;
		ts_publish_call(slot, module, entered->function);
	} else if (slot) {
		if (argument)
			publish((struct ts_timed_slot *)slot + 1, TS_SLOT_DATA, 0, *argument);
		publish(slot, argument ? TS_TIMED_ENTER_ARGUMENT : TS_TIMED_ENTER, time,
			entered->place);
	}
}

/* The stack pointer does not say which call it is: a compiler may pop the frame and then jump to
 * the hook. */
__attribute__((flatten)) void ts_tree_exit(const void *function, const char *pointer,
					   enum ts_timed_tag tag)
{
	struct ts_call_stack *stack = ts_stack_at(pointer, pointer, false);
	if (!is_started(stack))
		return;
	if (stack->unrecorded_depth) {
		stack->unrecorded_depth--;
		return;
	}
	uint32_t depth = stack->depth;
	while (depth && stack->calls[depth - 1].function != function)
		depth--;
	if (!depth)
		return;
	if (depth < stack->depth)
		end_calls(stack, depth);
	uint64_t place = stack->calls[depth - 1].place, time = is_timed() ? now() : 0;
	/* It outlived a `catch`, and so did the other calls that were open for the first time then.
	 */
	for (uint32_t i = depth; i && stack->calls[i - 1].ending &&
				 stack->calls[i - 1].caught_at == stack->calls[depth - 1].caught_at;
	     i--)
		stack->calls[i - 1].ending = NULL;
	atomic_signal_fence(memory_order_seq_cst);
	stack->depth = depth - 1;
	if (time)
		publish(take_slots(stack, 1), tag, time, place);
}

void ts_tree_event(const char *pointer, enum ts_timed_tag tag, uint16_t type, const char *payload,
		   size_t size)
{
	struct ts_call_stack *stack = ts_stack_at(pointer, pointer, true);
	if (!is_started(stack) && !start(stack))
		return;
	if (size > TS_MAX_TIMED_PAYLOAD) {
		ts_shared_note_loss(TS_LOSS_LONG_EVENT);
		return;
	}
	size_t words = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	struct ts_timed_slot *slots = take_slots(stack, 1 + words);
	for (size_t i = 0; slots && i < words; i++) {
		/* Not by memcpy(), which may clear the upper halves of the program's vectors. */
		uint64_t word = 0;
		for (size_t byte = 0; byte < sizeof(word) && (i * sizeof(word)) + byte < size;
		     byte++)
			word |= (uint64_t)(unsigned char)payload[(i * sizeof(word)) + byte]
				<< (byte * CHAR_BIT);
		publish(&slots[1 + i], TS_SLOT_DATA, 0, word);
	}
	publish(slots, tag, now(), (uint64_t)type << 32 | size);
}

static bool has_left(const struct ts_open_call *call, const char *pointer)
{
	bool is_in_handler = ts_is_on_signal_stack((uintptr_t)call->stack);
	if (is_in_handler != ts_is_on_signal_stack((uintptr_t)pointer))
		return is_in_handler;
	return call->frame_top <= pointer && call->stack < pointer;
}

/* Whether the call at @p depth, from 1, is inlined in the frame whose stack pointer is given. */
static bool is_inlined_at(const struct ts_call_stack *stack, uint32_t depth, const char *pointer)
{
	const struct ts_open_call *call = &stack->calls[depth - 1];
	return call->stack <= pointer && pointer < call->frame_top &&
	       ((depth > 1 && call[-1].frame_top == call->frame_top) ||
		(uintptr_t)call->hook_site - (uintptr_t)call->function > LONGEST_PROLOGUE);
}

static void note_possible_end(struct ts_call_stack *stack, struct ts_open_call *call, uint64_t time)
{
	if (!call->ending) {
		call->caught_at = time;
		call->ending = take_slots(stack, 1);
	}
}

void ts_tree_resume(struct ts_call_stack *stack, const char *pointer, enum ts_resumption how)
{
	if (!is_started(stack))
		return;
	uint32_t depth = stack->depth;
	while (depth && (has_left(&stack->calls[depth - 1], pointer) ||
			 (how == TS_JUMPED && is_inlined_at(stack, depth, pointer))))
		depth--;
	if (depth < stack->depth)
		end_calls(stack, depth);
	uint64_t time = how == TS_CAUGHT ? now() : 0;
	for (; time && depth && is_inlined_at(stack, depth, pointer); depth--)
		note_possible_end(stack, &stack->calls[depth - 1], time);
}

struct ts_exec_note ts_tree_before_exec(void)
{
	struct ts_call_stack *stack = ts_current_stack;
	if (ts_is_aside || !is_started(stack) || !is_timed() || ts_shared->stopped)
		return (struct ts_exec_note){ 0 };
	struct ts_exec_note note = { .stack = stack, .time = now() };
	if (stack->pid == (uint32_t)getpid()) {
		publish(note.slot = take_slots(stack, 1), TS_SLOT_START, note.time, 0);
		return note;
	}
	/* After vfork(), only the parent's next hook tells which of the calls were the child's. */
	for (uint32_t depth = stack->depth; depth; depth--)
		note_possible_end(stack, &stack->calls[depth - 1], note.time);
	return note;
}

void ts_tree_after_exec(const struct ts_exec_note *note)
{
	if (note->slot)
		note->slot->stamp = 0;
	for (uint32_t i = 0; note->stack && i < note->stack->depth; i++)
		if (note->stack->calls[i].caught_at == note->time)
			note->stack->calls[i].ending = NULL;
}

void ts_tree_end(struct ts_call_stack *stack)
{
	if (is_started(stack) && !ts_shared->stopped)
		end_calls(stack, 0);
}
