#include "common/dump/core_modules.h"

#include <elf.h>
#include <limits.h>

#include "common/elf_identity.h"

enum {
	MAX_CODE_SEGMENTS = 8,
	MAX_NOTES_SIZE = 1024,
	MAX_LINKED_MODULES = 10000,
	MAX_INTERPRETER_SIZE = 1 << 20,
};
#define PAGE_MASK ((uint64_t)TS_DUMP_PAGE_SIZE - 1)

struct mapped_file {
	uint64_t start, end, offset;
	struct ts_text path;
};
TS_DEFINE_VECTOR(mapped_file_vector, struct mapped_file)

/* The headers of an ELF file in memory. */
struct image {
	uint64_t base, code_size;
	struct ts_id build_id;
	size_t count;
	struct mapped_file code[MAX_CODE_SEGMENTS];
};

static Elf64_Phdr take_program_header(struct ts_cursor *table)
{
	Elf64_Phdr header = { .p_type = ts_cursor_u32(table) };
	header.p_flags = ts_cursor_u32(table);
	header.p_offset = ts_cursor_u64(table);
	header.p_vaddr = ts_cursor_u64(table);
	header.p_paddr = ts_cursor_u64(table);
	header.p_filesz = ts_cursor_u64(table);
	header.p_memsz = ts_cursor_u64(table);
	header.p_align = ts_cursor_u64(table);
	return header;
}

static void read_build_id(struct ts_dumped_process *process, const Elf64_Phdr *notes, uint64_t bias,
			  struct ts_id *ret)
{
	unsigned char bytes[MAX_NOTES_SIZE];
	size_t size = notes->p_filesz < sizeof(bytes) ? notes->p_filesz : sizeof(bytes);
	size = ts_dump_read_memory(process, notes->p_vaddr + bias, bytes, size);
	ts_find_build_id_note((struct ts_cursor){ .data = bytes, .size = size },
			      notes->p_align == 8 ? 8 : 4, ret);
}

/* False if no ELF file with code was dumped at @p base. */
static bool read_image(struct ts_dumped_process *process, uint64_t base, struct image *ret)
{
	unsigned char page[TS_DUMP_PAGE_SIZE];
	struct ts_cursor table = { .data = page,
				   .size = ts_dump_read_memory(process, base, page, sizeof(page)) };
	if (table.size < sizeof(Elf64_Ehdr) || memcmp(page, ELFMAG, SELFMAG) != 0 ||
	    page[EI_CLASS] != ELFCLASS64)
		return false;
	ts_cursor_seek(&table, offsetof(Elf64_Ehdr, e_phnum));
	const size_t count = ts_cursor_u16(&table);
	ts_cursor_seek(&table, offsetof(Elf64_Ehdr, e_phoff));
	ts_cursor_seek(&table, ts_cursor_u64(&table));
	if (count > ts_cursor_left(&table) / sizeof(Elf64_Phdr))
		return false;
	table.size = table.position + (count * sizeof(Elf64_Phdr));
	*ret = (struct image){ .base = base };
	uint64_t bias = 0;
	bool has_bias = false, has_zeros = false;
	for (struct ts_cursor rest = table; ts_cursor_left(&rest);) {
		const Elf64_Phdr header = take_program_header(&rest);
		if (header.p_type == PT_LOAD && !has_bias)
			bias = base - (header.p_vaddr & ~PAGE_MASK);
		has_bias |= header.p_type == PT_LOAD;
		if (header.p_type != PT_LOAD || !(header.p_flags & PF_X) || !header.p_memsz)
			continue;
		const uint64_t start = header.p_vaddr + bias;
		ret->code_size += header.p_memsz;
		has_zeros |= header.p_memsz != header.p_filesz;
		if (ret->count < MAX_CODE_SEGMENTS)
			ret->code[ret->count++] =
				(struct mapped_file){ start, start + header.p_memsz,
						      .offset = header.p_offset };
	}
	if (has_zeros) /* A program and its debug file would then give different sizes. */
		ret->code_size = 0;
	while (ts_cursor_left(&table) && !*ret->build_id.text) {
		const Elf64_Phdr header = take_program_header(&table);
		if (header.p_type == PT_NOTE)
			read_build_id(process, &header, bias, &ret->build_id);
	}
	return ret->count;
}

static struct ts_error *add_image(struct ts_dumped_process *process, struct ts_text path,
				  const struct image *image)
{
	struct ts_dump_module_vector *modules = &process->extract.modules;
	struct ts_error *err = ts_dump_add_module(process, path, image->build_id.text, image->base);
	if (!err)
		ts_vector_last(modules)->code_size = image->code_size;
	for (size_t i = 0; i < image->count && !err; i++)
		err = ts_dump_add_code(process, image->code[i].start, image->code[i].end,
				       modules->size - 1);
	return err;
}

static int compare_files(const void *left, const void *right)
{
	const struct mapped_file *a = left, *b = right;
	return TS_COMPARE(a->start, b->start);
}

static bool list_files(const struct ts_buffer *note, struct mapped_file_vector *files)
{
	struct ts_cursor table = ts_cursor_of(ts_buffer_view(note));
	const uint64_t count = ts_cursor_u64(&table), unit = ts_cursor_u64(&table);
	struct ts_cursor paths = table;
	if (count > TS_MAX_DUMP_SEGMENTS || !ts_cursor_take(&paths, count * 3 * sizeof(uint64_t)))
		return true;
	for (uint64_t i = 0; i < count; i++) {
		struct mapped_file file = { .start = ts_cursor_u64(&table) };
		file.end = ts_cursor_u64(&table);
		file.offset = ts_cursor_u64(&table) * unit;
		file.path = ts_cursor_string(&paths);
		if (!paths.failed && file.start < file.end &&
		    !mapped_file_vector_append(files, file))
			return false;
	}
	ts_vector_sort(files, compare_files);
	return true;
}

static const struct mapped_file *find_file(const struct mapped_file_vector *files, uint64_t address)
{
	size_t i = ts_partition_point(at, files->size, files->data[at].end <= address);
	return i < files->size && files->data[i].start <= address ? &files->data[i] : NULL;
}

/* Whether its code is where its headers say. They are dumped too for a file that is mapped as data,
 * and for each segment of a small file. A server may have moved its code to huge pages, which are
 * of no file or of another. gdb leaves the code of files out. */
static bool is_loaded(const struct ts_dumped_process *process,
		      const struct mapped_file_vector *files, const struct mapped_file *first,
		      const struct image *image)
{
	const struct mapped_file *code = image->code, *file = find_file(files, code->start);
	const struct ts_dump_segment *segment = ts_dump_find_segment(process, code->start);
	if (segment && !segment->is_executable)
		return false;
	if (file && ts_text_equal(file->path, first->path))
		return file->offset - file->start == code->offset - code->start;
	return segment && (!file || ts_text_starts_with(file->path, TS_TEXT("/anon_hugepage")));
}

/* For want of headers: the first mapping of the file that leads up to @p code, or NULL. */
static const struct mapped_file *find_first(const struct mapped_file_vector *files,
					    const struct mapped_file *code)
{
	const struct mapped_file *first = code;
	for (size_t steps = 0; first > files->data && steps < MAX_CODE_SEGMENTS; steps++, first--) {
		const struct mapped_file *before = first - 1;
		if (!ts_text_equal(before->path, code->path) || before->offset > first->offset ||
		    before->offset + (before->end - before->start) >
			    first->offset + TS_DUMP_PAGE_SIZE + (first->start - before->end))
			break;
	}
	return first->offset ? NULL : first;
}

/* Where gdb leaves a mapping out, nothing says whether it was executable. But data follows code. */
static bool may_be_code(const struct ts_dumped_process *process,
			const struct mapped_file_vector *files, const struct mapped_file *file)
{
	const struct ts_dump_segment *segment = ts_dump_find_segment(process, file->start);
	if (segment)
		return segment->is_executable;
	return file != ts_vector_last(files) && ts_text_equal(file[1].path, file->path);
}

/* A JIT may map its code from a file that is only memory. */
static bool is_memory(struct ts_text path)
{
	return ts_text_starts_with(path, TS_TEXT("/memfd:")) ||
	       ts_text_starts_with(path, TS_TEXT("/dev/zero"));
}

/* The headers are lost if the core is cut short, or if coredump_filter leaves them out. */
static struct ts_error *add_headless(struct ts_dumped_process *process,
				     const struct mapped_file_vector *files,
				     const struct mapped_file *file)
{
	const struct ts_dump_module_vector *modules = &process->extract.modules;
	const struct mapped_file *first =
		may_be_code(process, files, file) ? find_first(files, file) : NULL;
	struct image image;
	if (!first || is_memory(file->path) || read_image(process, first->start, &image))
		return NULL;
	struct ts_error *err = modules->size && ts_vector_last(modules)->base == first->start
				       ? NULL
				       : ts_dump_add_module(process, file->path, "", first->start);
	return err ? err : ts_dump_add_code(process, file->start, file->end, modules->size - 1);
}

static struct ts_error *add_files(struct ts_dumped_process *process,
				  const struct mapped_file_vector *files)
{
	ts_vector_for_each (file, files) {
		struct image image;
		struct ts_error *err = !file->offset && read_image(process, file->start, &image) &&
						       is_loaded(process, files, file, &image)
					       ? add_image(process, file->path, &image)
					       : add_headless(process, files, file);
		if (err)
			return err;
	}
	return NULL;
}

static struct ts_text read_path(struct ts_dumped_process *process, uint64_t address,
				char (*room)[PATH_MAX])
{
	const size_t size = ts_dump_read_memory(process, address, *room, sizeof(*room));
	const size_t length = size ? strnlen(*room, size) : 0;
	return (struct ts_text){ *room, length < size ? length : 0 };
}

/* qemu-user leaves out a segment that is executable and begins with ELF headers. */
static struct ts_error *add_unlisted(struct ts_dumped_process *process, struct ts_text path,
				     uint64_t address)
{
	const struct ts_dump_segment *first = ts_dump_find_segment(process, address);
	struct image image;
	if (first && read_image(process, first->start, &image))
		return add_image(process, path, &image);
	if (!first || !first->is_executable)
		return NULL;
	struct ts_error *err = ts_dump_add_module(process, path, "", first->start);
	return err ? err
		   : ts_dump_add_code(process, first->start, first->end,
				      process->extract.modules.size - 1);
}

/* The part of `struct link_map` that debuggers use. */
struct link {
	uint64_t bias, path, dynamic, next, previous;
};

static bool read_link(struct ts_dumped_process *process, uint64_t address, struct link *ret)
{
	if (!address || ts_dump_read_memory(process, address, ret, sizeof(*ret)) < sizeof(*ret))
		return false;
	*ret = (struct link){ le64toh(ret->bias), le64toh(ret->path), le64toh(ret->dynamic),
			      le64toh(ret->next), le64toh(ret->previous) };
	return true;
}

/* The way to the dynamic linker's list begins in the program's headers, which may be missing. But
 * the linker's data holds its own link, which the link before points to. 0 if there is none. */
static uint64_t find_interpreter_link(struct ts_dumped_process *process, uint64_t base)
{
	for (uint64_t at = base; base && at - base < MAX_INTERPRETER_SIZE; at += sizeof(at)) {
		const struct ts_dump_segment *segment = ts_dump_find_segment(process, at);
		struct link link, before;
		if (segment && segment->is_writable && read_link(process, at, &link) &&
		    link.bias == base && read_link(process, link.previous, &before) &&
		    before.next == at)
			return at;
	}
	return 0;
}

/* qemu-user writes no table of files. */
static struct ts_error *add_linked(struct ts_dumped_process *process,
				   const struct ts_core_files *files)
{
	const struct ts_extract *extract = &process->extract;
	char room[PATH_MAX];
	struct ts_text path = read_path(process, files->program_path, &room);
	if (!path.size && extract->name) {
		path = ts_string_set_get(&extract->texts, extract->name);
		path.data = memcpy(room, path.data, path.size);
	}
	struct ts_error *err = add_unlisted(process, path, files->program_headers);
	uint64_t address = find_interpreter_link(process, files->interpreter);
	struct link link;
	for (size_t left = MAX_LINKED_MODULES;
	     left-- && read_link(process, address, &link) && link.previous;)
		address = link.previous;
	for (size_t left = MAX_LINKED_MODULES; left-- && !err && read_link(process, address, &link);
	     address = link.next)
		if (link.previous && link.bias != files->vdso)
			err = add_unlisted(process, read_path(process, link.path, &room),
					   link.bias);
	return err;
}

static struct ts_error *add_vdso(struct ts_dumped_process *process, uint64_t base)
{
	const struct ts_dump_segment *segment = base ? ts_dump_find_segment(process, base) : NULL;
	struct ts_buffer *vdso = &process->extract.vdso;
	struct image image;
	if (!segment || !segment->is_executable || segment->end - base > TS_MAX_VDSO_SIZE)
		return NULL;
	if (!read_image(process, base, &image))
		return add_unlisted(process, TS_TEXT(TS_VDSO_MODULE), base);
	if (!ts_buffer_reserve(vdso, segment->end - base))
		return &ts_enomem;
	if (ts_dump_read_memory(process, base, vdso->data, segment->end - base) ==
	    segment->end - base)
		vdso->size = segment->end - base;
	return add_image(process, TS_TEXT(TS_VDSO_MODULE), &image);
}

struct ts_error *ts_find_core_modules(struct ts_dumped_process *process,
				      const struct ts_core_files *files)
{
	ts_cleanup(mapped_file_vector_deinit) struct mapped_file_vector listed = { 0 };
	if (!list_files(&files->table, &listed))
		return &ts_enomem;
	struct ts_error *err =
		listed.size ? add_files(process, &listed) : add_linked(process, files);
	if (err || (err = add_vdso(process, files->vdso)))
		return err;
	ts_vector_for_each (segment, &process->segments)
		if (segment->is_executable &&
		    (err = ts_dump_add_code(process, segment->start, segment->end,
					    TS_ANONYMOUS_CODE)))
			return err;
	/* The program is listed even if no stack reaches it, so that it can be given. */
	ts_vector_for_each (code, &process->extract.code)
		if (code->module != TS_ANONYMOUS_CODE && files->entry >= code->start &&
		    files->entry < code->end)
			process->extract.modules.data[code->module].is_used = true;
	return NULL;
}
