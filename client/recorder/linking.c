#include "client/recorder/linking.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

#if __ELF_NATIVE_CLASS == 64
#define SYMBOL_OF_RELOCATION ELF64_R_SYM
#else
#define SYMBOL_OF_RELOCATION ELF32_R_SYM
#endif

struct ts_linking ts_linking;

/* By offset in the stretch. NULL where no stub starts. */
static void **stub_functions;

/* The hook behind this library's. Unless another tracer is loaded, it is the C library's empty one.
 */
static const void *empty_hook;

/* A file's PLT relocations, and what they refer to. */
struct imports {
	const char *relocations, *names;
	const ElfW(Sym) * symbols;
	size_t size, entry_size;
};

static const void *at(uintptr_t address)
{
	return (const void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static struct imports imports_of(const struct link_map *file)
{
	struct imports imports = { .entry_size = sizeof(ElfW(Rel)) };
	for (const ElfW(Dyn) *entry = file->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		/* The loader has added the bias, unless the section is read-only. */
		uintptr_t value = entry->d_un.d_ptr;
		const void *address = at(value < file->l_addr ? value + file->l_addr : value);
		if (entry->d_tag == DT_JMPREL)
			imports.relocations = address;
		else if (entry->d_tag == DT_STRTAB)
			imports.names = address;
		else if (entry->d_tag == DT_SYMTAB)
			imports.symbols = address;
		else if (entry->d_tag == DT_PLTRELSZ)
			imports.size = entry->d_un.d_val;
		else if (entry->d_tag == DT_PLTREL && entry->d_un.d_val == DT_RELA)
			imports.entry_size = sizeof(ElfW(Rela));
	}
	return imports;
}

/* An undefined symbol has a value only if its stub stands for it. NULL for any other. */
static const ElfW(Sym) * stub_at(const struct imports *imports, size_t offset)
{
	const ElfW(Rel) *relocation = (const void *)(imports->relocations + offset);
	const ElfW(Sym) *symbol = &imports->symbols[SYMBOL_OF_RELOCATION(relocation->r_info)];
	return symbol->st_shndx == SHN_UNDEF && symbol->st_value ? symbol : NULL;
}

static void find_stubs(const struct imports *imports)
{
	uintptr_t start = UINTPTR_MAX, end = 0;
	const ElfW(Sym) * stub;
	for (size_t offset = 0; offset < imports->size; offset += imports->entry_size) {
		if (!(stub = stub_at(imports, offset)))
			continue;
		start = stub->st_value < start ? stub->st_value : start;
		end = stub->st_value >= end ? stub->st_value + 1 : end;
	}
	if (!end)
		return;
	stub_functions = mmap(NULL, (end - start) * sizeof(*stub_functions), PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (stub_functions == MAP_FAILED)
		return;
	for (size_t offset = 0; offset < imports->size; offset += imports->entry_size)
		if ((stub = stub_at(imports, offset)))
			stub_functions[stub->st_value - start] =
				dlsym(RTLD_NEXT, imports->names + stub->st_name);
	ts_linking.stubs_start = start;
	ts_linking.stubs_size = end - start;
}

void ts_linking_init(void)
{
	/* An auditing library has a namespace of its own from the start. */
	const char *auditors = getenv("LD_AUDIT");
	ts_linking.plain_version = auditors && *auditors ? INT_MAX : 1;
	ts_linking.clock_gettime = clock_gettime;

	const struct link_map *program = _r_debug.r_map;
	if (!program || !program->l_ld)
		return;
	struct imports imports = imports_of(program);
	if (!program->l_addr && imports.relocations && imports.symbols && imports.names)
		find_stubs(&imports);
	empty_hook = dlsym(RTLD_NEXT, "__cyg_profile_func_enter");
	void *clock = dlsym(RTLD_NEXT, "clock_gettime");
	if (clock)
		ts_linking.clock_gettime = clock;
	dlerror();
}

void *ts_function_of_stub(void *function)
{
	void *real = stub_functions[(uintptr_t)function - ts_linking.stubs_start];
	return real ? real : function;
}

/* A library that is loaded with RTLD_DEEPBIND finds the C library's hook first. */
static bool calls_empty_hook(const struct link_map *file)
{
	struct imports imports = imports_of(file);
	for (size_t offset = 0; imports.relocations && offset < imports.size;
	     offset += imports.entry_size) {
		const ElfW(Rel) *relocation = (const void *)(imports.relocations + offset);
		if (SYMBOL_OF_RELOCATION(relocation->r_info) &&
		    *(const void *const *)at(file->l_addr + relocation->r_offset) == empty_hook)
			return true;
	}
	return false;
}

/* The loader keeps all files loaded while it runs their destructors. */
__attribute__((destructor)) static void note_losses_at_exit(void)
{
	if (!ts_shared || ts_shared->stopped)
		return;
	ts_note_other_namespaces();
	for (const struct link_map *file = _r_debug.r_map; empty_hook && file; file = file->l_next)
		if (calls_empty_hook(file))
			ts_shared_note_loss(TS_LOSS_DEEP_BINDING);
}
