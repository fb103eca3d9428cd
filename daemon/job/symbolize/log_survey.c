/* Tells a client what a piece of its input needs, so that it can filter a pipe without knowing any
 * format. Nothing is stored. */
#include "daemon/job/jobs.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/trace_modules.h"
#include "daemon/job/traces.h"
#include "daemon/trace/log/log.h"

static void write_set(struct ts_json *json, const char *key, const struct ts_string_set *set)
{
	ts_json_begin_array(json, key);
	for (size_t i = 0; i < ts_string_set_size(set); i++)
		ts_json_text(json, NULL, ts_string_set_get(set, i));
	ts_json_end_array(json);
}

struct ts_error *ts_survey_piece(struct ts_request *request, struct ts_reply *reply)
{
	bool detects = ts_options_bool(&request->options, "detect", false);
	ts_cleanup(ts_patterns_destroyp) struct ts_patterns *excluded = NULL;
	ts_read_patterns(&request->options, "exclude_module", &excluded);
	ts_cleanup(ts_trace_closep) struct ts_trace *piece = NULL;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_require_file(request, "trace")) ||
	    (err = ts_open_trace_part(request->parts.data, ts_format_name(&ts_log_piece_format),
				      &piece)))
		return err;
	const struct ts_log_facts *facts = ts_log_facts(piece);
	const struct ts_trace_format *format = &ts_log_format;
	if (detects && !facts->has_frames &&
	    (err = ts_trace_detect(piece->fd, facts->text_offset, &format)))
		return err;

	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "kind", format->kind);
	/* Any column of numbers looks like a dump, and only a binary makes it worth reading so. */
	ts_json_bool(&json, "needs_binary", format == &ts_chromium_format);
	ts_json_bool(&json, "has_frames", facts->has_frames);
	ts_json_bool(&json, "changes_context", facts->changes_context);
	if ((err = ts_write_trace_modules(&json, piece, excluded)))
		return err;
	write_set(&json, "declared", &facts->declared);
	ts_json_begin_array(&json, "cues");
	for (size_t i = 0; i < ts_log_cue_count; i++)
		ts_json_text(&json, NULL, ts_log_cues[i]);
	ts_json_end_array(&json);
	return ts_reply_end_json(reply, &json);
}
