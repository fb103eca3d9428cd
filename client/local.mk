# What tracesymc and the drop-in commands share. libcurl is loaded at run time, and only if needed.
noinst_LIBRARIES += libclient.a
libclient_a_SOURCES = \
	client/arguments.c client/arguments.h \
	client/backoff.c client/backoff.h \
	client/binary.c client/binary.h \
	client/binary_job.c client/binary_job.h \
	client/browser.c client/browser.h \
	client/client.c client/client.h \
	client/command.c client/command.h \
	client/companion_ids.c client/companion_ids.h \
	client/companion_paths.c client/companion_paths.h \
	client/companions.c client/companions.h \
	client/console.c client/console.h \
	client/digest_memo.c client/digest_memo.h \
	client/health.c \
	client/health.h \
	client/http/connect.c client/http/connect.h \
	client/http/curl.c client/http/curl.h \
	client/http/exchange.c client/http/exchange.h \
	client/http/multipart.c client/http/multipart.h \
	client/http/patience.c client/http/patience.h \
	client/http/plain.c client/http/plain.h \
	client/http/resumption.c client/http/resumption.h \
	client/job.c client/job.h \
	client/line_reader.c client/line_reader.h \
	client/local_file.c client/local_file.h \
	client/log_filter.c client/log_filter.h \
	client/lookup.c client/lookup.h \
	client/mentions.c client/mentions.h \
	client/modules.c client/modules.h \
	client/optrack.c client/optrack.h \
	client/order.c client/order.h \
	client/output.c client/output.h \
	client/path.c client/path.h \
	client/pieces.c client/pieces.h \
	client/private_daemon.c client/private_daemon.h \
	client/process.c client/process.h \
	client/styles.c client/styles.h \
	client/upload_turn.c client/upload_turn.h \
	client/server.c client/server.h
client_libs = libclient.a libcommon.a $(JANSSON_LIBS) $(NETTLE_LIBS) $(ZLIB_LIBS) $(ZSTD_LIBS)

bin_PROGRAMS += tracesymc
tracesymc_LDADD = $(client_libs)
tracesymc_DEPENDENCIES = libclient.a libcommon.a
tracesymc_SOURCES = client/main.c
tracesymc_SOURCES += client/commands/check.c
tracesymc_SOURCES += client/commands/fdata.c
tracesymc_SOURCES += client/commands/lookup.c
tracesymc_SOURCES += client/commands/open.c
tracesymc_SOURCES += client/commands/orderfile.c
tracesymc_SOURCES += client/commands/record.c \
	client/record/calltree.c client/record/cygprofile.c client/record/writers.h \
	client/record/program.c client/record/program.h \
	client/record/recording.c client/record/recording.h
tracesymc_SOURCES += client/commands/status.c
tracesymc_SOURCES += client/commands/stop.c
tracesymc_SOURCES += client/commands/symbolize.c
tracesymc_SOURCES += client/commands/symbols.c
tracesymc_SOURCES += client/commands/upload.c \
	client/upload/crew.c client/upload/crew.h \
	client/upload/survey.c client/upload/survey.h
tracesymc_SOURCES += client/commands/xray.c
