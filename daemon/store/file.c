#include "daemon/store/file.h"

void ts_file_destroy(struct ts_file *file)
{
	if (!file)
		return;
	free(file->name);
	free(file->info);
	free(file->builds);
	free(file->title);
	free(file->bindings);
	free(file);
}

void ts_files_deinit(struct ts_file_vector *files)
{
	ts_vector_for_each (file, files)
		ts_file_destroy(*file);
	ts_file_vector_deinit(files);
}

const struct ts_file *ts_files_find(const struct ts_file_vector *files, const char *digest)
{
	ts_vector_for_each (file, files)
		if (strcmp((*file)->digest.text, digest) == 0)
			return *file;
	return NULL;
}
