#include "daemon/trace/fdata.h"

#include "common/scan.h"
#include "daemon/trace/lines.h"

enum {
	PLACE_FIELDS = 3,
	SAMPLE_FIELDS = PLACE_FIELDS + 1,
	BRANCH_FIELDS = 2 * SAMPLE_FIELDS,
};

static bool take_comment_mark(struct ts_text *line)
{
	return ts_scan(line, TS_TEXT("# ")) || ts_scan(line, TS_TEXT("// "));
}

/* Fields end at a blank that follows no backslash. */
static struct ts_text next_field(struct ts_text *rest)
{
	ts_scan_all(rest, isspace);
	struct ts_text field = { rest->data, 0 };
	for (; field.size < rest->size; field.size++)
		if (ts_is_blank(field.data[field.size]) && field.data[field.size - 1] != '\\')
			break;
	*rest = ts_text_skip(*rest, field.size);
	return field;
}

static bool is_one_of(struct ts_text field, const char *letters)
{
	return field.size == 1 && *field.data && strchr(letters, *field.data);
}

static bool is_comment(struct ts_text rest)
{
	struct ts_text first = next_field(&rest);
	return is_one_of(first, "#;") || ts_text_equal(first, TS_TEXT("//"));
}

static bool has_number(struct ts_text rest)
{
	for (struct ts_text field; (field = next_field(&rest)).size;)
		if (ts_scan_all(&field, isdigit).size)
			return true;
	return false;
}

bool ts_fdata_next_symbol(struct ts_text *rest, struct ts_text *before_ret, struct ts_text *ret)
{
	const char *open = NULL;
	for (size_t i = 0; i < rest->size; i++) {
		const char *mark = rest->data + i;
		if (*mark != '#')
			continue;
		if (open && mark > open + 1) {
			*before_ret = (struct ts_text){ rest->data, open - rest->data };
			*ret = (struct ts_text){ open + 1, mark - open - 1 };
			*rest = ts_text_skip(*rest, i + 1);
			return true;
		}
		open = mark;
	}
	return false;
}

static struct ts_error *find_symbol(struct ts_fdata_place *place)
{
	struct ts_text rest = place->offset, before;
	if (!memchr(rest.data, '#', rest.size) ||
	    (ts_fdata_next_symbol(&rest, &before, &place->symbol) && !before.size && !rest.size))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "the offset '%.*s' is neither a number nor one #name#; put a label "
			       "at the place and name that",
			       TS_TEXT_EXCERPT(place->offset));
}

/* Whether the record is @p place_count places and as many counts. A number after them would mean
 * that the fields are not what they seem. */
static bool has_shape(struct ts_fdata_record *record, size_t place_count)
{
	struct ts_text rest = record->text;
	for (size_t i = 0; i < place_count; i++) {
		struct ts_fdata_place *place = &record->places[i];
		place->kind = next_field(&rest);
		place->anchor = next_field(&rest);
		place->offset = next_field(&rest);
		if (!is_one_of(place->kind, i ? "012" : "01"))
			return false;
	}
	struct ts_text unread = { 0 };
	for (size_t i = 0; i < place_count; i++) {
		struct ts_text field = next_field(&rest);
		record->counts[i] = ts_scan_all(&field, isdigit);
		if (!record->counts[i].size || unread.size)
			return false;
		unread = field;
	}
	record->place_count = place_count;
	record->dropped = ts_text_trim((struct ts_text){ unread.data, unread.size + rest.size });
	/* A branch that lacks a field begins like a sample, so after one of those no number is
	 * safe. */
	if (!is_comment(record->dropped))
		return !has_number(place_count == 1 ? rest : next_field(&rest));
	record->dropped.size = 0;
	return true;
}

static bool has_known_shape(struct ts_fdata_record *record)
{
	struct ts_text rest = record->text;
	record->type = TS_FDATA_PREAGGREGATED;
	if (is_one_of(next_field(&rest), "BFfTRSrE"))
		return rest.size;
	record->type = TS_FDATA_BRANCH;
	if (has_shape(record, 2))
		return true;
	record->type = TS_FDATA_SAMPLE;
	return has_shape(record, 1);
}

static struct ts_error *parse(struct ts_fdata_record *record)
{
	if (!has_known_shape(record))
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "unexpected input: '%.*s'; write a branch of %d fields, a "
				       "sample of %d or a pre-aggregated record, with '\\ ' for a "
				       "space in a name",
				       TS_TEXT_EXCERPT(record->text), BRANCH_FIELDS, SAMPLE_FIELDS);
	struct ts_error *err = NULL;
	for (size_t i = 0; i < record->place_count && !err; i++)
		err = find_symbol(&record->places[i]);
	return err;
}

struct ts_error *ts_fdata_read(const struct ts_trace *trace, struct ts_text prefix,
			       ts_fdata_consumer *consume, void *context)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	struct ts_error *err = NULL;
	for (struct ts_text line; !err && ts_lines_next(&lines, &line);) {
		if (!take_comment_mark(&line) || !ts_scan(&line, prefix) ||
		    !ts_scan(&line, TS_TEXT(": ")))
			continue;
		ts_scan_all(&line, isspace);
		struct ts_fdata_record record = { .line = lines.number, .text = line };
		if (!(err = parse(&record)))
			err = consume(context, &record);
	}
	return ts_lines_finish(&lines, err);
}

static bool is_customary_prefix(struct ts_text field)
{
	for (size_t i = 0; i < field.size; i++)
		if (field.data[i] >= 'a' && field.data[i] <= 'z')
			return false;
	return field.size > 1 && field.data[field.size - 1] == ':';
}

/* Strict, so that a comment in a call tree does not pass for one. */
static bool is_directive(struct ts_text line)
{
	if (!take_comment_mark(&line) || !is_customary_prefix(next_field(&line)))
		return false;
	struct ts_fdata_record record = { .text = line };
	struct ts_text before, symbol;
	if (!has_known_shape(&record))
		return false;
	return record.place_count ? !record.dropped.size
				  : ts_fdata_next_symbol(&line, &before, &symbol);
}

static bool detect(struct ts_text head)
{
	while (head.size)
		if (is_directive(ts_text_next_line(&head)))
			return true;
	return false;
}

/* Which lines are records depends on a job's prefix, so here the file only has to be text. */
static struct ts_error *open_directives(struct ts_trace *trace)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = { .file.fd = trace->fd };
	for (struct ts_text line; ts_lines_next(&lines, &line);)
		continue;
	uint32_t module;
	struct ts_error *err = ts_lines_finish(&lines, NULL);
	return err ? err : ts_trace_add_module(trace, TS_TEXT("program"), &module);
}

const struct ts_reader ts_directives_file = {
	.kind = "fdata",
	.title = "BOLT directives",
	.yields = TS_FORM_DIRECTIVES,
	.detect = detect,
	.open = open_directives,
};
