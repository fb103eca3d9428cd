#include "daemon/http/connections.h"

#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/lock.h"

/* How long a connection past the limit has to show a token. When too many wait, the oldest of the
 * address that has most is closed. */
#define SURPLUS_TIMEOUT (2 * TS_SECOND)
#define FIRST_REQUEST_DELAY (250 * TS_MILLISECOND)
#define NEVER INT64_MAX

enum {
	MIN_BYTES_PER_SECOND = 1024,
	/* Higher than for a body, since a reply that is not read holds a job's place. */
	MIN_READ_BYTES_PER_TIMEOUT = 1 << 20,
};

static void name_peer(struct ts_connection *connection)
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);
	struct ucred peer;
	if (getpeername(connection->fd, (struct sockaddr *)&address, &size) < 0)
		return;
	connection->is_local = address.ss_family == AF_UNIX;
	if (!connection->is_local)
		getnameinfo((struct sockaddr *)&address, size, connection->peer,
			    sizeof(connection->peer), NULL, 0, NI_NUMERICHOST);
	else if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer,
			    &(socklen_t){ sizeof(peer) }) == 0)
		snprintf(connection->peer, sizeof(connection->peer), "uid:%u", peer.uid);
}

static void discharge(struct ts_connection *connection)
{
	ts_account_give_back(connection->account, TS_CONNECTIONS, connection->is_counted);
	ts_account_close(ts_steal(connection->account));
	connection->is_counted = false;
}

/* Under the lock. */
static void remove_surplus(struct ts_connections *connections,
			   const struct ts_connection *connection)
{
	size_t kept = 0;
	for (size_t i = 0; i < connections->surplus_count; i++)
		if (connections->surplus[i] != connection)
			connections->surplus[kept++] = connections->surplus[i];
	connections->surplus_count = kept;
}

static struct ts_connection *oldest_surplus_of_busiest_peer(struct ts_connections *connections)
{
	struct ts_connection **surplus = connections->surplus, *oldest = surplus[0];
	size_t most = 0;
	for (size_t i = 0; i < connections->surplus_count; i++) {
		size_t count = 0;
		for (size_t later = i; later < connections->surplus_count; later++)
			count += strcmp(surplus[later]->peer, surplus[i]->peer) == 0;
		if (count > most) {
			most = count;
			oldest = surplus[i];
		}
	}
	return oldest;
}

/* Under the lock. The newcomer may be about to show a token, so a flood makes way for it. */
static void add_surplus(struct ts_connections *connections, struct ts_connection *connection)
{
	connections->surplus[connections->surplus_count++] = connection;
	if (connections->surplus_count <= TS_MAX_SURPLUS_CONNECTIONS)
		return;
	struct ts_connection *displaced = oldest_surplus_of_busiest_peer(connections);
	shutdown(displaced->fd, SHUT_RDWR);
	remove_surplus(connections, displaced);
}

struct ts_error *ts_connection_charge(struct ts_connection *connection, const char *name)
{
	bool is_unauthenticated = !name && !connection->is_local;
	if (!name)
		name = connection->peer;
	if (connection->is_counted && strcmp(ts_account_name(connection->account), name) == 0)
		return NULL;
	discharge(connection);
	if (!(connection->account = ts_account_open(connection->connections->limiter, name)))
		return &ts_enomem;
	struct ts_error *err =
		is_unauthenticated
			? ts_account_take_unauthenticated(connection->account, TS_CONNECTIONS, 1)
			: ts_account_take(connection->account, TS_CONNECTIONS, 1);
	if (err)
		return err;
	connection->is_counted = true;
	TS_HOLD(&connection->connections->lock);
	remove_surplus(connection->connections, connection);
	return NULL;
}

struct ts_connection *ts_connection_open(struct ts_connections *connections, int fd)
{
	struct ts_connection *connection = malloc(sizeof(*connection));
	if (!connection) {
		shutdown(fd, SHUT_RDWR);
		return NULL;
	}
	*connection = (struct ts_connection){
		.connections = connections, .fd = fd, .peer = "unknown", .opened_at = ts_now()
	};
	name_peer(connection);
	ts_error_destroy(ts_connection_charge(connection, NULL));
	ts_connection_await(connection);
	TS_HOLD(&connections->lock);
	LIST_INSERT_HEAD(&connections->all, connection, siblings);
	if (!connection->is_counted)
		add_surplus(connections, connection);
	return connection;
}

void ts_connection_close(struct ts_connection *connection)
{
	if (!connection)
		return;
	struct ts_connections *connections = connection->connections;
	discharge(connection);
	ts_certificate_release(connection->certificate);
	TS_HOLD(&connections->lock);
	remove_surplus(connections, connection);
	LIST_REMOVE(connection, siblings);
	free(connection);
}

static void set_deadline(struct ts_connection *connection, int64_t deadline)
{
	atomic_store_explicit(&connection->deadline, deadline, memory_order_relaxed);
}

void ts_connection_await(struct ts_connection *connection)
{
	set_deadline(connection,
		     ts_now() + (connection->is_counted ? connection->connections->timeout
							: SURPLUS_TIMEOUT));
}

void ts_connection_pause(struct ts_connection *connection)
{
	connection->time_left = connection->deadline - ts_now();
	set_deadline(connection, NEVER);
}

void ts_connection_resume(struct ts_connection *connection, size_t size)
{
	int64_t time_left =
		connection->time_left + (int64_t)size * TS_SECOND / MIN_BYTES_PER_SECOND;
	int64_t most = connection->connections->timeout;
	set_deadline(connection, ts_now() + (time_left < most ? time_left : most));
}

void ts_connection_await_reader(struct ts_connection *connection, size_t size)
{
	int64_t timeout = connection->connections->timeout,
		most = TS_READER_TIMEOUT_FACTOR * timeout;
	int64_t left = connection->time_left < most ? connection->time_left : most;
	set_deadline(connection,
		     ts_now() + left + timeout / MIN_READ_BYTES_PER_TIMEOUT * (int64_t)size);
}

int64_t ts_connections_sweep(struct ts_connections *connections)
{
	int64_t now = ts_now();
	TS_HOLD(&connections->lock);
	for (struct ts_connection *connection = LIST_FIRST(&connections->all); connection;
	     connection = LIST_NEXT(connection, siblings)) {
		int_fast64_t deadline = connection->deadline;
		if (deadline > now || !atomic_compare_exchange_strong(&connection->deadline,
								      &deadline, now + TS_SECOND))
			continue;
		connections->timeouts++;
		shutdown(connection->fd, SHUT_RDWR);
	}
	int64_t period = connections->timeout / 4;
	return now + (period < SURPLUS_TIMEOUT ? period : SURPLUS_TIMEOUT);
}

bool ts_connections_expect_request(struct ts_connections *connections)
{
	int64_t recently = ts_now() - FIRST_REQUEST_DELAY;
	TS_HOLD(&connections->lock);
	for (struct ts_connection *connection = LIST_FIRST(&connections->all);
	     connection && connection->opened_at > recently;
	     connection = LIST_NEXT(connection, siblings))
		if (!connection->has_sent_request)
			return true;
	return false;
}
