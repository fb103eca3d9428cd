#include "client/jobs/log_filter.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "client/console.h"
#include "client/files/dumps.h"
#include "client/http/timeouts.h"
#include "client/jobs/job.h"
#include "client/jobs/log_rewriter.h"
#include "client/service/health.h"
#include "common/clock.h"
#include "common/decoder.h"
#include "common/escapes.h"

/* A writer that pauses this long has finished its report, or at first, its title. */
#define PAUSE (30 * TS_MILLISECOND)
#define FIRST_PAUSE (150 * TS_MILLISECOND)
#define LONGEST_DELAY (250 * TS_MILLISECOND)
#define RETRY_INTERVAL TS_SECOND

enum {
	PIECE_BYTES = 1 << 20
};

struct log_filter {
	struct ts_client *client;
	struct ts_log_rewriter rewriter;
	int fd;
	struct ts_decoder decoder;
	struct ts_buffer pending;
	/* Of `pending`: the start of a line, such as a prompt, that is out already. */
	size_t shown;
	bool at_end, has_begun;
	bool is_failing;
	struct ts_health health;
	bool is_slow; /* It has used up the timeout, which is not granted again until it answers. */
	int64_t timeout;
};

static void filter_deinit(struct log_filter *filter)
{
	ts_log_rewriter_deinit(&filter->rewriter);
	ts_decoder_deinit(&filter->decoder);
	ts_buffer_deinit(&filter->pending);
}

/* Wait for input, and take more until the writer pauses, or it is time to pass it on. */
static struct ts_error *gather(struct log_filter *filter, int64_t pause)
{
	struct ts_buffer *pending = &filter->pending;
	if (!ts_buffer_reserve(pending, PIECE_BYTES))
		return &ts_enomem;
	size_t limit = pending->size + PIECE_BYTES;
	for (int64_t deadline = 0; pending->size < limit && (!deadline || ts_now() < deadline);) {
		struct pollfd input = { .fd = filter->fd, .events = POLLIN };
		if (!poll(&input, 1, deadline ? (int)(pause / TS_MILLISECOND) : -1))
			break;
		ssize_t count =
			read(filter->fd, pending->data + pending->size, limit - pending->size);
		if (count < 0 && errno != EINTR && errno != EAGAIN)
			return ts_error_errno(errno, "cannot read %s", filter->rewriter.name);
		if ((filter->at_end = !count))
			break;
		pending->size += count > 0 ? count : 0;
		if (!deadline)
			deadline = ts_now() + LONGEST_DELAY;
	}
	return NULL;
}

/* Takes @p err over. The text goes on without names, and the daemon is tried again later. */
static void note_failure(struct log_filter *filter, struct ts_error *err)
{
	if (!filter->is_failing)
		ts_say("%s; meanwhile the text is passed on as it is", err->message);
	filter->is_failing = true;
	filter->client->exit_status = EXIT_FAILURE;
	int64_t soonest = ts_now() + RETRY_INTERVAL;
	if (ts_error_code_status(err->code) >= 500 && filter->health.rest_until < soonest)
		filter->health.rest_until = soonest;
	ts_error_destroy(err);
}

static struct ts_error *emit(struct log_filter *filter, struct ts_text text)
{
	size_t skipped = filter->shown < text.size ? filter->shown : text.size;
	filter->shown -= skipped;
	return ts_output_write(&filter->client->output, ts_text_skip(text, skipped));
}

/* The lines from the first with a cue to the last. Without cues, any line may matter. */
static struct ts_text find_lines_of_interest(const struct ts_log_rewriter *rewriter,
					     struct ts_text text)
{
	if (!rewriter->cues.count)
		return text;
	size_t cue = ts_find_cue(&rewriter->cues, text, 0, NULL);
	size_t start = cue < text.size ? ts_line_start(text, cue) : cue, end = start;
	for (; cue < text.size; cue = ts_find_cue(&rewriter->cues, text, end, NULL)) {
		const char *line_end = memchr(text.data + cue, '\n', text.size - cue);
		end = line_end ? (size_t)(line_end + 1 - text.data) : text.size;
	}
	return (struct ts_text){ text.data + start, end - start };
}

static void lower_timeouts(const struct log_filter *filter)
{
	ts_timeouts_lower(filter->timeout, filter->is_slow ? 0 : filter->timeout);
}

static bool may_try_again(struct log_filter *filter, const struct ts_error *err, int attempt)
{
	filter->is_slow = err && err->code == TS_ERROR_INTERNAL;
	return ts_health_may_retry(&filter->health, err, attempt);
}

static struct ts_error *rewrite_with_retries(struct log_filter *filter, struct ts_text *lines)
{
	struct ts_error *err = ts_health_admit(&filter->health);
	for (int attempt = 1; !filter->health.is_down; attempt++) {
		ts_error_destroy(err);
		lower_timeouts(filter);
		err = ts_log_rewrite(&filter->rewriter, filter->at_end && !filter->has_begun,
				     lines);
		if (!may_try_again(filter, err, attempt))
			break;
	}
	return err;
}

static struct ts_text rewrite(struct log_filter *filter, struct ts_text lines)
{
	struct ts_text result = lines;
	if (ts_now() >= filter->health.rest_until) {
		struct ts_error *err = rewrite_with_retries(filter, &result);
		if (err)
			note_failure(filter, err);
		else
			filter->is_failing = false;
	}
	if (filter->is_failing)
		ts_log_rewriter_forget(&filter->rewriter);
	/* What is out already cannot be taken back, so a change to it is given up. */
	struct ts_text shown = { lines.data, filter->shown };
	return ts_text_starts_with(result, shown) ? result : lines;
}

static struct ts_error *pass_lines(struct log_filter *filter, struct ts_text text)
{
	struct ts_text lines = find_lines_of_interest(&filter->rewriter, text);
	size_t start = lines.data - text.data;
	struct ts_error *err = emit(filter, (struct ts_text){ text.data, start });
	if (!err && lines.size)
		err = emit(filter, rewrite(filter, lines));
	return err ? err : emit(filter, ts_text_skip(text, start + lines.size));
}

/* Whether an unfinished line holds a cue, or ends with the start of one. */
static bool may_become_a_frame(const struct ts_log_rewriter *rewriter, struct ts_text line)
{
	if (rewriter->cue_list &&
	    (!rewriter->cues.count || ts_find_cue(&rewriter->cues, line, 0, NULL) < line.size))
		return true;
	for (size_t i = 0; i < rewriter->cues.count; i++) {
		struct ts_text cue = rewriter->cues.cues[i];
		/* Many a prompt ends like the start of some cue, but few with a repeated mark. */
		if (cue.size > 1 && ispunct((unsigned char)*cue.data) &&
		    cue.data[0] == cue.data[1] && line.data[line.size - 1] == cue.data[0])
			return true;
	}
	return false;
}

/* Pass on the whole lines, and as much of an unfinished one as no frame can change. */
static struct ts_error *pass_pending(struct log_filter *filter)
{
	struct ts_buffer *pending = &filter->pending;
	struct ts_text text = ts_buffer_view(pending);
	size_t size = filter->at_end ? text.size : ts_whole_lines_size(text);
	struct ts_error *err =
		size ? pass_lines(filter, (struct ts_text){ text.data, size }) : NULL;
	if (!err && text.size - size > 2 * (size_t)PIECE_BYTES) {
		struct ts_text line = ts_text_skip(text, size);
		size_t excess = line.size - PIECE_BYTES, cut = ts_find_cut(line, excess);
		line.size = cut ? cut : excess;
		err = cut ? pass_lines(filter, line) : emit(filter, line);
		size += line.size;
	}
	pending->size -= size;
	memmove(pending->data, pending->data + size, pending->size);
	filter->has_begun = true;
	text = ts_buffer_view(pending);
	if (err || text.size == filter->shown || may_become_a_frame(&filter->rewriter, text))
		return err;
	err = emit(filter, text);
	filter->shown = text.size;
	return err;
}

static struct ts_error *decode(const struct log_filter *filter, struct ts_decoder *decoder,
			       struct ts_buffer *text, size_t start)
{
	return ts_error_prefix(ts_decode(decoder, text, start, filter->at_end), "%s",
			       filter->rewriter.name);
}

/* Pass on what was read after the first @p start bytes of `pending`. */
static struct ts_error *pass_input(struct log_filter *filter, size_t start)
{
	struct ts_decoder *decoder = &filter->decoder;
	ts_cleanup_error struct ts_error *fault = decode(filter, decoder, &filter->pending, start);
	struct ts_error *err = ts_output_write(&filter->client->output, decoder->dropped_mark);
	decoder->dropped_mark.size = 0;
	filter->at_end |= fault != NULL; /* The text before a damage is still worth having. */
	return err || (err = pass_pending(filter)) ? err : ts_steal(fault);
}

/* Read until there is more than blanks. `pending` stays as it came, for a trace that is sent whole.
 * @p head stays empty if the input is compressed, or a dump. */
static struct ts_error *read_head(struct log_filter *filter, struct ts_buffer *head)
{
	ts_cleanup(ts_decoder_deinit) struct ts_decoder decoder = { 0 };
	struct ts_buffer *pending = &filter->pending;
	struct ts_error *err;
	do {
		size_t known = pending->size, start = head->size;
		if ((err = gather(filter, FIRST_PAUSE)) || ts_may_be_dump(ts_buffer_view(pending)))
			return err;
		ts_buffer_text(head, ts_text_skip(ts_buffer_view(pending), known));
		err = decode(filter, &decoder, head, start);
	} while (!err && !filter->at_end && pending->size < PIECE_BYTES &&
		 !ts_text_trim(ts_buffer_view(head)).size);
	if (!decoder.has_begun)
		return err;
	ts_error_destroy(err); /* A damage is met again. */
	return ts_buffer_check(head);
}

/* Without the daemon nothing is known of the input, and text must not be lost. */
static struct ts_error *detect(struct log_filter *filter, bool *is_log)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	struct ts_error *err = read_head(filter, &head);
	*is_log = !ts_may_be_dump(ts_buffer_view(&filter->pending));
	if (err || !*is_log)
		return err;
	int attempts = 0;
	do {
		ts_error_destroy(err);
		lower_timeouts(filter);
		err = ts_log_rewriter_detect(&filter->rewriter, ts_buffer_view(&head), is_log);
	} while (may_try_again(filter, err, ++attempts));
	if (!err || err->code == TS_ERROR_BAD_TRACE || err->code == TS_ERROR_BAD_PATTERN ||
	    err->code == TS_ERROR_BAD_OPTION)
		return err;
	note_failure(filter, err);
	return NULL;
}

struct ts_error *ts_filter_log(struct ts_client *client, int fd, const char *name)
{
	ts_cleanup(filter_deinit) struct log_filter filter = {
		.client = client,
		.rewriter = { .client = client, .name = name },
		.fd = fd,
		.health.server = client->server,
		.timeout = ts_timeout_from_environment(),
	};
	fcntl(fd, F_SETPIPE_SZ, PIECE_BYTES); /* Fewer switches to the writer, if it is a pipe. */
	struct ts_timeouts usual = *ts_timeouts();
	bool is_log;
	struct ts_error *err = detect(&filter, &is_log);
	if (err)
		return err;
	if (!is_log) {
		*ts_timeouts() = usual;
		ts_cleanup(ts_local_file_close) struct ts_local_file copy = { 0 };
		err = ts_copy_trace(filter.at_end ? -1 : fd, name, ts_buffer_view(&filter.pending),
				    &copy);
		return err ? err
			   : ts_job_run(client,
					&(struct ts_job){ "/v1/symbolize", .trace = &copy });
	}
	for (size_t start = 0; !err && !(err = pass_input(&filter, start)) && !filter.at_end;) {
		start = filter.pending.size;
		err = gather(&filter, PAUSE);
	}
	if (!err && !filter.rewriter.has_frames && !client->exit_status && !client->is_drop_in)
		ts_say_warning(
			"no frames were found, so the text is left as it is; if it is a trace "
			"of calls, give its kind to see the fault");
	return err;
}
