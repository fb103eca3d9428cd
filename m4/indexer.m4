dnl The libraries that only the indexer links.
AC_DEFUN([TS_INDEXER_DEPENDENCIES], [
PKG_CHECK_MODULES([INDEXER], [libdw >= 0.188 libelf libdeflate liblzma libseccomp >= 2.5])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [DEMANGLER_LIBS=-liberty],
	[AC_MSG_ERROR([libiberty is missing: install libiberty-dev])])
TS_LIBCXXABI
AC_SUBST([DEMANGLER_LIBS])
])

dnl LLVM's demangler, whose archive lies in a folder of LLVM's own. libstdc++ has a function of
dnl the same name that spells differently, so each candidate is tried on a name.
AC_DEFUN([TS_LIBCXXABI], [
AC_ARG_WITH([libcxxabi],
	[AS_HELP_STRING([--with-libcxxabi=ARCHIVE],
		[the libc++abi.a that demangles C++ names; without one, libiberty does])],
	[], [with_libcxxabi=check])
AS_CASE([$with_libcxxabi],
	[no], [ts_archives=],
	[yes|check], [ts_archives="$(ls -d /usr/lib/llvm-*/lib/libc++abi.a 2>/dev/null | sort -rV)
		$($CC -print-file-name=libc++abi.a)"],
	[ts_archives=$with_libcxxabi])
AC_MSG_CHECKING([for a libc++abi.a that spells names as LLVM does])
ts_libcxxabi=no
ts_saved_LIBS=$LIBS
for ts_archive in $ts_archives; do
	LIBS="$ts_archive -pthread $ts_saved_LIBS"
	AC_RUN_IFELSE([AC_LANG_PROGRAM([[
#include <stdlib.h>
#include <string.h>
char *__cxa_demangle(const char *, char *, size_t *, int *);
]], [[
char *name = __cxa_demangle("_Z1f1AIS_IiEE", NULL, NULL, NULL);
int wrong = !name || strcmp(name, "f(A<A<int>>)") != 0;
free(name);
return wrong;
]])], [ts_libcxxabi=$ts_archive], [], [AC_LINK_IFELSE([], [ts_libcxxabi=$ts_archive])])
	test "$ts_libcxxabi" = no || break
done
LIBS=$ts_saved_LIBS
AC_MSG_RESULT([$ts_libcxxabi])
AS_IF([test "$ts_libcxxabi" != no], [
	AC_DEFINE([HAVE_LIBCXXABI], [1], [Define if libc++abi demangles C++ names.])
	DEMANGLER_LIBS="$ts_libcxxabi $DEMANGLER_LIBS"
], [test "$with_libcxxabi" = check], [
	AC_MSG_WARN([without libc++abi (libc++abi-19-dev), C++ names are spelled as GNU tools do])
], [test "$with_libcxxabi" != no], [
	AC_MSG_ERROR([no usable libc++abi.a was found: install libc++abi-19-dev])
])
])
