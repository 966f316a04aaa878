AC_INIT([any_above], [1.0])
AM_INIT_AUTOMAKE([foreign subdir-objects no-dependencies])
AC_PROG_CXX([hipcc])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
