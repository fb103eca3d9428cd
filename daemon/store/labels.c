#include "daemon/store/labels.h"

#include <ctype.h>
#include <stdio.h>

enum {
	MAX_KEY_SIZE = 64,
	MAX_VALUE_SIZE = 255,
};

struct label {
	struct ts_text key, value;
};

static struct label split(struct ts_text text)
{
	const char *sign = text.size ? memchr(text.data, '=', text.size) : NULL;
	size_t size = sign ? (size_t)(sign - text.data) : text.size;
	return (struct label){ ts_text_trim((struct ts_text){ text.data, size }),
			       ts_text_trim(ts_text_skip(text, size + (sign != NULL))) };
}

bool ts_is_one_line(struct ts_text text)
{
	for (size_t size; text.size; text = ts_text_skip(text, size))
		if (!(size = ts_utf8_length(text)) || iscntrl((unsigned char)text.data[0]))
			return false;
	return true;
}

static bool is_key(struct ts_text key)
{
	for (size_t i = 0; i < key.size; i++)
		if (!isalnum((unsigned char)key.data[i]) && !strchr("._-/", key.data[i]))
			return false;
	return key.size && key.size <= MAX_KEY_SIZE;
}

static const char *find_fault(struct label label)
{
	if (!label.value.size)
		return "has no value; give KEY=VALUE, as in build=1234";
	if (!is_key(label.key))
		return "has a bad key; give up to 64 letters, digits and . _ - /";
	if (label.value.size > MAX_VALUE_SIZE || !ts_is_one_line(label.value))
		return "has a bad value; give up to 255 bytes of UTF-8 on one line";
	return NULL;
}

struct ts_error *ts_labels_add(struct ts_labels *labels, const char *label)
{
	struct label added = split(ts_text_of(label));
	const char *fault = find_fault(added);
	if (fault)
		return ts_error_format(TS_ERROR_BAD_OPTION, "the label '%.60s' %s", label, fault);
	char line[MAX_KEY_SIZE + MAX_VALUE_SIZE + 3];
	size_t size = snprintf(line, sizeof(line), "%.*s=%.*s", TS_TEXT_ARGS(added.key),
			       TS_TEXT_ARGS(added.value)),
	       total = strlen(labels->text), place = 0, count = 0;
	for (struct ts_text rest = ts_text_of(labels->text); rest.size; count++) {
		struct ts_text other = ts_text_next_line(&rest);
		if (ts_text_equal(other, ts_text_of(line)))
			return NULL;
		if (ts_text_equal(split(other).key, added.key))
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "the label %.*s has two values; give one",
					       TS_TEXT_ARGS(added.key));
		if (ts_text_compare(other, ts_text_of(line)) < 0)
			place += other.size + 1;
	}
	if (count == TS_MAX_LABELS || total + size + (total > 0) > TS_MAX_LABELS_SIZE)
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"there are too many labels; give at most %d, of %d bytes in all",
			TS_MAX_LABELS, TS_MAX_LABELS_SIZE);
	if (place > total)
		labels->text[total] = '\n';
	else if (total)
		memmove(labels->text + place + size + 1, labels->text + place, total - place + 1);
	memcpy(labels->text + place, line, size);
	labels->text[place + size] = place < total ? '\n' : '\0';
	return NULL;
}

void ts_labels_write_json(const char *labels, struct ts_json *json)
{
	ts_json_begin_object(json, "labels");
	for (struct ts_text rest = ts_text_of(labels); rest.size;) {
		struct label label = split(ts_text_next_line(&rest));
		ts_json_text(json, NULL, label.key);
		ts_buffer_char(json->out, ':');
		ts_json_quote(json->out, label.value);
	}
	ts_json_end_object(json);
}
