dnl What `make check` needs. A build that is never tested needs none of it.
AC_DEFUN([TS_TEST_DEPENDENCIES], [
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [], [AC_MSG_WARN([make check needs Check])])

AC_ARG_VAR([PYTHON], [a Python 3 with pytest and jsonschema, for make check and make bench])
AC_CACHE_CHECK([for a Python with pytest and jsonschema], [ac_cv_path_PYTHON],
  [AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
    [AS_IF(["$ac_path_PYTHON" -c 'import pytest, jsonschema' 2>/dev/null],
      [ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:])],
    [ac_cv_path_PYTHON=no], [/usr/bin$PATH_SEPARATOR$PATH])])
PYTHON=$ac_cv_path_PYTHON
AS_IF([test "$PYTHON" = no], [PYTHON=python3; AC_MSG_WARN([make check needs pytest and jsonschema])])
])
