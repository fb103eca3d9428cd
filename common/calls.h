/** @file
 * Recognizes the calls and jumps of x86-64, i386 and AArch64 from their ends. Each `end` points
 * behind the TS_MAX_CALL_SIZE bytes that come before `address`. */
#ifndef TS_COMMON_CALLS_H
#define TS_COMMON_CALLS_H

#include <stdbool.h>
#include <stdint.h>

enum {
	TS_MAX_CALL_SIZE = 7 /* Without prefixes. */
};

/** @p target_ret is where it goes, or 0 if it is indirect. x86 cannot be decoded backwards, so a
 * few other addresses pass too. */
bool ts_call_ends_at(unsigned machine, const unsigned char *end, uint64_t address,
		     uint64_t *target_ret);
/** Where a direct jump that ends there goes, or 0. */
uint64_t ts_jump_target(unsigned machine, const unsigned char *end, uint64_t address);
bool ts_indirect_jump_ends_at(unsigned machine, const unsigned char *end, uint64_t address);
/** Whether a conditional jump that ts_jump_target() does not know may end there, and leave the
 * @p size bytes from @p start. */
bool ts_may_branch_out(unsigned machine, const unsigned char *end, uint64_t address, uint64_t start,
		       uint64_t size);
bool ts_return_ends_at(unsigned machine, const unsigned char *end);

#endif
