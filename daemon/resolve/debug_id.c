#include "daemon/resolve/debug_id.h"

#include <ctype.h>

#include "daemon/resolve/anonymous.h"
#include "daemon/resolve/matching.h"

struct ts_error *ts_debug_id_find(struct ts_store *store, const char *space, const char *debug_id,
				  struct ts_id *ret)
{
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	struct ts_debug_id id = { "" };
	for (size_t i = 0; strlen(debug_id) == sizeof(id.text) - 1 && debug_id[i]; i++)
		id.text[i] = (char)toupper((unsigned char)debug_id[i]);
	struct ts_error *err =
		ts_catalog_find_surely(store, space, ts_key_of("debug-id", id.text).text, &files);
	if (err)
		return err;
	ts_demote_anonymous(&files, 0, space, false);
	if (!files.size)
		return ts_error_format(TS_ERROR_MISSING,
				       "no stored binary has the debug id %.40s; upload it with "
				       "`tracesymc upload`",
				       debug_id);
	const char *first = files.data[0]->info->build_id;
	ts_vector_for_each (file, &files) {
		const char *other = (*file)->info->build_id;
		if (strcmp(first, other) != 0)
			return ts_error_format(TS_ERROR_CONFLICT,
					       "the debug id %s fits the build-ids %s and %s; ask "
					       "/v1/lookup by build-id, or delete one",
					       id.text, first, other);
	}
	return ts_id_parse(ts_text_of(first), ret);
}
