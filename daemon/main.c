/* tracesymd: starts the store, the resolver and the server, and stops them in turn. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/job/trace_shelf.h"
#include "daemon/job/tree_cache.h"
#include "daemon/settings.h"

enum {
	EXIT_USAGE = 2
};

/* How long the requests in flight get to finish, and then to pass on the news of the stop. */
#define FINISH_TIMEOUT (30 * TS_SECOND)
#define ABORT_TIMEOUT TS_SECOND

static sigset_t stop_signals(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	return signals;
}

/* Before any thread starts, so that all inherit the mask. */
static void prepare_process(void)
{
	sigset_t signals = stop_signals();
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static bool is_signalled_within(int64_t duration)
{
	sigset_t signals = stop_signals();
	struct timespec timeout = ts_timespec(duration);
	return sigtimedwait(&signals, NULL, &timeout) > 0;
}

static void wait_for_stop(const struct ts_server *server, struct ts_resolver *resolver,
			  int64_t idle_exit)
{
	for (int64_t left = idle_exit ? idle_exit : INT64_MAX; !is_signalled_within(left);) {
		if (!idle_exit)
			continue;
		left = ts_server_last_active(server) + idle_exit - ts_now();
		if (left > 0)
			continue;
		if (!ts_resolver_usage(resolver).running_tasks)
			return;
		left = idle_exit;
	}
}

/* A second signal ends the waiting. */
static void wait_for_requests(const struct ts_server *server, int64_t timeout)
{
	int64_t deadline = ts_now() + timeout;
	while (ts_server_is_busy(server) && ts_now() < deadline &&
	       !is_signalled_within(5 * TS_MILLISECOND))
		continue;
}

static struct ts_error *serve(const struct ts_settings *settings)
{
	ts_cleanup(ts_trace_shelf_deinit) struct ts_trace_shelf shelf = TS_TRACE_SHELF_INIT;
	ts_cleanup(ts_tree_cache_deinit) struct ts_tree_cache trees = TS_TREE_CACHE_INIT;
	struct ts_service service = { .shelf = &shelf, .trees = &trees, .started_at = ts_now() };
	struct ts_server *server = NULL;
	struct ts_error *err;
	if (!(err = ts_store_create(&settings->store, &service.store)) &&
	    !(err = ts_resolver_create(service.store, &settings->resolver, &service.resolver)) &&
	    !(err = ts_server_create(&settings->server, &service, &server))) {
		wait_for_stop(server, service.resolver, settings->idle_exit);
		ts_server_quiesce(server);
		wait_for_requests(server, FINISH_TIMEOUT);
		ts_resolver_stop(service.resolver);
		wait_for_requests(server, ABORT_TIMEOUT);
	}
	ts_server_destroy(server);
	ts_resolver_destroy(service.resolver);
	ts_store_destroy(service.store);
	return err;
}

int main(int argc, char **argv)
{
	ts_cleanup(ts_settings_deinit) struct ts_settings settings;
	struct ts_error *err = ts_settings_init(&settings, argc, argv);
	if (!err && settings.help) {
		ts_settings_print_help();
	} else if (!err && settings.version) {
		puts("tracesymd " PACKAGE_VERSION);
	} else if (!err) {
		prepare_process();
		err = serve(&settings);
	}
	if (!err)
		return EXIT_SUCCESS;
	int status = err->code == TS_ERROR_BAD_OPTION ? EXIT_USAGE : EXIT_FAILURE;
	ts_log_error(err);
	return status;
}
