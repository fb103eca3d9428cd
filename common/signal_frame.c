#include "common/signal_frame.h"

#include <elf.h>

enum {
	/* A ucontext begins with its flags and a null link. */
	MAX_CONTEXT_FLAGS = 7,
	X86_64_SEGMENTS = 23,
	X86_64_USER_CODE = 0x33,
	X86_64_FLOATS = 28, /* Points at their registers, which follow the frame. */
	MAX_FLOATS_DISTANCE = 4096,
	AARCH64_CONTEXT = 16, /* After a siginfo. */
	AARCH64_FLOATS = 74,
};
/* The magic and the size of the record that holds them. */
#define AARCH64_FLOATS_HEADER UINT64_C(0x0000021046508001)

static bool begins_on_x86_64(const uint64_t *words, uint64_t address)
{
	return (uint16_t)words[X86_64_SEGMENTS] == X86_64_USER_CODE &&
	       words[0] <= MAX_CONTEXT_FLAGS && !words[1] &&
	       words[X86_64_FLOATS] - address < MAX_FLOATS_DISTANCE;
}

static bool begins_on_aarch64(const uint64_t *words, uint64_t address)
{
	return words[AARCH64_FLOATS] == AARCH64_FLOATS_HEADER && address % 16 == 0 &&
	       words[AARCH64_CONTEXT] <= MAX_CONTEXT_FLAGS && !words[AARCH64_CONTEXT + 1];
}

const struct ts_signal_layout *ts_signal_layout(unsigned machine)
{
	static const struct ts_signal_layout x86_64 = {
		.size = X86_64_FLOATS + 1,
		.own_stack = 2,
		.pc = 21,
		.register_count = 16,
		.registers = { 18, 17, 19, 16, 14, 13, 15, 20, 5, 6, 7, 8, 9, 10, 11, 12 },
		.begins_at = begins_on_x86_64,
	};
	static const struct ts_signal_layout aarch64 = {
		.size = AARCH64_FLOATS + 1,
		.own_stack = AARCH64_CONTEXT + 2,
		.pc = 71,
		.register_count = 32,
		.registers = { 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54,
			       55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70 },
		.begins_at = begins_on_aarch64,
	};
	return machine == EM_X86_64 ? &x86_64 : &aarch64;
}
