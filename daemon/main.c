/* tracesymd: starts the store, the resolver and the server, and stops them in turn. */
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/defaults.h"
#include "daemon/job/trace_cache.h"
#include "daemon/settings.h"
#include "daemon/store/backup.h"
#include "daemon/systemd.h"

enum {
	EXIT_USAGE = 2,
	/* Above a connection's buffers and a reply's chunks, which are taken anew all the time. */
	MAX_POOLED_BLOCK = 1 << 20,
};

/* How long the requests in flight get to finish, and then to pass on the news of the stop. */
#define FINISH_TIMEOUT (30 * TS_SECOND)
#define ABORT_TIMEOUT TS_SECOND

#define SERVING "READY=1\nSTATUS=Serving"

static sigset_t awaited_signals(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	return signals;
}

/* Before any thread starts, so that all inherit the mask. */
static void prepare_process(void)
{
	sigset_t signals = awaited_signals();
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	/* Left alone, glibc raises both thresholds to the largest block ever freed, so that after
	 * one large job each of its arenas may hold on to 64 MiB. */
	mallopt(M_MMAP_THRESHOLD, MAX_POOLED_BLOCK);
	mallopt(M_TRIM_THRESHOLD, MAX_POOLED_BLOCK);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

/* The signal, or 0 if none came before @p deadline. */
static int await_signal(int64_t deadline)
{
	sigset_t signals = awaited_signals();
	int64_t left = deadline - ts_now();
	struct timespec timeout = ts_timespec(left > 0 ? left : 0);
	int number = sigtimedwait(&signals, NULL, &timeout);
	return number > 0 ? number : 0;
}

static bool asks_to_stop(int number)
{
	return number && number != SIGHUP;
}

static void reload(struct ts_server *server)
{
	sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, ts_now() / 1000);
	sd_notify(false,
		  ts_server_reload(server) ? SERVING : SERVING ", but the last reload failed");
}

/* It goes through the locks and the databases that requests need, so a deadlock silences it too. */
static void report_health(struct ts_server *server, const struct ts_service *service)
{
	struct ts_store_usage usage;
	struct ts_error *err = ts_server_check_health(server);
	ts_resolver_usage(service->resolver);
	if (err || (err = ts_store_usage(service->store, TS_SHARED_SPACE, &usage)))
		ts_log_error(ts_error_prefix(err, "unhealthy"));
	else
		sd_notify(false, "WATCHDOG=1");
}

static void run_until_stop(struct ts_server *server, const struct ts_service *service,
			   int64_t idle_exit)
{
	int64_t watchdog_period = ts_systemd_watchdog_period();
	int64_t next_report = watchdog_period ? ts_now() : INT64_MAX, last_task = 0;
	sd_notify(false, SERVING);
	for (;;) {
		if (ts_now() >= next_report) {
			report_health(server, service);
			next_report = ts_now() + watchdog_period;
		}
		ts_trace_cache_sweep(service->traces);
		int64_t next_sweep = ts_server_drop_slow_clients(server),
			wake_at = MIN(next_sweep, next_report);
		if (idle_exit) {
			if (ts_resolver_usage(service->resolver).running_tasks)
				last_task = ts_now();
			int64_t last_request = ts_server_last_active(server);
			int64_t exit_at = MAX(last_request, last_task) + idle_exit;
			if (ts_now() >= exit_at)
				return;
			wake_at = MIN(wake_at, exit_at);
		}
		int number = await_signal(wake_at);
		if (asks_to_stop(number))
			return;
		if (number)
			reload(server);
	}
}

/* A second signal ends the waiting. */
static void wait_for_requests(struct ts_server *server, int64_t timeout)
{
	int64_t deadline = ts_now() + timeout;
	while (ts_server_is_busy(server) && ts_now() < deadline &&
	       !asks_to_stop(await_signal(ts_now() + 5 * TS_MILLISECOND)))
		ts_server_drop_slow_clients(server);
}

static struct ts_error *serve(const struct ts_settings *settings)
{
	ts_cleanup(ts_lru_deinit) struct ts_lru traces = { 0 };
	ts_cleanup(ts_lru_deinit) struct ts_lru trees = { 0 };
	struct ts_service service = { .traces = &traces,
				      .trees = &trees,
				      .state_folder = settings->store.folder,
				      .started_at = ts_now() };
	struct ts_server *server = NULL;
	struct ts_error *err;
	if (!(err = ts_store_create(&settings->store, &service.store)) &&
	    !(err = ts_resolver_create(service.store, &settings->resolver, &service.resolver)) &&
	    !(err = ts_server_create(&settings->server, &service, &server))) {
		ts_log_limits(settings);
		run_until_stop(server, &service, settings->idle_exit);
		sd_notify(false, "STOPPING=1\nSTATUS=Finishing the requests in flight");
		ts_server_quiesce(server);
		wait_for_requests(server, FINISH_TIMEOUT);
		ts_resolver_stop(service.resolver);
		ts_store_stop(service.store);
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
	} else if (!err && settings.check_config) {
		err = ts_server_check_files(&settings.server);
	} else if (!err && settings.migrate) {
		/* Other signals keep their default, since a migration can be resumed. */
		signal(SIGPIPE, SIG_IGN);
		err = ts_store_migrate(&settings.store);
	} else if (!err && settings.set_limits) {
		err = ts_store_set_limits(&settings.store, stdout);
	} else if (!err && settings.check && settings.store.database) {
		signal(SIGPIPE, SIG_IGN);
		err = ts_store_check_remotes(&settings.store, stdout);
	} else if (!err && settings.backup) {
		err = ts_store_back_up(settings.store.folder, settings.backup, settings.prune,
				       stdout);
	} else if (!err && settings.repair) {
		err = ts_store_repair(settings.store.folder, settings.repair, stdout);
	} else if (!err && settings.restore) {
		err = ts_store_restore(settings.store.folder, settings.restore, stdout);
	} else if (!err && settings.check) {
		err = ts_store_check(settings.store.folder, stdout);
	} else if (!err) {
		ts_limit_threads(&settings.machine);
		prepare_process();
		err = serve(&settings);
	}
	if (!err)
		return EXIT_SUCCESS;
	int status = err->code == TS_ERROR_BAD_OPTION ? EXIT_USAGE : EXIT_FAILURE;
	fflush(stdout);
	ts_log_error(err);
	return status;
}
