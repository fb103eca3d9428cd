/** @file
 * What is known of a file's content: of a binary what the indexer's `inspect` said (see
 * daemon/index/protocol.h), and of a trace its kind. It never changes, so threads may share it. */
#ifndef TS_FILE_INFO_H
#define TS_FILE_INFO_H

#include "common/json_tree.h"

enum ts_binary_kind {
	TS_KIND_OTHER,
	TS_KIND_PROGRAM,
	TS_KIND_DEBUG,
	TS_KIND_BITCODE,
};

enum ts_feature {
	TS_HAS_SYMBOLS,
	TS_HAS_LINES,
	TS_HAS_INLINES,
	TS_HAS_XRAY,
	TS_HAS_GO_TABLE,
	TS_FEATURE_COUNT
};
extern const char *const ts_feature_names[TS_FEATURE_COUNT];

enum ts_table_kind {
	TS_TABLE_NONE,
	TS_TABLE_DYNAMIC,
	TS_TABLE_MINI,
	TS_TABLE_FULL
};

/** How a file names another. */
struct ts_file_link {
	const char *name, *id;
};

/** A string that does not apply is NULL. */
struct ts_file_info {
	const char *kind_name;
	enum ts_binary_kind kind;
	bool has[TS_FEATURE_COUNT];
	enum ts_table_kind symbol_table;
	const char *build_id, *crc32;
	const char *layout, *code, *local_symbols, *global_symbols; /* Hashes. */
	struct ts_file_link debuglink;				    /* Its id is a checksum. */
	struct ts_file_link dwz;
	/** The split units that it refers to, and those that it holds. NULL without split DWARF. */
	const struct ts_file_link *needed_units, *units;
	size_t needed_unit_count, unit_count;
	bool is_anonymous; /* It was published without a token. */

	int version;	  /* TS_INDEX_VERSION when it was made. */
	const char *json; /* As the catalog stores it. */
	size_t memory;	  /* What it takes, in the one allocation that free() ends. */
};

/** The error is TS_ERROR_DAMAGED unless @p json is an object. */
ts_must_check struct ts_error *ts_file_info_parse(struct ts_text json, int version,
						  struct ts_file_info **ret);
ts_must_check struct ts_error *ts_file_info_of_tree(const json_t *root, int version,
						    struct ts_file_info **ret);
/** One that says only @p kind. */
ts_must_check struct ts_error *ts_file_info_of_kind(const char *kind, struct ts_file_info **ret);
ts_must_check struct ts_error *ts_file_info_copy(const struct ts_file_info *info, bool is_anonymous,
						 struct ts_file_info **ret);

/** Whether addresses can be looked up in it, unlike in a .dwo or dwz file. */
static inline bool ts_file_info_stands_alone(const struct ts_file_info *info)
{
	return info->kind == TS_KIND_PROGRAM || info->kind == TS_KIND_DEBUG;
}

#endif
