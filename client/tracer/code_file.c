#include "client/tracer/code_file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>
#include <limits.h>

#include "client/console.h"
#include "client/path.h"
#include "client/tracer/daemon_symbols.h"
#include "client/tracer/machine.h"
#include "common/elf_identity.h"
#include "common/scan.h"

enum {
	MAX_COLD_PART = 16 << 20
};

static void elf_endp(Elf **elf)
{
	elf_end(*elf);
}

static Elf *begin_elf(int fd)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf_kind(elf) == ELF_K_ELF)
		return elf;
	elf_end(elf);
	return NULL;
}

void ts_code_files_deinit(struct ts_code_files *files)
{
	for (struct ts_code_file *file; (file = files->first); free(file)) {
		files->first = file->next;
		free(file->path);
		ts_site_vector_deinit(&file->sites);
		ts_buffer_deinit(&file->originals);
	}
	ts_string_set_deinit(&files->matched_modules);
}

struct ts_site *ts_site_from(const struct ts_code_file *file, uint64_t address)
{
	struct ts_site *sites = file->sites.data;
	return sites +
	       ts_partition_point(i, file->sites.size, sites[i].address + sites[i].size <= address);
}

/* GCC and LLVM write `f.cold` or `f.cold.1`, and LLVM's sections of blocks `f.__part.1`. */
static bool is_part_of_a_function(const char *name)
{
	for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
		struct ts_text rest = ts_text_of(dot);
		if (!ts_scan(&rest, TS_TEXT(".cold")) && !ts_scan(&rest, TS_TEXT(".__part")))
			continue;
		if (!rest.size ||
		    (ts_scan(&rest, TS_TEXT(".")) && ts_parse_decimal(rest, &(uint64_t){ 0 })))
			return true;
	}
	return false;
}

bool ts_code_file_add_function(struct ts_code_file *file, const char *name, uint64_t address,
			       uint64_t size)
{
	if (strcmp(name, "__cyg_profile_func_enter") == 0)
		file->empty_hook = address;
	bool is_filled = size && size <= MAX_COLD_PART && is_part_of_a_function(name);
	return ts_site_vector_append(
		&file->sites, (struct ts_site){ .address = address, .size = is_filled ? size : 1 });
}

static Elf_Scn *section_of_type(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	Elf_Scn *section = NULL;
	while ((section = elf_nextscn(elf, section)) &&
	       !(gelf_getshdr(section, header) && header->sh_type == type))
		continue;
	return section;
}

/* A program that only calls tracesym_stop_recording() imports the other hook. */
static bool imports_hooks(Elf *elf)
{
	GElf_Shdr header = { 0 };
	Elf_Data *table = elf_getdata(section_of_type(elf, SHT_DYNSYM, &header), NULL);
	GElf_Sym symbol;
	for (int i = 1; table && gelf_getsym(table, i, &symbol); i++) {
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		if (name && symbol.st_shndx == SHN_UNDEF &&
		    strcmp(name, "__cyg_profile_func_exit") == 0)
			return true;
	}
	return false;
}

/* Only what is typed as a function is surely code: a plain label may be a table among the code. */
static struct ts_error *read_symbols(Elf *elf, struct ts_code_file *file)
{
	GElf_Shdr header = { 0 };
	Elf_Data *table = elf_getdata(section_of_type(elf, SHT_SYMTAB, &header), NULL);
	GElf_Sym symbol;
	for (int i = 1; table && gelf_getsym(table, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    symbol.st_shndx == SHN_ABS)
			continue;
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		if (name && !ts_code_file_add_function(file, name, symbol.st_value, symbol.st_size))
			return &ts_enomem;
	}
	return NULL;
}

static bool has_hooks(Elf *elf, const struct ts_elf_identity *identity)
{
	return imports_hooks(elf) ||
	       ts_elf_identity_find(identity, TS_RECORDER_SECTION, &(struct ts_elf_extent){ 0 });
}

bool ts_may_have_hooks(const char *path)
{
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	ts_cleanup(elf_endp) Elf *elf = begin_elf(fd);
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity identity = { 0 };
	ts_cleanup_error struct ts_error *err = ts_elf_identity_init(&identity, fd, path);
	return !elf || err || has_hooks(elf, &identity);
}

static uint64_t page_up(uint64_t address)
{
	return (address + TS_PAGE_SIZE - 1) & -TS_PAGE_SIZE;
}

/* Some linkers put the headers and the constants into the segment of the code. */
static struct ts_extent find_pure_code(Elf *elf, const GElf_Phdr *segment)
{
	uint64_t start = UINT64_MAX, end = 0;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    header.sh_addr - segment->p_vaddr >= segment->p_memsz)
			continue;
		start = header.sh_addr < start ? header.sh_addr : start;
		end = header.sh_addr + header.sh_size > end ? header.sh_addr + header.sh_size : end;
	}
	if (!end || segment->p_flags != (PF_R | PF_X))
		return (struct ts_extent){ 0 };
	return (struct ts_extent){
		start == segment->p_vaddr ? start & -TS_PAGE_SIZE : page_up(start),
		end == segment->p_vaddr + segment->p_memsz ? page_up(end) : end & -TS_PAGE_SIZE,
	};
}

static void read_segments(Elf *elf, struct ts_code_file *file)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		if (file->segment_count == TS_MAX_CODE_SEGMENTS) {
			ts_say_warning("%s has more than %d executable segments, and the calls in "
				       "the others are left out",
				       file->path, TS_MAX_CODE_SEGMENTS);
			return;
		}
		file->pure_code[file->segment_count] = find_pure_code(elf, &segment);
		file->segments[file->segment_count++] = (struct ts_code_segment){
			.start = segment.p_vaddr & -TS_PAGE_SIZE,
			.end = page_up(segment.p_vaddr + segment.p_filesz),
			.file_offset = segment.p_offset & -TS_PAGE_SIZE,
		};
	}
}

static int compare_sites(const void *left, const void *right)
{
	const struct ts_site *a = left, *b = right;
	return a->address != b->address ? TS_COMPARE(a->address, b->address)
					: TS_COMPARE(a->size, b->size);
}

/* What the file has at a site. NULL if it is not in the code. */
static const char *bytes_at(const struct ts_code_file *file, struct ts_text image,
			    const struct ts_site *site)
{
	for (const struct ts_code_segment *segment = file->segments;
	     segment < file->segments + file->segment_count; segment++) {
		uint64_t offset = site->address - segment->start + segment->file_offset;
		if (site->address >= segment->start && site->address < segment->end &&
		    site->size <= segment->end - site->address && offset < image.size &&
		    site->size <= image.size - offset)
			return image.data + offset;
	}
	return NULL;
}

/* The bytes are copied, since the file may be written over while a process still runs. */
static struct ts_error *settle_sites(Elf *elf, struct ts_code_file *file)
{
	struct ts_text image = { 0 };
	image.data = elf_rawfile(elf, &image.size);
	ts_vector_sort(&file->sites, compare_sites);
	size_t kept = 0;
	for (size_t i = 0; i < file->sites.size; i++) {
		struct ts_site site = file->sites.data[i];
		uint64_t room = i + 1 < file->sites.size
					? file->sites.data[i + 1].address - site.address
					: site.size;
		site.size = room < site.size ? room : site.size;
		const char *bytes = site.size ? bytes_at(file, image, &site) : NULL;
		if (!bytes || file->originals.size > UINT32_MAX - MAX_COLD_PART)
			continue;
		site.original = file->originals.size;
		ts_buffer_append(&file->originals, bytes, site.size);
		file->sites.data[kept++] = site;
	}
	file->sites.size = kept;
	return ts_buffer_check(&file->originals);
}

static bool is_of_the_system(const char *path)
{
	static const char *const folders[] = { "/bin/",	  "/sbin/",    "/lib/",
					       "/lib64/", "/libexec/", NULL };
	struct ts_text rest = ts_text_of(path);
	ts_scan(&rest, TS_TEXT("/usr"));
	return ts_text_any(rest, ts_text_starts_with, folders);
}

static bool is_named(struct ts_code_files *files, const char *path)
{
	bool is_found = false;
	size_t position = 0;
	for (const char *pattern;
	     (pattern = ts_arguments_next(&files->client->arguments, "module", &position));)
		if (fnmatch(pattern, path, 0) == 0 || fnmatch(pattern, ts_path_base(path), 0) == 0)
			is_found = ts_string_set_add(&files->matched_modules,
						     ts_text_of(pattern)) != TS_NOT_FOUND;
	return is_found;
}

/* A shell or a C library is no cause to ask the daemon, or to complain. */
static struct ts_error *find_functions(struct ts_code_files *files, struct ts_code_file *file,
				       Elf *elf, const struct ts_elf_identity *identity)
{
	bool is_chosen = is_named(files, file->path);
	if (file->has_hooks ||
	    (!is_chosen && ts_arguments_get(&files->client->arguments, "module", NULL)))
		return NULL;
	struct ts_error *err = read_symbols(elf, file);
	if (err || file->sites.size)
		return err;
	if (!is_chosen && is_of_the_system(file->path)) {
		if (file->is_program && !files->has_seen_a_program)
			ts_error_destroy(ts_read_daemon_symbols(files->client, file, false));
		return NULL;
	}
	bool may_send =
		is_chosen || file->is_program ||
		ts_elf_identity_find(identity, ".gnu_debuglink", &(struct ts_elf_extent){ 0 });
	if ((err = ts_read_daemon_symbols(files->client, file, may_send)))
		files->recording->losses |= TS_LOSS_NO_SYMBOLS;
	return err;
}

static struct ts_error *read_file(struct ts_code_files *files, struct ts_code_file *file, int fd,
				  Elf *elf)
{
	GElf_Ehdr header;
	file->is_foreign = !gelf_getehdr(elf, &header) || header.e_machine != TS_MACHINE ||
			   gelf_getclass(elf) != ELFCLASS64;
	if (file->is_foreign)
		return file->is_program
			       ? ts_error_format(TS_ERROR_BAD_BINARY, "it is not for x86-64")
			       : NULL;
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity identity = { 0 };
	struct ts_error *err = ts_elf_identity_init(&identity, fd, file->path);
	file->build_id = identity.build_id;
	file->has_hooks = has_hooks(elf, &identity);
	if (err || (err = find_functions(files, file, elf, &identity)))
		return err;
	if (file->sites.size)
		read_segments(elf, file);
	return settle_sites(elf, file);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
	return ts_same_file(a, b) && a->st_size == b->st_size &&
	       a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static char *name_of(const char *link, const char *path)
{
	char target[PATH_MAX];
	ssize_t size = path ? 0 : readlink(link, target, sizeof(target));
	if (size <= 0)
		return strdup(path ? path : link);
	struct ts_text name = { target, size };
	ts_text_cut_suffix(&name, TS_TEXT(" (deleted)"));
	return strndup(name.data, name.size);
}

struct ts_code_file *ts_code_file_get(struct ts_code_files *files, const char *link,
				      const char *path, bool is_program)
{
	struct stat status;
	bool is_there = stat(link, &status) == 0;
	if (is_there && !S_ISREG(status.st_mode))
		return NULL;
	struct ts_code_file *file = files->first;
	while (is_there && file && !is_same(&file->status, &status))
		file = file->next;
	if (is_there && file)
		return file;

	ts_cleanup_free char *name = name_of(link, path);
	ts_cleanup_close int fd = open(link, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !is_there) {
		ts_say_warning("%s is not recorded: %s", name ? name : link, strerror(errno));
		return NULL;
	}
	ts_cleanup(elf_endp) Elf *elf = begin_elf(fd);
	if (!elf || !name || !(file = malloc(sizeof(*file))))
		return NULL;
	*file = (struct ts_code_file){ .path = ts_steal(name),
				       .status = status,
				       .is_program = is_program,
				       .next = files->first };
	files->first = file;
	ts_cleanup_error struct ts_error *err = read_file(files, file, fd, elf);
	if (err) {
		file->sites.size = 0;
		ts_say_warning("%s is not recorded: %s", file->path, err->message);
	}
	files->has_seen_a_program |= is_program;
	return file;
}
