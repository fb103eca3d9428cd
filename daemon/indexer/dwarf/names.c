#include "daemon/indexer/dwarf/names.h"

#include <ctype.h>
#include <elfutils/libdw.h>
#include <stddef.h>

enum {
	MAX_REFERENCES = 32 /* In a row; compilers make three. */
};

static const enum ts_dwarf_section shown[] = {
	TS_DEBUG_INFO, TS_DEBUG_ABBREV, TS_DEBUG_STR, TS_DEBUG_STR_OFFSETS, TS_DEBUG_LINE_STR,
};

enum {
	SHOWN_COUNT = TS_ARRAY_SIZE(shown),
	/* Before them: the null section, the names, and a stand-in for `.debug_line`, without which
	 * libdw refuses a dwz file of strings alone. */
	FIRST_SHOWN = 3,
};

/* An ELF file of headers only. Its sections are then pointed at our bytes, so none is copied. */
struct view {
	struct image {
		Elf64_Ehdr header;
		Elf64_Shdr sections[FIRST_SHOWN + SHOWN_COUNT];
		char names[128];
	} image;
	Elf *elf;
	Dwarf *dwarf;
};

struct ts_dwarf_names {
	struct view own, shared;
};

static void name_section(struct image *image, size_t number, const char *name, size_t *used)
{
	image->sections[number] = (Elf64_Shdr){
		.sh_name = *used,
		.sh_type = number == 1 ? SHT_STRTAB : SHT_PROGBITS,
		.sh_offset = offsetof(struct image, names),
		.sh_size = sizeof(image->names),
	};
	*used = stpcpy(image->names + *used, name) + 1 - image->names;
}

static bool make_image(struct image *image, const struct ts_dwarf_sections *sections)
{
	/* libdw takes the byte order of the DWARF from that of the headers. */
	unsigned order = sections->of[TS_DEBUG_INFO].big_endian ? ELFDATA2MSB : ELFDATA2LSB;
	image->header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, order, EV_CURRENT },
		.e_type = ET_EXEC,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct image, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = TS_ARRAY_SIZE(image->sections),
		.e_shstrndx = 1,
	};
	size_t used = 1;
	name_section(image, 1, "", &used);
	name_section(image, 2, ts_dwarf_section_name(TS_DEBUG_LINE), &used);
	for (size_t i = 0; i < SHOWN_COUNT; i++)
		name_section(image, FIRST_SHOWN + i, ts_dwarf_section_name(shown[i]), &used);

	Elf_Data header = { &image->header, ELF_T_EHDR, EV_CURRENT,
			    .d_size = sizeof(image->header) };
	Elf_Data table = { image->sections, ELF_T_SHDR, EV_CURRENT,
			   .d_size = sizeof(image->sections) };
	return elf64_xlatetof(&header, &header, order) && elf64_xlatetof(&table, &table, order);
}

static bool view_init(struct view *view, const struct ts_dwarf_sections *sections)
{
	if (!make_image(&view->image, sections) ||
	    !(view->elf = elf_memory((char *)&view->image, sizeof(view->image))))
		return false;
	for (size_t i = 0; i < SHOWN_COUNT; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(view->elf, FIRST_SHOWN + i), NULL);
		if (!data)
			return false;
		data->d_buf = (void *)sections->of[shown[i]].data;
		data->d_size = sections->of[shown[i]].size;
	}
	view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
	return view->dwarf;
}

struct ts_error *ts_dwarf_names_create(const struct ts_dwarf_sections *sections,
				       const struct ts_dwarf_sections *shared,
				       struct ts_dwarf_names **ret)
{
	ts_cleanup(ts_dwarf_names_destroyp) struct ts_dwarf_names *names =
		calloc(1, sizeof(*names));
	/* The image is ours, so nothing but memory can be lacking. */
	if (!names || !view_init(&names->own, sections) ||
	    (shared && !view_init(&names->shared, shared)))
		return &ts_enomem;
	if (shared)
		dwarf_setalt(names->own.dwarf, names->shared.dwarf);
	*ret = ts_steal(names);
	return NULL;
}

void ts_dwarf_names_destroy(struct ts_dwarf_names *names)
{
	if (!names)
		return;
	dwarf_end(names->own.dwarf);
	elf_end(names->own.elf);
	dwarf_end(names->shared.dwarf);
	elf_end(names->shared.elf);
	free(names);
}

/* One entry's. Those that it lacks have no `valp`. */
struct attributes {
	Dwarf_Attribute linkage_name, name, reference, file, line, object, type;
};

static int keep_attribute(Dwarf_Attribute *attribute, void *context)
{
	struct attributes *kept = context;
	switch (attribute->code) {
	case DW_AT_linkage_name:
	case DW_AT_MIPS_linkage_name:
		kept->linkage_name = *attribute;
		break;
	case DW_AT_name:
		kept->name = *attribute;
		break;
	case DW_AT_abstract_origin:
	case DW_AT_specification:
		kept->reference = *attribute;
		break;
	case DW_AT_decl_file:
		kept->file = *attribute;
		break;
	case DW_AT_decl_line:
		kept->line = *attribute;
		break;
	case DW_AT_object_pointer:
		kept->object = *attribute;
		break;
	case DW_AT_type:
		kept->type = *attribute;
		break;
	default:
		break;
	}
	return DWARF_CB_OK;
}

/* The dwz file was not given, which is no damage. */
static bool is_out_of_reach(const struct ts_dwarf_names *names, const Dwarf_Attribute *attribute)
{
	unsigned form = attribute->form;
	return !names->shared.dwarf &&
	       (form == DW_FORM_GNU_ref_alt || form == DW_FORM_GNU_strp_alt ||
		form == DW_FORM_ref_sup4 || form == DW_FORM_ref_sup8 || form == DW_FORM_strp_sup);
}

static struct ts_text read_name(const struct ts_dwarf_names *names, Dwarf_Attribute *attribute,
				bool *damaged)
{
	if (!attribute->valp || is_out_of_reach(names, attribute))
		return (struct ts_text){ 0 };
	const char *name = dwarf_formstring(attribute);
	*damaged |= !name;
	return ts_text_of(name);
}

static uint32_t read_number(Dwarf_Attribute *attribute)
{
	Dwarf_Word value;
	return attribute->valp && dwarf_formudata(attribute, &value) == 0 ? value : 0;
}

static bool follow(const struct ts_dwarf_names *names, Dwarf_Attribute *reference, Dwarf_Die *ret)
{
	if (reference->form != DW_FORM_ref_sup4 && reference->form != DW_FORM_ref_sup8)
		return dwarf_formref_die(reference, ret);
	/* libdw 0.188 looks for these in the wrong file. */
	Dwarf_Word offset;
	reference->form = reference->form == DW_FORM_ref_sup4 ? DW_FORM_data4 : DW_FORM_data8;
	reference->code = DW_AT_const_value;
	return dwarf_formudata(reference, &offset) == 0 &&
	       dwarf_offdie(names->shared.dwarf, offset, ret);
}

/* Fill in what the entries before this one left open. */
static void complete(const struct ts_dwarf_names *names, struct attributes *kept,
		     struct ts_dwarf_function *function)
{
	if (!function->name.size)
		function->name = read_name(names, &kept->linkage_name, &function->damaged);
	if (!function->short_name.size)
		function->short_name = read_name(names, &kept->name, &function->damaged);
	if (!function->line)
		function->line = read_number(&kept->line);
	if (!function->has_file && kept->file.valp) {
		function->has_file = true;
		function->file = read_number(&kept->file);
		function->file_unit = kept->file.cu;
	}
}

static bool has_name_tag(Dwarf_Die *entry)
{
	int tag = dwarf_tag(entry);
	return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
	       tag == DW_TAG_variable || tag == DW_TAG_member;
}

struct ts_dwarf_function ts_dwarf_names_function(struct ts_dwarf_names *names, uint64_t offset)
{
	struct ts_dwarf_function function = { 0 };
	Dwarf_Die entry;
	bool found = dwarf_offdie(names->own.dwarf, offset, &entry), is_whole = false;
	const Dwarf_CU *unit = found ? entry.cu : NULL;
	for (size_t count = 0; found && count < MAX_REFERENCES; count++) {
		struct attributes kept = { 0 };
		if (!has_name_tag(&entry) || dwarf_getattrs(&entry, keep_attribute, &kept, 0) != 1)
			break;
		complete(names, &kept, &function);
		is_whole = !kept.reference.valp || is_out_of_reach(names, &kept.reference) ||
			   (function.name.size && function.short_name.size && function.line &&
			    function.has_file);
		found = !is_whole && follow(names, &kept.reference, &entry);
	}
	if (!function.name.size) {
		function.name = function.short_name;
		function.damaged |= !is_whole;
	}
	if (function.file_unit == unit)
		function.file_unit = NULL;
	return function;
}

bool ts_dwarf_names_line_link(const struct ts_dwarf_names *names, Dwarf_CU *unit,
			      struct ts_dwarf_line_link *ret)
{
	*ret = (struct ts_dwarf_line_link){ .is_shared =
						    dwarf_cu_getdwarf(unit) != names->own.dwarf };
	struct ts_dwarf_encoding *encoding = &ret->encoding;
	Dwarf_Die root;
	Dwarf_Attribute value;
	Dwarf_Word offset;
	Dwarf_Half version;
	if (!dwarf_cu_die(unit, &root, &version, NULL, &encoding->address_size,
			  &encoding->offset_size, NULL, NULL) ||
	    !dwarf_attr(&root, DW_AT_stmt_list, &value))
		return false;
	/* As a plain number, or libdw would check it against a section that it is not shown. */
	value.code = DW_AT_const_value;
	if (value.form == DW_FORM_sec_offset)
		value.form = encoding->offset_size == 8 ? DW_FORM_data8 : DW_FORM_data4;
	if (dwarf_formudata(&value, &offset) != 0)
		return false;
	ret->offset = offset;
	encoding->version = version;
	if (dwarf_attr(&root, DW_AT_comp_dir, &value))
		ret->build_folder = read_name(names, &value, &(bool){ false });
	return true;
}

/* Move to the entry that `reference` leads to, if there is one, and read that. */
static bool step(const struct ts_dwarf_names *names, Dwarf_Attribute reference, Dwarf_Die *entry,
		 struct attributes *kept)
{
	*kept = (struct attributes){ 0 };
	return reference.valp && !is_out_of_reach(names, &reference) &&
	       follow(names, &reference, entry) &&
	       dwarf_getattrs(entry, keep_attribute, kept, 0) == 1;
}

/* From the parameter `this`, through its qualifiers and its pointer, to the class. */
static struct ts_dwarf_declaration class_of(const struct ts_dwarf_names *names,
					    Dwarf_Attribute next, const Dwarf_CU *unit)
{
	Dwarf_Die entry;
	struct attributes kept;
	for (size_t count = 0; count < MAX_REFERENCES && step(names, next, &entry, &kept);
	     count++) {
		bool damaged = false;
		if (!kept.type.valp && !kept.reference.valp)
			return (struct ts_dwarf_declaration){
				.class_name = read_name(names, &kept.name, &damaged),
				.file = entry.cu == unit ? read_number(&kept.file) : 0,
				.line = read_number(&kept.line),
			};
		next = kept.type.valp ? kept.type : kept.reference;
	}
	return (struct ts_dwarf_declaration){ 0 };
}

struct ts_dwarf_declaration ts_dwarf_names_declaration(struct ts_dwarf_names *names,
						       uint64_t offset)
{
	struct ts_dwarf_declaration declaration = { 0 }, owner = { 0 };
	Dwarf_Die entry;
	struct attributes kept = { 0 };
	bool found = dwarf_offdie(names->own.dwarf, offset, &entry) &&
		     dwarf_getattrs(&entry, keep_attribute, &kept, 0) == 1;
	const Dwarf_CU *unit = found ? entry.cu : NULL;
	for (size_t count = 0; found && count < MAX_REFERENCES; count++) {
		if (!declaration.line)
			declaration.line = read_number(&kept.line);
		if (!declaration.file && entry.cu == unit)
			declaration.file = read_number(&kept.file);
		if (!owner.class_name.size && !owner.line)
			owner = class_of(names, kept.object, unit);
		found = step(names, kept.reference, &entry, &kept);
	}
	declaration.class_name = owner.class_name;
	/* GCC gives a lambda no place but that of its class, which has no name. */
	return declaration.line || owner.class_name.size ? declaration : owner;
}

struct ts_text ts_dwarf_names_of_unit(struct ts_dwarf_names *names,
				      const struct ts_dwarf_unit *unit, unsigned attribute)
{
	Dwarf_Die root;
	Dwarf_Attribute value;
	if (!dwarf_offdie(names->own.dwarf, unit->first_entry, &root) ||
	    !dwarf_attr(&root, attribute, &value) || is_out_of_reach(names, &value))
		return (struct ts_text){ 0 };
	return ts_text_of(dwarf_formstring(&value));
}

/* A cross-compiler may have run on Windows. */
static bool is_absolute(struct ts_text path)
{
	return path.data[0] == '/' || ts_text_starts_with(path, TS_TEXT("\\\\")) ||
	       (path.size > 2 && isalpha((unsigned char)path.data[0]) && path.data[1] == ':' &&
		strchr("/\\", path.data[2]));
}

size_t ts_dwarf_join_path(struct ts_buffer *out, struct ts_text path)
{
	if (!path.size)
		return out->size;
	if (is_absolute(path))
		out->size = 0;
	if (out->size && out->data[out->size - 1] != '/')
		ts_buffer_char(out, '/');
	size_t start = out->size;
	ts_buffer_text(out, path);
	return start;
}
