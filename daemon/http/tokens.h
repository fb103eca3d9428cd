/** @file
 * The token file: lines of NAME ROLE SECRET. Only the secrets' digests are kept. */
#ifndef TS_TOKENS_H
#define TS_TOKENS_H

#include "daemon/job/request.h"

/** In constant time. All digests have one size, so this reveals no length. */
bool ts_secret_digest_equal(const struct ts_digest *a, const struct ts_digest *b);

struct ts_token {
	struct ts_digest digest;
	struct ts_caller caller;
};
TS_DEFINE_VECTOR(ts_tokens, struct ts_token)

/** Append the tokens on the good lines of @p text. An error names the first bad line and quotes
 * none of it, since any word may be a misplaced secret. */
ts_must_check struct ts_error *ts_tokens_parse(struct ts_text text, struct ts_tokens *tokens);
/** The same from a file, which other users must not be able to change. */
ts_must_check struct ts_error *ts_tokens_read(const char *path, struct ts_tokens *tokens);

/** Remove the tokens that @p others lack, or have with another name or role. */
void ts_tokens_intersect(struct ts_tokens *tokens, const struct ts_tokens *others);

/** Takes the same time whichever token has that digest, or none. */
const struct ts_token *ts_tokens_find(const struct ts_tokens *tokens,
				      const struct ts_digest *digest);

#endif
