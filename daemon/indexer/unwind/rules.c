#include "daemon/indexer/unwind/rules.h"

#include <dwarf.h>

#include "common/calls.h"
#include "common/hash.h"
#include "daemon/indexer/elf/contents.h"
#include "daemon/indexer/elf/image.h"

enum {
	MAX_OPERATIONS = 256,
	MAX_ENTRY_SIZE = 96,
	AARCH64_INSTRUCTION_SIZE = 4,
};
/* What a function must preserve: rbx, rbp and r12 to r15; x19 to x29. */
#define X86_64_PRESERVED UINT32_C(0xf048)
#define AARCH64_PRESERVED UINT32_C(0x3ff80000)

TS_DEFINE_VECTOR(rule_vector, struct ts_unwind_rule *)

struct ts_unwind_tables {
	struct ts_elf *program, *debug;
	Dwarf_CFI *eh_frame;
	bool sought_debug_frame;
	struct ts_elf *debug_frame_file;
	Dwarf *dwarf;
	Dwarf_CFI *debug_frame;
	struct ts_pair_set offsets;
	struct rule_vector rules; /* Under the numbers of `offsets`. */
	uint32_t machine;
	bool is_go;
};

struct ts_error *ts_unwind_tables_create(struct ts_elf *program, struct ts_unwind_tables **ret)
{
	struct ts_unwind_tables *tables = *ret = calloc(1, sizeof(*tables));
	if (!tables) {
		ts_elf_destroy(program);
		return &ts_enomem;
	}
	tables->program = program;
	if (program->address_size == sizeof(uint64_t) && !program->big_endian &&
	    program->segments.size) {
		tables->machine = program->header.e_machine;
		tables->is_go = ts_elf_section_named(program, ".note.go.buildid");
		tables->eh_frame = dwarf_getcfi_elf(program->handle);
	}
	return NULL;
}

void ts_unwind_tables_destroy(struct ts_unwind_tables *tables)
{
	if (!tables)
		return;
	ts_vector_for_each (rule, &tables->rules)
		free(*rule);
	rule_vector_deinit(&tables->rules);
	ts_pair_set_deinit(&tables->offsets);
	dwarf_cfi_end(tables->eh_frame);
	dwarf_end(tables->dwarf);
	ts_elf_destroy(tables->debug_frame_file);
	ts_elf_destroy(tables->debug);
	ts_elf_destroy(tables->program);
	free(tables);
}

void ts_unwind_tables_add_debug_file(struct ts_unwind_tables *tables, struct ts_elf *debug)
{
	ts_elf_destroy(tables->debug);
	tables->debug = debug;
}

uint32_t ts_unwind_tables_machine(const struct ts_unwind_tables *tables)
{
	return tables->machine;
}

/* libdw gets a file of this one section. It would inflate all the others, and may not know how. */
static void open_debug_frame(struct ts_unwind_tables *tables, const struct ts_elf *elf)
{
	const struct ts_elf_section *section = ts_elf_section_named(elf, ".debug_frame");
	if (!section && !(section = ts_elf_section_named(elf, ".zdebug_frame")))
		return;
	ts_cleanup(ts_contents_deinit) struct ts_contents contents = { 0 };
	ts_cleanup_error struct ts_error *err = ts_contents_load(elf, section, &contents);
	const struct ts_image_section copy = { ".debug_frame",
					       { .sh_type = SHT_PROGBITS },
					       { (const char *)contents.data, contents.size } };
	if (!err &&
	    !(err = ts_elf_make(ET_DYN, tables->machine, &copy, 1, &tables->debug_frame_file)) &&
	    (tables->dwarf = dwarf_begin_elf(tables->debug_frame_file->handle, DWARF_C_READ, NULL)))
		tables->debug_frame = dwarf_getcfi(tables->dwarf);
}

/* The caller frees it. */
static Dwarf_Frame *find_frame(struct ts_unwind_tables *tables, uint64_t address)
{
	Dwarf_Frame *frame;
	if (tables->eh_frame && dwarf_cfi_addrframe(tables->eh_frame, address, &frame) == 0)
		return frame;
	if (!tables->sought_debug_frame) {
		tables->sought_debug_frame = true;
		open_debug_frame(tables, tables->program);
		if (!tables->debug_frame_file && tables->debug)
			open_debug_frame(tables, tables->debug);
	}
	return tables->debug_frame && dwarf_cfi_addrframe(tables->debug_frame, address, &frame) == 0
		       ? frame
		       : NULL;
}

static struct ts_register_rule with_offset(enum ts_rule_kind kind, uint64_t from, uint64_t offset)
{
	bool fits = from < TS_UNWIND_REGISTERS && (int64_t)offset == (int32_t)offset;
	return (struct ts_register_rule){ fits ? kind : TS_RULE_UNDEFINED, .from = from,
					  .offset = (int32_t)offset };
}

static struct ts_register_rule with_expression(enum ts_rule_kind kind, const Dwarf_Op *operations,
					       size_t count)
{
	return (struct ts_register_rule){ count <= MAX_OPERATIONS ? kind : TS_RULE_UNDEFINED,
					  .offset = (int32_t)count, .operations = operations };
}

static struct ts_register_rule frame_rule(Dwarf_Frame *frame)
{
	Dwarf_Op *operations;
	size_t count;
	if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
		return (struct ts_register_rule){ 0 };
	if (count == 1 && operations->atom == DW_OP_bregx)
		return with_offset(TS_RULE_REGISTER, operations->number, operations->number2);
	return with_expression(TS_RULE_EXPRESSION, operations, count);
}

/* False if the tables say nothing of the register, or that it is undefined. libdw's defaults for
 * the first case differ by version. */
static bool register_rule(Dwarf_Frame *frame, int number, struct ts_register_rule *ret)
{
	Dwarf_Op simple[3], *operations;
	size_t count;
	*ret = (struct ts_register_rule){ 0 };
	if (dwarf_frame_register(frame, number, simple, &operations, &count) != 0)
		return true;
	if (!count) {
		*ret = with_offset(operations ? TS_RULE_UNDEFINED : TS_RULE_REGISTER, number, 0);
		return false;
	}
	bool is_value = operations[count - 1].atom == DW_OP_stack_value;
	count -= is_value;
	/* A real expression belongs to the tables, and outlives the frame. */
	if (operations != simple)
		*ret = with_expression(is_value ? TS_RULE_EXPRESSION : TS_RULE_SAVED_AT, operations,
				       count);
	else if (simple->atom == DW_OP_regx)
		*ret = with_offset(TS_RULE_REGISTER, simple->number, 0);
	else
		*ret = with_offset(is_value ? TS_RULE_FRAME : TS_RULE_SAVED, 0,
				   count > 1 ? simple[1].number : 0);
	ret->number = number;
	return true;
}

static void read_rule(const struct ts_unwind_tables *tables, Dwarf_Frame *frame,
		      struct ts_unwind_rule *rule)
{
	bool is_x86 = tables->machine == EM_X86_64;
	int return_register = dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame);
	rule->frame = frame_rule(frame);
	bool is_stated = register_rule(frame, return_register, &rule->return_address);
	/* Only an undefined return address is the end of the stack. */
	rule->is_known = return_register >= 0 && rule->frame.kind != TS_RULE_UNDEFINED &&
			 (rule->return_address.kind == TS_RULE_UNDEFINED ? !is_stated
									 : is_stated || !is_x86);
	rule->kept = is_x86 ? X86_64_PRESERVED : AARCH64_PRESERVED;
	/* The code that a signal interrupted may need any register. */
	uint32_t wanted = rule->kept;
	if (rule->is_signal_frame)
		wanted = is_x86 ? UINT16_MAX : UINT32_MAX;
	for (; wanted; wanted &= wanted - 1) {
		int number = __builtin_ctz(wanted);
		if (!register_rule(frame, number, &rule->registers[rule->count]))
			continue;
		rule->kept &= ~TS_REGISTER_BIT(number);
		rule->count += rule->registers[rule->count].kind != TS_RULE_UNDEFINED;
	}
}

static bool to_address(const struct ts_elf *program, uint64_t offset, uint64_t *ret)
{
	ts_vector_for_each (segment, &program->segments) {
		*ret = offset - segment->p_offset + segment->p_vaddr;
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    offset - segment->p_offset < segment->p_filesz)
			return offset >= TS_MAX_CALL_SIZE && offset < program->size;
	}
	return false;
}

uint64_t ts_unwind_tables_offset(const struct ts_unwind_tables *tables, uint64_t distance)
{
	const GElf_Phdr *first = NULL;
	ts_vector_for_each (segment, &tables->program->segments) {
		if (segment->p_type != PT_LOAD)
			continue;
		first = first ? first : segment;
		const uint64_t inside = ts_first_page(first->p_vaddr) + distance - segment->p_vaddr;
		if ((segment->p_flags & PF_X) && inside < segment->p_filesz)
			return segment->p_offset + inside;
	}
	return 0;
}

/* The tables tell only where their rows start. The first of a function has no frame yet. */
bool ts_unwind_tables_is_start(struct ts_unwind_tables *tables, uint64_t offset)
{
	uint64_t address;
	if (!to_address(tables->program, offset, &address))
		return false;
	const uint64_t step = tables->machine == EM_X86_64 ? 1 : AARCH64_INSTRUCTION_SIZE;
	ts_cleanup_free Dwarf_Frame *frame = find_frame(tables, address);
	Dwarf_Addr start;
	if (!frame || dwarf_frame_info(frame, &start, NULL, NULL) < 0 || address - start > step)
		return false;
	struct ts_register_rule rule = frame_rule(frame);
	return rule.kind == TS_RULE_REGISTER &&
	       rule.offset == (tables->machine == EM_X86_64 ? (int)sizeof(uint64_t) : 0);
}

/* The dynamic linker's entry point has no rules, and no caller either. */
static bool is_bare_entry(struct ts_unwind_tables *tables, uint64_t address)
{
	const uint64_t entry = tables->program->header.e_entry;
	ts_cleanup_free Dwarf_Frame *frame = NULL;
	if (!entry || !tables->eh_frame || address - entry >= MAX_ENTRY_SIZE ||
	    ts_elf_section_named(tables->program, ".init_array"))
		return false; /* Old linkers make a library's first code its entry point. */
	return !(frame = find_frame(tables, entry));
}

static struct ts_unwind_rule *make_rule(struct ts_unwind_tables *tables, uint64_t offset)
{
	union {
		struct ts_unwind_rule rule;
		char room[sizeof(struct ts_unwind_rule) +
			  (TS_UNWIND_REGISTERS * sizeof(struct ts_register_rule))];
	} made = { .room = { 0 } };
	uint64_t address, target = 0;
	if (to_address(tables->program, offset, &address)) {
		ts_cleanup_free Dwarf_Frame *frame = find_frame(tables, address);
		made.rule.is_code = true;
		if (frame)
			read_rule(tables, frame, &made.rule);
		else
			made.rule.is_known = is_bare_entry(tables, address);
		made.rule.ends_call = ts_call_ends_at(
			tables->machine, tables->program->data + offset + 1, address + 1, &target);
		made.rule.call_distance = target ? (int32_t)(target - address - 1) : 0;
	}
	size_t size = sizeof(made.rule) + (made.rule.count * sizeof(*made.rule.registers));
	struct ts_unwind_rule *rule = malloc(size);
	return rule ? memcpy(rule, &made, size) : NULL;
}

const struct ts_unwind_rule *ts_unwind_tables_find(struct ts_unwind_tables *tables, uint64_t offset)
{
	uint32_t number = ts_pair_set_add(&tables->offsets, 0, offset);
	if (number < tables->rules.size)
		return tables->rules.data[number];
	if (number == TS_NOT_FOUND || !rule_vector_reserve(&tables->rules, 1))
		return NULL;
	return tables->rules.data[tables->rules.size++] = make_rule(tables, offset);
}

bool ts_unwind_tables_is_go(const struct ts_unwind_tables *tables)
{
	return tables->is_go;
}

bool ts_unwind_tables_has_code(const struct ts_unwind_tables *tables, uint64_t offset,
			       struct ts_text code)
{
	const struct ts_elf *program = tables->program;
	return offset < program->size && code.size <= program->size - offset &&
	       memcmp(program->data + offset, code.data, code.size) == 0;
}
