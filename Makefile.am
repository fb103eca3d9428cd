# One make for the whole tree: each folder adds its targets in its local.mk.
ACLOCAL_AMFLAGS = -I m4
ARFLAGS = cr

AM_CPPFLAGS = -include config.h -I$(top_srcdir) \
	-DTS_BINDIR='"$(bindir)"' -DTS_LIBEXECDIR='"$(pkglibexecdir)"' \
	$(JANSSON_CFLAGS) $(NETTLE_CFLAGS) $(ZLIB_CFLAGS) $(ZSTD_CFLAGS) $(CURL_CFLAGS) \
	$(DAEMON_CFLAGS) $(INDEXER_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wmissing-prototypes -Wvla $(WERROR)
AM_CXXFLAGS = $(LLVM_CPPFLAGS) -fno-exceptions -Wall -Wextra $(WERROR)
AM_LDFLAGS = -Wl,--as-needed

bin_PROGRAMS =
pkglibexec_PROGRAMS =
check_PROGRAMS =
noinst_LIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE NEWS README.md docs scripts

include common/local.mk
include schema/local.mk
include daemon/local.mk
include daemon/index/local.mk
include daemon/indexer/local.mk
include daemon/web/local.mk
include client/local.mk
include client/recorder/local.mk
include client/tracer/local.mk
include client/compat/local.mk
include client/symbolizer/local.mk
include packaging/local.mk
include systemd/local.mk
include tests/local.mk
