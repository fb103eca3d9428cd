#include "daemon/job/attempts.h"

#include "common/log.h"

enum {
	/* Each attempt may find another of the request's indexes damaged. */
	MAX_ATTEMPTS = 16
};

struct watched_stream {
	struct ts_stream original;
	bool has_sent;
};

static struct ts_error *note_and_flush(void *context, struct ts_buffer *buffer)
{
	struct watched_stream *stream = context;
	stream->has_sent = true;
	return stream->original.flush(stream->original.context, buffer);
}

/* A job adds the options of its JSON body itself. */
static void drop_options_from(struct ts_options *options, size_t count)
{
	while (options->all.size > count)
		free(options->all.data[--options->all.size].name);
}

struct ts_error *ts_run_job(ts_job *job, struct ts_request *request, struct ts_reply *reply)
{
	TS_CANCEL_SCOPE(&request->cancel);
	struct ts_store *store = request->service->store;
	struct watched_stream stream = { .original = reply->out };
	size_t option_count = request->options.all.size, text_size = request->text.size;
	for (int attempt = 1;; attempt++) {
		uint64_t repairs = ts_store_repairs(store);
		reply->out.flush = stream.original.flush ? note_and_flush : NULL;
		reply->out.context = &stream;
		struct ts_error *err = job(request, reply);
		reply->out.flush = stream.original.flush;
		reply->out.context = stream.original.context;
		if (!err || err->code != TS_ERROR_DAMAGED || stream.has_sent ||
		    request->text.size != text_size || repairs == ts_store_repairs(store) ||
		    attempt == MAX_ATTEMPTS)
			return err;
		ts_log_error(err);
		drop_options_from(&request->options, option_count);
		ts_reply_deinit(reply);
		*reply = (struct ts_reply){ 0 };
	}
}
