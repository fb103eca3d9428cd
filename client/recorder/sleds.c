/* Records a program that was built with -fxray-instrument, by pointing its sleds here. XRay's own
 * runtime is no use: a preloaded library cannot reach it, and its buffers die with the process. */
#ifdef __x86_64__

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "client/recorder/tree.h"
#include "common/cleanup.h"

/* An entry of the section xray_instr_map. From version 2 on, each address counts from its field. */
struct __attribute__((packed)) sled {
	int64_t address, function;
	uint8_t kind, is_always_instrumented, version, padding[13];
};

enum sled_kind {
	SLED_ENTER,
	SLED_EXIT,
	SLED_TAIL_EXIT,
	SLED_ENTER_ARGUMENT,
	SLED_CUSTOM_EVENT,
	SLED_TYPED_EVENT,
	SLED_KINDS,
};

enum {
	X86_CALL = 0xe8,
	X86_JUMP = 0xe9,
	X86_SHORT_JUMP = 0xeb,
	X86_RETURN = 0xc3,
	BRANCH_SIZE = 5,
	LONGEST_SLED = 22,
	HINT_STEP = 1 << 20,
	HINT_COUNT = 512,
};

/* A sled has room only for a near branch, so each module gets these in a page beside it. */
struct __attribute__((packed)) stub {
	unsigned char push_module[6]; /* push module(%rip) */
	unsigned char push_kind, kind;
	unsigned char jump[6]; /* jmp *trampoline(%rip) */
	const struct ts_loaded_module *module;
	void (*trampoline)(void);
};

/* The stack, as a trampoline leaves it. */
struct sled_frame {
	uint64_t rdi, rsi, rdx, r10, other_registers[5], flags, rbp;
	uint64_t kind;
	const struct ts_loaded_module *module;
	const char *return_addresses[2]; /* The sled's comes first, unless it jumped. */
};

/* A sled stands where the compiler expects no register to change. Entries and exits need only
 * those of arguments and results. */
#define TRAMPOLINE(name, vectors, save_flags, restore_flags)                                       \
	".hidden " name "\n.globl " name "\n.type " name ", @function\n" name ":\n"                \
	".cfi_startproc\n.cfi_def_cfa_offset 24\n"                                                 \
	"endbr64\n"                                                                                \
	"push %rbp\n.cfi_def_cfa_offset 32\n.cfi_offset %rbp, -32\n"                               \
	"mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n" save_flags "\n"                             \
	".irp r, rax, rcx, r8, r9, r11, r10, rdx, rsi, rdi\npush %\\r\n.endr\n"                    \
	"mov %rsp, %rdi\nsub $256, %rsp\nand $-16, %rsp\n"                                         \
	".irp n, " vectors "\nmovaps %xmm\\n, 16 * \\n(%rsp)\n.endr\n"                             \
	"call ts_pass_sled\n"                                                                      \
	".irp n, " vectors "\nmovaps 16 * \\n(%rsp), %xmm\\n\n.endr\n"                             \
	"lea -80(%rbp), %rsp\n"                                                                    \
	".irp r, rdi, rsi, rdx, r10, r11, r9, r8, rcx, rax\npop %\\r\n.endr\n" restore_flags "\n"  \
	"leave\n.cfi_def_cfa %rsp, 24\n.cfi_restore %rbp\n"                                        \
	"lea 16(%rsp), %rsp\n.cfi_def_cfa_offset 8\n"                                              \
	"ret\n"                                                                                    \
	".cfi_endproc\n.size " name ", . - " name "\n"
/* clang-format off */
__asm__(".pushsection .text\n"
	TRAMPOLINE("ts_call_trampoline", "0,1,2,3,4,5,6,7", "push %rax", "")
	TRAMPOLINE("ts_full_trampoline", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "pushfq", "popfq")
	".popsection");
/* clang-format on */

ts_internal void ts_call_trampoline(void);
ts_internal void ts_full_trampoline(void);
void ts_pass_sled(const struct sled_frame *frame);

static char *at(uintptr_t address)
{
	return (char *)address; /* NOLINT(performance-no-int-to-ptr) */
}

__attribute__((used)) void ts_pass_sled(const struct sled_frame *frame)
{
	if (ts_is_aside || ts_shared->stopped)
		return;
	const char *const *frame_top = &frame->return_addresses[frame->kind != SLED_EXIT];
	const char *pointer = (const char *)frame_top;
	const char *function = at(frame->module->code_start + (uint32_t)frame->r10);
	switch (frame->kind) {
	case SLED_CUSTOM_EVENT:
		ts_tree_event(pointer, TS_TIMED_CUSTOM_EVENT, 0, at(frame->rdi),
			      (uint32_t)frame->rsi);
		break;
	case SLED_TYPED_EVENT:
		ts_tree_event(pointer, TS_TIMED_TYPED_EVENT, frame->rdi, at(frame->rsi),
			      (uint32_t)frame->rdx);
		break;
	case SLED_EXIT:
	case SLED_TAIL_EXIT:
		ts_tree_resume(ts_stack_at(pointer, pointer, false), pointer, TS_RESUMED);
		ts_tree_exit(function, pointer,
			     frame->kind == SLED_EXIT ? TS_TIMED_EXIT : TS_TIMED_TAIL_EXIT);
		break;
	default:
		ts_tree_enter(frame->module,
			      &(struct ts_open_call){ .stack = pointer,
						      .function = function,
						      .call_site = *frame_top,
						      .hook_site = function },
			      frame->kind == SLED_ENTER_ARGUMENT ? &frame->rdi : NULL);
	}
}

static bool is_near(const struct ts_loaded_module *module, const void *page)
{
	int64_t distance = (int64_t)((uintptr_t)page - module->code_start);
	return distance < INT32_MAX / 2 && (int64_t)module->code_size - distance < INT32_MAX;
}

/* Below the module, since the heap grows from above a program. */
static struct stub *map_stubs(const struct ts_loaded_module *module)
{
	size_t size = SLED_KINDS * sizeof(struct stub);
	for (uintptr_t i = 0; i < HINT_COUNT && i * HINT_STEP < (uintptr_t)module->map_start; i++) {
		void *hint = at((uintptr_t)module->map_start - (i * HINT_STEP) - getpagesize());
		struct stub *stubs = mmap(hint, size, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (stubs == MAP_FAILED)
			break;
		for (size_t kind = 0; kind < SLED_KINDS; kind++)
			stubs[kind] = (struct stub){
				.push_module = { 0xff, 0x35, 8 },
				.push_kind = 0x6a,
				.kind = kind,
				.jump = { 0xff, 0x25, 8 },
				.module = module,
				.trampoline = kind == SLED_TAIL_EXIT || kind >= SLED_CUSTOM_EVENT
						      ? ts_full_trampoline
						      : ts_call_trampoline,
			};
		if (is_near(module, stubs) && mprotect(stubs, size, PROT_READ | PROT_EXEC) == 0)
			return stubs;
		munmap(stubs, size);
	}
	return NULL;
}

static void put_branch(unsigned char *code, unsigned char opcode, const struct stub *stub)
{
	int32_t distance = (int32_t)((intptr_t)stub - (intptr_t)(code + BRANCH_SIZE));
	code[0] = opcode;
	memcpy(code + 1, &distance, sizeof(distance));
}

/* A sled of the program, and how it was patched. */
static const unsigned char *witness;
static unsigned char witness_branch[BRANCH_SIZE];

/* XRay's runtime may have patched it first, if XRAY_OPTIONS says so. */
static bool patch_sled(const struct ts_loaded_module *module, const struct sled *sled,
		       const struct stub *stubs)
{
	static const unsigned char load_r10d[] = { 0x41, 0xba }, no_operation[] = { 0x66, 0x90 };
	uintptr_t address = (uintptr_t)&sled->address + sled->address;
	uintptr_t offset = (uintptr_t)&sled->function + sled->function - module->code_start;
	if (sled->version != 2 || sled->kind >= SLED_KINDS || offset >= module->code_size ||
	    address - module->code_start > module->code_size - LONGEST_SLED)
		return false;
	unsigned char *code = (unsigned char *)at(address);
	if (sled->kind >= SLED_CUSTOM_EVENT) {
		/* It jumps over code that sets up arguments and calls the runtime. */
		unsigned char *call = code + (sled->kind == SLED_CUSTOM_EVENT ? 10 : 14);
		if (*call != X86_CALL || (*code != X86_SHORT_JUMP && *code != *no_operation))
			return false;
		put_branch(call, X86_CALL, &stubs[sled->kind]);
		memcpy(code, no_operation, sizeof(no_operation));
		return true;
	}
	bool is_exit = sled->kind == SLED_EXIT;
	if (*code != (is_exit ? X86_RETURN : X86_SHORT_JUMP) && *code != *load_r10d)
		return false;
	unsigned char *branch = mempcpy(mempcpy(code, load_r10d, sizeof(load_r10d)),
					&(uint32_t){ offset }, sizeof(uint32_t));
	put_branch(branch, is_exit ? X86_JUMP : X86_CALL, &stubs[sled->kind]);
	if (!witness && module == ts_program_module)
		memcpy(witness_branch, witness = branch, sizeof(witness_branch));
	return true;
}

static bool protect_code(const struct ts_loaded_module *module, const struct ts_module_block *block,
			 int protection)
{
	bool is_done = true;
	for (const struct ts_code_segment *segment = block->segments;
	     segment < block->segments + block->segment_count; segment++)
		is_done &= mprotect(at(module->load_bias + segment->start),
				    segment->end - segment->start, protection) == 0;
	return is_done;
}

static bool read_section(int fd, const Elf64_Ehdr *header, size_t number, Elf64_Shdr *ret)
{
	return pread(fd, ret, sizeof(*ret), (off_t)(header->e_shoff + (number * sizeof(*ret)))) ==
	       sizeof(*ret);
}

/* Only the file says where the map is, since its symbols are hidden. `sh_size` stays 0 if it has
 * none. */
static bool find_map(const char *path, Elf64_Shdr *ret)
{
	static const char wanted[] = "xray_instr_map";
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	Elf64_Ehdr header;
	Elf64_Shdr names, section;
	if (fd < 0 || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    !read_section(fd, &header, header.e_shstrndx, &names))
		return false;
	for (size_t i = 1; i < header.e_shnum && read_section(fd, &header, i, &section); i++) {
		char name[sizeof(wanted)];
		if ((section.sh_flags & SHF_ALLOC) && section.sh_size % sizeof(struct sled) == 0 &&
		    pread(fd, name, sizeof(name), (off_t)(names.sh_offset + section.sh_name)) ==
			    sizeof(name) &&
		    memcmp(name, wanted, sizeof(name)) == 0)
			*ret = section;
	}
	return true;
}

static bool patch_module(const struct ts_loaded_module *module)
{
	TS_STEP_ASIDE();
	const struct ts_module_block *block =
		(const void *)((char *)ts_shared + ((size_t)module->block * TS_BLOCK_ALIGNMENT));
	Elf64_Shdr map = { 0 };
	if (!find_map(block->path, &map) &&
	    !(block->is_program && find_map("/proc/self/exe", &map)))
		return false;
	if (!map.sh_size)
		return true;
	const char *start = at(module->load_bias + map.sh_addr);
	const char *end = module->map_end;
	const struct stub *stubs = map_stubs(module);
	/* A static program's `map_end` is that of its code alone. */
	bool is_loaded = block->is_program || (start >= (const char *)module->map_start &&
					       start < end && map.sh_size <= (size_t)(end - start));
	bool is_whole = is_loaded && stubs &&
			protect_code(module, block, PROT_READ | PROT_WRITE | PROT_EXEC);
	size_t count = is_whole ? map.sh_size / sizeof(struct sled) : 0;
	for (size_t i = 0; i < count; i++) {
		const struct sled *sled = (const struct sled *)start + i;
		/* A linker that drops a function may leave its entries, as zeros. */
		is_whole &= !sled->address || patch_sled(module, sled, stubs);
	}
	protect_code(module, block, PROT_READ | PROT_EXEC);
	return is_whole;
}

static void patch_module_at(void *address)
{
	static bool is_program_patched;
	const struct ts_recording_header *shared = ts_shared ? ts_shared : ts_shared_join();
	if (!shared || shared->kind != TS_RECORDING_XRAY || shared->stopped)
		return;
	const struct ts_loaded_module *module = ts_module_of(address);
	if (!module || (module == ts_program_module && is_program_patched))
		return;
	is_program_patched |= module == ts_program_module;
	if (!patch_module(module))
		ts_shared_note_loss(TS_LOSS_SLEDS);
}

__attribute__((constructor)) static void patch_program(void)
{
	patch_module_at(at(getauxval(AT_ENTRY)));
}

/* The start-up code of each library calls this, for gprof, before the library's constructors. That
 * shows those from dlopen() too, which must not be wrapped. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((weak, visibility("default"))) void __gmon_start__(void);

void __gmon_start__(void)
{
	patch_module_at(__builtin_return_address(0));
}

__attribute__((destructor)) static void note_takeover(void)
{
	if (witness && !ts_shared->stopped &&
	    (memcmp(witness, witness_branch, sizeof(witness_branch)) != 0 || witness[-6] != 0x41))
		ts_shared_note_loss(TS_LOSS_SLEDS_TAKEN);
}

#endif
