/* What the service says about itself. */
#include "common/clock.h"
#include "common/log.h"
#include "daemon/job/jobs.h"
#include "daemon/job/publishing.h"
#include "schema/embedded.h"

static void write_pair(struct ts_json *json, const char *key, const char *first_key, uint64_t first,
		       const char *second_key, uint64_t second)
{
	ts_json_begin_object(json, key);
	ts_json_number(json, first_key, first);
	ts_json_number(json, second_key, second);
	ts_json_end_object(json);
}

static void write_share(struct ts_json *json, const char *key, struct ts_resource_usage usage)
{
	write_pair(json, key, "count", usage.used, "limit", usage.limit);
}

static void write_indexer(struct ts_json *json, const struct ts_resolver_usage *usage)
{
	/* The two were not counted at the same moment. */
	uint64_t tasks = usage->running_tasks, waiting = usage->waiting_tasks;
	ts_json_begin_object(json, "indexer");
	ts_json_number(json, "runs", usage->index_runs);
	ts_json_number(json, "running", tasks > waiting ? tasks - waiting : 0);
	ts_json_number(json, "waiting", waiting);
	ts_json_end_object(json);
}

static void write_sandbox(struct ts_json *json, struct ts_resolver *resolver)
{
	struct ts_sandbox_layers layers;
	ts_log_error(ts_resolver_probe_sandbox(resolver, &layers));
	ts_json_begin_object(json, "sandbox");
	ts_json_bool(json, "no_new_privs", layers.no_new_privs);
	ts_json_bool(json, "landlock", layers.landlock);
	ts_json_bool(json, "seccomp", layers.seccomp);
	ts_json_bool(json, "rlimits", layers.rlimits);
	ts_json_end_object(json);
}

static void write_remote(struct ts_json *json, const char *key, const struct ts_remote_state *state)
{
	ts_json_begin_object(json, key);
	ts_json_bool(json, "up", state->up);
	if (*state->problem)
		ts_json_string(json, "problem", state->problem);
	ts_json_number(json, "requests", state->requests);
	ts_json_number(json, "failures", state->failures);
	ts_json_end_object(json);
}

static void write_rights(struct ts_json *json, const struct ts_caller *caller)
{
	ts_json_begin_array(json, "can");
	if (caller->publishes)
		ts_json_string(json, NULL, "publish");
	if (caller->deletes_shared)
		ts_json_string(json, NULL, "delete_shared");
	if (!caller->is_anonymous)
		ts_json_string(json, NULL, "share");
	if (!caller->is_guest)
		ts_json_string(json, NULL, "label");
	ts_json_end_array(json);
}

struct ts_error *ts_status(struct ts_request *request, struct ts_reply *reply)
{
	const struct ts_service *service = request->service;
	struct ts_store_usage store;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_store_usage(service->store, ts_data_space(&request->caller), &store)))
		return err;
	struct ts_resolver_usage resolver = ts_resolver_usage(service->resolver);

	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "version", PACKAGE_VERSION);
	ts_json_number(&json, "pid", getpid());
	ts_json_number(&json, "uptime_seconds", (ts_now() - service->started_at) / TS_SECOND);
	ts_json_string(&json, "caller", request->caller.name);
	ts_json_string(&json, "space", ts_data_space(&request->caller));
	ts_json_bool(&json, "admin", request->caller.is_admin);
	write_rights(&json, &request->caller);
	ts_json_number(&json, "binaries", store.binaries);
	ts_json_number(&json, "traces", store.traces);
	ts_json_number(&json, "lost_files",
		       request->caller.is_admin ? store.total_lost_files : store.lost_files);
	ts_json_number(&json, "data_bytes", store.data_bytes);
	write_pair(&json, "quota", "bytes", store.quota_bytes, "limit", store.quota_limit);
	write_pair(&json, "cache", "bytes", store.cache_bytes, "limit", store.cache_limit);
	write_pair(&json, "memory", "bytes", resolver.memory_bytes, "limit", resolver.memory_limit);
	write_indexer(&json, &resolver);
	write_share(&json, "connections", ts_limiter_usage(service->limiter, TS_CONNECTIONS));
	write_share(&json, "jobs", ts_limiter_usage(service->limiter, TS_LONG_JOBS));
	struct ts_remote_state bucket, database;
	if (ts_store_remotes(service->store, &bucket, &database)) {
		write_remote(&json, "object_store", &bucket);
		write_remote(&json, "database", &database);
	}
	write_sandbox(&json, service->resolver);
	write_pair(&json, "results", "hits", store.result_hits, "stored", store.results);
	return ts_reply_end_json(reply, &json);
}

static struct ts_error *reply_with(struct ts_request *request, struct ts_reply *reply,
				   enum ts_media_type media_type, const char *body)
{
	reply->head.media_type = media_type;
	ts_buffer_string(&reply->out.buffer, body);
	return ts_options_finish(&request->options);
}

struct ts_error *ts_health(struct ts_request *request, struct ts_reply *reply)
{
	struct ts_error *err = ts_store_check_health(request->service->store);
	if (!err)
		err = ts_store_check_disk(request->service->store);
	return err ? err : reply_with(request, reply, TS_MEDIA_TEXT, "ok\n");
}

struct ts_error *ts_openapi(struct ts_request *request, struct ts_reply *reply)
{
	return reply_with(request, reply, TS_MEDIA_JSON, ts_openapi_json[0]);
}
