libdaemon_a_SOURCES += \
	daemon/compat/covering.c daemon/compat/covering.h \
	daemon/compat/dialects.h \
	daemon/compat/ftrace_py.c \
	daemon/compat/readers.c \
	daemon/compat/symbolize_py.c
