/* Lists binaries, traces and builds. */
#include <ctype.h>
#include <time.h>

#include "common/clock.h"
#include "daemon/job/jobs.h"
#include "daemon/job/publishing.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/traces.h"
#include "daemon/store/listing.h"
#include "daemon/trace/trace.h"

enum {
	DEFAULT_PAGE_SIZE = 100,
	MAX_PAGE_SIZE = 1000,
	MAX_SEARCH_SIZE = 511,
};

#define LATEST_SECOND (INT64_MAX / TS_MICROSECONDS_A_SECOND - 1)

/* Sets @p span_ret to the seconds that the text covers: a date is a whole day. */
static bool parse_date(const char *text, int64_t *ret, int64_t *span_ret)
{
	static const struct {
		const char *format;
		int span;
	} forms[] = { { "%Y-%m-%dT%H:%M:%S", 1 },
		      { "%Y-%m-%d %H:%M:%S", 1 },
		      { "%Y-%m-%dT%H:%M", 60 },
		      { "%Y-%m-%d %H:%M", 60 },
		      { "%Y-%m-%d", 86400 } };
	for (size_t i = 0; i < TS_ARRAY_SIZE(forms); i++) {
		struct tm time = { 0 };
		const char *end = strptime(text, forms[i].format, &time);
		if (end && *end)
			end = strptime(end, "%z", &time);
		if (!end || *end)
			continue;
		int day = time.tm_mday;
		long offset = time.tm_gmtoff;
		*ret = timegm(&time) - offset;
		*span_ret = forms[i].span;
		return time.tm_mday == day;
	}
	return false;
}

/* In microseconds: the start of that time, or with @p is_end its end. */
static int64_t read_time(struct ts_options *options, const char *name, bool is_end)
{
	const char *text = ts_options_string(options, name, NULL);
	uint64_t number;
	int64_t seconds = 0, span = 1, age;
	if (!text)
		return is_end ? INT64_MAX : 0;
	if (ts_parse_decimal(ts_text_of(text), &number) && number < LATEST_SECOND)
		seconds = (int64_t)number;
	else if (ts_parse_duration(ts_text_of(text), &age))
		return ts_calendar_time() - (age / 1000);
	else if (!parse_date(text, &seconds, &span))
		ts_options_reject(options, name, text,
				  "a date as 2026-01-31 or 2026-01-31T12:00:00Z, an age as 7d, or "
				  "seconds since 1970");
	return (seconds + (is_end ? span : 0)) * TS_MICROSECONDS_A_SECOND;
}

static struct ts_listing read_listing(struct ts_request *request, struct ts_labels *labels,
				      enum ts_sort sort)
{
	static const char *const orders[] = { "asc", "desc", NULL };
	struct ts_options *options = &request->options;
	ts_read_labels(options, labels);
	struct ts_listing listing = { .space = ts_personal_space(&request->caller),
				      .labels = labels->text,
				      .sort = sort };
	listing.owner = ts_options_string(options, "owner", NULL);
	listing.since = read_time(options, "since", false);
	listing.until = read_time(options, "until", true);
	listing.descends = ts_options_choice(options, "order", orders,
					     sort == TS_SORT_BY_TIME || sort == TS_SORT_BY_SIZE);
	listing.limit = ts_options_integer(options, "limit", DEFAULT_PAGE_SIZE, 1, MAX_PAGE_SIZE);
	listing.after = ts_options_string(options, "after", NULL);
	return listing;
}

static void read_id_prefix(struct ts_options *options, struct ts_id *ret)
{
	const char *text = ts_options_string(options, "id", ""), *hex = text;
	if (strncasecmp(hex, TS_DIGEST_PREFIX, strlen(TS_DIGEST_PREFIX)) == 0)
		hex += strlen(TS_DIGEST_PREFIX);
	size_t size = 0;
	for (; isxdigit((unsigned char)hex[size]) && size < sizeof(ret->text) - 1; size++)
		ret->text[size] = (char)tolower((unsigned char)hex[size]);
	ret->text[size] = '\0';
	if (hex[size])
		ts_options_reject(options, "id", text,
				  "the first hex digits of a digest or build-id");
}

static struct ts_error *end_page(struct ts_reply *reply, struct ts_json *json,
				 struct ts_buffer *next)
{
	ts_json_end_array(json);
	ts_json_string(json, "next", next->size ? ts_buffer_c_string(next) : NULL);
	return next->failed ? &ts_enomem : ts_reply_end_json(reply, json);
}

typedef void file_writer(struct ts_json *json, const struct ts_caller *caller,
			 const struct ts_file *file);

static struct ts_error *list_files(struct ts_request *request, struct ts_reply *reply,
				   const char *type, const char *key, file_writer *write_file)
{
	static const char *const sorts[] = { "id", "time", "name", "size", NULL };
	static const char *const kinds[] = { "true", "false", "any", NULL };
	struct ts_options *options = &request->options;
	struct ts_labels labels = { "" };
	struct ts_id id;
	struct ts_listing listing =
		read_listing(request, &labels, ts_options_choice(options, "sort", sorts, 0));
	listing.type = type;
	listing.listed = ts_options_choice(options, "keep", kinds, 0);
	listing.name = ts_options_string(options, "name", "");
	if (strlen(listing.name) > MAX_SEARCH_SIZE || !ts_is_one_line(ts_text_of(listing.name)))
		ts_options_reject(options, "name", listing.name,
				  "up to 511 bytes of UTF-8 on one line");
	read_id_prefix(options, &id);
	listing.id = id.text;
	ts_cleanup(ts_files_deinit) struct ts_file_vector files = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer next = { 0 };
	struct ts_error *err;
	if ((err = ts_options_finish(options)) ||
	    (err = ts_list_stored_files(request->service->store, &listing, &files, &next)))
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_begin_array(&json, key);
	ts_vector_for_each (file, &files) {
		ts_json_begin_object(&json, NULL);
		write_file(&json, &request->caller, *file);
		ts_json_string(&json, "space", (*file)->space);
		ts_json_string(&json, "owner", *(*file)->owner ? (*file)->owner : NULL);
		ts_json_number(&json, "uploaded_at",
			       (*file)->uploaded_at / TS_MICROSECONDS_A_SECOND);
		ts_write_builds(&json, *file);
		ts_json_end_object(&json);
	}
	return end_page(reply, &json, &next);
}

static void write_binary(struct ts_json *json, const struct ts_caller *caller,
			 const struct ts_file *file)
{
	ts_write_binary_file(json, file, file->keep);
	ts_json_begin_array(json, "can");
	if (ts_may_delete(caller, file->space))
		ts_json_string(json, NULL, "delete");
	ts_json_end_array(json);
}

struct ts_error *ts_list_binaries(struct ts_request *request, struct ts_reply *reply)
{
	return list_files(request, reply, TS_FILE_BINARY, "binaries", write_binary);
}

static void write_trace(struct ts_json *json, const struct ts_caller *caller,
			const struct ts_file *file)
{
	ts_json_string(json, "trace_id", file->digest.text);
	ts_json_string(json, "name", file->name);
	ts_json_string(json, "kind", file->info->kind_name);
	ts_json_string(json, "kind_title", ts_kind_title(file->info->kind_name));
	ts_json_number(json, "size", file->size);
	ts_json_bool(json, "keep", file->keep);
	ts_json_number(json, "stored_at", file->since / TS_MICROSECONDS_A_SECOND);
	ts_write_trace_notes(json, caller, file);
}

struct ts_error *ts_list_traces(struct ts_request *request, struct ts_reply *reply)
{
	return list_files(request, reply, TS_FILE_TRACE, "traces", write_trace);
}

static void write_build(struct ts_json *json, const struct ts_caller *caller,
			const struct ts_build *build)
{
	ts_json_begin_object(json, NULL);
	ts_labels_write_json(build->labels, json);
	ts_json_string(json, "space", build->space);
	ts_json_string(json, "owner", build->owner);
	ts_json_number(json, "uploaded_at", build->uploaded_at / TS_MICROSECONDS_A_SECOND);
	ts_json_bool(json, "exempt", build->is_exempt);
	ts_json_number(json, "files", build->file_count);
	ts_json_number(json, "bytes", build->bytes);
	ts_json_begin_array(json, "can");
	bool may_delete = ts_may_delete(caller, build->space);
	if (may_delete)
		ts_json_string(json, NULL, "delete");
	if (build->is_exempt ? may_delete : may_delete || ts_has_published(caller, build->owner))
		ts_json_string(json, NULL, build->is_exempt ? "unexempt" : "exempt");
	ts_json_end_array(json);
	ts_json_end_object(json);
}

struct ts_error *ts_list_builds(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_labels labels = { "" };
	struct ts_listing listing = read_listing(request, &labels, TS_SORT_BY_TIME);
	ts_cleanup(ts_builds_deinit) struct ts_build_vector builds = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer next = { 0 };
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_list_stored_builds(request->service->store, &listing, &builds, &next)))
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_begin_array(&json, "builds");
	ts_vector_for_each (build, &builds)
		write_build(&json, &request->caller, build);
	return end_page(reply, &json, &next);
}
