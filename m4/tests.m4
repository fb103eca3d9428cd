dnl What `make check` needs. A build that is never tested needs none of it.
AC_DEFUN([TS_TEST_DEPENDENCIES], [
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [], [AC_MSG_WARN([make check needs Check])])
])
