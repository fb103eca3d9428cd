/** @file
 * Where a binary's companion files may be: the places that gdb tries, and those of a build folder
 * that has moved. These are only guesses; client/files/companions.h checks what it finds there. */
#ifndef TS_COMPANION_PATHS_H
#define TS_COMPANION_PATHS_H

#include "client/arguments.h"
#include "common/hash.h"

/** `--debug-file-directory`, `--dwp` and `--sysroot`. */
extern const struct ts_flag ts_companion_flags[];

/** Distinct paths, best first. A zeroed list is empty. Running out of memory sets a sticky flag. */
struct ts_path_list {
	struct ts_string_set paths;
	bool failed;
};

void ts_path_list_deinit(struct ts_path_list *list);
void ts_path_list_add(struct ts_path_list *list, const char *format, ...) ts_printf(2, 3);
/** NULL past the end. */
const char *ts_path_list_get(const struct ts_path_list *list, size_t number);

/** Loop with @p path standing for each path in turn. */
#define ts_path_list_for_each(path, list)                                                          \
	for (size_t path##_number = 0; ((path) = ts_path_list_get(list, path##_number));           \
	     path##_number++)

struct ts_companion_paths {
	const struct ts_arguments *arguments; /* Borrowed. */
	const char *sysroot;		      /* Borrowed; NULL if none. */
	struct ts_path_list debug_folders;
	/* The files that DWARF refers from, by each of their names, and their folders. */
	struct ts_path_list files, folders;
};

void ts_companion_paths_init(struct ts_companion_paths *paths, const struct ts_arguments *arguments,
			     const char *binary);
void ts_companion_paths_deinit(struct ts_companion_paths *paths);
/** From now on, also look relative to @p debug_file, if it exists. */
void ts_companion_paths_add_file(struct ts_companion_paths *paths, const char *debug_file);

/* Each of these adds its guesses to @p list. */

void ts_guess_by_build_id(const struct ts_companion_paths *paths, const char *build_id,
			  struct ts_path_list *list);
void ts_guess_by_debuglink(const struct ts_companion_paths *paths, const char *name,
			   struct ts_path_list *list);
void ts_guess_dwz(const struct ts_companion_paths *paths, const char *name, const char *id,
		  struct ts_path_list *list);
void ts_guess_dwp(const struct ts_companion_paths *paths, struct ts_path_list *list);
void ts_guess_dwo(const struct ts_companion_paths *paths, const char *name,
		  struct ts_path_list *list);

#endif
