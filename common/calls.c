#include "common/calls.h"

#include <elf.h>
#include <endian.h>
#include <string.h>

enum {
	X86_CALL = 0xe8,
	X86_CALL_SIZE = 5,
	X86_JUMP = 0xe9,
	X86_SHORT_JUMP = 0xeb,
	X86_RETURN = 0xc3,
	X86_INDIRECT = 0xff, /* A call if the next byte's `reg` field is 2. */
	AARCH64_CALL_SIZE = 4,
};

static uint32_t word_before(const unsigned char *end)
{
	uint32_t word;
	memcpy(&word, end - sizeof(word), sizeof(word));
	return le32toh(word);
}

/* Of an opcode with the ModR/M byte at @p operand, and the SIB and displacement that it asks for.
 */
static size_t x86_instruction_size(const unsigned char *operand, size_t available)
{
	unsigned mode = operand[0] >> 6, base = operand[0] & 7;
	if (mode == 3)
		return 2;
	bool has_sib = base == 4;
	if (has_sib && available > 1)
		base = operand[1] & 7;
	size_t displacement = mode == 1 ? 1 : 0;
	if (mode == 2 || (mode == 0 && base == 5))
		displacement = 4;
	return 2 + has_sib + displacement;
}

static bool is_x86_call(const unsigned char *end, uint64_t address, uint64_t *target_ret)
{
	if (end[-X86_CALL_SIZE] == X86_CALL) {
		*target_ret = address + (uint64_t)(int64_t)(int32_t)word_before(end);
		return true;
	}
	for (size_t size = 2; size <= TS_MAX_CALL_SIZE; size++) {
		const unsigned char *start = end - size;
		if (start[0] == X86_INDIRECT && (start[1] >> 3 & 7) == 2 &&
		    x86_instruction_size(start + 1, size - 1) == size)
			return true;
	}
	return false;
}

/* BL, BLR, or one of the BLRs that authenticate their pointer. */
static bool is_aarch64_call(const unsigned char *end, uint64_t address, uint64_t *target_ret)
{
	uint32_t word = word_before(end);
	if (address % AARCH64_CALL_SIZE)
		return false;
	if (word >> 26 != 0x25)
		return (word & 0xfffffc1f) == 0xd63f0000 || (word & 0xfefff800) == 0xd63f0800;
	int64_t distance = (int32_t)(word << 6) / 16;
	*target_ret = address - AARCH64_CALL_SIZE + (uint64_t)distance;
	return true;
}

bool ts_call_ends_at(unsigned machine, const unsigned char *end, uint64_t address,
		     uint64_t *target_ret)
{
	*target_ret = 0;
	return machine == EM_AARCH64 ? is_aarch64_call(end, address, target_ret)
				     : is_x86_call(end, address, target_ret);
}

uint64_t ts_jump_target(unsigned machine, const unsigned char *end, uint64_t address)
{
	uint32_t word = word_before(end);
	if (machine == EM_AARCH64)
		return address % AARCH64_CALL_SIZE || word >> 26 != 0x05
			       ? 0
			       : address - AARCH64_CALL_SIZE +
					 (uint64_t)((int32_t)(word << 6) / 16);
	bool is_conditional = end[-6] == 0x0f && end[-5] >> 4 == 8;
	if (end[-X86_CALL_SIZE] == X86_JUMP || is_conditional)
		return address + (uint64_t)(int32_t)word;
	return end[-2] == X86_SHORT_JUMP ? address + (uint64_t)(int8_t)end[-1] : 0;
}

/* On x86, this takes the end of the ModR/M byte for that of the jump. */
bool ts_indirect_jump_ends_at(unsigned machine, const unsigned char *end, uint64_t address)
{
	if (machine == EM_AARCH64)
		return address % AARCH64_CALL_SIZE == 0 &&
		       (word_before(end) & 0xfe7f0000) == 0xd61f0000;
	return end[-2] == X86_INDIRECT && (end[-1] >> 3 & 7) == 4;
}

bool ts_may_branch_out(unsigned machine, const unsigned char *end, uint64_t address, uint64_t start,
		       uint64_t size)
{
	uint32_t word = word_before(end);
	if (machine != EM_AARCH64)
		return end[-2] >> 4 == 7 && address + (uint64_t)(int8_t)end[-1] - start >= size;
	bool is_test = (word & 0x7e000000) == 0x36000000;
	bool is_conditional = is_test || word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000;
	int64_t distance = is_test ? (int32_t)(word << 13) >> 18 : (int32_t)(word << 8) >> 13;
	uint64_t target = address + (uint64_t)((distance - 1) * AARCH64_CALL_SIZE);
	return address % AARCH64_CALL_SIZE == 0 && is_conditional && target - start >= size;
}

bool ts_return_ends_at(unsigned machine, const unsigned char *end)
{
	return machine == EM_AARCH64 ? word_before(end) == 0xd65f03c0 : end[-1] == X86_RETURN;
}
