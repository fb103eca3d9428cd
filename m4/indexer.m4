dnl The libraries that only the indexer links.
AC_DEFUN([TS_INDEXER_DEPENDENCIES], [
PKG_CHECK_MODULES([INDEXER], [libdw >= 0.188 libelf libdeflate liblzma])
])
