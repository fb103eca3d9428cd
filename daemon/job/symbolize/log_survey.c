/* Tells a client what a piece of its input needs, so that it can filter a pipe without knowing any
 * format. Nothing is stored. */
#include "daemon/job/frame_patterns.h"
#include "daemon/job/jobs.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/trace_modules.h"
#include "daemon/trace/log/log.h"

struct ts_error *ts_survey_piece(struct ts_request *request, struct ts_reply *reply)
{
	bool detects = ts_options_bool(&request->options, "detect", false);
	const char *kind = ts_options_string(&request->options, "kind", NULL);
	ts_cleanup(ts_patterns_destroyp) struct ts_patterns *excluded = NULL;
	ts_read_patterns(&request->options, "exclude_module", &excluded);
	ts_cleanup(ts_string_vector_deinit) struct ts_string_vector patterns = { 0 };
	ts_read_frame_patterns(&request->options, &patterns);
	ts_cleanup(ts_trace_closep) struct ts_trace *piece = NULL;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_require_file(request, "trace")) ||
	    (err = ts_open_part_with_patterns(request->parts.data, "piece", &patterns, &piece)))
		return err;
	const struct ts_log_facts *facts = ts_log_facts(piece);
	const struct ts_reader *reader = piece->reader;
	if (kind)
		err = ts_find_reader(kind, &reader);
	else if (detects && !facts->sure_frames && !patterns.size)
		err = ts_trace_detect(piece->fd, facts->text_offset, &reader);
	if (err)
		return err;
	if (!kind && reader->has_only_names)
		reader = piece->reader;

	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "kind", reader->kind);
	ts_json_bool(&json, "is_log", reader->yields & TS_FORM_LOG);
	ts_json_bool(&json, "is_profile", reader->yields & TS_FORM_SAMPLES);
	ts_json_bool(&json, "needs_binary", reader->needs_binary);
	ts_json_bool(&json, "has_frames", !piece->is_plain_text);
	ts_json_bool(&json, "changes_context", facts->changes_context);
	if ((err = ts_write_trace_modules(&json, piece, excluded, NULL)))
		return err;
	ts_json_string_set(&json, "declared", &facts->declared);
	ts_json_begin_array(&json, "cues");
	for (size_t i = 0; i < ts_log_cue_count && !patterns.size; i++)
		ts_json_text(&json, NULL, ts_log_cues[i]);
	ts_json_end_array(&json);
	return ts_reply_end_json(reply, &json);
}
