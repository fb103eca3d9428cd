# libFuzzer targets. scripts/fuzz builds them, with clang and a sanitizer.
fuzz_programs = fuzz-client fuzz-dump fuzz-index fuzz-indexer fuzz-request fuzz-trace fuzz-unwind \
	fuzz-xray
EXTRA_PROGRAMS = $(fuzz_programs)
CLEANFILES += $(fuzz_programs)
EXTRA_DIST += tests/fuzz/__init__.py tests/fuzz/__main__.py tests/fuzz/seeds.py \
	tests/fuzz/seeds tests/fuzz/findings

fuzz_sources = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
fuzz_index_sources = $(fuzz_sources) tests/fuzz/index_walk.c tests/fuzz/index_walk.h
fuzz_ldflags = $(AM_LDFLAGS) -fsanitize=fuzzer
fuzz_daemon_libs = libdaemon.a libindex.a libcommon.a $(daemon_libraries)

fuzz_client_SOURCES = tests/fuzz/client.c client/symbolizer/questions.c $(fuzz_sources)
fuzz_client_LDADD = $(client_libs)
fuzz_client_DEPENDENCIES = libclient.a libcommon.a
fuzz_client_LDFLAGS = $(fuzz_ldflags)

fuzz_dump_SOURCES = tests/fuzz/dump.c $(fuzz_sources)
fuzz_dump_LDADD = $(fuzz_daemon_libs)
fuzz_dump_DEPENDENCIES = libdaemon.a libindex.a libcommon.a
fuzz_dump_LDFLAGS = $(fuzz_ldflags)

fuzz_index_SOURCES = tests/fuzz/index.c $(fuzz_index_sources)
fuzz_index_LDADD = libindex.a libcommon.a
fuzz_index_LDFLAGS = $(fuzz_ldflags)

fuzz_indexer_SOURCES = tests/fuzz/indexer.c $(fuzz_index_sources)
fuzz_indexer_LDADD = libindexer.a libindexwriter.a libindex.a libcommon.a $(indexer_libs) \
	$(JANSSON_LIBS)
fuzz_indexer_LDFLAGS = $(fuzz_ldflags) $(indexer_ldflags) -Wl,--wrap=ts_run_tasks

fuzz_request_SOURCES = tests/fuzz/request.c daemon/settings.c daemon/systemd.c $(fuzz_sources)
fuzz_request_LDADD = $(fuzz_daemon_libs)
fuzz_request_DEPENDENCIES = libdaemon.a libindex.a libcommon.a
fuzz_request_LDFLAGS = $(fuzz_ldflags)

fuzz_trace_SOURCES = tests/fuzz/trace.c $(fuzz_sources)
fuzz_trace_LDADD = $(fuzz_daemon_libs)
fuzz_trace_DEPENDENCIES = libdaemon.a libindex.a libcommon.a
fuzz_trace_LDFLAGS = $(fuzz_ldflags)

fuzz_unwind_SOURCES = tests/fuzz/unwind.c $(fuzz_sources)
fuzz_unwind_LDADD = libindexer.a libcommon.a $(indexer_libs)
fuzz_unwind_LDFLAGS = $(fuzz_ldflags)

fuzz_xray_SOURCES = tests/fuzz/xray.c $(fuzz_sources)
fuzz_xray_LDADD = $(fuzz_daemon_libs)
fuzz_xray_DEPENDENCIES = libdaemon.a libindex.a libcommon.a
fuzz_xray_LDFLAGS = $(fuzz_ldflags)

.PHONY: fuzz
fuzz: $(fuzz_programs) tracesym-indexer$(EXEEXT)
	@$(run_python) -m fuzz $(FUZZ_FLAGS)
