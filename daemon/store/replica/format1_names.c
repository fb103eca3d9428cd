#include "daemon/store/replica/format1_names.h"

/* Reads a name field by field. The first fault sticks. */
struct name_fields {
	const char *rest; /* NULL after the last field. */
	bool failed;
};

static struct name_fields fields_after(const char *name, const char *folder)
{
	bool inside = strncmp(name, folder, strlen(folder)) == 0;
	return (struct name_fields){ inside ? name + strlen(folder) : NULL, !inside };
}

static struct ts_text take(struct name_fields *fields)
{
	struct ts_text field = { fields->rest, fields->rest ? strcspn(fields->rest, ".") : 0 };
	fields->rest = field.data && field.data[field.size] ? field.data + field.size + 1 : NULL;
	fields->failed |= !field.size;
	return field;
}

static void take_text(struct name_fields *fields, char *ret, size_t capacity)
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

static uint64_t take_number(struct name_fields *fields)
{
	uint64_t number = 0;
	fields->failed |= !ts_parse_decimal(take(fields), &number) || number > INT64_MAX;
	return number;
}

/* A digest becomes the name of a local file. */
static void take_digest(struct name_fields *fields, struct ts_digest *ret)
{
	take_text(fields, ret->text, sizeof(ret->text));
	fields->failed = fields->failed || !ts_id_is_digest(ret->text) ||
			 strspn(ts_digest_hex(ret), "0123456789abcdef") != 2 * SHA256_DIGEST_SIZE;
}

static void take_word(struct name_fields *fields, const char *word)
{
	fields->failed |= !ts_text_equal(take(fields), ts_text_of(word));
}

static bool is_whole(const struct name_fields *fields)
{
	return !fields->failed && !fields->rest;
}

static void take_place(struct name_fields *fields, struct ts_record *record)
{
	take_text(fields, record->space, sizeof(record->space));
	take_text(fields, record->type, sizeof(record->type));
}

static void take_upload(struct name_fields *fields, struct ts_record *record)
{
	take(fields); /* The owner of a split unit, which its keys tell too. */
	record->time = (int64_t)take_number(fields);
	struct ts_text kind = take(fields);
	record->keep = ts_text_equal(kind, TS_TEXT("data"));
	fields->failed |= !record->keep && !ts_text_equal(kind, TS_TEXT("cache")) &&
			  !ts_text_equal(kind, TS_TEXT("fetched"));
	record->size = take_number(fields);
}

static struct name_fields fields_of_file(const char *name, const char *kind,
					 struct ts_digest *digest)
{
	struct name_fields fields = fields_after(name, "files/");
	take_digest(&fields, digest);
	take_word(&fields, kind);
	return fields;
}

bool ts_record_parse(const char *name, struct ts_record *ret)
{
	*ret = (struct ts_record){ .name = name };
	struct name_fields fields = fields_of_file(name, "record", &ret->digest);
	take_place(&fields, ret);
	take_upload(&fields, ret);
	take_text(&fields, ret->checksum, sizeof(ret->checksum));
	return is_whole(&fields);
}

bool ts_pointer_parse(const char *name, struct ts_pointer_key *key_ret, struct ts_record *ret)
{
	*ret = (struct ts_record){ .name = name };
	struct name_fields fields = fields_after(name, "keys/");
	take_text(&fields, key_ret->text, sizeof(key_ret->text));
	take_digest(&fields, &ret->digest);
	take_text(&fields, ret->space, sizeof(ret->space));
	ret->time = (int64_t)take_number(&fields);
	return is_whole(&fields);
}

bool ts_index_parse(const char *name, struct ts_digest *key_ret)
{
	struct name_fields fields = fields_of_file(name, "index", key_ret);
	take_number(&fields);
	take_digest(&fields, key_ret);
	take(&fields);
	return is_whole(&fields);
}

bool ts_is_entry_name(const char *name)
{
	struct ts_record record;
	struct name_fields fields = fields_after(name, "spaces/");
	take_place(&fields, &record);
	take_digest(&fields, &record.digest);
	take_upload(&fields, &record);
	return is_whole(&fields);
}

static bool has_kind_and_tag(const char *name, const char *kind)
{
	struct ts_digest digest;
	struct name_fields fields = fields_of_file(name, kind, &digest);
	take(&fields);
	return is_whole(&fields);
}

bool ts_is_copy_name(const char *name)
{
	return has_kind_and_tag(name, "copy");
}

bool ts_is_mark_name(const char *name)
{
	return has_kind_and_tag(name, "condemned");
}
