#include "daemon/indexer/elf/plt.h"

#include "daemon/indexer/elf/tables.h"

/* A place where a stub may begin. */
struct site {
	const struct ts_elf *elf;
	struct ts_cursor code; /* From there to the end of the section. */
	uint64_t address;
	uint64_t got; /* What i386 code keeps in %ebx. */
};

/* Each decoder returns the size of the stub at the site, or 0 if it sees none. */
typedef size_t decoder(struct site *site, uint64_t *slot_ret);

static bool accept_bytes(struct ts_cursor *code, struct ts_text bytes)
{
	struct ts_text rest = { (const char *)code->data + code->position, ts_cursor_left(code) };
	return ts_text_starts_with(rest, bytes) && ts_cursor_take(code, bytes.size);
}

static bool accept_word(struct ts_cursor *code, uint32_t mask, uint32_t pattern, uint32_t *ret)
{
	struct ts_cursor ahead = *code;
	*ret = ts_cursor_u32(&ahead);
	return (*ret & mask) == pattern && ts_cursor_take(code, sizeof(*ret));
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);
	return (value ^ sign) - sign;
}

static uint64_t read_x86_slot(const struct site *site, struct ts_cursor *code, bool from_got)
{
	uint64_t operand = sign_extend(ts_cursor_u32(code), 32);
	if (site->elf->header.e_machine == EM_X86_64)
		return operand + site->address + code->position;
	return operand + (from_got ? site->got : 0);
}

/* lld's retpoline stub loads its slot into a register, and calls or jumps to a thunk. */
static size_t decode_retpoline(struct site *site, bool wide, uint64_t *slot_ret)
{
	struct ts_cursor code = site->code;
	bool from_got = !wide && accept_bytes(&code, TS_TEXT("\x50\x8b\x83"));
	if (!from_got && !accept_bytes(&code, wide ? TS_TEXT("\x4c\x8b\x1d") : TS_TEXT("\x50\xa1")))
		return 0;
	*slot_ret = read_x86_slot(site, &code, from_got);
	return accept_bytes(&code, TS_TEXT("\xe8"))   ? 32
	       : accept_bytes(&code, TS_TEXT("\xe9")) ? 16
						      : 0;
}

static size_t decode_x86(struct site *site, uint64_t *slot_ret)
{
	struct ts_cursor *code = &site->code;
	bool wide = site->elf->header.e_machine == EM_X86_64;
	size_t size = decode_retpoline(site, wide, slot_ret);
	if (size)
		return size;
	accept_bytes(code, wide ? TS_TEXT("\xf3\x0f\x1e\xfa") : TS_TEXT("\xf3\x0f\x1e\xfb"));
	/* mold loads the stub's number first. */
	if (accept_bytes(code, wide ? TS_TEXT("\x41\xbb") : TS_TEXT("\xb9")))
		ts_cursor_u32(code);
	accept_bytes(code, TS_TEXT("\xf2")); /* bnd */
	bool from_got = !wide && accept_bytes(code, TS_TEXT("\xff\xa3"));
	if (!from_got && !accept_bytes(code, TS_TEXT("\xff\x25")))
		return 0;
	*slot_ret = read_x86_slot(site, code, from_got);
	/* A lazy stub goes on to push its number. */
	return code->position > 8 || accept_bytes(code, TS_TEXT("\x68")) ? 16 : 8;
}

static size_t decode_aarch64(struct site *site, uint64_t *slot_ret)
{
	struct ts_cursor *code = &site->code;
	uint32_t adrp, ldr, word;
	accept_word(code, UINT32_MAX, 0xd503245f, &word); /* bti c */
	uint64_t page = (site->address + code->position) & ~UINT64_C(0xfff);
	if (!accept_word(code, 0x9f00001f, 0x90000010, &adrp) || /* adrp x16, page */
	    !accept_word(code, 0xffc003ff, 0xf9400211, &ldr))	 /* ldr x17, [x16, offset] */
		return 0;
	accept_word(code, 0xffc003ff, 0x91000210, &word);      /* add x16, x16, offset */
	accept_word(code, 0xffffffbf, 0xd503219f, &word);      /* autia1716 or autib1716 */
	if (!accept_word(code, UINT32_MAX, 0xd61f0220, &word)) /* br x17 */
		return 0;
	uint64_t pages = sign_extend((adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3), 21);
	*slot_ret = page + (pages << 12) + (uint64_t)(ldr >> 10 & 0xfff) * 8;
	return code->position;
}

static uint32_t arm_immediate(uint32_t instruction)
{
	uint32_t value = instruction & 0xff, rotation = instruction >> 7 & 0x1e;
	return value >> rotation | value << (-rotation & 31);
}

static size_t decode_arm(struct site *site, uint64_t *slot_ret)
{
	struct ts_cursor *code = &site->code;
	uint32_t word;
	if (accept_word(code, UINT32_MAX, 0xe59fc004, &word)) {		 /* ldr ip, [pc, 4] */
		if (!accept_word(code, UINT32_MAX, 0xe08cc00f, &word) || /* add ip, ip, pc */
		    !accept_word(code, UINT32_MAX, 0xe59cf000, &word))	 /* ldr pc, [ip] */
			return 0;
		*slot_ret = site->address + 12 + ts_cursor_u32(code);
		return code->position;
	}
	accept_word(code, 0xffff, 0x4778, &word); /* bx pc, for callers in Thumb code */
	*slot_ret = site->address + code->position + 8;
	if (!accept_word(code, 0xfffff000, 0xe28fc000, &word)) /* add ip, pc, offset */
		return 0;
	do
		*slot_ret += arm_immediate(word);
	while (code->position < 16 &&
	       accept_word(code, 0xfffff000, 0xe28cc000, &word)); /* add ip, ip, offset */
	if (!accept_word(code, 0xfffff000, 0xe5bcf000, &word)) /* ldr pc, [ip, offset]! */
		return 0;
	*slot_ret += word & 0xfff;
	return code->position;
}

static size_t decode_riscv(struct site *site, uint64_t *slot_ret)
{
	uint32_t auipc, load, jump;
	if (!accept_word(&site->code, 0xfff, 0xe17, &auipc) ||	   /* auipc t3, page */
	    !accept_word(&site->code, 0xfefff, 0xe2e03, &load) ||  /* lw or ld t3, offset(t3) */
	    !accept_word(&site->code, UINT32_MAX, 0xe0367, &jump)) /* jalr t1, t3 */
		return 0;
	*slot_ret = site->address + sign_extend(auipc & ~0xfffU, 32) + sign_extend(load >> 20, 12);
	return 16;
}

static const struct machine {
	uint16_t number;
	uint8_t alignment;
	decoder *decode;
} machines[] = {
	{ EM_X86_64, 8, decode_x86 },	   { EM_386, 8, decode_x86 },
	{ EM_AARCH64, 4, decode_aarch64 }, { EM_ARM, 4, decode_arm },
	{ EM_RISCV, 4, decode_riscv },
};

static uint64_t got_address(const struct ts_elf *elf)
{
	struct ts_cursor entries = ts_elf_cursor(elf, ts_elf_section_of_type(elf, SHT_DYNAMIC));
	while (ts_cursor_left(&entries)) {
		uint64_t tag = ts_cursor_uint(&entries, elf->address_size);
		uint64_t value = ts_cursor_uint(&entries, elf->address_size);
		if (tag == DT_PLTGOT)
			return value;
	}
	return 0;
}

static struct ts_error *scan(const struct ts_elf *elf, const struct machine *machine,
			     const struct ts_elf_section *section,
			     const struct ts_dynamic_relocations *relocations,
			     struct ts_plt_stub_vector *stubs)
{
	struct site site = { .elf = elf, .got = got_address(elf) };
	for (uint64_t offset = 0, size; offset < section->header.sh_size; offset += size) {
		site.code = (struct ts_cursor){ .data = section->data + offset,
						.size = section->header.sh_size - offset };
		site.address = section->address + offset;
		uint64_t slot = 0;
		size = machine->decode(&site, &slot);
		const struct ts_relocation *relocation = ts_dynamic_relocations_find(
			relocations, elf->address_size == 4 ? (uint32_t)slot : slot);
		if (!size || size > site.code.size || !relocation) {
			size = machine->alignment;
			continue;
		}
		struct ts_plt_stub stub = {
			.address = site.address,
			.size = size,
			.target =
				ts_symbol_table_get(&relocations->symbols, relocation->symbol).name,
		};
		if (stub.target.size && !ts_plt_stub_vector_append(stubs, stub))
			return &ts_enomem;
	}
	return NULL;
}

struct ts_error *ts_plt_find_stubs(const struct ts_elf *elf, struct ts_plt_stub_vector *stubs)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".plt.bnd" };
	const struct machine *machine = machines;
	while (machine->number != elf->header.e_machine)
		if (++machine == machines + TS_ARRAY_SIZE(machines))
			return NULL;
	ts_cleanup(ts_dynamic_relocations_deinit) struct ts_dynamic_relocations relocations;
	struct ts_error *err = ts_dynamic_relocations_init(&relocations, elf);
	for (size_t i = 0; i < TS_ARRAY_SIZE(names) && !err; i++) {
		const struct ts_elf_section *section = ts_elf_section_named(elf, names[i]);
		if (section)
			err = scan(elf, machine, section, &relocations, stubs);
	}
	return err;
}
