#include "daemon/store/replica/format1_names.h"

/* A field in capitals has a value, and any other is as it stands here. */
static const char *const forms[] = {
	[TS_OLD_COPY] = "files/DIGEST.copy.TAG",
	[TS_OLD_MARK] = "files/DIGEST.condemned.TAG",
	[TS_OLD_INDEX] = "files/DIGEST.index.ANY.KEY.TAG",
	[TS_OLD_RECORD] = "files/DIGEST.record.SPACE.TYPE.ANY.TIME.KIND.SIZE.TAG",
	[TS_OLD_POINTER] = "keys/KEY.DIGEST.SPACE.TIME",
	[TS_OLD_ENTRY] = "spaces/SPACE.TYPE.DIGEST.ANY.TIME.KIND.SIZE",
};

static bool unescape(struct ts_text field, char *ret, size_t capacity)
{
	size_t length = 0;
	for (size_t i = 0; i < field.size; i++) {
		uint64_t c = (unsigned char)field.data[i];
		if (c == '/')
			continue;
		if (c == '=' && ((i += 2) >= field.size ||
				 !ts_parse_hex((struct ts_text){ field.data + i - 1, 2 }, &c)))
			return false;
		if (length + 1 == capacity)
			return false;
		ret[length++] = (char)c;
	}
	return length;
}

static bool is(struct ts_text text, const char *word)
{
	return ts_text_equal(text, ts_text_of(word));
}

static bool read_field(struct ts_text label, struct ts_text field, struct ts_old_name *name)
{
	/* A digest becomes the name of a local file. */
	if (is(label, "DIGEST"))
		return unescape(field, name->digest.text, sizeof(name->digest)) &&
		       ts_id_is_digest(name->digest.text) &&
		       strspn(ts_digest_hex(&name->digest), "0123456789abcdef") ==
			       2 * SHA256_DIGEST_SIZE;
	if (is(label, "SPACE"))
		return unescape(field, name->space, sizeof(name->space));
	if (is(label, "TYPE"))
		return unescape(field, name->type, sizeof(name->type));
	if (is(label, "KEY"))
		return unescape(field, name->key, sizeof(name->key));
	if (is(label, "TAG"))
		return unescape(field, name->tag, sizeof(name->tag));
	if (is(label, "TIME"))
		return ts_parse_decimal(field, &name->time) && name->time <= INT64_MAX;
	if (is(label, "SIZE"))
		return ts_parse_decimal(field, &name->size) && name->size <= INT64_MAX;
	if (is(label, "KIND"))
		return (name->keep = is(field, "data")) || is(field, "cache") ||
		       is(field, "fetched");
	return is(label, "ANY") || ts_text_equal(label, field);
}

static bool has_form(const char *text, const char *form, struct ts_old_name *name)
{
	for (const char *ends = "/";; ends = ".") {
		struct ts_text field = { text, strcspn(text, ends) },
			       label = { form, strcspn(form, ends) };
		if (!read_field(label, field, name) || text[field.size] != form[label.size])
			return false;
		if (!text[field.size])
			return true;
		text += field.size + 1;
		form += label.size + 1;
	}
}

struct ts_old_name ts_old_name_parse(const char *text)
{
	for (enum ts_old_kind kind = 0;; kind++) {
		struct ts_old_name name = { kind, .text = text };
		if (kind == TS_OLD_FOREIGN || has_form(text, forms[kind], &name))
			return name;
	}
}
