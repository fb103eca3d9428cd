/** @file
 * The files of one upload: those that were named, and the binaries under the named folders. */
#ifndef TS_UPLOAD_SURVEY_H
#define TS_UPLOAD_SURVEY_H

#include "client/files/binary.h"
#include "common/hash.h"

struct ts_upload_item {
	char *path;
	/** The number of its build-id, or of its inode if it has none. */
	uint32_t family;
	struct ts_file_identity identity;
	bool was_found;		  /* In a folder, so that it may vanish without blame. */
	bool holds_units;	  /* It is a .dwo or .dwp file. */
	struct ts_binary binary;  /* Has a description once it is stored. */
	struct ts_error *failure; /* Also of a folder. */
};
TS_DEFINE_VECTOR(ts_upload_item_vector, struct ts_upload_item)

/** A zeroed one is empty. */
struct ts_survey {
	struct ts_upload_item_vector items; /* In the order of the operands, then of the names. */
	struct ts_string_set families;
	uint64_t skipped;
	bool has_folder;
};

void ts_survey_deinit(struct ts_survey *survey);

/** Add a file, or walk a folder. What cannot be read becomes an item with a failure. */
ts_must_check struct ts_error *ts_survey_add(struct ts_survey *survey, char *path);

#endif
