/** @file
 * The names of files and binaries: `sha256-HEX` digests and GNU build-ids. */
#ifndef TS_DIGEST_H
#define TS_DIGEST_H

#include <nettle/sha2.h>
#include <nettle/version.h>

#include "common/error.h"
#include "common/text.h"

#define TS_DIGEST_PREFIX "sha256-"

/** Call one of Nettle's `*_digest` functions, which take no size from version 4 on. @p size must
 * be that of the whole digest. */
#if NETTLE_VERSION_MAJOR >= 4
#define TS_NETTLE_DIGEST(function, context, size, out) function(context, out)
#else
#define TS_NETTLE_DIGEST(function, context, size, out) function(context, size, out)
#endif

enum {
	TS_MAX_BUILD_ID_BYTES = 256
};

struct ts_digest {
	char text[sizeof(TS_DIGEST_PREFIX) + 2 * (size_t)SHA256_DIGEST_SIZE];
};

/** A digest or a build-id, in lower case. */
struct ts_id {
	char text[2 * TS_MAX_BUILD_ID_BYTES + 1];
};

struct ts_hasher {
	struct sha256_ctx state;
};

void ts_hasher_init(struct ts_hasher *hasher);
void ts_hasher_update(struct ts_hasher *hasher, const void *bytes, size_t size);
/** Add a string and its end, so that "ab", "c" and "a", "bc" differ. */
void ts_hasher_field(struct ts_hasher *hasher, const char *string);
struct ts_digest ts_hasher_finish(struct ts_hasher *hasher);
struct ts_digest ts_digest_of(struct ts_text text);

static inline const char *ts_digest_hex(const struct ts_digest *digest)
{
	return digest->text + strlen(TS_DIGEST_PREFIX);
}

/** Accepts hex of either case. */
ts_must_check struct ts_error *ts_id_parse(struct ts_text text, struct ts_id *ret);

static inline bool ts_id_is_digest(const char *id)
{
	return strncmp(id, TS_DIGEST_PREFIX, strlen(TS_DIGEST_PREFIX)) == 0;
}

#endif
