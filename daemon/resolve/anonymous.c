#include "daemon/resolve/anonymous.h"

bool ts_file_is_trusted(const struct ts_file *file, const char *space)
{
	return file->keep && !file->info->is_anonymous &&
	       (!file->own || strcmp(space, TS_SHARED_SPACE) == 0);
}

bool ts_any_file_is_trusted(const struct ts_file_vector *files, const char *space)
{
	ts_vector_for_each (file, files)
		if (*file && ts_file_is_trusted(*file, space))
			return true;
	return false;
}

static int compare_ages(const void *first, const void *second)
{
	const struct ts_file *a = *(struct ts_file *const *)first;
	const struct ts_file *b = *(struct ts_file *const *)second;
	if (a->since != b->since)
		return a->since < b->since ? -1 : 1;
	return strcmp(a->digest.text, b->digest.text);
}

void ts_demote_anonymous(struct ts_file_vector *files, size_t first, const char *space,
			 bool only_trusted)
{
	for (size_t i = first; i < files->size; i++)
		only_trusted |= ts_file_is_trusted(files->data[i], space);
	size_t kept = first, anonymous = 0, end = first;
	for (size_t i = first; i < files->size; i++) {
		struct ts_file *file = files->data[i];
		if (file->info->is_anonymous && only_trusted) {
			ts_file_destroy(file);
			continue;
		}
		files->data[kept++] = file;
		if (file->info->is_anonymous) {
			anonymous++;
			end = kept;
		}
	}
	files->size = kept;
	/* They are all the shared data that is left, which the catalog lists in a row. */
	if (anonymous)
		qsort(files->data + end - anonymous, anonymous, sizeof(struct ts_file *),
		      compare_ages);
}
