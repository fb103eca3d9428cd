#include "daemon/job/attempts.h"

#include "common/log.h"

enum {
	/* Each attempt may find another of the request's indexes damaged. */
	MAX_ATTEMPTS = 16
};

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
	size_t option_count = request->options.all.size, text_size = request->text.size;
	for (int attempt = 1;; attempt++) {
		uint64_t repairs = ts_store_repairs(store);
		struct ts_error *err = job(request, reply);
		if (!err || err->code != TS_ERROR_DAMAGED || reply->out.has_flushed ||
		    request->text.size != text_size || repairs == ts_store_repairs(store) ||
		    attempt == MAX_ATTEMPTS)
			return err;
		ts_log_error(err);
		drop_options_from(&request->options, option_count);
		ts_reply_deinit(reply);
		*reply = (struct ts_reply){ .out = reply->out };
	}
}
