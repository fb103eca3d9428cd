#include "daemon/store/replica/layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/random.h"
#include "daemon/index/index.h"

/* Some stores keep a name's parts as file names, of at most 255 bytes. */
enum {
	KEY_PART_LENGTH = 90,
	SPACE_PART_LENGTH = 72
};

void ts_name_append(struct ts_object_name *name, const char *format, ...)
{
	size_t length = strlen(name->text);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(name->text + length, sizeof(name->text) - length, format, arguments);
	va_end(arguments);
}

/* Dots part the fields of a name, so neither they nor anything odd may stand in one. */
static void add_escaped(struct ts_object_name *name, const char *text, size_t part_length)
{
	for (size_t length = 0; *text; text++) {
		unsigned char c = *text;
		bool is_plain = isalnum(c) || strchr(":-_@", c);
		size_t width = is_plain ? 1 : strlen("=XX");
		if ((length += width) > part_length) {
			ts_name_append(name, "/");
			length = width;
		}
		if (is_plain)
			ts_name_append(name, "%c", c);
		else
			ts_name_append(name, "=%02X", c);
	}
}

/* Reads a name field by field. The first misfit sticks. */
struct fields {
	const char *rest; /* NULL after the last field. */
	bool failed;
};

static struct fields fields_after(const char *name, const char *folder)
{
	bool inside = strncmp(name, folder, strlen(folder)) == 0;
	return (struct fields){ inside ? name + strlen(folder) : NULL, !inside };
}

static struct ts_text take(struct fields *fields)
{
	struct ts_text field = { fields->rest, fields->rest ? strcspn(fields->rest, ".") : 0 };
	fields->rest = field.data && field.data[field.size] ? field.data + field.size + 1 : NULL;
	fields->failed |= !field.size;
	return field;
}

static void take_text(struct fields *fields, char *ret, size_t capacity)
{
	struct ts_text field = take(fields);
	size_t length = 0;
	for (size_t i = 0; i < field.size && !fields->failed; i++) {
		uint64_t c = (unsigned char)field.data[i];
		if (c == '/')
			continue;
		if (c == '=') {
			fields->failed =
				i + 2 >= field.size ||
				!ts_parse_hex((struct ts_text){ field.data + i + 1, 2 }, &c);
			i += 2;
		}
		if (!(fields->failed |= length + 1 == capacity))
			ret[length++] = (char)c;
	}
	ret[length] = '\0';
}

static uint64_t take_number(struct fields *fields)
{
	uint64_t number = 0;
	fields->failed |= !ts_parse_decimal(take(fields), &number) || number > INT64_MAX;
	return number;
}

/* A digest becomes the name of a local file. */
static void take_digest(struct fields *fields, struct ts_digest *ret)
{
	take_text(fields, ret->text, sizeof(ret->text));
	fields->failed = fields->failed || !ts_id_is_digest(ret->text) ||
			 strspn(ts_digest_hex(ret), "0123456789abcdef") != 2 * SHA256_DIGEST_SIZE;
}

static void take_word(struct fields *fields, const char *word)
{
	fields->failed |= !ts_text_equal(take(fields), ts_text_of(word));
}

static bool is_whole(const struct fields *fields)
{
	return !fields->failed && !fields->rest;
}

/* An object is later named from its fields, so any other spelling of them is a stranger's. */
static bool is_spelled(const char *name, struct ts_object_name ours)
{
	return strcmp(name, ours.text) == 0;
}

static void add_place(struct ts_object_name *name, const char *space, const char *type)
{
	add_escaped(name, space, SPACE_PART_LENGTH);
	ts_name_append(name, ".%s.", type);
}

static void take_place(struct fields *fields, struct ts_record *record)
{
	take_text(fields, record->space, sizeof(record->space));
	take_text(fields, record->type, sizeof(record->type));
}

static void add_upload(struct ts_object_name *name, const struct ts_record *record)
{
	const char *cache = record->fetched ? "fetched" : "cache";
	ts_name_append(name, "%s.%016" PRId64 ".%s.%" PRIu64, record->owner, record->time,
		       record->keep ? "data" : cache, record->size);
}

static void take_upload(struct fields *fields, struct ts_record *record)
{
	take_text(fields, record->owner, sizeof(record->owner));
	record->time = (int64_t)take_number(fields);
	struct ts_text kind = take(fields);
	record->keep = ts_text_equal(kind, TS_TEXT("data"));
	record->fetched = ts_text_equal(kind, TS_TEXT("fetched"));
	fields->failed |=
		!record->keep && !record->fetched && !ts_text_equal(kind, TS_TEXT("cache"));
	record->size = take_number(fields);
}

struct ts_object_name ts_holdings_prefix(const char *digest)
{
	struct ts_object_name name = { TS_FILES_FOLDER };
	add_escaped(&name, digest, KEY_PART_LENGTH);
	ts_name_append(&name, ".");
	return name;
}

struct ts_object_name ts_record_name(const struct ts_record *record)
{
	struct ts_object_name name = ts_holdings_prefix(record->digest.text);
	ts_name_append(&name, "record.");
	add_place(&name, record->space, record->type);
	add_upload(&name, record);
	ts_name_append(&name, ".%s", record->checksum);
	return name;
}

static struct fields fields_of_holding(const char *name, const char *kind, struct ts_digest *digest)
{
	struct fields fields = fields_after(name, TS_FILES_FOLDER);
	take_digest(&fields, digest);
	take_word(&fields, kind);
	return fields;
}

bool ts_record_parse(const char *name, struct ts_record *ret)
{
	*ret = (struct ts_record){ 0 };
	struct fields fields = fields_of_holding(name, "record", &ret->digest);
	take_place(&fields, ret);
	take_upload(&fields, ret);
	take_text(&fields, ret->checksum, sizeof(ret->checksum));
	return is_whole(&fields) && is_spelled(name, ts_record_name(ret));
}

struct ts_object_name ts_entries_prefix(const char *space, const char *type)
{
	struct ts_object_name name = { TS_SPACES_FOLDER };
	add_place(&name, space, type);
	return name;
}

struct ts_object_name ts_entry_name(const struct ts_record *record)
{
	struct ts_object_name name = ts_entries_prefix(record->space, record->type);
	ts_name_append(&name, "%s.", record->digest.text);
	add_upload(&name, record);
	return name;
}

bool ts_entry_parse(const char *name, struct ts_record *ret)
{
	*ret = (struct ts_record){ 0 };
	struct fields fields = fields_after(name, TS_SPACES_FOLDER);
	take_place(&fields, ret);
	take_digest(&fields, &ret->digest);
	take_upload(&fields, ret);
	return is_whole(&fields) && is_spelled(name, ts_entry_name(ret));
}

struct ts_object_name ts_pointers_prefix(const char *key, bool or_longer)
{
	struct ts_object_name name = { TS_KEYS_FOLDER };
	add_escaped(&name, key, KEY_PART_LENGTH);
	ts_name_append(&name, "%s", or_longer ? "" : ".");
	return name;
}

struct ts_object_name ts_pointer_name(const char *key, const struct ts_record *record)
{
	struct ts_object_name name = ts_pointers_prefix(key, false);
	ts_name_append(&name, "%s.", record->digest.text);
	add_escaped(&name, record->space, SPACE_PART_LENGTH);
	ts_name_append(&name, ".%016" PRId64, record->time);
	return name;
}

bool ts_pointer_parse(const char *name, struct ts_object_name *key_ret, struct ts_record *ret)
{
	*ret = (struct ts_record){ 0 };
	struct fields fields = fields_after(name, TS_KEYS_FOLDER);
	take_text(&fields, key_ret->text, sizeof(key_ret->text));
	take_digest(&fields, &ret->digest);
	take_text(&fields, ret->space, sizeof(ret->space));
	ret->time = (int64_t)take_number(&fields);
	return is_whole(&fields) && is_spelled(name, ts_pointer_name(key_ret->text, ret));
}

struct ts_object_name ts_new_copy_name(const char *digest)
{
	struct ts_object_name name = ts_holdings_prefix(digest);
	ts_name_append(&name, "copy.%016" PRIx64, ts_entropy());
	return name;
}

static bool has_kind_and_tag(const char *name, const char *kind)
{
	struct ts_digest digest;
	struct fields fields = fields_of_holding(name, kind, &digest);
	take(&fields);
	return is_whole(&fields);
}

bool ts_is_copy_name(const char *name)
{
	return has_kind_and_tag(name, "copy");
}

struct ts_object_name ts_mark_name(const char *copy_name)
{
	struct ts_object_name name = { "" };
	ts_name_append(&name, "%.*s.condemned%s", (int)strcspn(copy_name, "."), copy_name,
		       strrchr(copy_name, '.'));
	return name;
}

bool ts_is_mark_name(const char *name)
{
	return has_kind_and_tag(name, "condemned");
}

struct ts_object_name ts_index_prefix(const char *digest, const char *key)
{
	struct ts_object_name name = ts_holdings_prefix(digest);
	ts_name_append(&name, "index.%d.%s.", TS_INDEX_VERSION, key);
	return name;
}

bool ts_index_parse(const char *name, uint64_t *version_ret)
{
	struct ts_digest digest;
	struct fields fields = fields_of_holding(name, "index", &digest);
	*version_ret = take_number(&fields);
	take_digest(&fields, &digest);
	take(&fields);
	return is_whole(&fields);
}

bool ts_checksum_matches(const char *checksum, const struct ts_digest *digest)
{
	return ts_text_equal(ts_text_of(checksum),
			     (struct ts_text){ ts_digest_hex(digest), TS_CHECKSUM_LENGTH });
}
