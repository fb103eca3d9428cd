#include "client/files/companion_paths.h"

#include <stdarg.h>
#include <stdio.h>

#include "client/path.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

enum {
	/* How many trailing parts of a .dwo file's path are tried under a moved build folder. */
	MAX_TAIL_PARTS = 16
};

const struct ts_flag ts_companion_flags[] = {
	{ .name = "debug-file-directory",
	  .value = "DIR",
	  .help = "look for debug files here first",
	  .traits = TS_FLAG_REPEATS },
	{ .name = "dwp",
	  .value = "FILE",
	  .help = "a split DWARF package",
	  .traits = TS_FLAG_REPEATS },
	{ .name = "sysroot", .value = "DIR", .help = "the traced system's root folder" },
	{ 0 },
};

void ts_path_list_deinit(struct ts_path_list *list)
{
	ts_string_set_deinit(&list->paths);
}

void ts_path_list_add(struct ts_path_list *list, const char *format, ...)
{
	char *path;
	va_list arguments;
	va_start(arguments, format);
	int size = vasprintf(&path, format, arguments);
	va_end(arguments);
	if (size < 0 || ts_string_set_add(&list->paths, ts_text_of(path)) == TS_NOT_FOUND)
		list->failed = true;
	if (size >= 0)
		free(path);
}

const char *ts_path_list_get(const struct ts_path_list *list, size_t number)
{
	return number < ts_string_set_size(&list->paths)
		       ? ts_string_set_get(&list->paths, number).data
		       : NULL;
}

static void add_folder_of(struct ts_companion_paths *paths, const char *file)
{
	ts_cleanup_free char *folder = ts_path_folder(file);
	ts_cleanup_free char *absolute = folder ? realpath(folder, NULL) : NULL;
	if (absolute)
		ts_path_list_add(&paths->folders, "%s", absolute);
	/* Packages file debug files under the path that they install to, even if that leads through
	 * a link, as /lib does. */
	if (absolute && folder[0] == '/')
		ts_path_list_add(&paths->folders, "%s", folder);
}

void ts_companion_paths_add_file(struct ts_companion_paths *paths, const char *debug_file)
{
	ts_cleanup_free char *target = realpath(debug_file, NULL);
	if (!target)
		return;
	ts_path_list_add(&paths->files, "%s", debug_file);
	ts_path_list_add(&paths->files, "%s", target);
	add_folder_of(paths, debug_file);
	add_folder_of(paths, target);
}

void ts_companion_paths_init(struct ts_companion_paths *paths, const struct ts_arguments *arguments,
			     const char *binary)
{
	*paths = (struct ts_companion_paths){
		.arguments = arguments, .sysroot = ts_arguments_get(arguments, "sysroot", NULL)
	};
	size_t position = 0;
	for (const char *folder;
	     (folder = ts_arguments_next(arguments, "debug-file-directory", &position));)
		ts_path_list_add(&paths->debug_folders, "%s", folder);
	if (paths->sysroot)
		ts_path_list_add(&paths->debug_folders, "%s" SYSTEM_DEBUG_FOLDER, paths->sysroot);
	ts_path_list_add(&paths->debug_folders, SYSTEM_DEBUG_FOLDER);
	ts_companion_paths_add_file(paths, binary);
}

void ts_companion_paths_deinit(struct ts_companion_paths *paths)
{
	ts_path_list_deinit(&paths->debug_folders);
	ts_path_list_deinit(&paths->files);
	ts_path_list_deinit(&paths->folders);
}

static void add_under_each(struct ts_path_list *list, const struct ts_path_list *folders,
			   const char *name)
{
	const char *folder;
	ts_path_list_for_each (folder, folders)
		ts_path_list_add(list, "%s/%s", folder, name);
	list->failed |= folders->failed;
}

/* A name that the compiler or dwz wrote down: on the traced system, or on this one. */
static void add_as_written(const struct ts_companion_paths *paths, const char *name,
			   struct ts_path_list *list)
{
	if (name[0] != '/')
		add_under_each(list, &paths->folders, name);
	else if (paths->sysroot)
		ts_path_list_add(list, "%s%s", paths->sysroot, name);
	ts_path_list_add(list, "%s", name);
}

void ts_guess_by_build_id(const struct ts_companion_paths *paths, const char *build_id,
			  struct ts_path_list *list)
{
	const char *folder;
	if (strlen(build_id) > 2)
		ts_path_list_for_each (folder, &paths->debug_folders)
			ts_path_list_add(list, "%s/.build-id/%.2s/%s.debug", folder, build_id,
					 build_id + 2);
}

void ts_guess_by_debuglink(const struct ts_companion_paths *paths, const char *name,
			   struct ts_path_list *list)
{
	ts_cleanup_free char *root = paths->sysroot ? realpath(paths->sysroot, NULL) : NULL;
	size_t root_size = root ? strlen(root) : 0;
	const char *folder, *debug_folder;
	ts_path_list_for_each (folder, &paths->folders) {
		ts_path_list_add(list, "%s/%s", folder, name);
		ts_path_list_add(list, "%s/.debug/%s", folder, name);
		bool in_root =
			root && strncmp(folder, root, root_size) == 0 && folder[root_size] == '/';
		ts_path_list_for_each (debug_folder, &paths->debug_folders)
			ts_path_list_add(list, "%s%s/%s", debug_folder,
					 in_root ? folder + root_size : folder, name);
	}
	add_under_each(list, &paths->debug_folders, name);
}

void ts_guess_dwz(const struct ts_companion_paths *paths, const char *name, const char *id,
		  struct ts_path_list *list)
{
	add_as_written(paths, name, list);
	ts_guess_by_build_id(paths, id, list);
	const char *shared = strstr(name, "/.dwz/");
	if (shared)
		add_under_each(list, &paths->debug_folders, shared + 1);
	add_under_each(list, &paths->folders, ts_path_base(name));
	add_under_each(list, &paths->debug_folders, ts_path_base(name));
}

void ts_guess_dwp(const struct ts_companion_paths *paths, struct ts_path_list *list)
{
	const char *file, *folder;
	for (size_t position = 0; (file = ts_arguments_next(paths->arguments, "dwp", &position));)
		ts_path_list_add(list, "%s", file);
	ts_path_list_for_each (file, &paths->files) {
		ts_path_list_add(list, "%s.dwp", file);
		ts_path_list_for_each (folder, &paths->debug_folders)
			ts_path_list_add(list, "%s/%s.dwp", folder, ts_path_base(file));
	}
}

void ts_guess_dwo(const struct ts_companion_paths *paths, const char *name,
		  struct ts_path_list *list)
{
	/* The program may lie at the top of the build folder, in its bin/, or in sub/bin/. */
	static const char *const ways_up[] = { "", "/..", "/../.." };
	add_as_written(paths, name, list);
	const char *folder, *tail = strchr(name, '\0');
	for (int parts = 0; tail > name && parts < MAX_TAIL_PARTS; parts++) {
		const char *slash = memrchr(name, '/', tail - name);
		tail = slash ? slash : name;
		const char *relative = slash ? slash + 1 : name;
		for (size_t i = 0; i < TS_ARRAY_SIZE(ways_up); i++)
			ts_path_list_for_each (folder, &paths->folders)
				ts_path_list_add(list, "%s%s/%s", folder, ways_up[i], relative);
	}
	add_under_each(list, &paths->debug_folders, ts_path_base(name));
}
