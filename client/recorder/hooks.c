/* The two functions that -finstrument-functions makes a program call, and the log of first calls.
 */
#include <time.h>
#include <unistd.h>

#include "client/recorder/linking.h"
#include "client/recorder/tree.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void __cyg_profile_func_enter(void *function, void *call_site);
EXPORTED void __cyg_profile_func_exit(void *function, void *call_site);

__attribute__((noinline)) static void log_first_call(const struct ts_loaded_module *module,
						     void *function)
{
	TS_STEP_ASIDE();
	struct ts_first_call_block *block = ts_shared_claim(TS_BLOCK_FIRST_CALL, sizeof(*block));
	if (!block)
		return;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	block->microseconds = (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
	block->pid = getpid();
	block->tid = gettid();
	ts_publish_call(&block->call, module, function);
}

/* A repeat only reads, so threads do not fight over the cache line. */
static bool is_first_call(struct ts_loaded_module *module, void *function)
{
	uintptr_t offset = (uintptr_t)function - module->code_start;
	_Atomic unsigned char *byte = &module->called[offset / CHAR_BIT];
	unsigned char bit = 1U << offset % CHAR_BIT;
	return !(atomic_load_explicit(byte, memory_order_relaxed) & bit) &&
	       !(atomic_fetch_or_explicit(byte, bit, memory_order_relaxed) & bit);
}

void __cyg_profile_func_enter(void *function, void *call_site)
{
	struct ts_recording_header *shared = ts_shared;
	if (ts_is_aside || (!shared && !(shared = ts_shared_join())) || shared->stopped)
		return;
	if (!function) { /* tracesym_stop_recording() */
		shared->stopped = true;
		return;
	}
	if (shared->kind == TS_RECORDING_XRAY)
		return;
	ts_note_other_namespaces();
	function = ts_real_function(function);
	struct ts_loaded_module *module = ts_module_of(function);
	if (!module)
		return;
	if (ts_follows_stacks(shared->kind))
		ts_tree_enter(module,
			      &(struct ts_open_call){ .stack = __builtin_dwarf_cfa(),
						      .function = function,
						      .call_site = call_site,
						      .hook_site = __builtin_return_address(0) },
			      NULL);
	else if (is_first_call(module, function))
		log_first_call(module, function);
}

void __cyg_profile_func_exit(void *function, void *call_site)
{
	(void)call_site;
	struct ts_recording_header *shared = ts_shared;
	if (shared && ts_follows_stacks(shared->kind) && shared->kind != TS_RECORDING_XRAY &&
	    !shared->stopped && !ts_is_aside)
		ts_tree_exit(ts_real_function(function), __builtin_dwarf_cfa(), TS_TIMED_EXIT);
}
