#include "daemon/http/tokens.h"

#include <ctype.h>
#include <nettle/memops.h>
#include <stdio.h>
#include <strings.h>

#include "common/decoder.h"
#include "common/digest.h"
#include "common/log.h"
#include "common/scan.h"
#include "daemon/http/secret_file.h"

enum {
	MAX_TOKENS = 4096,
	MAX_NAME_SIZE = 64,
	MAX_SECRET_SIZE = 1024,
	MIN_SECRET_SIZE = 16,
};

static const struct role {
	const char *name;
	bool publishes, deletes_shared, is_admin;
} roles[] = {
	{ "user", false, false, false },
	{ "upload", true, false, false },
	{ "publish", true, true, false },
	{ "admin", true, true, true },
};

bool ts_secret_digest_equal(const struct ts_digest *a, const struct ts_digest *b)
{
	return memeql_sec(a->text, b->text, sizeof(a->text));
}

const struct ts_token *ts_tokens_find(const struct ts_tokens *tokens,
				      const struct ts_digest *digest)
{
	const struct ts_token *found = NULL;
	ts_vector_for_each (token, tokens)
		found = ts_secret_digest_equal(&token->digest, digest) ? token : found;
	return found;
}

static bool have_same_role(const struct ts_token *a, const struct ts_token *b)
{
	return a->caller.publishes == b->caller.publishes &&
	       a->caller.deletes_shared == b->caller.deletes_shared &&
	       a->caller.is_admin == b->caller.is_admin;
}

void ts_tokens_intersect(struct ts_tokens *tokens, const struct ts_tokens *others)
{
	size_t kept = 0;
	ts_vector_for_each (token, tokens) {
		const struct ts_token *other = ts_tokens_find(others, &token->digest);
		if (other && strcmp(other->caller.name, token->caller.name) == 0 &&
		    have_same_role(other, token))
			tokens->data[kept++] = *token;
	}
	tokens->size = kept;
}

static const struct role *find_role(struct ts_text word)
{
	for (const struct role *role = roles; role < roles + TS_ARRAY_SIZE(roles); role++)
		if (ts_text_is_word(word, role->name))
			return role;
	return NULL;
}

static bool is_name(struct ts_text word)
{
	for (size_t i = 0; i < word.size; i++)
		if (!isalnum((unsigned char)word.data[i]) &&
		    (!word.data[i] || !strchr("._-@", word.data[i])))
			return false;
	return word.size <= MAX_NAME_SIZE;
}

static bool is_secret(struct ts_text word)
{
	return ts_scan_all(&word, isgraph).size <= MAX_SECRET_SIZE && !word.size;
}

/* A name may have several secrets, so that one can be replaced without a gap. */
static const char *find_clash(const struct ts_tokens *tokens, const struct ts_token *added)
{
	if (tokens->size == MAX_TOKENS)
		return "there are more than 4096 tokens; let callers share some";
	if (ts_tokens_find(tokens, &added->digest))
		return "an earlier line has the same secret; give each token its own";
	ts_vector_for_each (token, tokens)
		if (strcmp(token->caller.name, added->caller.name) == 0 &&
		    !have_same_role(token, added))
			return "an earlier line gives this name another role; choose another name";
	return NULL;
}

static struct ts_error *parse_line(struct ts_text line, uint64_t number, struct ts_tokens *tokens)
{
	struct ts_text name = ts_text_next_word(&line);
	if (!name.size || name.data[0] == '#')
		return NULL;
	const struct role *role = find_role(ts_text_next_word(&line));
	struct ts_text secret = ts_text_next_word(&line), rest = ts_text_next_word(&line);
	const char *fault = NULL;
	if (!secret.size || secret.data[0] == '#' || (rest.size && rest.data[0] != '#'))
		fault = "give three words: NAME ROLE SECRET";
	else if (!role)
		fault = "the second word must be the role: user, upload, publish or admin";
	else if (!is_name(name))
		fault = "give a name of up to 64 letters, digits and . _ - @";
	else if (!is_secret(secret))
		fault = "give a secret of up to 1024 visible ASCII characters";
	else if (secret.size < MIN_SECRET_SIZE)
		fault = "a secret of under 16 characters can be guessed; make one with `openssl "
			"rand -hex 32`";
	if (fault)
		return ts_error_at_line(TS_ERROR_BAD_OPTION, number, "%s", fault);
	struct ts_token token = { ts_digest_of(secret),
				  { .is_admin = role->is_admin,
				    .publishes = role->publishes,
				    .deletes_shared = role->deletes_shared } };
	struct ts_caller *caller = &token.caller;
	snprintf(caller->name, sizeof(caller->name), "token:%.*s", TS_TEXT_ARGS(name));
	memcpy(caller->space, caller->name, sizeof(caller->space));
	if ((fault = find_clash(tokens, &token)))
		return ts_error_at_line(TS_ERROR_BAD_OPTION, number, "%s", fault);
	return ts_tokens_append(tokens, token) ? NULL : &ts_enomem;
}

struct ts_error *ts_tokens_parse(struct ts_text text, struct ts_tokens *tokens)
{
	struct ts_error *err = NULL;
	for (uint64_t number = 1; text.size; number++) {
		struct ts_error *fault = parse_line(ts_text_next_line(&text), number, tokens);
		if (err)
			ts_error_destroy(fault);
		else
			err = fault;
	}
	return err;
}

struct ts_error *ts_tokens_read(const char *path, struct ts_tokens *tokens)
{
	ts_cleanup(ts_secret_file_wipe) struct ts_buffer text = { 0 };
	struct ts_error *err = ts_secret_file_read("--token-file", path, &text);
	if (err)
		return err;
	if ((err = ts_decode_file(&text)) || (err = ts_tokens_parse(ts_buffer_view(&text), tokens)))
		return ts_error_prefix(err, "%s", path);
	if (!tokens->size)
		ts_log("warning: --token-file %s lists no token", path);
	return NULL;
}
