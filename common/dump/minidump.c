#include "common/dump/minidump.h"

#include <elf.h>
#include <errno.h>
#include <iconv.h>
#include <limits.h>

#include "common/digest.h"
#include "common/maps_line.h"
#include "common/scan.h"

enum stream {
	THREADS = 3,
	MODULES = 4,
	MEMORY = 5,
	EXCEPTION = 6,
	SYSTEM = 7,
	WHOLE_MEMORY = 9,
	MISCELLANY = 15,
	THREAD_NAMES = 24,
	LINUX_STATUS = 0x47670004,
	LINUX_MAPS = 0x47670009,
};

enum {
	HEADER_STREAMS = 8,
	HEADER_SIZE = 16,
	MAX_STREAMS = 4096,
	DIRECTORY_ENTRY_SIZE = 12,
	SYSTEM_PLATFORM = 20,
	MACHINE_X86_64 = 9,
	MACHINE_AARCH64 = 12,
	MACHINE_OLD_AARCH64 = 0x8003,
	PLATFORM_LINUX = 0x8201,
	PLATFORM_ANDROID = 0x8203,
	THREAD_SIZE = 48,
	THREAD_STACK = 24,
	MODULE_SIZE = 108,
	MODULE_NAME = 20,
	MODULE_IDENTITY = 76,
	MEMORY_SIZE = 16,
	THREAD_NAME_SIZE = 12,
	EXCEPTION_SIGNAL = 8,
	EXCEPTION_ADDRESS = 24,
	EXCEPTION_REGISTERS = 160,
	MAX_SIGNAL = 64, /* A dump that was only asked for has a higher number. */
	X86_64_REGISTERS = 0x78,
	X86_64_PC = 16,
	AARCH64_REGISTERS = 8,
};

struct minidump {
	struct ts_dumped_process *process;
	struct ts_buffer directory, stream;
	uint64_t stream_offset;
	iconv_t from_utf16;
};

static struct ts_error *damaged(uint64_t offset, const char *part)
{
	return ts_error_at_offset(TS_ERROR_BAD_TRACE, offset,
				  "the minidump is cut short or damaged in its %s; copy it again",
				  part);
}

/* Until the next call. It is empty if the dump lacks it. */
static struct ts_cursor read_stream(struct minidump *dump, enum stream wanted)
{
	struct ts_cursor directory = ts_cursor_of(ts_buffer_view(&dump->directory));
	dump->stream_offset = dump->process->source->size;
	while (ts_cursor_left(&directory)) {
		const uint32_t type = ts_cursor_u32(&directory), size = ts_cursor_u32(&directory);
		const uint32_t offset = ts_cursor_u32(&directory);
		if (type != wanted)
			continue;
		struct ts_cursor stream =
			ts_dump_read_table(dump->process, offset, size, &dump->stream);
		dump->process->extract.is_cut |= stream.size < size;
		dump->stream_offset = offset;
		return stream;
	}
	return (struct ts_cursor){ 0 };
}

/* Its whole entries. Some writers pad the count to 8 bytes. */
static struct ts_cursor read_list(struct minidump *dump, enum stream type, size_t entry_size)
{
	struct ts_cursor list = read_stream(dump, type);
	const uint64_t size = ts_cursor_u32(&list) * (uint64_t)entry_size;
	if (ts_cursor_left(&list) == size + sizeof(uint32_t))
		ts_cursor_u32(&list);
	const char *entries = (const char *)ts_cursor_take(&list, size);
	return ts_cursor_of((struct ts_text){ entries, entries ? size : 0 });
}

static struct ts_cursor take_entry(struct ts_cursor *list, size_t size)
{
	return (struct ts_cursor){ .data = ts_cursor_take(list, size), .size = size };
}

/* As much as converts. */
static struct ts_text read_string(struct minidump *dump, uint64_t offset, char (*room)[PATH_MAX])
{
	char wide[sizeof(uint32_t) + (2 * (size_t)PATH_MAX)];
	struct ts_cursor string = ts_cursor_of(
		(struct ts_text){ wide, ts_dump_read(dump->process, offset, wide, sizeof(wide)) });
	size_t size = ts_cursor_u32(&string), left = sizeof(*room);
	if (size > ts_cursor_left(&string))
		return TS_TEXT("");
	char *in = wide + string.position, *out = *room;
	iconv(dump->from_utf16, &in, &size, &out, &left);
	return (struct ts_text){ *room, sizeof(*room) - left };
}

static struct ts_error *read_system(struct minidump *dump)
{
	struct ts_cursor system = read_stream(dump, SYSTEM);
	const unsigned machine = ts_cursor_u16(&system);
	ts_cursor_seek(&system, SYSTEM_PLATFORM);
	const uint32_t platform = ts_cursor_u32(&system);
	if (system.failed)
		return damaged(dump->stream_offset, "description of the system");
	if (platform != PLATFORM_LINUX && platform != PLATFORM_ANDROID)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "the minidump is not from Linux or Android, so its modules "
				       "are not ELF; read it with minidump_stackwalk");
	if (machine != MACHINE_X86_64 && machine != MACHINE_AARCH64 &&
	    machine != MACHINE_OLD_AARCH64)
		return ts_error_format(
			TS_ERROR_BAD_TRACE,
			"the minidump is of the processor type %u, and only those of x86-64 and "
			"AArch64 are unwound; read it with minidump_stackwalk",
			machine);
	dump->process->extract.machine = machine == MACHINE_X86_64 ? EM_X86_64 : EM_AARCH64;
	return NULL;
}

/* @p place is their size and offset. */
static bool read_registers(struct ts_dumped_process *process, struct ts_cursor *place,
			   struct ts_dump_thread *thread)
{
	/* Where DWARF's registers are: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 on. */
	static const uint8_t x86_64[] = { 0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15 };
	const bool is_x86 = process->extract.machine == EM_X86_64;
	const uint64_t size = ts_cursor_u32(place), offset = ts_cursor_u32(place);
	const size_t start = is_x86 ? X86_64_REGISTERS : AARCH64_REGISTERS;
	const size_t pc = is_x86 ? X86_64_PC : TS_DUMP_REGISTERS;
	uint64_t saved[TS_DUMP_REGISTERS + 1];
	const size_t needed = (pc + 1) * sizeof(*saved);
	if (size < start + needed || ts_dump_read(process, offset + start, saved, needed) < needed)
		return false;
	for (size_t i = 0; i < pc; i++)
		thread->registers[i] = le64toh(saved[is_x86 ? x86_64[i] : i]);
	thread->pc = le64toh(saved[pc]);
	return true;
}

static struct ts_error *add_memory(struct ts_dumped_process *process, uint64_t start, uint64_t size,
				   uint64_t offset)
{
	const struct ts_dump_segment segment = { start, start + size, offset, size,
						 .is_writable = true };
	if (process->segments.size == TS_MAX_DUMP_SEGMENTS || size > UINT64_MAX - offset)
		return NULL;
	process->extract.is_cut |= size && offset + size > process->source->size;
	return ts_dump_segment_vector_append(&process->segments, segment) ? NULL : &ts_enomem;
}

static struct ts_error *take_memory(struct ts_dumped_process *process, struct ts_cursor *entry)
{
	const uint64_t start = ts_cursor_u64(entry);
	const uint32_t size = ts_cursor_u32(entry), offset = ts_cursor_u32(entry);
	return offset ? add_memory(process, start, size, offset) : NULL;
}

static struct ts_error *read_memory(struct minidump *dump)
{
	struct ts_error *err = NULL;
	struct ts_cursor list = read_list(dump, MEMORY, MEMORY_SIZE);
	while (ts_cursor_left(&list) && !err)
		err = take_memory(dump->process, &list);
	list = read_stream(dump, WHOLE_MEMORY);
	uint64_t count = ts_cursor_u64(&list), offset = ts_cursor_u64(&list);
	while (count-- && ts_cursor_left(&list) >= MEMORY_SIZE && !err) {
		const uint64_t start = ts_cursor_u64(&list), size = ts_cursor_u64(&list);
		err = add_memory(dump->process, start, size, offset);
		offset += size;
	}
	ts_dump_sort_segments(dump->process);
	return err;
}

static struct ts_error *read_threads(struct minidump *dump)
{
	struct ts_dumped_process *process = dump->process;
	struct ts_cursor list = read_list(dump, THREADS, THREAD_SIZE);
	while (ts_cursor_left(&list)) {
		struct ts_cursor entry = take_entry(&list, THREAD_SIZE);
		struct ts_dump_thread thread = { .tid = ts_cursor_u32(&entry) };
		ts_cursor_seek(&entry, THREAD_STACK);
		struct ts_error *err = take_memory(process, &entry);
		if (!err && read_registers(process, &entry, &thread))
			err = ts_dump_add_thread(process, &thread);
		else
			process->extract.is_cut = true;
		if (err)
			return err;
	}
	return process->extract.threads.size ? NULL : damaged(dump->stream_offset, "threads");
}

/* In the list of threads, the one that crashed may be inside its handler. */
static struct ts_error *read_exception(struct minidump *dump)
{
	struct ts_extract *extract = &dump->process->extract;
	struct ts_cursor exception = read_stream(dump, EXCEPTION);
	struct ts_dump_thread crashed = { .tid = ts_cursor_u32(&exception) };
	ts_cursor_seek(&exception, EXCEPTION_SIGNAL);
	const uint32_t number = ts_cursor_u32(&exception), code = ts_cursor_u32(&exception);
	ts_cursor_seek(&exception, EXCEPTION_ADDRESS);
	const uint64_t address = ts_cursor_u64(&exception);
	ts_cursor_seek(&exception, EXCEPTION_REGISTERS);
	if (exception.failed)
		return NULL;
	size_t position = 0;
	while (position < extract->threads.size &&
	       extract->threads.data[position].tid != crashed.tid)
		position++;
	if (position < extract->threads.size)
		crashed = extract->threads.data[position];
	const bool has_registers = read_registers(dump->process, &exception, &crashed);
	if (position == extract->threads.size) {
		struct ts_error *err = has_registers ? ts_dump_add_thread(dump->process, &crashed)
						     : damaged(dump->stream_offset, "exception");
		if (err)
			return err;
	}
	memmove(extract->threads.data + 1, extract->threads.data, position * sizeof(crashed));
	extract->threads.data[0] = crashed;
	extract->signal.number = number <= MAX_SIGNAL ? number : 0;
	/* lldb and older Breakpad write 0 for any code. */
	if (extract->signal.number && code)
		ts_dump_set_cause(&extract->signal, (int32_t)code, address);
	return NULL;
}

static struct ts_error *read_thread_names(struct minidump *dump)
{
	struct ts_extract *extract = &dump->process->extract;
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set tids = { 0 };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector offsets = { 0 };
	struct ts_cursor list = read_list(dump, THREAD_NAMES, THREAD_NAME_SIZE);
	while (ts_cursor_left(&list) && offsets.size < TS_MAX_DUMP_THREADS) {
		const uint32_t number = ts_pair_set_add(&tids, 0, ts_cursor_u32(&list));
		if (!ts_u64_vector_ensure(&offsets, number, ts_cursor_u64(&list)))
			return &ts_enomem;
	}
	ts_vector_for_each (thread, &extract->threads) {
		const uint32_t number = ts_pair_set_find(&tids, 0, thread->tid);
		char room[PATH_MAX];
		struct ts_text name = number < offsets.size
					      ? read_string(dump, offsets.data[number], &room)
					      : TS_TEXT("");
		name.size = name.size < NAME_MAX ? name.size : NAME_MAX;
		struct ts_error *err = ts_extract_add_text(extract, name, &thread->name);
		if (err)
			return err;
	}
	return NULL;
}

static struct ts_id read_build_id(struct ts_dumped_process *process, struct ts_cursor *place)
{
	const struct ts_text magic = TS_TEXT("LEpB");
	char bytes[sizeof(uint32_t) + TS_MAX_BUILD_ID_BYTES];
	const uint32_t size = ts_cursor_u32(place), offset = ts_cursor_u32(place);
	struct ts_id id = { "" };
	if (size <= sizeof(bytes) && ts_dump_read(process, offset, bytes, size) == size &&
	    ts_text_starts_with((struct ts_text){ bytes, size }, magic))
		ts_format_hex_bytes(bytes + magic.size, size - magic.size, id.text);
	if (!id.text[strspn(id.text, "0")])
		*id.text = '\0';
	return id;
}

static struct ts_error *read_modules(struct minidump *dump)
{
	struct ts_dumped_process *process = dump->process;
	struct ts_extract *extract = &process->extract;
	struct ts_cursor list = read_list(dump, MODULES, MODULE_SIZE);
	while (ts_cursor_left(&list)) {
		struct ts_cursor entry = take_entry(&list, MODULE_SIZE);
		const uint64_t base = ts_cursor_u64(&entry), size = ts_cursor_u32(&entry);
		char room[PATH_MAX];
		ts_cursor_seek(&entry, MODULE_NAME);
		struct ts_text path = read_string(dump, ts_cursor_u32(&entry), &room);
		if (ts_text_starts_with(path, TS_TEXT("linux-gate.so")) ||
		    ts_text_starts_with(path, TS_TEXT("linux-vdso.so")) ||
		    ts_text_starts_with(path, TS_TEXT(TS_VDSO_MODULE)))
			path = TS_TEXT(TS_VDSO_MODULE);
		ts_cursor_seek(&entry, MODULE_IDENTITY);
		const struct ts_id build_id = read_build_id(process, &entry);
		struct ts_error *err;
		if ((err = ts_dump_add_module(process, path, build_id.text, base)) ||
		    (err = ts_dump_add_code(process, base, base + size, extract->modules.size - 1)))
			return err;
		/* The program comes first. */
		if (extract->modules.size == 1 &&
		    (err = ts_extract_add_text(extract, ts_text_base_name(path), &extract->name)))
			return err;
		extract->modules.data[0].is_used = true;
	}
	return ts_dump_sort_code(process);
}

/* The map adds the code of a JIT, and that which lldb's sizes of modules leave out. */
static struct ts_error *read_maps(struct minidump *dump)
{
	const struct ts_extract *extract = &dump->process->extract;
	const size_t listed = extract->code.size;
	const struct ts_cursor stream = read_stream(dump, LINUX_MAPS);
	uint32_t module = TS_ANONYMOUS_CODE;
	struct ts_text path = { 0 }; /* Of that module, as the map spells it. */
	struct ts_error *err = NULL;
	for (struct ts_text rest = { (const char *)stream.data, stream.size }; rest.size && !err;) {
		struct ts_maps_line line;
		if (!ts_maps_line_parse(ts_text_next_line(&rest), &line))
			continue;
		const struct ts_dump_code *code = extract->code.data;
		const size_t i = ts_partition_point(at, listed, code[at].start < line.start);
		if (i < listed && code[i].start == line.start) {
			module = code[i].module;
			path = line.path;
		}
		const bool is_its = path.size && ts_text_equal(line.path, path);
		if (line.executable)
			err = ts_dump_add_code(dump->process, line.start, line.end,
					       is_its ? module : TS_ANONYMOUS_CODE);
	}
	return err;
}

static uint32_t read_pid(struct minidump *dump)
{
	struct ts_cursor stream = read_stream(dump, MISCELLANY);
	ts_cursor_u32(&stream); /* Its size. */
	if (ts_cursor_u32(&stream) & 1)
		return ts_cursor_u32(&stream);
	stream = read_stream(dump, LINUX_STATUS);
	struct ts_text status = { (const char *)stream.data, stream.size };
	uint64_t pid;
	return status.size && ts_scan_past(&status, TS_TEXT("\nTgid:")) &&
			       ts_parse_decimal(ts_text_next_word(&status), &pid)
		       ? pid
		       : 0;
}

static struct ts_error *read_streams(struct minidump *dump)
{
	struct ts_cursor header = ts_dump_read_table(dump->process, 0, HEADER_SIZE, &dump->stream);
	ts_cursor_seek(&header, HEADER_STREAMS);
	const uint64_t count = ts_cursor_u32(&header), offset = ts_cursor_u32(&header);
	if (count > MAX_STREAMS ||
	    !ts_dump_read_table(dump->process, offset, count * DIRECTORY_ENTRY_SIZE,
				&dump->directory)
		     .size)
		return damaged(offset, "directory");
	struct ts_error *err;
	if ((err = read_system(dump)) || (err = read_threads(dump)) || (err = read_memory(dump)) ||
	    (err = read_exception(dump)) || (err = read_thread_names(dump)) ||
	    (err = read_modules(dump)))
		return err;
	dump->process->extract.pid = read_pid(dump);
	return read_maps(dump);
}

struct ts_error *ts_read_minidump(struct ts_dumped_process *process)
{
	struct minidump dump = { process, .from_utf16 = iconv_open("UTF-8", "UTF-16LE") };
	if ((intptr_t)dump.from_utf16 == -1)
		return ts_error_errno(errno, "cannot read the minidump's UTF-16");
	struct ts_error *err = read_streams(&dump);
	iconv_close(dump.from_utf16);
	ts_buffer_deinit(&dump.directory);
	ts_buffer_deinit(&dump.stream);
	return err;
}
