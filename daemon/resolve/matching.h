/** @file
 * What follows from the info of binaries: how much each tells, and which belong together. */
#ifndef TS_MATCHING_H
#define TS_MATCHING_H

#include "daemon/store/file.h"

/** A name under which the catalog finds files: "build-id:HEX", "debug-id:HEX", "crc32:HEX",
 * "debuglink:CRC32", "dwo:HEX", "companion-of:DIGEST" or "units-of:ID". */
struct ts_key {
	char text[sizeof(struct ts_id) + 16];
};

struct ts_key ts_key_of(const char *prefix, const char *value);
/** Adds nothing for a NULL @p value. False: out of memory. */
ts_must_check bool ts_keys_add(struct ts_string_set *keys, const char *prefix, const char *value);
/** Add the keys under which other files look for this one. False: out of memory. */
ts_must_check bool ts_keys_add_own(struct ts_string_set *keys, const struct ts_file_info *info);

/** Breakpad's debug id, in upper case: 16 bytes of a build-id and the age, which is 0 for ELF. */
struct ts_debug_id {
	char text[34];
};

struct ts_debug_id ts_debug_id_of(const char *build_id);

/** Higher for a file that tells more about an address. */
int ts_info_rank(const struct ts_file_info *info);

/** Whether the files certainly describe different code. */
bool ts_info_conflicts(const struct ts_file_info *a, const struct ts_file_info *b);
/** Whether their static functions differ, as after a rebuild that kept the build-id. */
bool ts_info_is_renamed(const struct ts_file_info *a, const struct ts_file_info *b);
/** Whether @p program's debuglink holds the checksum of @p debug. */
bool ts_info_links_to(const struct ts_file_info *program, const struct ts_file_info *debug);
/** Whether the names in @p debug may be given for @p program's addresses. @p vouched says that the
 * caller sent it as a companion of that very program. */
bool ts_info_describes(const struct ts_file_info *debug, const struct ts_file_info *program,
		       bool vouched);

#endif
