#include "daemon/store/replica/postgres.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "schema/embedded.h"

enum {
	MAX_CONNECTIONS = 8, /* Beside the one that listens. */
	/* How soon a wait notices that another thread has found the server down. */
	POLL_MILLISECONDS = 100,
	BOOL_OID = 16,
	INT8_OID = 20,
	TEXT_OID = 25,
};

#define FULL_FOR (10 * TS_SECOND)
#define MAX_TIMEOUT (TS_SECOND * 60 * 60 * 24)

struct postgres {
	struct ts_database base; /* First, so that a pointer to it is one to the whole. */
	const char *conninfo;
	int64_t timeout;
	int version; /* Of the schema that this daemon knows. */
	PGconn *_Atomic listener;
	atomic_bool is_down, is_stopped;
	atomic_uint_fast64_t requests, failures;

	pthread_mutex_t lock;
	pthread_cond_t released;
	PGconn *idle[MAX_CONNECTIONS];
	size_t idle_count, busy_count;
	int64_t full_until; /* The server has refused a further connection. */
	bool has_writer;    /* The others wait here, where they take no connection from readers. */
	char problem[sizeof(((struct ts_remote_state *)NULL)->problem)];
};

struct result {
	struct ts_query query; /* First, as above. */
	struct result *next;
	const char *sql;
	PGresult *rows;
	int row;
};

/* What a session has. */
struct lease {
	PGconn *connection;
	struct result *results;
};

TS_DEFINE_CLEANUP(PGresult *, PQclear)

static struct ts_error *unreachable(const char *cause)
{
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "the database is unreachable (%.*s); try again",
			       (int)strcspn(cause, "\n"), cause);
}

/* Passes @p err through. */
static struct ts_error *note_down(struct postgres *postgres, struct ts_error *err)
{
	TS_HOLD(&postgres->lock);
	if (!*postgres->problem && !postgres->is_stopped)
		ts_log("%s", err->message);
	snprintf(postgres->problem, sizeof(postgres->problem), "%s", err->message);
	postgres->is_down = true;
	while (postgres->idle_count)
		PQfinish(postgres->idle[--postgres->idle_count]);
	pthread_cond_broadcast(&postgres->released);
	return err;
}

static bool is_called_off(const struct postgres *postgres, const PGconn *connection)
{
	return postgres->is_stopped || (postgres->is_down && connection != postgres->listener);
}

/* Sends what is queued, until a result can be taken. libpq's own waits have no time-out. */
static struct ts_error *await_result(struct postgres *postgres, PGconn *connection,
				     int64_t deadline)
{
	for (int unsent; (unsent = PQflush(connection)) || PQisBusy(connection);) {
		if (is_called_off(postgres, connection))
			return unreachable("it is down");
		if (ts_now() > deadline)
			return note_down(postgres, unreachable("it does not answer"));
		struct pollfd socket = { PQsocket(connection), POLLIN | (unsent ? POLLOUT : 0), 0 };
		if (unsent < 0 ||
		    (poll(&socket, 1, POLL_MILLISECONDS) > 0 && !PQconsumeInput(connection)))
			return note_down(postgres, unreachable(PQerrorMessage(connection)));
	}
	return NULL;
}

/* Takes the outcome of what was sent: the last result, or the first error. Only the primary
 * message is passed on, since the details may quote the rows of other spaces. */
static struct ts_error *receive(struct postgres *postgres, PGconn *connection, bool was_sent,
				int64_t timeout, PGresult **ret)
{
	ts_cleanup(PQclearp) PGresult *last = NULL;
	struct ts_error *err =
		was_sent ? NULL : note_down(postgres, unreachable(PQerrorMessage(connection)));
	int64_t deadline = ts_now() + timeout;
	for (PGresult *next; !err && !(err = await_result(postgres, connection, deadline)) &&
			     (next = PQgetResult(connection));) {
		bool has_failed = last && PQresultStatus(last) == PGRES_FATAL_ERROR;
		PQclear(has_failed ? next : last);
		last = has_failed ? last : next;
	}
	if (!err && PQresultStatus(last) == PGRES_FATAL_ERROR) {
		const char *message = PQresultErrorField(last, PG_DIAG_MESSAGE_PRIMARY);
		err = message && PQstatus(connection) == CONNECTION_OK
			      ? ts_error_format(TS_ERROR_UNAVAILABLE,
						"the database replies: %s; try again", message)
			      : note_down(postgres, unreachable(PQerrorMessage(connection)));
	}
	postgres->requests++;
	postgres->failures += err != NULL;
	if (ret)
		*ret = ts_steal(last);
	return err;
}

/* @p ret may be NULL. */
static struct ts_error *run_script(struct postgres *postgres, PGconn *connection, const char *sql,
				   PGresult **ret)
{
	return receive(postgres, connection, PQsendQuery(connection, sql), postgres->timeout, ret);
}

static int64_t number_at(const PGresult *rows, int row, int column)
{
	const char *text = row < PQntuples(rows) ? PQgetvalue(rows, row, column) : "";
	return *text == 't' ? 1 : strtoll(text, NULL, 10);
}

static void ignore_notice(__attribute__((unused)) void *context,
			  __attribute__((unused)) const char *message)
{
}

/* Sets @p ret even after an error. @p refused_ret may be NULL. */
static struct ts_error *open_connection(struct postgres *postgres, PGconn **ret, bool *refused_ret)
{
	char seconds[24];
	snprintf(seconds, sizeof(seconds), "%" PRId64,
		 (postgres->timeout + TS_SECOND - 1) / TS_SECOND);
	/* The connection string overrides what comes before it. */
	static const char *const keywords[] = { "connect_timeout",	     "target_session_attrs",
						"fallback_application_name", "dbname",
						"client_encoding",	     NULL };
	const char *values[] = { seconds, "read-write", "tracesymd", postgres->conninfo,
				 "UTF8",  NULL };
	*ret = PQconnectdbParams(keywords, values, true);
	/* A server that has just come up would pass for one that refuses, so it is tried again. */
	if (refused_ret && PQstatus(*ret) != CONNECTION_OK &&
	    !strstr(PQerrorMessage(*ret), "timeout expired") &&
	    PQpingParams(keywords, values, true) == PQPING_OK) {
		PQreset(*ret);
		*refused_ret = PQstatus(*ret) != CONNECTION_OK;
	}
	if (PQstatus(*ret) != CONNECTION_OK || PQsetnonblocking(*ret, true)) {
		const char *cause = PQerrorMessage(*ret);
		postgres->requests++;
		postgres->failures++;
		if (!refused_ret || !*refused_ret)
			return unreachable(cause);
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "the database refuses (%.*s); check the daemon's --database "
				       "and its password",
				       (int)strcspn(cause, "\n"), cause);
	}
	PQsetNoticeProcessor(*ret, ignore_notice, NULL);
	return NULL;
}

static struct ts_error *configure(struct postgres *postgres, PGconn *connection)
{
	char settings[400];
	/* The server gives up before this daemon does, so that a slow statement does not count as
	 * an outage. It ends a frozen replica's transaction sooner still, since all writers wait
	 * for it. */
	int64_t milliseconds = postgres->timeout / TS_MILLISECOND;
	snprintf(settings, sizeof(settings),
		 "SET statement_timeout = %" PRId64
		 "; SET idle_in_transaction_session_timeout = %" PRId64
		 "; SELECT set_config('synchronous_commit', 'on', FALSE) "
		 "WHERE current_setting('synchronous_commit') = 'off'",
		 1 + (milliseconds * 4 / 5), 1 + (milliseconds / 2));
	return run_script(postgres, connection, settings, NULL);
}

static struct ts_error *check_version(const struct postgres *postgres, int64_t version)
{
	if (version == postgres->version)
		return NULL;
	if (version < postgres->version)
		return ts_error_format(TS_ERROR_UNAVAILABLE,
				       "the database has no catalog of this tracesym's version; "
				       "check --database, or start a replica on it first");
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "the database was written by a newer tracesym (version %" PRId64
			       "; this one reads up to %d); upgrade",
			       version, postgres->version);
}

/* Replicas that start at once take turns at a lock that needs no table. */
static struct ts_error *migrate(struct postgres *postgres, bool migrates, bool *refused_ret)
{
	PGconn *connection = postgres->listener;
	/* Others lack characters that a file's name may have. SQL_ASCII takes any. */
	const char *encoding = PQparameterStatus(connection, "server_encoding");
	if ((*refused_ret = encoding && strcmp(encoding, "UTF8") != 0 &&
			    strcmp(encoding, "SQL_ASCII") != 0))
		return ts_error_format(
			TS_ERROR_UNAVAILABLE,
			"the database's encoding is %s; create it with --encoding UTF8", encoding);
	ts_cleanup(PQclearp) PGresult *tables = NULL, *stored = NULL;
	struct ts_error *err;
	if ((err = run_script(postgres, connection,
			      "BEGIN ISOLATION LEVEL READ COMMITTED; "
			      "SELECT pg_advisory_xact_lock(hashtext('tracesym')); "
			      "SELECT 1 FROM pg_tables "
			      "WHERE schemaname = current_schema() AND tablename = 'store'",
			      &tables)))
		return err;
	if (PQntuples(tables))
		err = run_script(postgres, connection, "SELECT version FROM store", &stored);
	int64_t version = number_at(stored, 0, 0);
	for (; !err && migrates && version >= 0 && version < postgres->version; version++) {
		ts_cleanup(ts_buffer_deinit) struct ts_buffer sql = { 0 };
		ts_buffer_format(&sql,
				 "SET LOCAL statement_timeout = 0; %s; "
				 "UPDATE store SET version = version + 1",
				 ts_postgres_migrations[version]);
		if (!ts_buffer_c_string(&sql))
			return &ts_enomem;
		err = ts_error_prefix(receive(postgres, connection,
					      PQsendQuery(connection, sql.data),
					      version ? MAX_TIMEOUT : postgres->timeout, NULL),
				      "cannot create the catalog's tables");
	}
	if (err || (err = check_version(postgres, version))) {
		PGTransactionStatusType status = PQtransactionStatus(connection);
		*refused_ret = status == PQTRANS_INTRANS || status == PQTRANS_INERROR;
		return err;
	}
	return run_script(postgres, connection, "LISTEN tracesym; COMMIT", NULL);
}

struct ts_error *ts_postgres_connect(struct ts_database *database, bool migrates, bool *refused_ret)
{
	struct postgres *postgres = (struct postgres *)database;
	*refused_ret = false;
	if (!postgres->is_down && postgres->listener)
		return NULL;
	PQfinish(atomic_exchange(&postgres->listener, NULL));
	PGconn *connection;
	struct ts_error *err = open_connection(postgres, &connection, refused_ret);
	postgres->listener = connection;
	if (err || (err = configure(postgres, connection)) ||
	    (err = migrate(postgres, migrates, refused_ret))) {
		PQfinish(atomic_exchange(&postgres->listener, NULL));
		return note_down(postgres, err);
	}
	TS_HOLD(&postgres->lock);
	if (*postgres->problem)
		ts_log("the database answers again");
	*postgres->problem = '\0';
	postgres->is_down = false;
	postgres->full_until = 0;
	return NULL;
}

void ts_postgres_await_change(struct ts_database *database, int64_t duration)
{
	struct postgres *postgres = (struct postgres *)database;
	bool was_announced = false;
	for (int64_t deadline = ts_now() + duration; !was_announced && ts_now() < deadline &&
						     !postgres->is_down && !postgres->is_stopped;) {
		struct pollfd socket = { PQsocket(postgres->listener), POLLIN, 0 };
		if (poll(&socket, 1, POLL_MILLISECONDS) > 0 &&
		    !PQconsumeInput(postgres->listener)) {
			PQfinish(atomic_exchange(&postgres->listener, NULL));
			return;
		}
		for (PGnotify *notice; (notice = PQnotifies(postgres->listener)); PQfreemem(notice))
			was_announced = true;
	}
}

static bool has_room(const struct postgres *postgres)
{
	return postgres->idle_count || !postgres->busy_count ||
	       (postgres->busy_count < MAX_CONNECTIONS && ts_now() > postgres->full_until);
}

/* Sets @p ret to NULL if the caller may open a connection. */
static struct ts_error *take_connection(struct postgres *postgres, bool writes, PGconn **ret)
{
	struct timespec until = ts_timespec(ts_now() + postgres->timeout);
	TS_HOLD(&postgres->lock);
	while (!postgres->is_down && !postgres->is_stopped &&
	       (!has_room(postgres) || (writes && postgres->has_writer)))
		if (pthread_cond_clockwait(&postgres->released, &postgres->lock, CLOCK_MONOTONIC,
					   &until))
			return unreachable("too many requests wait for it");
	if (postgres->is_down || postgres->is_stopped)
		return unreachable(postgres->is_stopped ? "the daemon is stopping" : "it is down");
	postgres->busy_count++;
	postgres->has_writer |= writes;
	for (*ret = NULL; !*ret && postgres->idle_count;) {
		*ret = postgres->idle[--postgres->idle_count];
		/* The server says nothing to an idle connection but that it ends. */
		if (poll(&(struct pollfd){ PQsocket(*ret), POLLIN, 0 }, 1, 0))
			PQfinish(ts_steal(*ret));
	}
	return NULL;
}

static void release_connection(struct postgres *postgres, bool writes, PGconn *connection)
{
	TS_HOLD(&postgres->lock);
	if (!postgres->is_down && PQtransactionStatus(connection) == PQTRANS_IDLE)
		postgres->idle[postgres->idle_count++] = connection;
	else
		PQfinish(connection);
	postgres->busy_count--;
	postgres->has_writer &= !writes;
	pthread_cond_broadcast(&postgres->released);
}

/* A server that is short of connections is not down, so those that are open are shared. */
static struct ts_error *lease_connection(struct postgres *postgres, bool writes, PGconn **ret)
{
	for (struct ts_error *err;; ts_error_destroy(err)) {
		if ((err = take_connection(postgres, writes, ret)) || *ret ||
		    (!(err = open_connection(postgres, ret, NULL)) &&
		     !(err = configure(postgres, *ret))))
			return err;
		pthread_mutex_lock(&postgres->lock);
		bool has_others = postgres->busy_count + postgres->idle_count > 1;
		postgres->full_until = ts_now() + FULL_FOR;
		pthread_mutex_unlock(&postgres->lock);
		PQfinish(*ret);
		release_connection(postgres, writes, NULL);
		if (!has_others)
			return note_down(postgres, err);
	}
}

static struct ts_session begin_session(struct ts_database *database, enum ts_session_mode mode)
{
	struct postgres *postgres = (struct postgres *)database;
	struct ts_session session = { .database = database, .mode = mode };
	bool writes = mode != TS_SESSION_READ;
	ts_cleanup_free struct lease *lease = calloc(1, sizeof(*lease));
	if ((session.error =
		     lease ? lease_connection(postgres, writes, &lease->connection) : &ts_enomem))
		return session;
	PGconn *connection = lease->connection;
	session.connection = ts_steal(lease);
	if (!writes)
		return session;
	ts_cleanup(PQclearp) PGresult *store = NULL;
	session.error = run_script(
		postgres, connection,
		"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT * FROM advance_time()", &store);
	if (!session.error)
		session.error = check_version(postgres, number_at(store, 0, 1));
	session.now = number_at(store, 0, 0);
	return session;
}

static struct ts_error *finish_session(struct ts_session *session)
{
	struct postgres *postgres = (struct postgres *)session->database;
	ts_cleanup_free struct lease *lease = session->connection;
	if (!lease)
		return session->error;
	for (struct result *result; (result = lease->results); free(result)) {
		lease->results = result->next;
		PQclear(result->rows);
	}
	bool writes = session->mode != TS_SESSION_READ;
	PGTransactionStatusType status = PQtransactionStatus(lease->connection);
	if (writes && (!session->error || status == PQTRANS_INTRANS || status == PQTRANS_INERROR))
		ts_session_fail(session, run_script(postgres, lease->connection,
						    session->error ? "ROLLBACK" : "COMMIT", NULL));
	release_connection(postgres, writes, lease->connection);
	return session->error;
}

/* The server refuses what is not UTF-8, and a file's name may be anything. */
static void append_as_utf8(struct ts_buffer *out, struct ts_text text)
{
	while (text.size) {
		size_t length = ts_utf8_length(text);
		ts_buffer_text(out,
			       length ? (struct ts_text){ text.data, length } : TS_TEXT("\ufffd"));
		text = ts_text_skip(text, length ? length : 1);
	}
}

static struct ts_error *execute(struct postgres *postgres, PGconn *connection, const char *sql,
				const struct ts_sql_value *values, size_t count, PGresult **ret)
{
	static const Oid oids[] = {
		[TS_SQL_INTEGER] = INT8_OID, [TS_SQL_BOOLEAN] = BOOL_OID, [TS_SQL_TEXT] = TEXT_OID
	};
	/* The statement, and then each value, with a zero byte after each. */
	ts_cleanup(ts_buffer_deinit) struct ts_buffer texts = { 0 };
	size_t starts[TS_MAX_SQL_VALUES];
	Oid types[TS_MAX_SQL_VALUES];
	const char *parameters[TS_MAX_SQL_VALUES];
	for (; *sql; sql++)
		ts_buffer_append(&texts, *sql == '?' ? "$" : sql, 1);
	for (size_t i = 0; i < count; i++) {
		ts_buffer_char(&texts, '\0');
		starts[i] = texts.size;
		types[i] = oids[values[i].type];
		if (types[i] == TEXT_OID)
			append_as_utf8(&texts, ts_text_of(values[i].bytes));
		else
			ts_buffer_format(&texts, "%" PRId64, values[i].number);
	}
	if (!ts_buffer_c_string(&texts))
		return &ts_enomem;
	for (size_t i = 0; i < count; i++)
		parameters[i] =
			types[i] != TEXT_OID || values[i].bytes ? texts.data + starts[i] : NULL;
	bool was_sent = PQsendQueryParams(connection, texts.data, (int)count, types, parameters,
					  NULL, NULL, 0);
	return receive(postgres, connection, was_sent, postgres->timeout, ret);
}

static struct ts_query *start_query(struct ts_session *session, const char *sql, bool is_literal,
				    const struct ts_sql_value *values, size_t count)
{
	struct lease *lease = session->connection;
	struct result *result = lease->results;
	const char *key = is_literal ? sql : NULL;
	while (result && result->sql != key)
		result = result->next;
	if (!result && (result = malloc(sizeof(*result)))) {
		*result = (struct result){ { session->database->driver },
					   lease->results,
					   .sql = key };
		lease->results = result;
	}
	if (!result) {
		ts_session_fail(session, &ts_enomem);
		return NULL;
	}
	PQclear(ts_steal(result->rows));
	result->row = -1;
	ts_session_fail(session, execute((struct postgres *)session->database, lease->connection,
					 sql, values, count, &result->rows));
	return &result->query;
}

static bool step(__attribute__((unused)) struct ts_session *session, struct ts_query *query)
{
	struct result *result = (struct result *)query;
	return ++result->row < PQntuples(result->rows);
}

static int64_t column_int(struct ts_query *row, int column)
{
	const struct result *result = (struct result *)row;
	return number_at(result->rows, result->row, column);
}

static const char *column_text(struct ts_query *row, int column)
{
	const struct result *result = (struct result *)row;
	return PQgetvalue(result->rows, result->row, column);
}

static void destroy(struct ts_database *database)
{
	struct postgres *postgres = (struct postgres *)database;
	while (postgres->idle_count)
		PQfinish(postgres->idle[--postgres->idle_count]);
	PQfinish(postgres->listener);
	free(postgres);
}

struct ts_error *ts_postgres_create(const char *conninfo, int64_t timeout, struct ts_database **ret)
{
	static const struct ts_sql_driver driver = { begin_session, finish_session, start_query,
						     step,	    NULL,	    column_int,
						     column_text,   destroy };
	/* libpq's own message would quote the string, and with it a password. */
	PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
	if (!options)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--database is no connection string; give one such as "
				       "postgresql://USER@HOST/NAME");
	PQconninfoFree(options);
	/* libpq would take a part of such a password for a host or a port, and quote it. */
	const char *rest = strstr(conninfo, "://");
	if (rest && *(rest += 3 + strcspn(rest + 3, "@/")) &&
	    rest[1 + strcspn(rest + 1, "@?")] == '@')
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--database has an @ or a / in its user or password; write "
				       "%%40 or %%2F, or use PGPASSWORD");
	struct postgres *postgres = malloc(sizeof(*postgres));
	if (!postgres)
		return &ts_enomem;
	*postgres = (struct postgres){ .base.driver = &driver,
				       .conninfo = conninfo,
				       .timeout = timeout < MAX_TIMEOUT ? timeout : MAX_TIMEOUT,
				       .is_down = true,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .released = PTHREAD_COND_INITIALIZER };
	while (ts_postgres_migrations[postgres->version])
		postgres->version++;
	*ret = &postgres->base;
	return NULL;
}

void ts_postgres_stop(struct ts_database *database)
{
	struct postgres *postgres = (struct postgres *)database;
	TS_HOLD(&postgres->lock);
	postgres->is_stopped = true;
	pthread_cond_broadcast(&postgres->released);
}

struct ts_remote_state ts_postgres_state(struct ts_database *database)
{
	struct postgres *postgres = (struct postgres *)database;
	TS_HOLD(&postgres->lock);
	struct ts_remote_state state = { .up = !postgres->is_down,
					 .requests = postgres->requests,
					 .failures = postgres->failures };
	memcpy(state.problem, postgres->problem, sizeof(state.problem));
	return state;
}
