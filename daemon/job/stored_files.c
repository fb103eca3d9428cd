#include "daemon/job/stored_files.h"

#include <limits.h>

const char *ts_upload_name(struct ts_request *request)
{
	const char *name = ts_options_string(&request->options, "name", NULL);
	if (name && strlen(name) > NAME_MAX)
		ts_options_refuse(&request->options, "name is longer than %d bytes; shorten it",
				  NAME_MAX);
	return name;
}

const char *ts_part_label(const struct ts_part *part, const char *name)
{
	const char *base_name = basename(part->file_name);
	if (name)
		return name;
	return *base_name && strlen(base_name) <= NAME_MAX ? base_name : NULL;
}

struct ts_error *ts_require_file(const struct ts_request *request, const char *what)
{
	if (request->parts.size)
		return NULL;
	return ts_error_format(
		TS_ERROR_BAD_REQUEST,
		"the request has no %s; send it as the body, as `curl -X POST -T FILE` "
		"does, with any type but application/json",
		what);
}

void ts_read_labels(struct ts_options *options, struct ts_labels *labels)
{
	const char *label;
	for (size_t at = 0; (label = ts_options_next(options, "label", &at));)
		ts_options_fail(options, ts_labels_add(labels, label));
}

struct ts_origin ts_read_origin(struct ts_request *request, bool keep, struct ts_labels *labels)
{
	struct ts_options *options = &request->options;
	const struct ts_caller *caller = &request->caller;
	ts_read_labels(options, labels);
	bool is_exempt = ts_options_bool(options, "exempt", false);
	if (*labels->text && !keep)
		ts_options_refuse(options,
				  "only a file that is kept has labels; leave out label or "
				  "keep=false");
	if (is_exempt && !*labels->text)
		ts_options_refuse(options, "only a build with labels can be exempt; add "
					   "label=KEY=VALUE (--label)");
	if ((*labels->text && caller->is_guest) || (is_exempt && caller->is_anonymous))
		ts_options_fail(
			options,
			ts_error_format(TS_ERROR_FORBIDDEN,
					"an anonymous caller cannot %s an upload here; use a "
					"token",
					is_exempt ? "exempt" : "label"));
	return (struct ts_origin){ caller->name, labels->text, .is_exempt = is_exempt };
}

void ts_write_binary_file(struct ts_json *json, const struct ts_file *file, bool keep)
{
	ts_json_string(json, "build_id", file->info->build_id);
	ts_json_string(json, "digest", file->digest.text);
	ts_json_string(json, "name", file->name);
	ts_json_number(json, "size", file->size);
	ts_json_string(json, "kind", file->info->kind_name);
	ts_json_bool(json, "keep", keep);
	if (file->conflicting)
		ts_json_bool(json, "conflict", true);
}

void ts_write_builds(struct ts_json *json, const struct ts_file *file)
{
	ts_json_begin_array(json, "builds");
	ts_buffer_string(json->out, file->builds);
	ts_json_end_array(json);
	ts_json_number(json, "build_count", file->build_count);
}
