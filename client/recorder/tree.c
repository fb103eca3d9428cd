#include "client/recorder/tree.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/recorder/open_calls.h"

/* A thread's blocks double in size, so that a short thread takes little room. */
enum {
	FIRST_BLOCK_CALLS = 16,
	MAX_BLOCK_CALLS = 4096,
};

static ts_thread_local struct recorded_thread {
	struct ts_open_call *calls;
	uint32_t depth;
	uint32_t unrecorded_depth; /* Open calls past the limit. */
	struct ts_calls_block *block;
	uint32_t pid; /* 0 until the thread has started. */
} thread;

/* In a page that the kernel clears in the child of any kind of fork. */
static _Atomic uint32_t *process_id;
static pthread_key_t thread_key;
static bool has_thread_key;

static size_t stack_size(void)
{
	return ts_shared->max_depth * sizeof(*thread.calls);
}

static void end_thread(void *calls)
{
	TS_STEP_ASIDE();
	thread = (struct recorded_thread){ 0 };
	munmap(calls, stack_size());
}

static void forget_process_id(void)
{
	*process_id = 0;
}

static void start_process(void)
{
	has_thread_key = pthread_key_create(&thread_key, end_thread) == 0;
	process_id = ts_map_pages(sizeof(*process_id));
	if (process_id && madvise((void *)process_id, sizeof(*process_id), MADV_WIPEONFORK) < 0)
		pthread_atfork(NULL, NULL, forget_process_id);
}

/* Also after a fork: the calls that the child inherits are in its parent's tree. */
__attribute__((noinline)) static bool start_thread(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	TS_STEP_ASIDE();
	pthread_once(&once, start_process);
	if (!process_id || (!thread.calls && !(thread.calls = ts_map_pages(stack_size()))))
		return false;
	if (has_thread_key)
		pthread_setspecific(thread_key, thread.calls);
	thread = (struct recorded_thread){ .calls = thread.calls, .pid = getpid() };
	*process_id = thread.pid;
	return true;
}

__attribute__((noinline)) static bool start_block(void)
{
	TS_STEP_ASIDE();
	uint32_t capacity = thread.block ? 2 * thread.block->capacity : FIRST_BLOCK_CALLS;
	if (capacity > MAX_BLOCK_CALLS)
		capacity = MAX_BLOCK_CALLS;
	struct ts_calls_block *block = ts_shared_claim(
		TS_BLOCK_CALLS, sizeof(*block) + capacity * sizeof(block->calls[0]));
	if (!block)
		return false;
	block->pid = thread.pid;
	block->tid = gettid();
	block->capacity = capacity;
	thread.block = block;
	return true;
}

/* Atomic against the thread's own signal handlers. */
static struct ts_recorded_call *take_slot(void)
{
	do {
		struct ts_calls_block *block = thread.block;
		if (!block)
			continue;
		uint32_t index = atomic_fetch_add_explicit(&block->taken, 1, memory_order_relaxed);
		if (index < block->capacity)
			return &block->calls[index];
	} while (start_block());
	return NULL;
}

/* A handler that runs between taking the slot and raising the depth would stand after this call
 * and yet not inside it. It gives itself away by using the same place on the stack; the slot then
 * stays empty and another is taken. */
static struct ts_recorded_call *push(const struct ts_open_call *entered, uint32_t depth)
{
	volatile struct ts_open_call *call = &thread.calls[depth];
	volatile uint32_t *thread_depth = &thread.depth;
	struct ts_recorded_call *slot;
	do {
		*thread_depth = depth;
		call->stack = entered->stack;
		atomic_signal_fence(memory_order_seq_cst);
		slot = take_slot();
		atomic_signal_fence(memory_order_seq_cst);
		call->function = entered->function;
		call->call_site = entered->call_site;
		call->hook_site = entered->hook_site;
		call->frame_top = entered->frame_top;
		*thread_depth = depth + 1;
	} while (call->stack != entered->stack);
	return slot;
}

void ts_tree_enter(const struct ts_loaded_module *module, void *function, const void *call_site,
		   const void *hook_site, const void *stack)
{
	if ((!thread.pid || thread.pid != *process_id) && !start_thread())
		return;
	struct ts_open_call entered = { stack, function, call_site, hook_site, NULL };
	uint32_t depth = ts_place_call(thread.calls, thread.depth, &entered);
	if (depth == ts_shared->max_depth) {
		thread.unrecorded_depth++;
		ts_shared_note_loss(TS_LOSS_TOO_DEEP);
		return;
	}
	thread.unrecorded_depth = 0;
	struct ts_recorded_call *slot = push(&entered, depth);
	if (slot) {
		slot->depth = depth;
		ts_publish_call(slot, module, function);
	}
}

/* The stack pointer says nothing here: a compiler may pop the frame and then jump to the hook. */
void ts_tree_exit(void *function)
{
	if (thread.unrecorded_depth) {
		thread.unrecorded_depth--;
		return;
	}
	for (uint32_t depth = thread.depth; depth--;) {
		if (thread.calls[depth].function == function) {
			thread.depth = depth;
			return;
		}
	}
}
