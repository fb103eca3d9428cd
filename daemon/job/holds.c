/* Lets a client keep the files of a large job in the cache until the job has run. */
#include "daemon/store/holds.h"
#include "daemon/job/jobs.h"

struct ts_error *ts_create_hold(struct ts_request *request, struct ts_reply *reply)
{
	char id[(2 * TS_HOLD_ID_SIZE) + 1];
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_hold_add(request->service->store, request->caller.space, id)))
		return err;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "id", id);
	return ts_reply_end_json(reply, &json);
}

struct ts_error *ts_delete_hold(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_error *err = ts_options_finish(&request->options);
	if (err)
		return err;
	ts_hold_remove(request->service->store, request->caller.space, request->id.text);
	reply->head.outcome = TS_OUTCOME_EMPTY;
	return NULL;
}
