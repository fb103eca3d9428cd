#include "daemon/job/lookup/address_lists.h"

#include "common/scan.h"
#include "common/symbol_offset.h"
#include "daemon/job/json_body.h"

struct scan {
	struct ts_text text;
	size_t position;
};

void ts_address_lists_deinit(struct ts_address_lists *lists)
{
	ts_u64_vector_deinit(&lists->addresses);
	ts_u64_vector_deinit(&lists->ends);
	ts_named_address_vector_deinit(&lists->named);
	ts_string_set_deinit(&lists->names);
}

static struct ts_error *fault_at(struct ts_text text, const char *place, enum ts_error_code code,
				 const char *remedy)
{
	struct ts_text rest = ts_text_skip(text, place - text.data);
	struct ts_text word = ts_text_next_word(&rest);
	return ts_error_in_text(code, text, place - text.data, "'%.*s' is not an address; %s",
				TS_TEXT_EXCERPT(word), remedy);
}

static struct ts_error *append(struct ts_address_lists *lists, uint64_t address)
{
	if (lists->addresses.size == TS_MAX_LOOKUP_ADDRESSES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the request has more than %d addresses; split it",
				       TS_MAX_LOOKUP_ADDRESSES);
	return ts_u64_vector_append(&lists->addresses, address) ? NULL : &ts_enomem;
}

static struct ts_error *append_named(struct ts_address_lists *lists, struct ts_symbol_offset given)
{
	struct ts_named_address named = { .position = lists->addresses.size,
					  .size = given.size,
					  .name = ts_string_set_add(&lists->names, given.name) };
	return named.name != TS_NOT_FOUND && ts_named_address_vector_append(&lists->named, named)
		       ? append(lists, given.offset)
		       : &ts_enomem;
}

const struct ts_named_address *ts_address_lists_named(const struct ts_address_lists *lists,
						      size_t position)
{
	const struct ts_named_address *named = lists->named.data;
	size_t at = ts_partition_point(i, lists->named.size, named[i].position < position);
	return at < lists->named.size && named[at].position == position ? &named[at] : NULL;
}

static struct ts_error *end_list(struct ts_address_lists *lists)
{
	return ts_u64_vector_append(&lists->ends, lists->addresses.size) ? NULL : &ts_enomem;
}

/* A name may have blanks in it, and then takes the rest of its line. */
static struct ts_error *read_named(struct ts_address_lists *lists, struct ts_text text,
				   struct ts_text word, struct ts_text *rest)
{
	struct ts_symbol_offset given;
	if (ts_parse_symbol_offset(word, &given))
		return append_named(lists, given);
	*rest = ts_text_between(word.data, ts_text_end(text));
	if (ts_parse_symbol_offset(ts_text_next_line(rest), &given))
		return append_named(lists, given);
	return fault_at(
		text, word.data, TS_ERROR_BAD_REQUEST,
		"send one hex address or SYMBOL+OFFSET a line, or JSON as application/json");
}

struct ts_error *ts_address_lists_read_text(struct ts_address_lists *lists, struct ts_text text)
{
	struct ts_text rest = text;
	for (struct ts_text word; (word = ts_text_next_word(&rest)).size;) {
		uint64_t address;
		struct ts_error *err = ts_parse_hex(word, &address)
					       ? append(lists, address)
					       : read_named(lists, text, word, &rest);
		if (err)
			return err;
	}
	return end_list(lists);
}

/* Steps over blanks, and then over @p c if it comes next. */
static bool take(struct scan *scan, char c)
{
	while (scan->position < scan->text.size && ts_is_blank(scan->text.data[scan->position]))
		scan->position++;
	bool found = scan->position < scan->text.size && scan->text.data[scan->position] == c;
	scan->position += found;
	return found;
}

/* Steps from inside a string to behind it, and returns its raw contents. */
static struct ts_text take_string(struct scan *scan)
{
	struct ts_text rest = ts_text_skip(scan->text, scan->position);
	size_t size = 0;
	while (size < rest.size && rest.data[size] != '"')
		size += rest.data[size] == '\\' && size + 1 < rest.size ? 2 : 1;
	scan->position += size + (size < rest.size);
	return (struct ts_text){ rest.data, size };
}

/* From @p start to where the scan is. A name may have escapes. */
static struct ts_error *read_named_string(struct ts_address_lists *lists, const struct scan *scan,
					  const char *start)
{
	ts_cleanup_json json_t *string =
		json_loadb(start, scan->text.data + scan->position - start, JSON_DECODE_ANY, NULL);
	struct ts_symbol_offset given;
	if (ts_parse_symbol_offset(ts_text_of(json_string_value(string)), &given))
		return append_named(lists, given);
	return fault_at(scan->text, start, TS_ERROR_BAD_JSON,
			"write each as a hex string, such as \"0x1139\", or as \"main+0x19\"");
}

/* Steps from behind a `[` to its `]`. */
static struct ts_error *read_array(struct ts_address_lists *lists, struct scan *scan)
{
	if (!take(scan, ']')) {
		do {
			bool is_string = take(scan, '"');
			const char *start = scan->text.data + scan->position - is_string;
			uint64_t address;
			struct ts_error *err =
				is_string && ts_parse_hex(take_string(scan), &address)
					? append(lists, address)
					: read_named_string(lists, scan, start);
			if (err)
				return err;
		} while (take(scan, ','));
		if (!take(scan, ']'))
			return fault_at(scan->text, scan->text.data + scan->position,
					TS_ERROR_BAD_JSON, "a comma or ] must follow each");
	}
	scan->position--;
	return end_list(lists);
}

struct ts_error *ts_address_lists_read_json(struct ts_address_lists *lists,
					    struct ts_request *request, json_t **rest_ret)
{
	ts_cleanup(ts_text_vector_deinit) struct ts_text_vector arrays = { 0 };
	struct ts_text text = ts_buffer_view(&request->text);
	struct scan scan = { text, 0 };
	while (scan.position < text.size) {
		if (text.data[scan.position++] != '"' ||
		    !ts_text_equal(take_string(&scan), TS_TEXT("addresses")) || !take(&scan, ':') ||
		    !take(&scan, '['))
			continue;
		size_t start = scan.position;
		struct ts_error *err = read_array(lists, &scan);
		if (err)
			return err;
		if (!ts_text_vector_append(
			    &arrays, (struct ts_text){ text.data + start, scan.position - start }))
			return &ts_enomem;
	}
	return ts_parse_json_body(request, &arrays, rest_ret);
}
