/** @file
 * What Linux puts on the stack for a signal handler. Positions count 64-bit words from the stack
 * pointer with which the handler returns. */
#ifndef TS_SIGNAL_FRAME_H
#define TS_SIGNAL_FRAME_H

#include <stdbool.h>
#include <stdint.h>

enum {
	TS_SIGNAL_FRAME_WORDS = 75 /* The greatest `size`. */
};

struct ts_signal_layout {
	uint8_t size;	   /* As far as it is of use. */
	uint8_t own_stack; /* A stack_t: where the stack for handlers starts, flags and its size. */
	uint8_t pc;
	uint8_t register_count;
	uint8_t registers[32]; /* As DWARF numbers them. */
	/** Whether the `size` words at @p address look like such a frame. */
	bool (*begins_at)(const uint64_t *words, uint64_t address);
};

/** Of EM_X86_64, or else of AArch64. */
const struct ts_signal_layout *ts_signal_layout(unsigned machine);

#endif
