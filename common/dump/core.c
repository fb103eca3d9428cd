#include "common/dump/core.h"

#include <elf.h>
#include <stddef.h>

enum {
	HEADER_MACHINE = offsetof(Elf64_Ehdr, e_machine),
	HEADER_TABLE = offsetof(Elf64_Ehdr, e_phoff),
	HEADER_ENTRY_SIZE = offsetof(Elf64_Ehdr, e_phentsize),
	/* In NT_PRSTATUS, NT_PRPSINFO and NT_SIGINFO. */
	STATUS_SIGNAL = 12,
	STATUS_TID = 32,
	STATUS_REGISTERS = 112,
	INFO_PID = 24,
	INFO_NAME = 40,
	INFO_NAME_SIZE = 16,
	SIGNAL_CODE = 8,
	SIGNAL_ADDRESS = 16,
	X86_64_PC = 16,
	X86_64_FS_BASE = 21,
};

static struct ts_error *damaged(uint64_t offset, const char *part)
{
	return ts_error_at_offset(TS_ERROR_BAD_TRACE, offset,
				  "the core is cut short or damaged in its %s; copy it again, or "
				  "raise the limit on its size (ulimit -c)",
				  part);
}

static uint64_t u64_at(struct ts_cursor cursor, uint64_t position)
{
	ts_cursor_seek(&cursor, position);
	return ts_cursor_u64(&cursor);
}

static struct ts_error *check_machine(struct ts_text head)
{
	struct ts_cursor header = ts_cursor_of(head);
	header.big_endian = head.data[EI_DATA] == ELFDATA2MSB;
	ts_cursor_seek(&header, HEADER_MACHINE);
	const unsigned machine = ts_cursor_u16(&header);
	if (head.data[EI_CLASS] == ELFCLASS64 && !header.big_endian &&
	    (machine == EM_X86_64 || machine == EM_AARCH64))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "the core is of a %s-bit program for the ELF machine %u, and only "
			       "those of x86-64 and AArch64 are unwound; read it with a debugger",
			       head.data[EI_CLASS] == ELFCLASS64 ? "64" : "32", machine);
}

struct ts_error *ts_core_headers_size(struct ts_text head, uint64_t *ret)
{
	*ret = sizeof(Elf64_Ehdr);
	struct ts_error *err = head.size < *ret ? NULL : check_machine(head);
	if (err || head.size < *ret)
		return err;
	struct ts_cursor header = ts_cursor_of(head);
	const uint64_t table = u64_at(header, HEADER_TABLE);
	ts_cursor_seek(&header, HEADER_ENTRY_SIZE);
	if (ts_cursor_u16(&header) != sizeof(Elf64_Phdr) || table < sizeof(Elf64_Ehdr) ||
	    table > TS_DUMP_PAGE_SIZE)
		return damaged(0, "ELF header");
	uint64_t count = ts_cursor_u16(&header);
	*ret = table + (count * sizeof(Elf64_Phdr));
	if (count != PN_XNUM || head.size < *ret)
		return NULL;
	/* The true count is at the end of the file. The table ends where the notes or the first
	 * segment begin. */
	const uint64_t notes = u64_at(header, table + offsetof(Elf64_Phdr, p_offset));
	const uint64_t first =
		u64_at(header, table + sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_offset));
	const uint64_t end = notes < first ? notes : first;
	if (end < *ret)
		return damaged(table, "program headers");
	if ((count = (end - table) / sizeof(Elf64_Phdr)) > TS_MAX_DUMP_SEGMENTS)
		return ts_error_format(
			TS_ERROR_TOO_LARGE,
			"the core has more than %d mappings; read it with a debugger",
			TS_MAX_DUMP_SEGMENTS);
	*ret = table + (count * sizeof(Elf64_Phdr));
	return NULL;
}

static bool add_segment(struct ts_dumped_process *process, struct ts_cursor *table)
{
	const uint32_t type = ts_cursor_u32(table), flags = ts_cursor_u32(table);
	struct ts_dump_segment segment = { .is_writable = flags & PF_W,
					   .is_executable = flags & PF_X };
	segment.offset = ts_cursor_u64(table);
	segment.start = ts_cursor_u64(table);
	ts_cursor_u64(table); /* p_paddr */
	segment.size = ts_cursor_u64(table);
	segment.end = segment.start + ts_cursor_u64(table);
	ts_cursor_u64(table); /* p_align */
	if (segment.size > UINT64_MAX - segment.offset)
		segment.size = 0;
	if (type == PT_NOTE)
		return ts_dump_segment_vector_append(&process->notes, segment);
	if (type != PT_LOAD)
		return true;
	process->extract.is_cut |=
		segment.size && segment.offset + segment.size > process->source->size;
	return ts_dump_segment_vector_append(&process->segments, segment);
}

struct ts_error *ts_read_core_headers(struct ts_dumped_process *process)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	struct ts_cursor cursor = { 0 };
	for (uint64_t size = sizeof(Elf64_Ehdr); head.size < size;) {
		if (!(cursor = ts_dump_read_table(process, 0, size, &head)).size)
			return damaged(process->source->size, "headers");
		struct ts_error *err = ts_core_headers_size(ts_buffer_view(&head), &size);
		if (err)
			return err;
	}
	ts_cursor_seek(&cursor, HEADER_MACHINE);
	process->extract.machine = ts_cursor_u16(&cursor);
	ts_cursor_seek(&cursor, u64_at(cursor, HEADER_TABLE));
	while (ts_cursor_left(&cursor))
		if (!add_segment(process, &cursor))
			return &ts_enomem;
	ts_dump_sort_segments(process);
	return NULL;
}

static struct ts_error *read_status(struct ts_dumped_process *process, struct ts_cursor note,
				    uint64_t offset)
{
	/* Where the kernel puts DWARF's registers: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 on.
	 */
	static const uint8_t x86_64[] = { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0 };
	struct ts_extract *extract = &process->extract;
	struct ts_dump_thread thread = { 0 };
	uint64_t saved[TS_DUMP_REGISTERS + 1];
	const bool is_x86 = extract->machine == EM_X86_64;
	ts_cursor_seek(&note, STATUS_SIGNAL);
	if (!extract->threads.size)
		extract->signal.number = ts_cursor_u16(&note);
	ts_cursor_seek(&note, STATUS_TID);
	thread.tid = ts_cursor_u32(&note);
	ts_cursor_seek(&note, STATUS_REGISTERS);
	for (size_t i = 0; i <= (is_x86 ? X86_64_FS_BASE : TS_DUMP_REGISTERS); i++)
		saved[i] = ts_cursor_u64(&note);
	if (note.failed)
		return damaged(offset, "registers");
	for (size_t i = 0; i < (is_x86 ? TS_ARRAY_SIZE(x86_64) : TS_DUMP_REGISTERS); i++)
		thread.registers[i] = saved[is_x86 ? x86_64[i] : i];
	thread.pc = saved[is_x86 ? X86_64_PC : TS_DUMP_REGISTERS];
	thread.thread_pointer = is_x86 ? saved[X86_64_FS_BASE] : 0;
	return ts_dump_add_thread(process, &thread);
}

/* The arguments that follow the name are left out, since they may hold a password. */
static struct ts_error *read_process(struct ts_extract *extract, struct ts_cursor note)
{
	ts_cursor_seek(&note, INFO_PID);
	extract->pid = ts_cursor_u32(&note);
	ts_cursor_seek(&note, INFO_NAME);
	const char *name = (const char *)ts_cursor_take(&note, INFO_NAME_SIZE);
	return ts_extract_add_text(extract, (struct ts_text){ name, name ? INFO_NAME_SIZE : 0 },
				   &extract->name);
}

/* gdb writes one for each thread. */
static void read_signal(struct ts_extract *extract, struct ts_cursor note)
{
	const uint32_t number = ts_cursor_u32(&note);
	ts_cursor_seek(&note, SIGNAL_CODE);
	const int32_t code = (int32_t)ts_cursor_u32(&note);
	if (!note.failed && extract->threads.size <= 1 && number &&
	    number == extract->signal.number)
		ts_dump_set_cause(&extract->signal, code, u64_at(note, SIGNAL_ADDRESS));
}

static void read_auxiliary_vector(struct ts_dumped_process *process, struct ts_cursor note,
				  struct ts_core_files *files)
{
	for (uint64_t type; (type = ts_cursor_u64(&note)) != AT_NULL;) {
		const uint64_t value = ts_cursor_u64(&note);
		if (type == AT_SYSINFO_EHDR)
			files->vdso = value;
		else if (type == AT_ENTRY)
			files->entry = value;
		else if (type == AT_PHDR)
			files->program_headers = value;
		else if (type == AT_BASE)
			files->interpreter = value;
		else if (type == AT_EXECFN)
			files->program_path = value;
		else if (type == AT_RANDOM) /* The lowest of the strings and bytes up there. */
			process->main_stack_end = value;
	}
}

static struct ts_error *read_note(struct ts_dumped_process *process, uint32_t type,
				  struct ts_cursor note, uint64_t offset,
				  struct ts_core_files *files)
{
	struct ts_extract *extract = &process->extract;
	if (type == NT_PRSTATUS)
		return read_status(process, note, offset);
	if (type == NT_PRPSINFO)
		return read_process(extract, note);
	if (type == NT_SIGINFO)
		read_signal(extract, note);
	else if (type == NT_AUXV)
		read_auxiliary_vector(process, note, files);
	else if (type == NT_ARM_TLS && extract->threads.size)
		ts_vector_last(&extract->threads)->thread_pointer = ts_cursor_u64(&note);
	else if (type == NT_FILE && !files->table.size)
		ts_buffer_append(&files->table, note.data, note.size);
	return ts_buffer_check(&files->table);
}

static struct ts_text take_padded(struct ts_cursor *notes, uint32_t size)
{
	const char *bytes = (const char *)ts_cursor_take(notes, size);
	const size_t padding = -size % sizeof(uint32_t);
	if (bytes && padding <= ts_cursor_left(notes))
		ts_cursor_take(notes, padding);
	return (struct ts_text){ bytes, bytes ? size : 0 };
}

static struct ts_error *read_notes(struct ts_dumped_process *process, struct ts_cursor notes,
				   uint64_t offset, struct ts_core_files *files)
{
	struct ts_error *err = NULL;
	while (ts_cursor_left(&notes) && !err) {
		const uint64_t start = offset + notes.position;
		const uint32_t owner_size = ts_cursor_u32(&notes), size = ts_cursor_u32(&notes);
		const uint32_t type = ts_cursor_u32(&notes);
		const struct ts_text owner = take_padded(&notes, owner_size);
		const struct ts_text contents = take_padded(&notes, size);
		if (notes.failed)
			process->extract.is_cut = true;
		else if (ts_text_starts_with(owner, TS_TEXT("VMCOREINFO")))
			err = ts_error_format(TS_ERROR_BAD_TRACE,
					      "the core is of the kernel; give the log that "
					      "`makedumpfile --dump-dmesg` takes from it");
		else if (ts_text_starts_with(owner, TS_TEXT("CORE")) ||
			 ts_text_starts_with(owner, TS_TEXT("LINUX")))
			err = read_note(process, type, ts_cursor_of(contents), start, files);
	}
	return err;
}

struct ts_error *ts_read_core_notes(struct ts_dumped_process *process, struct ts_core_files *files)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	const uint64_t end = process->source->size;
	uint64_t total = 0;
	ts_vector_for_each (notes, &process->notes) {
		const uint64_t left = notes->offset < end ? end - notes->offset : 0;
		const uint64_t size = notes->size < left ? notes->size : left;
		if (size > TS_MAX_DUMP_TABLE - total)
			return ts_error_format(
				TS_ERROR_TOO_LARGE,
				"the core has more than %d MiB of notes; read it with a debugger",
				TS_MAX_DUMP_TABLE >> 20);
		total += size;
		process->extract.is_cut |= size < notes->size;
		struct ts_error *err = read_notes(
			process, ts_dump_read_table(process, notes->offset, size, &bytes),
			notes->offset, files);
		if (err)
			return err;
	}
	if (process->extract.threads.size)
		return NULL;
	if (process->extract.is_cut)
		return ts_error_at_offset(
			TS_ERROR_BAD_TRACE, end,
			"the core ends before the registers of its threads, which "
			"gdb writes last; give the whole file");
	return ts_error_format(
		TS_ERROR_BAD_TRACE,
		"the core has no thread of a Linux process; read it with a debugger");
}

struct ts_error *ts_read_core(struct ts_dumped_process *process)
{
	struct ts_core_files files = { 0 };
	struct ts_error *err;
	if (!(err = ts_read_core_headers(process)) && !(err = ts_read_core_notes(process, &files)))
		err = ts_find_core_modules(process, &files);
	ts_buffer_deinit(&files.table);
	return err;
}
