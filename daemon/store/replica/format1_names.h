/** @file
 * Reads the names in a bucket of format 1. Dots part their fields. In a space or a key, an odd byte
 * is written =XX, and a slash cuts a long one. Times are microseconds since 1970.
 *
 *   files/DIGEST.copy.RANDOM                      the file's bytes
 *   files/DIGEST.condemned.RANDOM                 a mark: that copy is damaged, or about to go
 *   files/DIGEST.index.VERSION.KEY.CHECKSUM       an index
 *   files/DIGEST.record.SPACE.TYPE.OWNER.TIME.KIND.SIZE.CHECKSUM   one upload
 *   keys/KEY.DIGEST.SPACE.TIME                    a pointer: that upload gave the file a key
 *   spaces/SPACE.TYPE.DIGEST.OWNER.TIME.KIND.SIZE an entry, which repeats a record */
#ifndef TS_FORMAT1_NAMES_H
#define TS_FORMAT1_NAMES_H

#include "common/digest.h"

/** One upload of a file to a space. Its object is JSON: name, facts_version and facts. */
struct ts_record {
	const char *name; /* Borrowed. */
	struct ts_digest digest;
	char space[80], type[16];
	int64_t time;
	bool keep;
	uint64_t size;
	char checksum[33]; /* The start of the object's digest. */
};

struct ts_pointer_key {
	char text[1024];
};

bool ts_record_parse(const char *name, struct ts_record *ret);
/** Sets only the record's digest, space and time. */
bool ts_pointer_parse(const char *name, struct ts_pointer_key *key_ret, struct ts_record *ret);
bool ts_index_parse(const char *name, struct ts_digest *key_ret);
bool ts_is_entry_name(const char *name);
bool ts_is_copy_name(const char *name);
bool ts_is_mark_name(const char *name);

#endif
