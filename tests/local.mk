check_PROGRAMS += unit-tests
unit_tests_SOURCES = tests/unit/main.c tests/unit/unit.h
unit_tests_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
unit_tests_LDFLAGS = $(AM_LDFLAGS) $(indexer_ldflags)
unit_tests_LDADD = $(unit_tested) libcommon.a $(unit_libs) $(NETTLE_LIBS) $(CHECK_LIBS)

# Real DWARF for the indexer's suite. It takes no CFLAGS, which could strip it of its inlines.
EXTRA_unit_tests_DEPENDENCIES = dwarf-sample.so
CLEANFILES += dwarf-sample.so
dwarf-sample.so: $(libcommon_a_SOURCES)
	$(AM_V_CCLD)$(CC) $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) -std=gnu11 -g -O2 \
		-fPIC -shared -o $@ $(top_srcdir)/common/*.c

# The project's archives that the suites test, each before those that it calls.
unit_tested = libdaemon.a libclient.a libindexer.a libindexwriter.a libindex.a
# The system's libraries that those archives need.
unit_libs = $(JANSSON_LIBS) $(ZLIB_LIBS) $(ZSTD_LIBS) $(indexer_libs)
unit_libs += $(DAEMON_LIBS) $(CURL_LIBS)

# One line a suite.
unit_tests_SOURCES += tests/unit/test_access.c
unit_tests_SOURCES += tests/unit/test_arguments.c
unit_tests_SOURCES += tests/unit/test_buffer.c
unit_tests_SOURCES += tests/unit/test_cursor.c
unit_tests_SOURCES += tests/unit/test_digest.c
unit_tests_SOURCES += tests/unit/test_elf_identity.c
unit_tests_SOURCES += tests/unit/test_error.c
unit_tests_SOURCES += tests/unit/test_fair_queue.c
unit_tests_SOURCES += tests/unit/test_file.c
unit_tests_SOURCES += tests/unit/test_hash.c
unit_tests_SOURCES += tests/unit/test_index.c
unit_tests_SOURCES += tests/unit/test_indexer_demangle.c
unit_tests_SOURCES += tests/unit/test_indexer_dwarf.c
unit_tests_SOURCES += tests/unit/test_indexer_sandbox.c
unit_tests_SOURCES += tests/unit/test_indexer_spans.c
unit_tests_SOURCES += tests/unit/test_json_tree.c
unit_tests_SOURCES += tests/unit/test_json_writer.c
unit_tests_SOURCES += tests/unit/test_lines.c
unit_tests_SOURCES += tests/unit/test_lru.c
unit_tests_SOURCES += tests/unit/test_machine.c
unit_tests_SOURCES += tests/unit/test_multipart.c
unit_tests_SOURCES += tests/unit/test_order.c
unit_tests_SOURCES += tests/unit/test_percent.c
unit_tests_SOURCES += tests/unit/test_plain_name.c
unit_tests_SOURCES += tests/unit/test_plan_cache.c
unit_tests_SOURCES += tests/unit/test_s3.c
unit_tests_SOURCES += tests/unit/test_text.c
unit_tests_SOURCES += tests/unit/test_wording.c

# The daemon with allocations and writes that fail on demand. Its test builds it.
check_PROGRAMS += tracesymd-faulty
tracesymd_faulty_SOURCES = $(tracesymd_SOURCES) tests/faults/inject.c
tracesymd_faulty_LDADD = $(tracesymd_LDADD)
tracesymd_faulty_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=strdup \
	-Wl,--wrap=strndup,--wrap=asprintf,--wrap=vasprintf,--wrap=write,--wrap=renameat

EXTRA_DIST += tests/endure
EXTRA_DIST += .clang-format .clang-tidy setup.cfg tests/bench tests/cases tests/harness tests/system
EXTRA_DIST += tests/cluster

run_python = TRACESYM_BUILD='$(abs_top_builddir)' PYTHONPATH='$(abs_top_srcdir)/tests' $(PYTHON) -B

.PHONY: bench bench-rebuilds check-unit check-system tidy
if SYSTEM_TESTS
wanted_system_tests = check-system
endif
check-local: check-unit $(wanted_system_tests)

check-unit: unit-tests$(EXEEXT)
	./unit-tests$(EXEEXT)

check-system: all
	$(run_python) -m pytest $(or $(TEST_FILES),$(srcdir)/tests/system) $(PYTEST_FLAGS)

# For scripts/cluster-test. It needs SeaweedFS, so `make check` leaves it out.
.PHONY: check-cluster
check-cluster: all
	$(run_python) -m pytest $(srcdir)/tests/cluster $(PYTEST_FLAGS)

bench: all
	@$(run_python) -m bench $(BENCH_FLAGS)

bench-rebuilds: all
	@$(run_python) -m bench.rebuilds $(BENCH_FLAGS)

# For scripts/test, which lists the files.
tidy_each = xargs -d '\n' -P $(TIDY_JOBS) -I{} clang-tidy-19 --quiet {} -- \
	$(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS)
tidy: $(BUILT_SOURCES)
	status=0; \
	grep -vE '\.cc$$|/aarch64_' tidy-files | $(tidy_each) $(CHECK_CFLAGS) -std=gnu11 || status=1; \
	grep '/aarch64_' tidy-files | $(tidy_each) --target=aarch64-linux-gnu || status=1; \
	grep '\.cc$$' tidy-files | $(tidy_each) $(LLVM_CPPFLAGS) -fno-exceptions || status=1; \
	exit $$status
include tests/fuzz/local.mk
