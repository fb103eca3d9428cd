/** @file
 * The files of one upload: those that were named, and the binaries under the named folders. */
#ifndef TS_UPLOAD_FILE_LIST_H
#define TS_UPLOAD_FILE_LIST_H

#include "client/files/binary.h"
#include "common/hash.h"

struct ts_upload_item {
	char *path;
	uint32_t next_in_group; /* TS_NOT_FOUND for the last. */
	struct ts_file_identity identity;
	bool was_found;		      /* In a folder, so that it may vanish without blame. */
	bool holds_units;	      /* It is a .dwo or .dwp file. */
	struct ts_sent_binary binary; /* Has a description once it is stored. */
	struct ts_error *failure;     /* Also of a folder. */
};
TS_DEFINE_VECTOR(ts_upload_item_vector, struct ts_upload_item)

/** The items with one build-id, or without any, the names of one file. */
struct ts_upload_group {
	uint32_t first, last;
};
TS_DEFINE_VECTOR(ts_upload_group_vector, struct ts_upload_group)

/** A zeroed one is empty. */
struct ts_file_list {
	struct ts_upload_item_vector items; /* In the order of the operands, then of the names. */
	struct ts_upload_group_vector groups;
	struct ts_string_set group_keys; /* Numbered as the groups are. */
	uint64_t skipped;
	bool has_folder;
};

void ts_file_list_deinit(struct ts_file_list *list);

/** Add a file, or walk a folder. What cannot be read becomes an item with a failure. */
ts_must_check struct ts_error *ts_file_list_add(struct ts_file_list *list, char *path);

#endif
