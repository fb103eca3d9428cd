/** @file
 * Minidumps of Linux and Android on x86-64 and AArch64, as Crashpad and Breakpad write them. */
#ifndef TS_DUMP_MINIDUMP_H
#define TS_DUMP_MINIDUMP_H

#include "common/dump/process.h"

/** Fill in all but the stacks. */
ts_must_check struct ts_error *ts_read_minidump(struct ts_dumped_process *process);

#endif
