/* The unwinder. An input is a program, which is walked from the bytes of its code, over a stack
 * that points at that code and at itself. */
#include "daemon/indexer/unwind/walk.h"
#include "tests/fuzz/fuzz.h"

enum {
	BASE = 0x10000,
	STACK = 0x70000000,
	STACK_WORDS = 64,
	MAX_WALKS = 256,
};

/* libdw allocates by the highest register that a table names. The sandbox limits that too. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): ASan's name.
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1:max_allocation_size_mb=32";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void check(struct ts_text output, size_t size, bool is_of_dump)
{
	struct ts_unwound_stack stack;
	memcpy(&stack, output.data, sizeof(stack));
	TS_REQUIRE(stack.frame_count <= TS_MAX_UNWOUND_FRAMES && stack.end < TS_UNWIND_END_COUNT);
	TS_REQUIRE(output.size ==
		   sizeof(stack) + stack.frame_count * sizeof(struct ts_unwound_frame));
	for (size_t at = sizeof(stack); at < output.size; at += sizeof(struct ts_unwound_frame)) {
		struct ts_unwound_frame frame;
		memcpy(&frame, output.data + at, sizeof(frame));
		if (is_of_dump)
			TS_REQUIRE(frame.module == UINT32_MAX ||
				   (!frame.module && frame.location - BASE <= size));
		else
			TS_REQUIRE(!frame.module && frame.location <= size);
	}
}

/* The same stack as a dump has it, with a signal frame in it. */
static void load_memory(struct ts_unwind_process *process, const uint64_t *words)
{
	uint64_t memory[(2 * STACK_WORDS) + 6] = { 1, STACK_WORDS, 1, STACK,
						   STACK + (8 * STACK_WORDS) };
	for (size_t i = 0; i < STACK_WORDS; i++) {
		memory[5 + (2 * i)] = STACK + (8 * i);
		memory[6 + (2 * i)] = words[i];
	}
	memory[TS_ARRAY_SIZE(memory) - 1] = STACK + 16;
	ts_fuzz_succeeds(ts_dump_memory_load(&process->memory,
					     (struct ts_text){ (char *)memory, sizeof(memory) }));
	process->dump_frames = TS_MAX_DUMP_FRAMES - (2 * TS_MAX_UNWOUND_FRAMES);
}

static void walk_code(struct ts_unwind_process *process, uint32_t machine, struct ts_span code)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer output = { 0 };
	for (uint64_t offset = code.start; offset < code.end && offset - code.start < MAX_WALKS;
	     offset++) {
		uint64_t words[STACK_WORDS];
		struct ts_unwind_request request = { machine, .stack_size = sizeof(words),
						     .known = UINT32_MAX,
						     .address = BASE + offset };
		for (size_t i = 0; i < STACK_WORDS; i++)
			words[i] = (i + offset) % 3 ? BASE + offset + i : STACK + (8 * i) + 16;
		for (size_t i = 0; i < TS_UNWIND_REGISTERS; i++)
			request.registers[i] = i == 30 ? words[1] : STACK;
		if ((request.is_of_dump = offset % 2))
			load_memory(process, words);
		output.size = 0;
		ts_unwind_walk(process, &request, (const unsigned char *)words, &output);
		TS_REQUIRE(!output.failed);
		check(ts_buffer_view(&output), process->mappings->end - BASE, request.is_of_dump);
	}
}

void ts_fuzz(struct ts_text input)
{
	static struct ts_unwind_process process;
	struct ts_unwind_mapping mapping = { .start = BASE, .end = BASE + input.size };
	struct ts_elf *program;
	void *copy = input.size ? malloc(input.size) : NULL;
	if (!copy || ts_fuzz_refused(ts_elf_adopt(memcpy(copy, input.data, input.size), input.size,
						  &program)))
		return;
	const struct ts_elf_section *text = ts_elf_section_named(program, ".text");
	uint32_t machine = program->header.e_machine;
	process.mappings = &mapping;
	process.mapping_count = 1;
	ts_fuzz_succeeds(ts_unwind_tables_create(program, process.tables));
	if (text && (machine == EM_X86_64 || machine == EM_AARCH64))
		walk_code(&process, machine,
			  (struct ts_span){ .start = text->header.sh_offset,
					    .end = text->header.sh_offset + text->header.sh_size });
	ts_unwind_tables_destroy(process.tables[0]);
	ts_dump_memory_deinit(&process.memory);
	process.mappings = NULL;
}
