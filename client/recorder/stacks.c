#include "client/recorder/stacks.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "client/recorder/mapped_file.h"
#include "client/recorder/tree.h"

enum {
	/* The most that functions without hooks are taken to put between two calls. */
	MAX_GAP = 4096,
	SMALLEST_THREAD_STACK = 16 << 10,
	USUAL_THREAD_STACK = 8 << 20,
	LARGEST_MAIN_STACK = 1 << 30,

	/* A radix tree leads from each granule of addresses to the last stack that used it. */
	GRANULE_BITS = 10,
	GRANULE = 1 << GRANULE_BITS,
	NODE_BITS = 12,
	LEVELS = 4,
};

struct node {
	void *_Atomic slots[1 << NODE_BITS];
};

ts_thread_local struct ts_call_stack *ts_current_stack;

static ts_thread_local struct {
	struct ts_call_stack stack;
	uintptr_t left_at; /* Its stack pointer when it last switched or jumped. */
	bool is_measured;
} own;

static struct node root;
static _Atomic uint32_t coroutine_count;
static pthread_t main_thread;
static pthread_key_t thread_key;
static bool has_thread_key;

static size_t calls_size(void)
{
	return ts_shared->max_depth * sizeof(struct ts_open_call);
}

static void end_thread(void *calls)
{
	TS_STEP_ASIDE();
	ts_tree_end(&own.stack);
	own.stack = (struct ts_call_stack){ 0 };
	ts_current_stack = NULL;
	munmap(calls, calls_size());
}

void ts_stacks_init(void)
{
	main_thread = pthread_self();
}

static void make_thread_key(void)
{
	has_thread_key = pthread_key_create(&thread_key, end_thread) == 0;
}

/* The kernel leaves its random bytes above the first thread's frames, and the C library puts any
 * other thread's variables there. */
static bool start_own_stack(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	TS_STEP_ASIDE();
	if (own.stack.calls)
		return true; /* A signal handler was first. */
	pthread_once(&once, make_thread_key);
	if (!(own.stack.calls = ts_map_pages(calls_size())))
		return false;
	if (has_thread_key)
		pthread_setspecific(thread_key, own.stack.calls);
	struct rlimit limit = { .rlim_cur = SMALLEST_THREAD_STACK };
	own.is_measured = pthread_equal(pthread_self(), main_thread);
	own.stack.high = own.is_measured ? getauxval(AT_RANDOM) : (uintptr_t)&own;
	if (own.is_measured)
		getrlimit(RLIMIT_STACK, &limit);
	own.stack.low = own.stack.high -
			(limit.rlim_cur < LARGEST_MAIN_STACK ? limit.rlim_cur : LARGEST_MAIN_STACK);
	ts_current_stack = &own.stack;
	return true;
}

/* At a sled the program has values in vector registers, and the trampoline keeps only their low 16
 * bytes. The C library's string functions clear the rest. */
static bool find_mapping_at_sled(uintptr_t address, struct ts_mapped_file *file)
{
#ifdef __x86_64__
	enum {
		AVX_STATE = 0xe4, /* XSAVE's components for AVX and AVX-512. */
		STATE_SIZE = 4096,
	};
	unsigned unused, features;
	__cpuid(1, unused, unused, features, unused);
	if (features & bit_OSXSAVE) {
		void *state = ts_map_pages(STATE_SIZE);
		if (!state)
			return false;
		__asm__ volatile("xsave (%0)" : : "r"(state), "a"(AVX_STATE), "d"(0) : "memory");
		bool is_found = ts_find_mapping(address, file);
		__asm__ volatile("xrstor (%0)" : : "r"(state), "a"(AVX_STATE), "d"(0) : "memory");
		munmap(state, STATE_SIZE);
		return is_found;
	}
#endif
	return ts_find_mapping(address, file);
}

/* pthread_getattr_np() would call malloc(). */
static void measure_own_stack(void)
{
	TS_STEP_ASIDE();
	struct ts_mapped_file *file = ts_map_pages(sizeof(*file));
	own.is_measured = true;
	own.stack.low = file && find_mapping_at_sled(own.stack.high, file)
				? file->mapping.start
				: own.stack.high - USUAL_THREAD_STACK;
	if (file)
		munmap(file, sizeof(*file));
}

static bool is_on_own_stack(uintptr_t pointer, uintptr_t frame_top)
{
	struct ts_call_stack *stack = &own.stack;
	if (pointer >= stack->high)
		return false;
	if (pointer < stack->low && frame_top + MAX_GAP >= stack->low)
		stack->low = pointer;
	if (pointer < stack->low && !own.is_measured)
		measure_own_stack();
	return pointer >= stack->low;
}

static struct node *add_node(void *_Atomic *slot)
{
	TS_STEP_ASIDE();
	void *node = ts_map_pages(sizeof(struct node)), *rival = NULL;
	if (!node || atomic_compare_exchange_strong(slot, &rival, node))
		return node;
	munmap(node, sizeof(struct node));
	return rival;
}

static void *_Atomic *slot_of(uintptr_t address, bool creates)
{
	struct node *node = &root;
	for (unsigned level = LEVELS - 1;; level--) {
		size_t index = (uint64_t)address >> (GRANULE_BITS + (level * NODE_BITS));
		void *_Atomic *slot = &node->slots[index % (1 << NODE_BITS)];
		if (!level)
			return slot;
		if (!(node = *slot) && !(creates && (node = add_node(slot))))
			return NULL;
	}
}

static struct ts_call_stack *listed_at(uintptr_t address)
{
	void *_Atomic *slot = slot_of(address, false);
	return slot ? *slot : NULL;
}

static void list_down_to(struct ts_call_stack *stack, uintptr_t pointer)
{
	for (; stack->listed > pointer; stack->listed = (stack->listed - 1) & -(uintptr_t)GRANULE) {
		void *_Atomic *slot = slot_of(stack->listed - 1, true);
		if (slot)
			atomic_store_explicit(slot, stack, memory_order_release);
	}
}

/* A coroutine's stack may be an array in a frame of the thread's, and is gone with that frame. */
static bool is_gone(const struct ts_call_stack *stack)
{
	if (stack->high <= own.stack.low || stack->high > own.stack.high)
		return false;
	for (uint32_t i = 0; i < own.stack.depth; i++)
		if ((uintptr_t)own.stack.calls[i].stack - stack->low < stack->high - stack->low &&
		    (uintptr_t)own.stack.calls[i].stack != stack->low)
			return true;
	return stack->low < own.left_at;
}

static bool holds(const struct ts_call_stack *stack, uintptr_t pointer, uintptr_t frame_top)
{
	if (pointer >= stack->high)
		return false;
	if (stack->low)
		return pointer >= stack->low && !is_gone(stack);
	uint32_t depth = stack->depth;
	return frame_top + MAX_GAP >=
	       (depth ? (uintptr_t)stack->calls[depth - 1].stack : stack->high);
}

/* One with open calls goes before an empty one, which may only be a wrong guess. */
static struct ts_call_stack *find_coroutine(uintptr_t pointer, uintptr_t frame_top)
{
	struct ts_call_stack *empty = NULL;
	for (uintptr_t at = pointer; coroutine_count && at <= frame_top + MAX_GAP; at += GRANULE) {
		struct ts_call_stack *stack = listed_at(at);
		if (!stack || !holds(stack, pointer, frame_top))
			continue;
		if (stack->depth || stack->low)
			return stack;
		empty = empty ? empty : stack;
	}
	return empty;
}

/* They are never freed. One whose top a new one takes is over, and so is used again. */
static struct ts_call_stack *add_coroutine(uintptr_t low, uintptr_t high)
{
	struct ts_call_stack *stack = listed_at(high - 1);
	if (!stack || (stack->high - 1) / GRANULE != (high - 1) / GRANULE ||
	    (!low && stack->depth)) {
		if (coroutine_count >= TS_MAX_COROUTINES) {
			ts_shared_note_loss(TS_LOSS_COROUTINES);
			return NULL;
		}
		TS_STEP_ASIDE();
		if (!(stack = ts_map_pages(sizeof(*stack) + calls_size())))
			return NULL;
		stack->calls = (struct ts_open_call *)(stack + 1);
		stack->number = ++coroutine_count;
	}
	ts_tree_end(stack);
	stack->low = low;
	stack->high = stack->listed = high;
	return stack;
}

static struct ts_call_stack *enter_stack(struct ts_call_stack *stack, uintptr_t pointer)
{
	if (stack && stack->number)
		list_down_to(stack, pointer);
	if (stack)
		ts_current_stack = stack;
	return stack;
}

static struct ts_call_stack *search(uintptr_t pointer, uintptr_t frame_top)
{
	struct ts_call_stack *stack = find_coroutine(pointer, frame_top);
	if (stack && stack->low)
		return stack;
	return is_on_own_stack(pointer, frame_top) ? &own.stack : stack;
}

struct ts_call_stack *ts_find_stack(uintptr_t pointer, uintptr_t frame_top, bool creates)
{
	if (!own.stack.calls && !start_own_stack())
		return NULL;
	struct ts_call_stack *stack = ts_current_stack;
	/* A handler is inside the call that it interrupts. */
	if (ts_is_on_signal_stack(pointer))
		return stack;
	if (stack && !stack->low && stack->depth && holds(stack, pointer, frame_top))
		return enter_stack(stack, pointer);
	if ((stack = search(pointer, frame_top)))
		return enter_stack(stack, pointer);
	if (ts_runs_on_signal_stack())
		return ts_current_stack;
	/* An exit hook may run once its frame and the return address are popped. */
	return creates ? enter_stack(add_coroutine(0, frame_top + (2 * sizeof(void *))), pointer)
		       : NULL;
}

struct ts_call_stack *ts_switch_stack(const char *from, const char *to, const stack_t *fresh)
{
	uintptr_t target = (uintptr_t)to;
	struct ts_call_stack *stack = ts_stack_at(from, from, false);
	if (!own.stack.calls)
		return NULL;
	if (!ts_is_on_signal_stack((uintptr_t)from)) {
		if (stack == &own.stack)
			own.left_at = (uintptr_t)from;
		enter_stack(stack, (uintptr_t)from);
	}
	if (fresh)
		return enter_stack(add_coroutine((uintptr_t)fresh->ss_sp,
						 (uintptr_t)fresh->ss_sp + fresh->ss_size),
				   target);
	if (ts_is_on_signal_stack(target))
		return ts_current_stack;
	return enter_stack(search(target, target), target);
}
