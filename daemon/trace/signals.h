/** @file
 * Linux's signals, as x86-64 and AArch64 number them, whatever this machine is. */
#ifndef TS_SIGNALS_H
#define TS_SIGNALS_H

#include <stdbool.h>
#include <stdint.h>

/** Such as "SIGSEGV", or NULL. */
const char *ts_signal_name(uint32_t number);
/** Whether it dumps core by default. */
bool ts_signal_is_crash(uint32_t number);
/** Such as "SEGV_MAPERR", or NULL. */
const char *ts_signal_code_name(uint32_t number, int32_t code);

#endif
