dnl The libraries that only the indexer links.
AC_DEFUN([TS_INDEXER_DEPENDENCIES], [
PKG_CHECK_MODULES([INDEXER], [libdw >= 0.183 libelf liblzma libseccomp >= 2.5])
dnl Old versions come with no file for pkg-config.
AC_CHECK_LIB([deflate], [libdeflate_zlib_decompress], [INDEXER_LIBS="$INDEXER_LIBS -ldeflate"],
	[AC_MSG_ERROR([libdeflate is missing: install libdeflate-dev or libdeflate-devel])])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [DEMANGLER_LIBS=-liberty],
	[AC_MSG_ERROR([libiberty is missing: install libiberty-dev or binutils-devel])])
AC_CHECK_HEADERS([libiberty/demangle.h])
TS_LLVM_DEMANGLER
AC_SUBST([DEMANGLER_LIBS])
])

dnl LLVM's demangler, from the newest LLVM that has its header and its archive. Before version 15 it
dnl wrote `> >` for `>>`.
AC_DEFUN([TS_LLVM_DEMANGLER], [
AC_ARG_WITH([llvm],
	[AS_HELP_STRING([--with-llvm=DIR],
		[the prefix of the LLVM, 15 or later, that demangles C++ names; without one, libiberty does])],
	[], [with_llvm=check])
AS_CASE([$with_llvm],
	[no], [ts_prefixes=],
	[yes|check], [ts_prefixes="$(ls -d /usr/lib/llvm-* /usr/lib64/llvm* 2>/dev/null | sort -rV)
		$(llvm-config --prefix 2>/dev/null)"],
	[ts_prefixes=$with_llvm])
AC_MSG_CHECKING([for the demangler of LLVM 15 or later])
AC_LANG_PUSH([C++])
ts_llvm=no
ts_saved_CPPFLAGS=$CPPFLAGS ts_saved_LIBS=$LIBS
for ts_prefix in $ts_prefixes; do
	ts_archive=$(ls "$ts_prefix"/lib*/libLLVMDemangle.a 2>/dev/null | head -n 1)
	test -n "$ts_archive" || continue
	LLVM_CPPFLAGS="-std=gnu++17 -I$ts_prefix/include"
	CPPFLAGS="$LLVM_CPPFLAGS $ts_saved_CPPFLAGS" LIBS="$ts_archive $ts_saved_LIBS"
	AC_LINK_IFELSE([AC_LANG_PROGRAM([[
#include <llvm/Config/llvm-config.h>
#include <llvm/Demangle/Demangle.h>
static_assert(LLVM_VERSION_MAJOR >= 15);
]], [[return llvm::ItaniumPartialDemangler().partialDemangle("_Z1fv");]])],
		[ts_llvm=$ts_prefix; break])
done
CPPFLAGS=$ts_saved_CPPFLAGS LIBS=$ts_saved_LIBS
AC_LANG_POP([C++])
AC_MSG_RESULT([$ts_llvm])
AS_IF([test "$ts_llvm" != no], [
	AC_DEFINE([HAVE_LLVM_DEMANGLER], [1], [Define if LLVM demangles C++ names.])
	DEMANGLER_LIBS="$ts_archive -lstdc++ $DEMANGLER_LIBS"
], [test "$with_llvm" = check], [
	AC_MSG_WARN([without LLVM (llvm-19-dev, or llvm-static), C++ names are spelled as GNU tools do])
], [test "$with_llvm" != no], [
	AC_MSG_ERROR([no LLVM with libLLVMDemangle.a was found: install llvm-19-dev, or llvm-static])
])
AC_SUBST([LLVM_CPPFLAGS])
AM_CONDITIONAL([LLVM_DEMANGLER], [test "$ts_llvm" != no])
])
