/* The registers and stack bytes of `perf record --call-graph dwarf`. */
#include <elf.h>

#include "daemon/trace/perf/recording.h"

enum {
	WORD = sizeof(uint64_t),
	SCAN_SHIFT = 14,
	/* perf's numbers. On AArch64, those below this are DWARF's too. */
	X86_64_ADDRESS = 8,
	AARCH64_ADDRESS = 32,
};
#define X86_64_MASK UINT64_C(0xff0fff)
#define AARCH64_MASK UINT64_C(0x1ffffffff)
/* Above these bits, AArch64 signs a return address. */
#define USER_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

/* A recording that has lost its features tells its machine only by the registers that it saves. */
static uint32_t machine_of(uint64_t register_mask)
{
	if ((register_mask & AARCH64_MASK) == AARCH64_MASK)
		return EM_AARCH64;
	/* `--user-regs` may choose fewer, but never the segment registers. */
	bool fits_x86_64 = !((uint32_t)register_mask & ~X86_64_MASK);
	return fits_x86_64 && (register_mask >> X86_64_ADDRESS & 1) ? EM_X86_64 : EM_NONE;
}

bool ts_perf_unwind_request(const struct ts_perf_recording *recording,
			    const struct ts_perf_sample *sample, struct ts_unwind_request *ret)
{
	/* DWARF's number of each: ax, bx, cx, dx, si, di, bp, sp, ip, flags, the segments, r8 on.
	 */
	static const int8_t x86_64[] = { 0,  3,	 2,  1,	 4, 5, 6,  7,  -1, -1, -1, -1,
					 -1, -1, -1, -1, 8, 9, 10, 11, 12, 13, 14, 15 };
	uint64_t mask = recording->events.all.data[sample->event].register_mask;
	struct ts_cursor registers = sample->registers;
	if (!registers.size || registers.big_endian || recording->is_other_machine)
		return false;
	*ret = (struct ts_unwind_request){ .machine = machine_of(mask),
					   .stack_size = sample->stack.size,
					   .stack_offset = sample->stack_offset };
	bool is_x86 = ret->machine == EM_X86_64;
	for (mask &= is_x86 ? X86_64_MASK : AARCH64_MASK; mask; mask &= mask - 1) {
		int bit = __builtin_ctzll(mask), number = is_x86 ? (int)x86_64[bit] : bit;
		uint64_t value = ts_cursor_u64(&registers);
		if (bit == (is_x86 ? X86_64_ADDRESS : AARCH64_ADDRESS)) {
			ret->address = value;
		} else if (number >= 0) {
			ret->registers[number] = value;
			ret->known |= UINT32_C(1) << number;
		}
	}
	return ret->machine != EM_NONE;
}

static bool *slot_of(struct ts_perf_stack_scanner *scanner, uint64_t address)
{
	return &scanner->may_hit[(address >> SCAN_SHIFT) % TS_ARRAY_SIZE(scanner->may_hit)];
}

static void mark_unused(struct ts_perf_stack_scanner *scanner, const struct ts_perf_files *files,
			const struct ts_perf_space *space)
{
	*scanner = (struct ts_perf_stack_scanner){ .version = space->version };
	ts_vector_for_each (mapping, &space->mappings) {
		if (files->all.data[mapping->code].is_used)
			continue;
		scanner->has_unused = true;
		uint64_t last = (mapping->end >> SCAN_SHIFT) - (mapping->start >> SCAN_SHIFT);
		for (uint64_t i = 0; i <= last && i < TS_ARRAY_SIZE(scanner->may_hit); i++)
			*slot_of(scanner, mapping->start + (i << SCAN_SHIFT)) = true;
	}
}

static struct ts_error *scan(struct ts_perf_stack_scanner *scanner, struct ts_trace *trace,
			     const struct ts_perf_space *space, struct ts_cursor words)
{
	struct ts_perf_files *files = &((struct ts_perf_recording *)trace->state)->files;
	for (size_t at = 0; at + WORD <= words.size; at += WORD) {
		uint64_t word;
		memcpy(&word, words.data + at, WORD);
		word = le64toh(word);
		if (__builtin_expect(!*slot_of(scanner, word), 1))
			continue;
		const struct ts_perf_mapping *mapping =
			ts_perf_space_find(space, word & USER_ADDRESS_MASK);
		if (!mapping || files->all.data[mapping->code].is_used)
			continue;
		struct ts_error *err = ts_perf_files_use(files, mapping->code, trace);
		if (err)
			return err;
		mark_unused(scanner, files, space);
	}
	return NULL;
}

struct ts_error *ts_perf_scan_stack(struct ts_perf_stack_scanner *scanner, struct ts_trace *trace,
				    const struct ts_perf_space *space,
				    const struct ts_perf_sample *sample)
{
	if (scanner->version != space->version)
		mark_unused(scanner, &((struct ts_perf_recording *)trace->state)->files, space);
	if (!scanner->has_unused)
		return NULL;
	struct ts_error *err = scan(scanner, trace, space, sample->registers);
	return err ? err : scan(scanner, trace, space, sample->stack);
}
