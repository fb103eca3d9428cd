/** @file
 * Has the daemon rewrite a log piece by piece. The daemon keeps nothing in between: each reply ends
 * with a context, which the next request begins with. */
#ifndef TS_LOG_REWRITER_H
#define TS_LOG_REWRITER_H

#include "client/client.h"
#include "common/cues.h"
#include "common/hash.h"

/** Set `client` and `name`, which are borrowed, and zero the rest. */
struct ts_log_rewriter {
	struct ts_client *client;
	const char *name;
	bool has_frames;
	/** A line without these need not be sent. If there are none, any line may matter. */
	struct ts_cue_set cues;

	json_t *cue_list; /* NULL until the daemon has answered. */
	struct ts_text cue_texts[TS_MAX_CUES];
	struct ts_buffer context;
	struct ts_string_set known_paths; /* The modules whose names have stood in the log. */
	struct ts_response response;
};

void ts_log_rewriter_deinit(struct ts_log_rewriter *rewriter);

/** Ask whether input that begins with @p head is a log, and not a trace that must be read whole. */
ts_must_check struct ts_error *ts_log_rewriter_detect(struct ts_log_rewriter *rewriter,
						      struct ts_text head, bool *ret);

/** Replace the whole lines of @p text by their rewritten form, which lasts until the next call.
 * @p is_whole_log says that there is no other piece. After an error, @p text is as it was. */
ts_must_check struct ts_error *ts_log_rewrite(struct ts_log_rewriter *rewriter, bool is_whole_log,
					      struct ts_text *text);

/** Call this for a piece that the daemon has not seen, and that may have ended what it knew. */
static inline void ts_log_rewriter_forget(struct ts_log_rewriter *rewriter)
{
	rewriter->context.size = 0;
}

#endif
