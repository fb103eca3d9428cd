#include "common/digest.h"

#include <ctype.h>

void ts_hasher_init(struct ts_hasher *hasher)
{
	sha256_init(&hasher->state);
}

void ts_hasher_update(struct ts_hasher *hasher, const void *bytes, size_t size)
{
	if (size)
		sha256_update(&hasher->state, size, bytes);
}

void ts_hasher_field(struct ts_hasher *hasher, const char *string)
{
	ts_hasher_update(hasher, string, strlen(string) + 1);
}

struct ts_digest ts_hasher_finish(struct ts_hasher *hasher)
{
	uint8_t bytes[SHA256_DIGEST_SIZE];
	TS_NETTLE_DIGEST(sha256_digest, &hasher->state, sizeof(bytes), bytes);
	struct ts_digest digest = { TS_DIGEST_PREFIX };
	ts_format_hex_bytes(bytes, sizeof(bytes), digest.text + strlen(TS_DIGEST_PREFIX));
	return digest;
}

struct ts_digest ts_digest_of(struct ts_text text)
{
	struct ts_hasher hasher;
	ts_hasher_init(&hasher);
	ts_hasher_update(&hasher, text.data, text.size);
	struct ts_digest digest = ts_hasher_finish(&hasher);
	explicit_bzero(&hasher, sizeof(hasher)); /* The text may be a secret. */
	return digest;
}

struct ts_error *ts_id_parse(struct ts_text text, struct ts_id *ret)
{
	bool is_digest = ts_text_starts_with(text, TS_TEXT(TS_DIGEST_PREFIX));
	size_t start = is_digest ? strlen(TS_DIGEST_PREFIX) : 0;
	bool valid = is_digest ? text.size == sizeof(struct ts_digest) - 1
			       : text.size && text.size % 2 == 0 && text.size < sizeof(ret->text);
	for (size_t i = start; valid && i < text.size; i++)
		valid = isxdigit((unsigned char)text.data[i]);
	if (!valid)
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"'%.*s' is not an id; give a build-id as pairs of hex digits "
			"(see `readelf -n`), or a digest as sha256- and 64 of them",
			TS_TEXT_EXCERPT(text));
	for (size_t i = 0; i < text.size; i++)
		ret->text[i] = (char)tolower((unsigned char)text.data[i]);
	ret->text[text.size] = '\0';
	return NULL;
}
