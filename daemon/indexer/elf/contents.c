#include "daemon/indexer/elf/contents.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#include "common/buffer.h"
#include "common/dwarf/sections.h"

enum {
	MAX_MINI_DEBUG_INFO_SIZE = 512 << 20,
	HUGE_PAGE_SIZE = 2 << 20,
};

static struct ts_section_packing read_packing(const struct ts_elf *elf,
					      const struct ts_elf_section *section)
{
	if (!section)
		return (struct ts_section_packing){ 0 };
	return ts_read_packing(ts_elf_cursor(elf, section), section->name, section->header.sh_flags,
			       elf->address_size);
}

void ts_contents_deinit(struct ts_contents *contents)
{
	free(contents->copy);
	*contents = (struct ts_contents){ 0 };
}

uint64_t ts_contents_size(const struct ts_elf *elf, const struct ts_elf_section *section)
{
	return read_packing(elf, section).size;
}

/* With small pages, the faults of a large section cost nearly as much as inflating it. */
static void *allocate(size_t size)
{
	void *memory;
	if (size < HUGE_PAGE_SIZE)
		return malloc(size ? size : 1);
	if (posix_memalign(&memory, HUGE_PAGE_SIZE, size))
		return NULL;
	madvise(memory, size, MADV_HUGEPAGE);
	return memory;
}

static struct ts_error *unreadable(const struct ts_elf_section *section, const char *why)
{
	return ts_error_at_offset(TS_ERROR_BAD_BINARY, section->header.sh_offset,
				  "section %.60s %s, so it was left out; build the file again",
				  section->name, why);
}

TS_DEFINE_CLEANUP(struct libdeflate_decompressor *, libdeflate_free_decompressor)

struct ts_error *ts_contents_load(const struct ts_elf *elf, const struct ts_elf_section *section,
				  struct ts_contents *ret)
{
	struct ts_section_packing packing = read_packing(elf, section);
	if (packing.method == TS_PACKING_NONE) {
		*ret = (struct ts_contents){ .data = packing.payload.data, .size = packing.size };
		return NULL;
	}
	if (packing.method == TS_PACKING_UNKNOWN)
		return unreadable(section, "is compressed with neither zlib nor zstd");
	if (!ts_packing_is_plausible(&packing))
		return unreadable(section, "claims a size that it cannot have");

	size_t packed_size = ts_cursor_left(&packing.payload);
	const void *packed = ts_cursor_take(&packing.payload, packed_size);
	ts_cleanup_free unsigned char *bytes = allocate(packing.size);
	ts_cleanup(libdeflate_free_decompressorp) struct libdeflate_decompressor *inflater =
		libdeflate_alloc_decompressor();
	if (!bytes || !inflater)
		return &ts_enomem;
	if (packing.method == TS_PACKING_ZSTD
		    ? ZSTD_decompress(bytes, packing.size, packed, packed_size) != packing.size
		    : libdeflate_zlib_decompress(inflater, packed, packed_size, bytes, packing.size,
						 NULL) != LIBDEFLATE_SUCCESS)
		return unreadable(section, "does not inflate");
	*ret = (struct ts_contents){ .data = bytes, .size = packing.size };
	ret->copy = ts_steal(bytes);
	return NULL;
}

struct ts_error *ts_contents_make_writable(struct ts_contents *contents)
{
	if (contents->copy || !contents->size)
		return NULL;
	if (!(contents->copy = allocate(contents->size)))
		return &ts_enomem;
	contents->data = memcpy(contents->copy, contents->data, contents->size);
	return NULL;
}

struct ts_error *ts_elf_open_mini_debug_info(const struct ts_elf *elf, struct ts_elf **ret)
{
	const struct ts_elf_section *section = ts_elf_section_named(elf, ".gnu_debugdata");
	if (!section)
		return NULL;
	ts_cleanup(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	lzma_ret status = lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO_SIZE, 0);
	stream.next_in = section->data;
	stream.avail_in = section->header.sh_size;
	while (status == LZMA_OK && bytes.size < MAX_MINI_DEBUG_INFO_SIZE) {
		if (!ts_buffer_reserve(&bytes, section->header.sh_size))
			return &ts_enomem;
		stream.next_out = (uint8_t *)bytes.data + bytes.size;
		stream.avail_out = bytes.capacity - bytes.size;
		status = lzma_code(&stream, LZMA_FINISH);
		bytes.size = stream.total_out;
	}
	if (status == LZMA_MEM_ERROR)
		return &ts_enomem;
	if (status != LZMA_STREAM_END)
		return unreadable(section, "does not inflate to at most 512 MiB");
	ts_cleanup_error struct ts_error *err = ts_elf_adopt(ts_steal(bytes.data), bytes.size, ret);
	if (err && err->code != TS_ERROR_NO_MEMORY)
		return unreadable(section, "holds no sound ELF file");
	return ts_steal(err);
}
