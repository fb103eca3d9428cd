#include "client/recorder/open_calls.h"

enum {
	/* The most code between a function's start and its call to the hook. */
	MAX_PROLOGUE = 256,
	/* The most of a frame that is searched for its return address. */
	MAX_SEARCHED_WORDS = 8192,
};

/* As last seen. It may lie above the thread's own stack, where lower no longer means deeper. */
static ts_thread_local stack_t signal_stack;

static bool is_on_signal_stack(const struct ts_open_call *call)
{
	return (uintptr_t)call->stack - (uintptr_t)signal_stack.ss_sp < signal_stack.ss_size;
}

__attribute__((noinline)) static bool interrupts(const struct ts_open_call *entered,
						 const struct ts_open_call *call)
{
	stack_t current;
	if (sigaltstack(NULL, &current) < 0 || !(current.ss_flags & SS_ONSTACK))
		return false;
	signal_stack = current;
	return is_on_signal_stack(entered) && !is_on_signal_stack(call);
}

/* A function with a large frame has a lower stack pointer than the smaller ones that it replaces.
 * What tells them apart is the top of its frame, where x86 keeps the return address. The search
 * ends there at the latest, so it stays within the frame. */
static bool frame_ends_below(const struct ts_open_call *entered, const char *limit)
{
#if defined(__x86_64__) || defined(__i386__)
	const char *const *word = (const void *)entered->stack;
	for (size_t i = 0; i < MAX_SEARCHED_WORDS; i++) {
		if ((const char *)&word[i] >= limit)
			return false;
		if (word[i] == entered->call_site)
			return true;
	}
#endif
	return entered->stack < limit;
}

/* Of the innermost calls that share one frame, those that are left if @p entered is inlined in it
 * too. 0 if it is not: when the hook was called from the function's own first instructions. */
static uint32_t count_if_inlined(const struct ts_open_call *calls, uint32_t count,
				 const struct ts_open_call *entered)
{
	bool is_in_prologue =
		(uintptr_t)entered->hook_site - (uintptr_t)entered->function <= MAX_PROLOGUE;
	const char *stack = calls[count - 1].stack;
	for (uint32_t i = count; i-- && calls[i].stack == stack;) {
		/* To be at the same place in the same frame again, it has left the last time. */
		if (calls[i].hook_site == entered->hook_site && stack == entered->stack)
			return i && calls[i - 1].stack == stack ? i : 0;
		if (calls[i].hook_site > entered->function &&
		    calls[i].hook_site < entered->hook_site)
			is_in_prologue = false;
	}
	return is_in_prologue ? 0 : count;
}

uint32_t ts_count_running(const struct ts_open_call *calls, uint32_t count,
			  const struct ts_open_call *entered)
{
	bool may_be_in_handler = true;
	for (; count; count--) {
		const struct ts_open_call *last = &calls[count - 1];
		uint32_t running;
		if (last->stack < entered->stack) {
			if (may_be_in_handler && interrupts(entered, last))
				break;
			may_be_in_handler = is_on_signal_stack(entered);
		} else if (is_on_signal_stack(last) && !is_on_signal_stack(entered)) {
			continue;
		} else if (last->call_site == entered->call_site &&
			   (running = count_if_inlined(calls, count, entered))) {
			return running;
		} else if (frame_ends_below(entered, last->stack)) {
			break;
		}
	}
	return count;
}
