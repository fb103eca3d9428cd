# What tracesymc and the drop-in commands share. libcurl is loaded at run time, and only if needed.
noinst_LIBRARIES += libclient.a
libclient_a_SOURCES = \
	client/arguments.c client/arguments.h \
	client/backlog.c client/backlog.h \
	client/browser.c client/browser.h \
	client/cache_folder.c \
	client/client.c client/client.h \
	client/command.c client/command.h \
	client/console.c client/console.h \
	client/wording.c client/wording.h \
	client/line_reader.c client/line_reader.h \
	client/output.c client/output.h \
	client/path.c client/path.h \
	client/files/background_upload.c client/files/background_upload.h \
	client/files/binary.c client/files/binary.h \
	client/files/companion_ids.c client/files/companion_ids.h \
	client/files/companion_paths.c client/files/companion_paths.h \
	client/files/companions.c client/files/companions.h \
	client/files/digest_memo.c client/files/digest_memo.h \
	client/files/dumps.c client/files/dumps.h \
	client/files/local_file.c client/files/local_file.h \
	client/files/modules.c client/files/modules.h \
	client/files/path_search.c client/files/path_search.h \
	client/files/perf_files.c client/files/perf_files.h \
	client/files/stored.c client/files/stored.h \
	client/files/upload_lock.c client/files/upload_lock.h \
	client/files/watchdog.c client/files/watchdog.h \
	client/http/connect.c client/http/connect.h \
	client/http/curl.c client/http/curl.h \
	client/http/exchange.c client/http/exchange.h \
	client/http/multipart.c client/http/multipart.h \
	client/http/plain.c client/http/plain.h \
	client/http/resumption.c client/http/resumption.h \
	client/http/session.c client/http/session.h \
	client/http/timeouts.c client/http/timeouts.h \
	client/jobs/binary_job.c client/jobs/binary_job.h \
	client/jobs/crashes.c client/jobs/crashes.h \
	client/jobs/early_lookup.c client/jobs/early_lookup.h \
	client/jobs/hold.c client/jobs/hold.h \
	client/jobs/job.c client/jobs/job.h \
	client/jobs/log_filter.c client/jobs/log_filter.h \
	client/jobs/log_rewriter.c client/jobs/log_rewriter.h \
	client/jobs/lookup.c client/jobs/lookup.h \
	client/jobs/optrack.c client/jobs/optrack.h \
	client/jobs/order.c client/jobs/order.h \
	client/jobs/samples.c client/jobs/samples.h \
	client/jobs/styles.c client/jobs/styles.h \
	client/jobs/trace_notes.c client/jobs/trace_notes.h \
	client/jobs/xray.c client/jobs/xray.h \
	client/service/backoff.c client/service/backoff.h \
	client/service/health.c client/service/health.h \
	client/service/private_daemon.c client/service/private_daemon.h \
	client/service/process.c client/service/process.h \
	client/service/server.c client/service/server.h \
	client/service/store_copy.c client/service/store_copy.h
client_libs = libclient.a libcommon.a $(JANSSON_LIBS) $(NETTLE_LIBS) $(ZLIB_LIBS) $(ZSTD_LIBS)

bin_PROGRAMS += tracesymc
tracesymc_LDADD = $(client_libs)
tracesymc_DEPENDENCIES = libclient.a libcommon.a
tracesymc_SOURCES = \
	client/main.c \
	client/commands/check.c \
	client/commands/crashes.c \
	client/commands/delete.c \
	client/commands/download.c \
	client/commands/exempt.c \
	client/commands/fdata.c \
	client/commands/keep.c \
	client/commands/list.c \
	client/commands/lookup.c \
	client/commands/open.c \
	client/commands/orderfile.c \
	client/commands/record.c \
	client/commands/share.c \
	client/commands/status.c \
	client/commands/stop.c \
	client/commands/symbolize.c \
	client/commands/symbols.c \
	client/commands/upload.c \
	client/commands/xray.c \
	client/record/call_blocks.c client/record/call_blocks.h \
	client/record/timed.c \
	client/record/calltree.c \
	client/record/cygprofile.c \
	client/record/kind.h \
	client/record/program.c client/record/program.h \
	client/record/recording.c client/record/recording.h \
	client/record/tracing.c client/record/tracing.h \
	client/upload/file_list.c client/upload/file_list.h \
	client/upload/labels.c client/upload/labels.h \
	client/upload/pool.c client/upload/pool.h
