#include "daemon/indexer/files.h"

enum {
	/* With more than this many files of other units at hand, they are all dropped. */
	MAX_FOREIGN_FILES = 1 << 20
};

static void drop_foreign(struct ts_unit_files *files)
{
	ts_vector_for_each (foreign, &files->foreign) {
		ts_line_table_deinit(&foreign->paths);
		ts_u32_vector_deinit(&foreign->numbers);
	}
	ts_foreign_files_vector_deinit(&files->foreign);
	ts_pair_set_deinit(&files->foreign_offsets);
	files->foreign_count = 0;
}

void ts_unit_files_deinit(struct ts_unit_files *files)
{
	drop_foreign(files);
	ts_u32_vector_deinit(&files->numbers);
	ts_buffer_deinit(&files->path);
}

static bool mark_unseen(struct ts_u32_vector *numbers, size_t count)
{
	numbers->size = 0;
	if (!ts_u32_vector_reserve(numbers, count))
		return false;
	while (numbers->size < count)
		numbers->data[numbers->size++] = TS_FILE_UNSEEN;
	return true;
}

bool ts_unit_files_begin(struct ts_unit_files *files, struct ts_dwarf_reader *names,
			 struct ts_text build_folder)
{
	files->names = names;
	files->build_folder = build_folder;
	if (files->foreign_count > MAX_FOREIGN_FILES)
		drop_foreign(files);
	return mark_unseen(&files->numbers, files->lines->files.size);
}

static uint32_t enter(struct ts_unit_files *files, const struct ts_line_table *table, uint32_t file,
		      struct ts_text build_folder)
{
	size_t folder_size = ts_line_table_path(table, file, build_folder, &files->path);
	if (files->path.failed)
		ts_builder_fail(files->writer);
	return ts_builder_file(files->writer, ts_buffer_view(&files->path), folder_size);
}

uint32_t ts_unit_files_enter(struct ts_unit_files *files, uint32_t file)
{
	return files->numbers.data[file] = enter(files, files->lines, file, files->build_folder);
}

/* NULL if memory runs out. */
static struct ts_foreign_files *find_foreign(struct ts_unit_files *files,
					     const struct ts_dwarf_attributes *root)
{
	const struct ts_dwarf_unit *unit = root->unit;
	uint64_t offset = root->values[TS_AT_LINES];
	if (!ts_foreign_files_vector_reserve(&files->foreign, 1))
		return NULL;
	uint32_t position =
		ts_pair_set_add(&files->foreign_offsets, unit->sections == files->shared, offset);
	if (position == TS_NOT_FOUND)
		return NULL;
	struct ts_foreign_files *foreign = &files->foreign.data[position];
	if (position < files->foreign.size)
		return foreign;
	files->foreign.size++;
	*foreign = (struct ts_foreign_files){ .build_folder = ts_dwarf_text(files->names, root,
									    TS_AT_BUILD_FOLDER) };
	if (!ts_line_table_read_paths(&foreign->paths, unit, files->shared, offset) ||
	    !mark_unseen(&foreign->numbers, foreign->paths.files.size))
		return NULL;
	files->foreign_count += foreign->numbers.size;
	return foreign;
}

uint32_t ts_unit_files_declared(struct ts_unit_files *files,
				const struct ts_dwarf_function *function)
{
	if (!function->has_file)
		return 0;
	if (!function->file_unit)
		return ts_unit_files_number(files, function->file);
	struct ts_dwarf_attributes root;
	if (!files->names || !ts_dwarf_read_root(files->names, function->file_unit, &root) ||
	    !root.forms[TS_AT_LINES])
		return 0;
	struct ts_foreign_files *foreign = find_foreign(files, &root);
	if (!foreign)
		ts_builder_fail(files->writer);
	if (!foreign || function->file >= foreign->numbers.size)
		return 0;
	uint32_t *number = &foreign->numbers.data[function->file];
	if (*number == TS_FILE_UNSEEN)
		*number = enter(files, &foreign->paths, function->file, foreign->build_folder);
	return *number;
}
