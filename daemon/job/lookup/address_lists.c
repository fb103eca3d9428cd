#include "daemon/job/lookup/address_lists.h"

#include "daemon/job/json_weight.h"
#include "daemon/job/request.h"

struct scan {
	struct ts_text text;
	size_t position;
};

void ts_address_lists_deinit(struct ts_address_lists *lists)
{
	ts_u64_vector_deinit(&lists->addresses);
	ts_u64_vector_deinit(&lists->ends);
}

static struct ts_error *fault_at(struct ts_text text, const char *place, enum ts_error_code code,
				 const char *remedy)
{
	struct ts_text rest = ts_text_skip(text, place - text.data);
	struct ts_text word = ts_text_next_word(&rest);
	struct ts_error *err =
		ts_error_at_line(code, ts_line_number(text, place - text.data),
				 "'%.*s' is not an address; %s", TS_TEXT_EXCERPT(word), remedy);
	if (err != &ts_enomem)
		err->offset = place - text.data;
	return err;
}

static struct ts_error *append(struct ts_address_lists *lists, uint64_t address)
{
	if (lists->addresses.size == TS_MAX_LOOKUP_ADDRESSES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the request has more than %d addresses; split it",
				       TS_MAX_LOOKUP_ADDRESSES);
	return ts_u64_vector_append(&lists->addresses, address) ? NULL : &ts_enomem;
}

static struct ts_error *end_list(struct ts_address_lists *lists)
{
	return ts_u64_vector_append(&lists->ends, lists->addresses.size) ? NULL : &ts_enomem;
}

struct ts_error *ts_address_lists_read_text(struct ts_address_lists *lists, struct ts_text text)
{
	struct ts_text rest = text;
	for (struct ts_text word; (word = ts_text_next_word(&rest)).size;) {
		uint64_t address;
		if (!ts_parse_hex(word, &address))
			return fault_at(text, word.data, TS_ERROR_BAD_REQUEST,
					"send one hex address a line, or JSON as application/json");
		struct ts_error *err = append(lists, address);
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

/* Steps from behind a `[` to its `]`. */
static struct ts_error *read_array(struct ts_address_lists *lists, struct scan *scan)
{
	if (!take(scan, ']')) {
		do {
			bool is_string = take(scan, '"');
			const char *start = scan->text.data + scan->position - is_string;
			uint64_t address;
			if (!is_string || !ts_parse_hex(take_string(scan), &address))
				return fault_at(scan->text, start, TS_ERROR_BAD_JSON,
						"write each as a hex string, such as \"0x1139\"");
			struct ts_error *err = append(lists, address);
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

/* jansson saw the document without the arrays, so its positions fall short. @p cuts holds, for
 * each array, where it was cut and how many bytes were. */
static struct ts_error *place_in_original(struct ts_error *err, struct ts_text text,
					  const struct ts_u64_vector *cuts)
{
	if (!err || !err->line || !cuts->size)
		return err;
	ts_cleanup_error struct ts_error *misplaced = err;
	uint64_t offset = err->offset;
	for (size_t i = 0; i < cuts->size && cuts->data[i] < (uint64_t)err->offset; i += 2)
		offset += cuts->data[i + 1];
	const char *sentence = strstr(misplaced->message, ": ");
	err = ts_error_at_line(err->code, ts_line_number(text, offset), "%s",
			       sentence ? sentence + 2 : "");
	if (err != &ts_enomem)
		err->offset = (int64_t)offset;
	return err;
}

struct ts_error *ts_address_lists_read_json(struct ts_address_lists *lists, struct ts_text text,
					    json_t **rest_ret)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer rest = { 0 };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector cuts = { 0 };
	struct scan scan = { text, 0 };
	size_t copied = 0;
	struct ts_error *err;
	while (scan.position < text.size) {
		if (text.data[scan.position++] != '"' ||
		    !ts_text_equal(take_string(&scan), TS_TEXT("addresses")) || !take(&scan, ':') ||
		    !take(&scan, '['))
			continue;
		size_t start = scan.position;
		if ((err = read_array(lists, &scan)))
			return err;
		ts_buffer_append(&rest, text.data + copied, start - copied);
		copied = scan.position;
		if (!ts_u64_vector_append(&cuts, rest.size) ||
		    !ts_u64_vector_append(&cuts, copied - start))
			return &ts_enomem;
	}
	ts_buffer_text(&rest, ts_text_skip(text, copied));
	if (rest.failed)
		return &ts_enomem;
	if (lists->request && (err = ts_request_hold_tree(lists->request, ts_buffer_view(&rest))))
		return err;
	return place_in_original(ts_parse_json_object(ts_buffer_view(&rest), rest_ret), text,
				 &cuts);
}
