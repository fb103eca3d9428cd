#include "daemon/http/traffic.h"

#include <errno.h>

#include "common/clock.h"
#include "common/hash.h"

#define MICROSECOND (TS_MILLISECOND / 1000)

enum {
	/* A byte may take four, and a line of up to PIPE_BUF bytes is never torn. */
	MAX_DETAIL_SIZE = 600,
	USUAL_LINE_SIZE = 256,
};

const int64_t ts_latency_bounds[] = {
	100 * MICROSECOND,   250 * MICROSECOND,	    TS_MILLISECOND,	  2500 * MICROSECOND,
	10 * TS_MILLISECOND, 25 * TS_MILLISECOND,   100 * TS_MILLISECOND, 250 * TS_MILLISECOND,
	TS_SECOND,	     2500 * TS_MILLISECOND, 10 * TS_SECOND,	  30 * TS_SECOND,
	100 * TS_SECOND,     300 * TS_SECOND,
};

struct ts_error *ts_traffic_create(const struct ts_routes *routes, bool is_quiet,
				   uint64_t log_limit, struct ts_traffic **ret)
{
	ts_cleanup_free struct ts_traffic *traffic =
		calloc(1, sizeof(*traffic) + (routes->count + 1) * sizeof(*traffic->routes));
	if (!traffic)
		return &ts_enomem;
	traffic->is_quiet = is_quiet;
	traffic->table = routes;
	for (size_t i = 0; i <= routes->count; i++) {
		traffic->routes[i].method = i < routes->count ? routes->rows[i].method : "other";
		traffic->routes[i].pattern = i < routes->count ? routes->rows[i].pattern : "other";
	}
	struct ts_error *err = ts_request_log_create(log_limit, &traffic->log);
	if (!err)
		*ret = ts_steal(traffic);
	return err;
}

void ts_traffic_destroy(struct ts_traffic *traffic)
{
	if (traffic)
		ts_request_log_destroy(traffic->log);
	free(traffic);
}

/* The hash is seeded, so ids do not recur after a restart or show how many came between two. */
struct ts_request_id ts_traffic_next_id(struct ts_traffic *traffic)
{
	uint64_t number = traffic->requests++, hash = ts_hash_bytes(&number, sizeof(number));
	struct ts_request_id id;
	ts_format_hex_bytes(&hash, sizeof(hash), id.text);
	return id;
}

static bool is_plain(char c)
{
	return c > ' ' && c <= '~' && c != '"' && c != '\\' && c != '=';
}

/* As logfmt has it: a value that is not one plain word is quoted. */
static void add_text(struct ts_buffer *line, const char *key, const char *value)
{
	size_t size = strnlen(value, MAX_DETAIL_SIZE), plain = 0;
	while (plain < size && is_plain(value[plain]))
		plain++;
	ts_buffer_string(line, key);
	if (size && plain == size) {
		ts_buffer_append(line, value, size);
		return;
	}
	ts_buffer_char(line, '"');
	for (size_t i = 0; i < size; i++) {
		if (is_plain(value[i]) || value[i] == ' ' || value[i] == '=')
			ts_buffer_char(line, value[i]);
		else
			ts_buffer_format(line, "\\x%02x", (unsigned char)value[i]);
	}
	ts_buffer_char(line, '"');
}

static void add_number(struct ts_buffer *line, const char *key, uint64_t value)
{
	ts_buffer_string(line, key);
	ts_buffer_decimal(line, value);
}

static bool is_own_failure(const struct ts_error *err)
{
	return err && ts_error_code_status(err->code) >= 500 && err->code != TS_ERROR_PENDING;
}

static void log_request(struct ts_request_log *log, const struct ts_request_record *record,
			uint64_t microseconds)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	struct ts_buffer *line = &text;
	ts_buffer_reserve(line, USUAL_LINE_SIZE);
	ts_buffer_string(line, program_invocation_short_name);
	add_text(line, ": id=", record->id.text);
	add_text(line, " caller=", *record->caller ? record->caller : "-");
	if (strcmp(record->peer, record->caller) != 0)
		add_text(line, " peer=", record->peer);
	add_text(line, " method=", record->method);
	add_text(line, " path=", record->path);
	add_number(line, " status=", record->status);
	add_number(line, " body_bytes=", record->body_bytes);
	add_number(line, " duration_us=", microseconds);
	if (record->error)
		add_text(line, " code=", ts_error_code_name(record->error->code));
	/* Other messages quote the caller's input, which is not the log's business. */
	if (is_own_failure(record->error))
		add_text(line, " detail=", record->error->message);
	ts_buffer_char(line, '\n');
	ts_request_log_add(log, line);
}

void ts_traffic_add(struct ts_traffic *traffic, const struct ts_request_record *record)
{
	int64_t duration = ts_now() - record->began_at;
	size_t bucket = 0;
	while (bucket < TS_LATENCY_BOUND_COUNT && duration > ts_latency_bounds[bucket])
		bucket++;
	const struct ts_routes *table = traffic->table;
	struct ts_route_traffic *route =
		&traffic->routes[record->route ? (size_t)(record->route - table->rows)
					       : table->count];
	route->by_status[record->status]++;
	route->by_latency[bucket]++;
	route->microseconds += duration / MICROSECOND;
	route->body_bytes += record->body_bytes;
	if (!traffic->is_quiet || is_own_failure(record->error))
		log_request(traffic->log, record, duration / MICROSECOND);
}
