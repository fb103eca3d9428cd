# Everything but main(), so that unit tests can link it.
noinst_LIBRARIES += libdaemon.a
libdaemon_a_SOURCES = \
	daemon/defaults.c daemon/defaults.h \
	daemon/machine.c daemon/machine.h \
	schema/embedded.h
include daemon/compat/local.mk
include daemon/http/local.mk
include daemon/job/local.mk
include daemon/report/local.mk
include daemon/resolve/local.mk
include daemon/s3/local.mk
include daemon/store/local.mk
include daemon/trace/local.mk
nodist_libdaemon_a_SOURCES = schema/embedded.c schema/pprof.pb-c.c
daemon_libraries = $(DAEMON_LIBS) $(CURL_LIBS) $(JANSSON_LIBS) $(NETTLE_LIBS) $(ZLIB_LIBS) \
	$(ZSTD_LIBS) -lm

bin_PROGRAMS += tracesymd
tracesymd_SOURCES = daemon/main.c daemon/settings.c daemon/settings.h daemon/systemd.c \
	daemon/systemd.h
tracesymd_LDADD = libdaemon.a libindex.a libcommon.a $(daemon_libraries)
