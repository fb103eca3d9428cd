#include <elf.h>
#include <sys/mman.h>

#include "client/files/companion_ids.h"
#include "common/file.h"
#include "tests/unit/unit.h"

static const char names[] = "\0.note\0.gnu_debuglink\0.debug_info.dwo\0.debug_abbrev.dwo\0.names";

static const struct shape {
	bool is_64_bit, big_endian, extended_numbers, without_sections;
} shapes[] = {
	{ false, false, false, false }, { false, true, true, false }, { true, true, false, false },
	{ true, false, true, false },	{ false, true, false, true }, { true, false, false, true },
};

struct image {
	const struct shape *shape;
	struct ts_buffer bytes;
};

static void put(struct image *image, size_t size, uint64_t value)
{
	for (size_t i = 0; i < size; i++)
		ts_buffer_char(&image->bytes,
			       (char)(value >> 8 * (image->shape->big_endian ? size - 1 - i : i)));
}

static void put_word(struct image *image, uint64_t value)
{
	put(image, image->shape->is_64_bit ? 8 : 4, value);
}

static void pad_to(struct image *image, size_t offset)
{
	ts_buffer_repeat(&image->bytes, '\0', offset - image->bytes.size);
}

enum {
	SEGMENTS = 64,
	NOTES = 128,
	NOTES_SIZE = 43,
	DEBUGLINK = 192,
	UNIT = 224,
	ABBREVIATIONS = 248,
	STRINGS = 256,
	SECTIONS = 320,
	SECTION_COUNT = 6,
};

static void put_headers(struct image *image)
{
	const struct shape *shape = image->shape;
	ts_buffer_string(&image->bytes, ELFMAG);
	put(image, 1, shape->is_64_bit ? ELFCLASS64 : ELFCLASS32);
	put(image, 1, shape->big_endian ? ELFDATA2MSB : ELFDATA2LSB);
	pad_to(image, EI_NIDENT);
	put(image, 2, ET_DYN);
	put(image, 6, 0);
	put_word(image, 0);
	put_word(image, SEGMENTS);
	put_word(image, shape->without_sections ? 0 : SECTIONS);
	put(image, 8, 0);
	put(image, 2, shape->without_sections);
	put(image, 2, 0);
	put(image, 2, shape->extended_numbers ? 0 : SECTION_COUNT);
	put(image, 2, shape->extended_numbers ? SHN_XINDEX : SECTION_COUNT - 1);
	pad_to(image, SEGMENTS);
	put(image, 4, PT_NOTE);
	put(image, shape->is_64_bit ? 4 : 0, 0);
	for (int i = 0; i < 3; i++)
		put_word(image, NOTES);
	put_word(image, NOTES_SIZE);
}

static void put_note(struct image *image, uint32_t type, const char *contents)
{
	put(image, 4, sizeof(ELF_NOTE_GNU));
	put(image, 4, strlen(contents));
	put(image, 4, type);
	ts_buffer_append(&image->bytes, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU));
	ts_buffer_string(&image->bytes, contents);
	pad_to(image, (image->bytes.size + 3) / 4 * 4);
}

static void put_section(struct image *image, const char *name, uint32_t type, uint64_t offset,
			uint64_t size)
{
	put(image, 4, (const char *)memmem(names, sizeof(names), name, strlen(name) + 1) - names);
	put(image, 4, type);
	put_word(image, 0);
	put_word(image, 0);
	put_word(image, offset);
	put_word(image, size);
	put(image, 4, SECTION_COUNT - 1);
	put(image, 4, 0);
	put_word(image, 4);
	put_word(image, 0);
}

static struct ts_buffer build_image(const struct shape *shape)
{
	struct image image = { .shape = shape };
	put_headers(&image);
	pad_to(&image, NOTES);
	put_note(&image, NT_GNU_ABI_TAG, "other");
	put_note(&image, NT_GNU_BUILD_ID, "\x01\xab\xff");
	pad_to(&image, DEBUGLINK);
	ts_buffer_string(&image.bytes, "a.debug");
	pad_to(&image, DEBUGLINK + 8);
	put(&image, 4, 0x11223344);
	pad_to(&image, UNIT);
	/* Length, version, a split unit, address size, abbreviations, its id, its root. */
	put(&image, 4, 17);
	put(&image, 2, 5);
	put(&image, 1, 5);
	put(&image, 1, 8);
	put(&image, 4, 0);
	put(&image, 8, 0x0102030405060708);
	put(&image, 1, 1);
	pad_to(&image, ABBREVIATIONS);
	ts_buffer_string(&image.bytes, "\x01\x11"); /* A unit without attributes. */
	pad_to(&image, STRINGS);
	ts_buffer_append(&image.bytes, names, sizeof(names));
	pad_to(&image, SECTIONS);
	put_section(&image, "", SHT_NULL, 0, SECTION_COUNT);
	put_section(&image, ".note", SHT_NOTE, NOTES, NOTES_SIZE);
	put_section(&image, ".gnu_debuglink", SHT_PROGBITS, DEBUGLINK, 12);
	put_section(&image, ".debug_info.dwo", SHT_PROGBITS, UNIT, 21);
	put_section(&image, ".debug_abbrev.dwo", SHT_PROGBITS, ABBREVIATIONS, 6);
	put_section(&image, ".names", SHT_STRTAB, STRINGS, sizeof(names));
	return image.bytes;
}

static int file_with(const struct ts_buffer *bytes)
{
	int fd = memfd_create("image", 0);
	ts_assert_ok(ts_write_all(fd, bytes->data, bytes->size, "the image"));
	return fd;
}

TS_TEST_EACH(reads_the_ids_of_every_shape_of_file, shapes)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = build_image(row);
	ts_cleanup_close int fd = file_with(&bytes);
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	ts_assert_ok(ts_elf_identity_init(&elf, fd, "image"));
	ck_assert_int_eq(elf.type, ET_DYN);
	ck_assert_str_eq(elf.build_id.text, "01abff");
	struct ts_debuglink link;
	ck_assert(ts_find_debuglink(&elf, &link) != row->without_sections);
	if (row->without_sections)
		return;
	ck_assert_str_eq(link.name, "a.debug");
	ck_assert_uint_eq(link.crc32, 0x11223344);
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector ids = { 0 };
	ts_assert_ok(ts_read_dwo_ids(&elf, &ids));
	ck_assert(ids.size == 1 && ids.data[0] == 0x0102030405060708);
}

TS_TEST(refuses_other_files)
{
	ts_cleanup_close int fd = file_with(&(struct ts_buffer){ .data = "\177EL", .size = 3 });
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	ts_assert_error(ts_check_elf(fd, "notes"), TS_ERROR_NOT_ELF, "notes is not");
	ts_assert_error(ts_elf_identity_init(&elf, fd, "notes"), TS_ERROR_NOT_ELF, "notes is not");
}

TS_PROPERTY(damage_yields_no_more_than_the_file_holds, 5000)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes =
		build_image(&shapes[ts_random_below(TS_ARRAY_SIZE(shapes))]);
	for (int i = 0; i < 8; i++)
		bytes.data[SELFMAG + ts_random_below(bytes.size - SELFMAG)] = (char)ts_random();
	if (!ts_random_below(4))
		bytes.size = SELFMAG + ts_random_below(bytes.size - SELFMAG);
	ts_cleanup_close int fd = file_with(&bytes);
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector ids = { 0 };
	struct ts_debuglink link;
	struct ts_id id;
	ts_assert_ok(ts_elf_identity_init(&elf, fd, "image"));
	ts_assert_ok(ts_read_dwo_ids(&elf, &ids));
	ck_assert(elf.section_table.capacity + elf.section_names.capacity < 8 * (size_t)SECTIONS);
	ck_assert(ids.size * sizeof(uint64_t) <= bytes.size);
	if (ts_find_debuglink(&elf, &link))
		ck_assert(memmem(bytes.data, bytes.size, link.name, strlen(link.name)));
	if (ts_read_dwz_id(&elf, &id))
		ck_assert_str_eq(id.text, elf.build_id.text);
}
