/** @file
 * What follows from the indexer's facts about a file (see daemon/index/protocol.h): how much it
 * tells, and which other files it belongs with. */
#ifndef TS_FACTS_H
#define TS_FACTS_H

#include "daemon/store/catalog.h"

/** A catalog key, such as "build-id:HEX". */
struct ts_key {
	char text[sizeof(struct ts_id) + 16];
};

struct ts_key ts_key_of(const char *prefix, const char *value);
/** Adds nothing for a NULL @p value. False: out of memory. */
ts_must_check bool ts_keys_add(struct ts_string_set *keys, const char *prefix, const char *value);
/** Add the keys under which other files look for this one. False: out of memory. */
ts_must_check bool ts_facts_keys(const json_t *facts, struct ts_string_set *keys);

bool ts_facts_is_kind(const json_t *facts, const char *kind);
bool ts_facts_has(const json_t *facts, const char *feature);
/** Whether addresses can be looked up in it, unlike in a .dwo or dwz file. */
bool ts_facts_stands_alone(const json_t *facts);
/** Higher for a file that tells more about an address. */
int ts_facts_rank(const json_t *facts);

/** Whether the files certainly describe different code. */
bool ts_facts_conflict(const json_t *a, const json_t *b);
/** Whether their static functions differ, as after a rebuild that kept the build-id. */
bool ts_facts_renamed(const json_t *a, const json_t *b);
/** Whether @p program's debuglink holds the checksum of @p debug. */
bool ts_facts_linked(const json_t *program, const json_t *debug);
/** Whether the names in @p debug may be given for @p program's addresses. @p vouched says that the
 * caller sent it as a companion of that very program. */
bool ts_facts_describes(const json_t *debug, const json_t *program, bool vouched);

#endif
