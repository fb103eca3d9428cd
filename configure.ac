AC_PREREQ([2.69])
AC_INIT([tracesym], [0.2.0])
AC_CONFIG_SRCDIR([common/error.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxhash.h is missing: install libxxhash-dev])])
AC_CHECK_FUNC([closefrom], [], [AC_MSG_ERROR([tracesym needs glibc 2.34 or later])])
AC_CHECK_FUNCS([_dl_find_object])
AC_CHECK_DECL([__x86_64__], [tracer=yes])
AM_CONDITIONAL([TRACER], [test "$tracer" = yes])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([NETTLE], [nettle >= 3.7])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.74])
PKG_CHECK_MODULES([DAEMON], [expat libmicrohttpd >= 0.9.72 gnutls libpq >= 13 libsystemd sqlite3 >= 3.34 libpcre2-8 yaml-0.1 libprotobuf-c >= 1.3])
AC_CHECK_PROGS([PROTOC_C], [protoc-c protoc])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing: install protobuf-c-compiler])])
TS_INDEXER_DEPENDENCIES
TS_TEST_DEPENDENCIES
TS_INSTALLATION

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
