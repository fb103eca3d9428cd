/* The daemon's figures in Prometheus's text format. No label names a caller or a file. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "daemon/http/internal.h"
#include "daemon/http/routes.h"
#include "daemon/job/publishing.h"

#define PREFIX "tracesym_"

enum {
	MAX_STATM_SIZE = 256
};

/* Prometheus's own convention tells the type from the name. */
static void describe(struct ts_buffer *out, const char *name, const char *help)
{
	bool is_counter =
		ts_text_cut_suffix(&(struct ts_text){ name, strlen(name) }, TS_TEXT("_total"));
	ts_buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
			 is_counter ? "counter" : "gauge");
}

static void write_count(struct ts_buffer *out, const char *name, uint64_t value, const char *help)
{
	describe(out, name, help);
	ts_buffer_format(out, "%s %" PRIu64 "\n", name, value);
}

static void write_seconds(struct ts_buffer *out, const char *name, int64_t time, const char *help)
{
	describe(out, name, help);
	ts_buffer_format(out, "%s %.3f\n", name, (double)time / TS_SECOND);
}

/* Leaves the braces open. */
static void begin_sample(struct ts_buffer *out, const char *name,
			 const struct ts_route_traffic *route)
{
	ts_buffer_format(out, "%s{method=\"%s\",route=\"%s\"", name, route->method, route->pattern);
}

static void write_statuses(struct ts_buffer *out, const struct ts_route_traffic *route)
{
	for (unsigned status = 0; status <= TS_MAX_STATUS; status++) {
		uint64_t count = route->by_status[status];
		if (!count)
			continue;
		begin_sample(out, PREFIX "requests_total", route);
		ts_buffer_format(out, ",status=\"%u\"} %" PRIu64 "\n", status, count);
	}
}

static void write_histogram(struct ts_buffer *out, const struct ts_route_traffic *route)
{
	uint64_t within[TS_LATENCY_BOUND_COUNT + 1], count = 0;
	for (size_t i = 0; i < TS_ARRAY_SIZE(within); i++)
		within[i] = count += route->by_latency[i];
	if (!count)
		return;
	for (size_t i = 0; i < TS_ARRAY_SIZE(within); i++) {
		begin_sample(out, PREFIX "request_duration_seconds_bucket", route);
		if (i < TS_LATENCY_BOUND_COUNT)
			ts_buffer_format(out, ",le=\"%g\"",
					 (double)ts_latency_bounds[i] / TS_SECOND);
		else
			ts_buffer_string(out, ",le=\"+Inf\"");
		ts_buffer_format(out, "} %" PRIu64 "\n", within[i]);
	}
	begin_sample(out, PREFIX "request_duration_seconds_sum", route);
	ts_buffer_format(out, "} %.6f\n", (double)route->microseconds / 1e6);
	begin_sample(out, PREFIX "request_duration_seconds_count", route);
	ts_buffer_format(out, "} %" PRIu64 "\n", count);
}

static void write_traffic(struct ts_buffer *out, const struct ts_traffic *traffic)
{
	uint64_t body_bytes = 0;
	describe(out, PREFIX "requests_total", "Finished requests.");
	for (size_t i = 0; i <= traffic->table->count; i++) {
		write_statuses(out, &traffic->routes[i]);
		body_bytes += traffic->routes[i].body_bytes;
	}
	ts_buffer_string(out, "# HELP " PREFIX "request_duration_seconds From a request's headers "
			      "to the end of its reply.\n"
			      "# TYPE " PREFIX "request_duration_seconds histogram\n");
	for (size_t i = 0; i <= traffic->table->count; i++)
		write_histogram(out, &traffic->routes[i]);
	write_count(out, PREFIX "received_bytes_total", body_bytes, "Request bodies, as sent.");
	write_count(out, PREFIX "log_dropped_lines_total", ts_request_log_dropped(traffic->log),
		    "Requests that the log had no room for.");
}

static void write_server(struct ts_buffer *out, struct ts_server *server)
{
	struct ts_resource_usage connections = ts_limiter_usage(server->limiter, TS_CONNECTIONS);
	struct ts_resource_usage bodies = ts_limiter_usage(server->limiter, TS_BODY_BYTES);
	struct ts_resource_usage jobs = ts_limiter_usage(server->limiter, TS_LONG_JOBS);
	describe(out, PREFIX "build_info", "The daemon's version.");
	ts_buffer_string(out, PREFIX "build_info{version=\"" PACKAGE_VERSION "\"} 1\n");
	write_count(out, PREFIX "requests_in_flight", server->in_flight, "This one included.");
	write_count(out, PREFIX "connections", connections.used, "Open connections.");
	write_count(out, PREFIX "connections_limit", connections.limit, "--max-connections.");
	write_count(out, PREFIX "client_timeouts_total", server->connections.timeouts,
		    "Connections closed for being idle or slow to send.");
	write_count(out, PREFIX "body_memory_bytes", bodies.used, "Held by large request bodies.");
	write_count(out, PREFIX "body_memory_limit_bytes", bodies.limit, "--body-memory-limit.");
	write_count(out, PREFIX "jobs_running", jobs.used, "Long jobs at work.");
	write_count(out, PREFIX "jobs_waiting", jobs.waiting, "Long jobs that wait their turn.");
	write_count(out, PREFIX "jobs_limit", jobs.limit, "--max-jobs.");
	write_count(out, PREFIX "last_reload_successful", !server->reload_failed,
		    "0 if SIGHUP met a bad token file or certificate.");
}

static void write_resolver(struct ts_buffer *out, struct ts_resolver_usage usage)
{
	/* The two were not counted at the same moment. */
	uint64_t tasks = usage.running_tasks, waiting = usage.waiting_tasks;
	write_count(out, PREFIX "index_memory_bytes", usage.memory_bytes, "Indexes in memory.");
	write_count(out, PREFIX "index_memory_limit_bytes", usage.memory_limit, "--memory-limit.");
	write_count(out, PREFIX "indexer_runs_total", usage.index_runs, "Indexes begun.");
	write_count(out, PREFIX "indexer_failures_total", usage.index_failures,
		    "Of those, how many failed.");
	write_seconds(out, PREFIX "indexer_seconds_total", (int64_t)usage.index_time,
		      "The time that they took.");
	write_count(out, PREFIX "indexer_running", tasks > waiting ? tasks - waiting : 0,
		    "Binaries being fetched or indexed.");
	write_count(out, PREFIX "indexer_waiting", waiting, "Binaries that wait for an indexer.");
	write_count(out, PREFIX "index_hits_total", usage.index_hits,
		    "Uses of a binary whose index was in memory or on disk.");
	write_count(out, PREFIX "index_misses_total", usage.index_misses,
		    "Uses of a binary that had to wait for its index.");
}

static void write_store(struct ts_buffer *out, const struct ts_store_usage *usage)
{
	write_count(out, PREFIX "cache_bytes", usage->cache_bytes, "The cache on disk.");
	write_count(out, PREFIX "cache_limit_bytes", usage->cache_limit, "--cache-limit.");
	write_count(out, PREFIX "lost_files", usage->total_lost_files,
		    "Uploads whose bytes are gone or damaged.");
	write_count(out, PREFIX "results", usage->results, "Replies in the cache.");
	write_count(out, PREFIX "result_hits_total", usage->result_hits,
		    "Jobs answered with a stored reply.");
}

static void write_remotes(struct ts_buffer *out, const struct ts_store *store)
{
	struct ts_remote_state state, database;
	if (!ts_store_remotes(store, &state, &database))
		return;
	write_count(out, PREFIX "database_up", database.up, "0 while the database is down.");
	write_count(out, PREFIX "database_requests_total", database.requests,
		    "Statements sent to the database, and failed connections.");
	write_count(out, PREFIX "database_failures_total", database.failures,
		    "Of those, how many failed.");
	write_count(out, PREFIX "object_store_up", state.up,
		    "0 while the bucket is down or failing.");
	write_count(out, PREFIX "object_store_requests_total", state.requests,
		    "Requests to the bucket, each attempt counted.");
	write_count(out, PREFIX "object_store_failures_total", state.failures,
		    "Of those, how many failed.");
	write_count(out, PREFIX "object_store_sent_bytes_total", state.bytes_sent,
		    "To the bucket.");
	write_count(out, PREFIX "object_store_received_bytes_total", state.bytes_received,
		    "From the bucket.");
}

static void write_disk(struct ts_buffer *out, const char *folder)
{
	struct statvfs disk;
	if (statvfs(folder, &disk) == 0)
		write_count(out, PREFIX "disk_free_bytes", disk.f_bavail * disk.f_frsize,
			    "On the state folder's file system.");
}

/* The total would show anyone else what the other spaces hold. */
static void write_data(struct ts_buffer *out, const struct ts_store_usage *usage)
{
	write_count(out, PREFIX "total_data_bytes", usage->total_data_bytes,
		    "Uploads in all spaces.");
	write_count(out, PREFIX "total_data_limit_bytes", usage->total_data_limit,
		    "--total-data-limit.");
}

static void write_resident_memory(struct ts_buffer *out)
{
	ts_cleanup_close int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char line[MAX_STATM_SIZE];
	ssize_t size = fd < 0 ? -1 : read(fd, line, sizeof(line));
	struct ts_text words = { line, size < 0 ? 0 : size };
	uint64_t pages;
	ts_text_next_word(&words);
	if (ts_parse_decimal(ts_text_next_word(&words), &pages))
		write_count(out, "process_resident_memory_bytes", pages * getpagesize(),
			    "Memory in use, without the indexers'.");
}

static void write_descriptors(struct ts_buffer *out)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		write_count(out, "process_max_fds", limit.rlim_cur, "The limit on descriptors.");
	DIR *folder = opendir("/proc/self/fd");
	if (!folder)
		return;
	uint64_t count = 0;
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += entry->d_name[0] != '.';
	closedir(folder);
	write_count(out, "process_open_fds", count - 1, "Open descriptors.");
}

static void write_process(struct ts_buffer *out, int64_t started_at)
{
	write_seconds(out, "process_start_time_seconds",
		      ts_read_clock(CLOCK_REALTIME) - (ts_now() - started_at), "Since 1970.");
	write_seconds(out, "process_cpu_seconds_total", ts_read_clock(CLOCK_PROCESS_CPUTIME_ID),
		      "Processor time, without the indexers'.");
	write_resident_memory(out);
	write_descriptors(out);
}

struct ts_error *ts_metrics(struct ts_request *request, struct ts_reply *reply)
{
	const struct ts_service *service = request->service;
	struct ts_buffer *out = &reply->out.buffer;
	struct ts_store_usage store;
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_store_usage(service->store, ts_data_space(&request->caller), &store)))
		return err;
	reply->head.media_type = TS_MEDIA_METRICS;
	write_server(out, service->server);
	write_traffic(out, service->server->traffic);
	write_resolver(out, ts_resolver_usage(service->resolver));
	write_store(out, &store);
	write_remotes(out, service->store);
	if (request->caller.is_admin)
		write_data(out, &store);
	write_disk(out, service->state_folder);
	write_process(out, service->started_at);
	return NULL;
}
