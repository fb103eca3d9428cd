#include "daemon/job/reply_cache.h"

#include "common/clock.h"
#include "common/cursor.h"
#include "common/log.h"
#include "daemon/store/results.h"

/* Several times what reading a result back costs. */
#define READ_BACK_TIME(size) (2 * TS_MILLISECOND + 5 * (int64_t)(size))

/* A result is the reply's head, its warnings with a NUL after each, another NUL, and its body. */

struct identity {
	struct ts_hasher hasher;
	struct ts_u64_vector generations;
	bool incomplete;
};

static void identify_binary(struct identity *identity, const struct ts_binary *binary)
{
	ts_hasher_field(&identity->hasher, binary->plan ? binary->plan->named->digest.text : "");
	ts_plan_hash_builds(binary->plan, &identity->hasher);
	ts_hasher_update(&identity->hasher, &binary->generation, sizeof(binary->generation));
	if (binary->index && !ts_u64_vector_append(&identity->generations, binary->generation))
		identity->incomplete = true;
}

static struct ts_digest identify_job(struct identity *identity, const struct ts_trace_job *job,
				     const struct ts_binary *other)
{
	struct ts_hasher *hasher = &identity->hasher;
	ts_hasher_init(hasher);
	ts_hasher_field(hasher, PACKAGE_VERSION);
	ts_hasher_update(hasher, &(size_t){ sizeof(struct ts_reply_head) }, sizeof(size_t));
	ts_hasher_field(hasher, job->request->caller.space);
	ts_hasher_field(hasher, job->type->name);
	ts_vector_for_each (option, &job->request->options.all) {
		if (strcmp(option->name, "wait") == 0)
			continue;
		ts_hasher_field(hasher, option->name);
		ts_hasher_field(hasher, option->value);
	}
	for (size_t i = 0; i < ts_warnings_count(&job->reply->warnings); i++)
		ts_hasher_field(hasher, ts_warnings_get(&job->reply->warnings, i));
	ts_vector_for_each (input, &job->traces) {
		ts_hasher_field(hasher, input->digest.text);
		ts_hasher_field(hasher, input->name);
		ts_hasher_field(hasher, input->trace->reader->kind);
		for (size_t i = 0; i < input->trace->modules.size; i++) {
			const struct ts_binding *binding = &input->bindings[i];
			ts_hasher_field(hasher, binding->bound_by ? binding->bound_by : "");
			ts_hasher_field(hasher, binding->space ? binding->space : "");
			ts_hasher_field(hasher, ts_module_status(&binding->module));
			identify_binary(identity, &binding->module.binary);
		}
	}
	ts_vector_for_each (part, &job->request->parts)
		if (ts_is_own_part(job, part))
			ts_hasher_field(hasher, part->spool->digest.text);
	if (other)
		identify_binary(identity, other);
	return ts_hasher_finish(hasher);
}

static struct ts_error *replay(struct ts_reply *reply, struct ts_text result)
{
	struct ts_cursor cursor = ts_cursor_of(result);
	const void *head = ts_cursor_take(&cursor, sizeof(reply->head));
	if (!head)
		return ts_error_format(TS_ERROR_DAMAGED, "a stored result is damaged");
	memcpy(&reply->head, head, sizeof(reply->head));
	for (struct ts_text warning; (warning = ts_cursor_string(&cursor)).size;)
		ts_warn(&reply->warnings, "%s", warning.data);
	ts_buffer_text(&reply->out.buffer, ts_text_skip(result, cursor.position));
	return ts_buffer_check(&reply->out.buffer);
}

/* Copies what the reply passes on, while that is small enough to store. */
struct recorder {
	struct ts_stream original;
	struct ts_buffer body;
	bool overflowed;
};

static void record(struct recorder *recorder, const struct ts_buffer *buffer)
{
	recorder->overflowed |= recorder->body.size + buffer->size > TS_MAX_RESULT_SIZE;
	if (recorder->overflowed)
		ts_buffer_deinit(&recorder->body);
	else
		ts_buffer_text(&recorder->body, ts_buffer_view(buffer));
}

static struct ts_error *record_and_flush(void *context, struct ts_buffer *buffer)
{
	struct recorder *recorder = context;
	record(recorder, buffer);
	return recorder->original.flush(recorder->original.context, buffer);
}

static void store_result(const struct ts_trace_job *job, const struct ts_digest *key,
			 const struct identity *identity, const struct ts_buffer *body)
{
	const struct ts_reply *reply = job->reply;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer result = { 0 };
	ts_buffer_append(&result, &reply->head, sizeof(reply->head));
	for (size_t i = 0; i < ts_warnings_count(&reply->warnings); i++) {
		const char *warning = ts_warnings_get(&reply->warnings, i);
		ts_buffer_append(&result, warning, strlen(warning) + 1);
	}
	ts_buffer_char(&result, '\0');
	ts_buffer_text(&result, ts_buffer_view(body));
	if (!result.failed && !body->failed && !identity->incomplete)
		ts_results_add(job->request->service->store, key, &identity->generations,
			       ts_buffer_view(&result));
}

static struct ts_error *produce_and_store(struct ts_trace_job *job, const struct ts_digest *key,
					  const struct identity *identity,
					  ts_reply_producer *produce, void *context)
{
	struct ts_stream *out = &job->reply->out;
	struct recorder recorder = { .original = { .flush = out->flush, .context = out->context } };
	out->flush = out->flush ? record_and_flush : NULL;
	out->context = &recorder;
	int64_t start = ts_thread_time();
	struct ts_error *err = produce(job, context);
	int64_t work = ts_thread_time() - start;
	out->flush = recorder.original.flush;
	out->context = recorder.original.context;

	/* A step that tolerates errors may have passed over a cancellation. */
	if (!err && !out->buffer.failed && !ts_is_cancelled() &&
	    work > READ_BACK_TIME(recorder.body.size + out->buffer.size)) {
		record(&recorder, &out->buffer);
		if (!recorder.overflowed)
			store_result(job, key, identity, &recorder.body);
	}
	ts_buffer_deinit(&recorder.body);
	return err;
}

struct ts_error *ts_reply_from_cache(struct ts_trace_job *job, const struct ts_binary *other,
				     ts_reply_producer *produce, void *context)
{
	struct identity identity = { 0 };
	struct ts_digest key = identify_job(&identity, job, other);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer result = { 0 };
	ts_log_error(ts_results_find(job->request->service->store, &key, &result));
	struct ts_error *err = result.size
				       ? replay(job->reply, ts_buffer_view(&result))
				       : produce_and_store(job, &key, &identity, produce, context);
	ts_u64_vector_deinit(&identity.generations);
	return err;
}
