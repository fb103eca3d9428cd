/* The hooks of -finstrument-functions, for a program of one thread and one module. They write a
 * call tree to descriptor 3. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>

enum {
	TRACE_FD = 3
};

static int depth;

void __cyg_profile_func_enter(void *function, void *caller);
void __cyg_profile_func_exit(void *function, void *caller);

void __cyg_profile_func_enter(void *function, void *caller)
{
	(void)caller;
	uintptr_t load_bias = _r_debug.r_map->l_addr;
	dprintf(TRACE_FD, "%*s%#jx (%s)\n", 2 * depth++, "",
		(uintmax_t)((uintptr_t)function - load_bias), program_invocation_short_name);
}

void __cyg_profile_func_exit(void *function, void *caller)
{
	(void)function, (void)caller;
	depth--;
}
