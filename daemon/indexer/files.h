/** @file
 * Turns the file numbers of DWARF into those of the index. A path is entered on its first use. */
#ifndef TS_INDEXER_FILES_H
#define TS_INDEXER_FILES_H

#include "daemon/indexer/builder.h"
#include "daemon/indexer/dwarf/lines.h"
#include "daemon/indexer/dwarf/names.h"

#define TS_FILE_UNSEEN UINT32_MAX

/** The files of a unit that others refer into, as they do after LTO or dwz. */
struct ts_foreign_files {
	struct ts_line_table paths;
	struct ts_text build_folder;
	struct ts_u32_vector numbers;
};

TS_DEFINE_VECTOR(ts_foreign_files_vector, struct ts_foreign_files)

/** One thread reuses it from unit to unit. One with only the first three members set is ready. A
 * lack of memory is reported to the builder's `output`. */
struct ts_unit_files {
	struct ts_thread_writer *writer;
	const struct ts_line_table *lines;
	const struct ts_dwarf_sections *shared; /* Those of the dwz file, or NULL. */

	struct ts_dwarf_reader *names;
	struct ts_text build_folder;
	struct ts_u32_vector numbers; /* The index's for each of the unit's. */
	struct ts_pair_set foreign_offsets;
	struct ts_foreign_files_vector foreign;
	size_t foreign_count; /* Of the files in them. */
	struct ts_buffer path;
};

void ts_unit_files_deinit(struct ts_unit_files *files);

/** Begin the unit whose table is now in `lines`. Without @p names, no other unit is looked into.
 * False if memory runs out. */
ts_must_check bool ts_unit_files_begin(struct ts_unit_files *files, struct ts_dwarf_reader *names,
				       struct ts_text build_folder);

/** The slow half of ts_unit_files_number(). */
uint32_t ts_unit_files_enter(struct ts_unit_files *files, uint32_t file);

/** The index's number for the unit's @p file; 0 if there is no such file. */
static inline uint32_t ts_unit_files_number(struct ts_unit_files *files, uint32_t file)
{
	if (file >= files->numbers.size)
		return 0;
	uint32_t number = files->numbers.data[file];
	return number == TS_FILE_UNSEEN ? ts_unit_files_enter(files, file) : number;
}

/** The same for the file in which @p function is declared. */
uint32_t ts_unit_files_declared(struct ts_unit_files *files,
				const struct ts_dwarf_function *function);

#endif
