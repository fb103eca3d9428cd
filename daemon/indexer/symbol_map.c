#include "daemon/indexer/symbol_map.h"

#include "common/file.h"
#include "common/symbol_map.h"
#include "daemon/indexer/elf/image.h"

enum {
	MAX_MAP_SIZE = 1 << 30,
	CODE_SECTION = 3,
};

struct entry {
	uint64_t start, end; /* The kernel's are equal: its functions reach to the next. */
	struct ts_text name;
	bool is_local, is_ambiguous;
};
TS_DEFINE_VECTOR(entry_vector, struct entry)

/* A type such as `d` is a size too, but no kernel is without a `T`. */
static bool is_kallsyms(struct ts_text rest)
{
	struct ts_symbol_map_line line;
	while (rest.size)
		if (ts_symbol_map_line_parse(ts_text_next_line(&rest), &line) &&
		    ts_text_equal(line.size_or_type, TS_TEXT("T")))
			return true;
	return false;
}

/* Names with `[module]` after them are left out, as their addresses hold for one boot only.
 * `_edata` tells kernels apart. */
static bool read_kernel_line(const struct ts_symbol_map_line *line, struct entry *entry)
{
	char type = line->size_or_type.data[0];
	entry->is_local = type == 't';
	return (strchr("tTwW", type) || ts_text_equal(line->name, TS_TEXT("_edata"))) &&
	       line->name.data[line->name.size - 1] != ']';
}

static bool read_jit_line(const struct ts_symbol_map_line *line, struct entry *entry)
{
	uint64_t size;
	return ts_parse_hex(line->size_or_type, &size) && size &&
	       !__builtin_add_overflow(entry->start, size, &entry->end);
}

static struct ts_error *read_entries(struct ts_text rest, struct entry_vector *entries)
{
	bool is_kernel = is_kallsyms(rest);
	while (rest.size) {
		struct ts_symbol_map_line line;
		/* A name may hold a line break, and a live JIT's last line may be unfinished. */
		if (!ts_symbol_map_line_parse(ts_text_next_line(&rest), &line) || !line.address)
			continue;
		struct entry entry = { line.address, line.address, .name = line.name };
		if ((is_kernel ? read_kernel_line : read_jit_line)(&line, &entry) &&
		    !entry_vector_append(entries, entry))
			return &ts_enomem;
	}
	return NULL;
}

static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;
	return a->start != b->start ? TS_COMPARE(a->start, b->start)
				    : TS_COMPARE(a->name.data, b->name.data);
}

/* A JIT uses addresses again, and its map has no times, so code that overlaps other code gets no
 * name. */
static void mark_ambiguous(struct entry_vector *entries)
{
	struct entry *furthest = NULL;
	ts_vector_for_each (entry, entries) {
		if (furthest && entry->start < furthest->end &&
		    (furthest->is_ambiguous || !ts_text_equal(entry->name, furthest->name)))
			entry->is_ambiguous = true;
		if (!furthest || entry->end > furthest->end)
			furthest = entry;
	}
	uint64_t next_ambiguous = UINT64_MAX;
	for (size_t i = entries->size; i--;) {
		struct entry *entry = &entries->data[i];
		bool was_ambiguous = entry->is_ambiguous;
		entry->is_ambiguous |= entry->end > next_ambiguous;
		if (was_ambiguous)
			next_ambiguous = entry->start;
	}
}

struct ts_error *ts_symbol_map_open(int fd, struct ts_elf **ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	ts_cleanup(entry_vector_deinit) struct entry_vector entries = { 0 };
	ts_cleanup(ts_image_symbols_deinit) struct ts_image_symbols symbols = { 0 };
	struct ts_error *err;
	lseek(fd, 0, SEEK_SET);
	if ((err = ts_read_all(fd, MAX_MAP_SIZE, "the symbol map", &text)) ||
	    (err = read_entries(ts_buffer_view(&text), &entries)))
		return err;
	if (!entries.size)
		return ts_error_format(TS_ERROR_BAD_BINARY,
				       "the symbol map gives no function an address; if it is "
				       "/proc/kallsyms, copy it as root");
	ts_vector_sort(&entries, compare_entries);
	mark_ambiguous(&entries);
	uint64_t start = entries.data->start, end = start;
	ts_vector_for_each (entry, &entries) {
		Elf64_Sym symbol = {
			.st_info =
				ELF64_ST_INFO(entry->is_local ? STB_LOCAL : STB_GLOBAL, STT_FUNC),
			.st_shndx = CODE_SECTION,
			.st_value = entry->start,
			.st_size = entry->end - entry->start,
		};
		if (!entry->is_ambiguous)
			ts_image_symbols_add(&symbols, symbol, entry->name);
		end = entry->end > end ? entry->end : end;
	}
	const struct ts_image_section code = { ".text",
					       .header = { .sh_type = SHT_NOBITS,
							   .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
							   .sh_addr = start,
							   .sh_size = end - start } };
	return ts_elf_make_of_symbols(ET_EXEC, &symbols, &code, ret);
}
