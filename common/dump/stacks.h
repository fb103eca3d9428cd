/** @file
 * Chooses the memory that goes into an extract. A stack may lie in the heap, and holds the
 * program's data in any case, so no bounds would keep secrets out. Instead, only the words that an
 * unwinder can use are kept: addresses of code, and addresses in a stack. */
#ifndef TS_DUMP_STACKS_H
#define TS_DUMP_STACKS_H

#include "common/dump/process.h"

/** Fill in the stacks, their words and signal frames, and mark the code that they point at. Other
 * values in registers are cleared, but for small numbers. The code must be sorted. */
ts_must_check struct ts_error *ts_sift_stacks(struct ts_dumped_process *process);

#endif
