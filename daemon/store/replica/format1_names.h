/** @file
 * Reads the names in a bucket of format 1. Dots part their fields. In a space or a key, an odd byte
 * is written =XX, and a slash cuts a long one. Times are microseconds since 1970. */
#ifndef TS_FORMAT1_NAMES_H
#define TS_FORMAT1_NAMES_H

#include "common/digest.h"

/** The members that its kind lacks are zero. */
struct ts_old_name {
	enum ts_old_kind {
		TS_OLD_COPY, /* A file's bytes. */
		TS_OLD_MARK, /* The copy with its tag is damaged, or about to go. */
		TS_OLD_INDEX,
		TS_OLD_RECORD,	/* One upload. Its object is JSON: name, facts_version and facts. */
		TS_OLD_POINTER, /* That upload gave the file a key. */
		TS_OLD_ENTRY,	/* It repeats a record. */
		TS_OLD_FOREIGN
	} kind;
	const char *text; /* Borrowed. */
	struct ts_digest digest;
	char space[80], type[16], key[1024];
	char tag[33]; /* Of a copy, random. Else the start of the object's digest. */
	uint64_t time, size;
	bool keep;
};

struct ts_old_name ts_old_name_parse(const char *text);

#endif
