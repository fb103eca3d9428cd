/** @file
 * The symbols such as `$a` and `$d.1` by which assemblers mark where one instruction set, or data,
 * begins. They name nothing. */
#ifndef TS_MAPPING_SYMBOL_H
#define TS_MAPPING_SYMBOL_H

#include <elf.h>

#include "common/text.h"

static inline bool ts_is_mapping_symbol(uint16_t machine, struct ts_text name)
{
	if (name.size < 2 || name.data[0] != '$' || !strchr("adtx", name.data[1]))
		return false;
	bool is_arm = machine == EM_ARM || machine == EM_AARCH64;
	return machine == EM_RISCV || (is_arm && (name.size == 2 || name.data[2] == '.'));
}

#endif
