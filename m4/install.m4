dnl Where systemd's files go, and whether the files that are made from --help can be made.
AC_DEFUN([TS_INSTALLATION], [
TS_SYSTEMD_FOLDER([systemdsystemunitdir], [lib/systemd/system], [systemd's units])
TS_SYSTEMD_FOLDER([sysusersdir], [lib/sysusers.d], [the definition of the service's user])
AM_CONDITIONAL([CAN_RUN_PROGRAMS], [test "$cross_compiling" != yes])
AS_IF([test "$cross_compiling" = yes],
	[AC_MSG_WARN([a cross build makes no man pages, completions or sample configuration])])

AC_ARG_ENABLE([system-tests],
	[AS_HELP_STRING([--disable-system-tests], [let make check run only the unit tests])])
AM_CONDITIONAL([SYSTEM_TESTS], [test "$enable_system_tests" != no])
])

dnl TS_SYSTEMD_FOLDER(VARIABLE, FOLDER UNDER THE PREFIX, CONTENTS). With `no`, the variable is empty,
dnl and automake installs nothing there.
AC_DEFUN([TS_SYSTEMD_FOLDER], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [for $3 @<:@PREFIX/$2@:>@])], [], [with_$1=yes])
AS_CASE([$with_$1], [yes], [$1='${prefix}/$2'], [no], [$1=], [$1=$with_$1])
AC_SUBST([$1])
])
