#include "daemon/store/file.h"

void ts_file_destroy(struct ts_file *file)
{
	if (!file)
		return;
	free(file->name);
	free(file->info);
	free(file);
}

void ts_files_deinit(struct ts_file_vector *files)
{
	ts_vector_for_each (file, files)
		ts_file_destroy(*file);
	ts_file_vector_deinit(files);
}
