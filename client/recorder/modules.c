/* Neither dlopen() nor dlclose() is wrapped: that would change how libraries are searched for, and
 * miss the C library's own calls. Each call asks the loader instead. */
#include "client/recorder/modules.h"

#include <errno.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "client/recorder/loader.h"
#include "client/recorder/mapped_file.h"
#include "common/cursor.h"

enum {
	BUCKET_COUNT = 1021,
	SMALLEST_PAGE = 4096,
};

struct ts_loaded_module *_Atomic ts_program_module;
static struct ts_loaded_module *_Atomic buckets[BUCKET_COUNT];

struct image {
	uintptr_t load_bias;
	const ElfW(Phdr) * segments;
	size_t segment_count;
};

static const void *loaded_at(const struct image *image, uintptr_t address)
{
	return (const void *)(image->load_bias + address); /* NOLINT(performance-no-int-to-ptr) */
}

static int take_segments(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)size;
	struct image *image = context;
	if (info->dlpi_addr != image->load_bias)
		return false;
	image->segments = info->dlpi_phdr;
	image->segment_count = info->dlpi_phnum;
	return true;
}

static bool is_program(const struct ts_loaded_object *object)
{
	return !object->name[0];
}

/* dl_iterate_phdr() is the last resort, since a fork() can leave its lock held. */
static struct image image_of(const struct ts_loaded_object *object)
{
	struct image image = { .load_bias = object->load_bias };
	const ElfW(Ehdr) *header = object->map_start;
	if (header && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	    header->e_phoff + header->e_phnum * sizeof(*image.segments) <= SMALLEST_PAGE) {
		image.segments = (const void *)((const char *)header + header->e_phoff);
		image.segment_count = header->e_phnum;
	} else {
		dl_iterate_phdr(take_segments, &image);
	}
	return image;
}

static struct ts_text take_note_field(struct ts_cursor *notes, size_t size, size_t alignment)
{
	const unsigned char *bytes = ts_cursor_take(notes, size);
	ts_cursor_take(notes, -notes->position & (alignment - 1));
	return (struct ts_text){ (const char *)bytes, bytes ? size : 0 };
}

static struct ts_text find_build_id(const struct image *image)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const ElfW(Phdr) *segment = &image->segments[i];
		if (segment->p_type != PT_NOTE)
			continue;
		struct ts_cursor notes = { .data = loaded_at(image, segment->p_vaddr),
					   .size = segment->p_memsz };
		size_t alignment = segment->p_align == 8 ? 8 : 4;
		for (const ElfW(Nhdr) * note;
		     (note = (const void *)ts_cursor_take(&notes, sizeof(*note)));) {
			struct ts_text owner = take_note_field(&notes, note->n_namesz, alignment);
			struct ts_text id = take_note_field(&notes, note->n_descsz, alignment);
			if (note->n_type == NT_GNU_BUILD_ID &&
			    id.size <= TS_MAX_RECORDED_ID_BYTES &&
			    ts_text_equal(owner, TS_TEXT("GNU\0")))
				return id;
		}
	}
	return (struct ts_text){ 0 };
}

/* ELF lists segments in rising order. */
static void list_code(const struct image *image, struct ts_module_block *block)
{
	uint64_t page_size = getauxval(AT_PAGESZ);
	for (size_t i = 0; i < image->segment_count; i++) {
		const ElfW(Phdr) *segment = &image->segments[i];
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    block->segment_count < TS_MAX_CODE_SEGMENTS)
			block->segments[block->segment_count++] = (struct ts_code_segment){
				.start = segment->p_vaddr & -page_size,
				.end = (segment->p_vaddr + segment->p_memsz + page_size - 1) &
				       -page_size,
				.file_offset = segment->p_offset & -page_size,
			};
	}
}

/* The loader's name may be relative to a folder that the program has left, so the kernel's comes
 * first. The program headers stay mapped from the file even if the code moves to huge pages. */
static struct ts_module_block *record_file(const struct ts_loaded_object *object,
					   const struct image *image)
{
	struct ts_mapped_file *file = ts_map_pages(sizeof(*file));
	if (!file)
		return NULL;
	const char *loader_name = is_program(object) ? program_invocation_name : object->name;
	struct ts_maps_line mapping = { .path = ts_text_of(loader_name) };
	struct ts_module_block code = { 0 };
	list_code(image, &code);
	if (ts_find_mapped_file((uintptr_t)image->segments,
				image->load_bias + code.segments[0].start,
				image->load_bias + code.segments[0].end, file))
		mapping = file->mapping;
	struct ts_module_block *block =
		ts_shared_claim(TS_BLOCK_MODULE, sizeof(*block) + mapping.path.size + 1);
	if (block) {
		memcpy(block->path, mapping.path.data, mapping.path.size);
		block->inode = mapping.inode;
		block->device_major = mapping.device_major;
		block->device_minor = mapping.device_minor;
		block->is_program = is_program(object);
		block->load_bias = image->load_bias;
		list_code(image, block);
	}
	munmap(file, sizeof(*file));
	return block;
}

static void remember_identity(struct ts_loaded_module *module,
			      const struct ts_loaded_object *object, struct ts_text build_id)
{
	module->map_start = object->map_start;
	module->map_end = object->map_end;
	strncpy(module->loader_name, object->name, sizeof(module->loader_name) - 1);
	size_t size = sizeof(module->build_id_start);
	if (build_id.size >= size &&
	    (uintptr_t)build_id.data - (uintptr_t)module->map_start <= SMALLEST_PAGE - size) {
		module->build_id = build_id.data;
		memcpy(&module->build_id_start, build_id.data, size);
	}
}

static struct ts_loaded_module *describe(const struct ts_loaded_object *object)
{
	TS_STEP_ASIDE();
	struct image image = image_of(object);
	struct ts_module_block *block = record_file(object, &image);
	if (!block)
		return NULL;
	struct ts_text build_id = find_build_id(&image);
	if (build_id.size)
		memcpy(block->build_id, build_id.data, build_id.size);
	block->build_id_size = build_id.size;

	uint64_t start = block->segments[0].start;
	uint64_t size =
		block->segment_count ? block->segments[block->segment_count - 1].end - start : 0;
	size_t bitmap_size = ts_shared->kind == TS_RECORDING_CYGPROFILE ? size / CHAR_BIT : 0;
	struct ts_loaded_module *module = ts_map_pages(sizeof(*module) + bitmap_size);
	if (!module)
		return NULL;
	module->code_start = image.load_bias + start;
	module->code_size = size;
	module->load_bias = image.load_bias;
	module->block = ((char *)block - (char *)ts_shared) / TS_BLOCK_ALIGNMENT;
	remember_identity(module, object, build_id);
	return module;
}

/* Calls nothing, not even strcmp(), which may be the program's own and instrumented. */
static bool is_same(const struct ts_loaded_module *module, const struct ts_loaded_object *object)
{
	if (module->map_start != object->map_start || module->map_end != object->map_end)
		return false;
	if (module->build_id) {
		uint64_t now_there;
		__builtin_memcpy(&now_there, module->build_id, sizeof(now_there));
		return now_there == module->build_id_start;
	}
	const char *known = module->loader_name, *name = object->name;
	for (; *known && *known == *name; known++)
		name++;
	return *known == *name;
}

/* Threads that race here describe a module twice, which does no harm. */
static struct ts_loaded_module *module_for(const struct ts_loaded_object *object)
{
	struct ts_loaded_module *_Atomic *bucket =
		&buckets[(uintptr_t)object->map_start / SMALLEST_PAGE % BUCKET_COUNT];
	struct ts_loaded_module *first = *bucket, *module;
	for (module = first; module; module = module->next)
		if (is_same(module, object))
			return module;
	if (!(module = describe(object)))
		return NULL;
	do
		module->next = first;
	while (!atomic_compare_exchange_weak(bucket, &first, module));
	if (is_program(object))
		ts_program_module = module;
	return module;
}

struct ts_loaded_module *ts_find_module(void *function)
{
	struct ts_loaded_object object;
	if (ts_find_object(function, &object)) {
		struct ts_loaded_module *module = module_for(&object);
		if (!module || (uintptr_t)function - module->code_start < module->code_size)
			return module;
	}
	ts_shared_note_loss(TS_LOSS_NO_MODULE);
	return NULL;
}
