/** @file
 * The names of the bucket's objects, as docs/replicas.md lists them. No object is ever changed, and
 * a name says all that a decision needs, so that one listing takes the place of many reads. Times
 * are microseconds since 1970. */
#ifndef TS_LAYOUT_H
#define TS_LAYOUT_H

#include "common/digest.h"

#define TS_FORMAT_NAME "format"
#define TS_FORMAT "tracesym bucket 1\n"
#define TS_FILES_FOLDER "files/"
#define TS_KEYS_FOLDER "keys/"
#define TS_SPACES_FOLDER "spaces/"

enum {
	TS_OWNER_LENGTH = 16,
	TS_CHECKSUM_LENGTH = 32
};

/** One upload of a file to a space. Its object holds the file's name and facts. */
struct ts_record {
	struct ts_digest digest;
	char space[80], type[16];
	/** Of a split unit, the start of the digest of the binary that it was sent for. Else "-".
	 */
	char owner[TS_OWNER_LENGTH + 1];
	int64_t time;
	bool keep;
	bool fetched; /* Cache that the daemon itself put into the shared space. */
	uint64_t size;
	char checksum[TS_CHECKSUM_LENGTH + 1]; /* Of the object. */

	bool spent; /* It has expired, or others say all that it says. */
};

struct ts_object_name {
	char text[1024];
};

/** The start of the names of all that the bucket holds of a file: records, copies and indexes. */
struct ts_object_name ts_holdings_prefix(const char *digest);

struct ts_object_name ts_record_name(const struct ts_record *record);
bool ts_record_parse(const char *name, struct ts_record *ret);

/** An entry is empty, and repeats a record in the order of spaces. It lacks the checksum. */
struct ts_object_name ts_entry_name(const struct ts_record *record);
struct ts_object_name ts_entries_prefix(const char *space, const char *type);
bool ts_entry_parse(const char *name, struct ts_record *ret);

/** A pointer is empty, and says that an upload gave the file a key. It tells the record's digest,
 * space and time. */
struct ts_object_name ts_pointer_name(const char *key, const struct ts_record *record);
/** For that key, or with @p or_longer for all that begin with it. */
struct ts_object_name ts_pointers_prefix(const char *key, bool or_longer);
bool ts_pointer_parse(const char *name, struct ts_object_name *key_ret, struct ts_record *ret);

/** A name for the file's bytes that has never been used. */
struct ts_object_name ts_new_copy_name(const char *digest);
bool ts_is_copy_name(const char *name);

/** A mark is empty, and condemns a copy. It is listed before it, on which collect.c relies. */
struct ts_object_name ts_mark_name(const char *copy_name);
bool ts_is_mark_name(const char *name);

/** A checksum completes the name. */
struct ts_object_name ts_index_prefix(const char *digest, const char *key);
bool ts_index_parse(const char *name, uint64_t *version_ret);

/** Whether @p checksum is the start of @p digest. */
bool ts_checksum_matches(const char *checksum, const struct ts_digest *digest);
/** Append to a name. */
void ts_name_append(struct ts_object_name *name, const char *format, ...) ts_printf(2, 3);

#endif
