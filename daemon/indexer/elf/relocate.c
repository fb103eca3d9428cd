#include "daemon/indexer/elf/relocate.h"

#include "daemon/indexer/elf/tables.h"

/* Newer than some elf.h. */
enum {
	MACHINE_LOONGARCH = 258,
	RISCV_SET_ULEB128 = 60,
	RISCV_SUB_ULEB128 = 61,
};

enum operation {
	SET,
	ADD,
	SUBTRACT,
};

enum {
	LEB128 = 0 /* In place of a number of bits. */
};

/* Those that compilers use for addresses, lengths and offsets. The others, such as the offsets of
 * thread-local variables, are in attributes that the index has no use for. */
static const struct kind {
	uint16_t machine, type;
	uint8_t bits, operation;
} kinds[] = {
	{ EM_X86_64, R_X86_64_32, 32, SET },
	{ EM_X86_64, R_X86_64_64, 64, SET },
	{ EM_X86_64, R_X86_64_32S, 32, SET },
	{ EM_386, R_386_32, 32, SET },
	{ EM_AARCH64, R_AARCH64_ABS32, 32, SET },
	{ EM_AARCH64, R_AARCH64_ABS64, 64, SET },
	{ EM_ARM, R_ARM_ABS32, 32, SET },
	{ EM_PPC, R_PPC_ADDR32, 32, SET },
	{ EM_PPC64, R_PPC64_ADDR32, 32, SET },
	{ EM_PPC64, R_PPC64_ADDR64, 64, SET },
	{ EM_S390, R_390_32, 32, SET },
	{ EM_S390, R_390_64, 64, SET },
	{ EM_MIPS, R_MIPS_32, 32, SET },
	{ EM_MIPS, R_MIPS_64, 64, SET },
	{ EM_SPARCV9, R_SPARC_32, 32, SET },
	{ EM_SPARCV9, R_SPARC_UA32, 32, SET },
	{ EM_SPARCV9, R_SPARC_64, 64, SET },
	{ EM_SPARCV9, R_SPARC_UA64, 64, SET },
	{ EM_BPF, 2, 64, SET }, /* R_BPF_64_ABS64 */
	{ EM_BPF, 3, 32, SET }, /* R_BPF_64_ABS32 */
	{ EM_RISCV, R_RISCV_32, 32, SET },
	{ EM_RISCV, R_RISCV_64, 64, SET },
	{ EM_RISCV, R_RISCV_ADD8, 8, ADD },
	{ EM_RISCV, R_RISCV_ADD16, 16, ADD },
	{ EM_RISCV, R_RISCV_ADD32, 32, ADD },
	{ EM_RISCV, R_RISCV_ADD64, 64, ADD },
	{ EM_RISCV, R_RISCV_SUB6, 6, SUBTRACT },
	{ EM_RISCV, R_RISCV_SUB8, 8, SUBTRACT },
	{ EM_RISCV, R_RISCV_SUB16, 16, SUBTRACT },
	{ EM_RISCV, R_RISCV_SUB32, 32, SUBTRACT },
	{ EM_RISCV, R_RISCV_SUB64, 64, SUBTRACT },
	{ EM_RISCV, R_RISCV_SET6, 6, SET },
	{ EM_RISCV, R_RISCV_SET8, 8, SET },
	{ EM_RISCV, R_RISCV_SET16, 16, SET },
	{ EM_RISCV, R_RISCV_SET32, 32, SET },
	{ EM_RISCV, RISCV_SET_ULEB128, LEB128, SET },
	{ EM_RISCV, RISCV_SUB_ULEB128, LEB128, SUBTRACT },
	{ MACHINE_LOONGARCH, 1, 32, SET },	      /* R_LARCH_32 */
	{ MACHINE_LOONGARCH, 2, 64, SET },	      /* R_LARCH_64 */
	{ MACHINE_LOONGARCH, 47, 8, ADD },	      /* R_LARCH_ADD8 */
	{ MACHINE_LOONGARCH, 48, 16, ADD },	      /* R_LARCH_ADD16 */
	{ MACHINE_LOONGARCH, 50, 32, ADD },	      /* R_LARCH_ADD32 */
	{ MACHINE_LOONGARCH, 51, 64, ADD },	      /* R_LARCH_ADD64 */
	{ MACHINE_LOONGARCH, 52, 8, SUBTRACT },	      /* R_LARCH_SUB8 */
	{ MACHINE_LOONGARCH, 53, 16, SUBTRACT },      /* R_LARCH_SUB16 */
	{ MACHINE_LOONGARCH, 55, 32, SUBTRACT },      /* R_LARCH_SUB32 */
	{ MACHINE_LOONGARCH, 56, 64, SUBTRACT },      /* R_LARCH_SUB64 */
	{ MACHINE_LOONGARCH, 107, LEB128, ADD },      /* R_LARCH_ADD_ULEB128 */
	{ MACHINE_LOONGARCH, 108, LEB128, SUBTRACT }, /* R_LARCH_SUB_ULEB128 */
};

static const struct kind *find_kind(uint16_t machine, uint32_t type)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		if (kinds[i].machine == machine && kinds[i].type == type)
			return &kinds[i];
	return NULL;
}

static bool knows_machine(uint16_t machine)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(kinds); i++)
		if (kinds[i].machine == machine)
			return true;
	return false;
}

/* A LEB128 number keeps the length that the assembler gave it. */
static void store(unsigned char *field, size_t size, const struct kind *kind, bool big_endian,
		  uint64_t value)
{
	unsigned bits = kind->bits == LEB128 ? 7 : kind->bits < 8 ? kind->bits : 8;
	unsigned mask = (1U << bits) - 1;
	for (size_t i = 0; i < size; i++, value >>= bits) {
		unsigned char *byte = &field[big_endian && bits == 8 ? size - 1 - i : i];
		*byte = (*byte & ~mask) | (value & mask);
	}
}

static void apply(const struct ts_relocation_table *table, struct ts_relocation relocation,
		  struct ts_contents *contents)
{
	const struct ts_elf *elf = table->elf;
	const struct kind *kind = find_kind(elf->header.e_machine, relocation.type);
	if (!kind)
		return;
	struct ts_cursor cursor = { contents->data, contents->size, .big_endian = elf->big_endian };
	ts_cursor_seek(&cursor, relocation.offset);
	uint64_t old = kind->bits == LEB128 ? ts_cursor_uleb128(&cursor)
					    : ts_cursor_uint(&cursor, (kind->bits + 7U) / 8);
	if (cursor.failed)
		return;
	uint64_t value = ts_symbol_table_get(&table->symbols, relocation.symbol).address +
			 (table->has_addends ? relocation.addend : old);
	if (kind->operation != SET)
		value = kind->operation == ADD ? old + value : old - value;
	store(contents->copy + relocation.offset, cursor.position - relocation.offset, kind,
	      elf->big_endian, value);
}

struct ts_error *ts_relocate(const struct ts_elf *elf, const struct ts_elf_section *section,
			     struct ts_contents *contents)
{
	if (elf->header.e_type != ET_REL || !contents->size)
		return NULL;
	ts_vector_for_each (other, &elf->sections) {
		bool compact = ts_text_starts_with(ts_text_of(other->name), TS_TEXT(".crel."));
		if ((!ts_elf_is_relocations(other) && !compact) ||
		    other->header.sh_info != (size_t)(section - elf->sections.data))
			continue;
		if (compact || !knows_machine(elf->header.e_machine))
			return ts_error_format(TS_ERROR_BAD_BINARY,
					       "the relocations in %.60s (machine %u) are not "
					       "supported; give the linked file for lines",
					       other->name, elf->header.e_machine);
		struct ts_error *err = ts_contents_make_writable(contents);
		if (err)
			return err;
		struct ts_relocation_table table = ts_relocation_table_open(elf, other);
		for (size_t i = 0; i < table.count; i++)
			apply(&table, ts_relocation_table_get(&table, i), contents);
	}
	return NULL;
}
