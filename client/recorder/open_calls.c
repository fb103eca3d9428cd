#include "client/recorder/open_calls.h"

enum {
	/* The most code between a function's start and its call to the hook. */
	MAX_PROLOGUE = 256,
};

/* As last seen. It may lie above the thread's own stack, where lower no longer means deeper. */
static ts_thread_local stack_t signal_stack;

bool ts_is_on_signal_stack(uintptr_t pointer)
{
	return pointer - (uintptr_t)signal_stack.ss_sp < signal_stack.ss_size;
}

bool ts_runs_on_signal_stack(void)
{
	stack_t current;
	if (sigaltstack(NULL, &current) < 0 || !(current.ss_flags & SS_ONSTACK))
		return false;
	signal_stack = current;
	return true;
}

static bool is_on_signal_stack(const struct ts_open_call *call)
{
	return ts_is_on_signal_stack((uintptr_t)call->stack);
}

__attribute__((noinline)) static bool interrupts(const struct ts_open_call *entered,
						 const struct ts_open_call *call)
{
	return ts_runs_on_signal_stack() && is_on_signal_stack(entered) &&
	       !is_on_signal_stack(call);
}

/* Of the innermost calls that share one frame, those that are left if @p entered is inlined in it
 * too. 0 if it is not: when the hook was called from the function's own first instructions. */
static uint32_t count_if_inlined(const struct ts_open_call *calls, uint32_t count,
				 const struct ts_open_call *entered)
{
	bool is_in_prologue =
		(uintptr_t)entered->hook_site - (uintptr_t)entered->function <= MAX_PROLOGUE;
	const char *top = calls[count - 1].frame_top;
	for (uint32_t i = count; i && calls[i - 1].frame_top == top; i--) {
		const char *hook_site = calls[i - 1].hook_site;
		/* To be at the same place again, it has left the last time or has a new frame. */
		if (hook_site == entered->hook_site)
			return i > 1 && calls[i - 2].frame_top == top ? i - 1 : 0;
		if (hook_site > entered->function && hook_site < entered->hook_site)
			is_in_prologue = false;
	}
	return is_in_prologue ? 0 : count;
}

uint32_t ts_place_call(const struct ts_open_call *calls, uint32_t count,
		       struct ts_open_call *entered)
{
	bool may_be_in_handler = true;
	for (; count; count--) {
		const struct ts_open_call *last = &calls[count - 1];
		if (last->frame_top < entered->stack) {
			if (may_be_in_handler && interrupts(entered, last))
				break;
			may_be_in_handler = is_on_signal_stack(entered);
			continue;
		}
		if (is_on_signal_stack(last) && !is_on_signal_stack(entered))
			continue;
		if (last->call_site == entered->call_site) {
			uint32_t running = count_if_inlined(calls, count, entered);
			if (running) {
				entered->frame_top = last->frame_top;
				return running;
			}
			if (last->stack <= entered->stack)
				continue;
		}
		if (entered->frame_top < last->frame_top)
			break;
	}
	return count;
}
