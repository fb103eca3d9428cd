/** @file
 * Call trees. Each thread keeps a stack of its open calls, and writes to blocks of its own. */
#ifndef TS_RECORDER_TREE_H
#define TS_RECORDER_TREE_H

#include "client/recorder/modules.h"

/** The last three are as in struct ts_open_call. */
void ts_tree_enter(const struct ts_loaded_module *module, void *function, const void *call_site,
		   const void *hook_site, const void *stack);
void ts_tree_exit(void *function);

#endif
