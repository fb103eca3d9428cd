# The process that records first calls with breakpoints.
if TRACER
pkglibexec_PROGRAMS += tracesym-tracer
endif
tracesym_tracer_LDADD = $(client_libs) $(INDEXER_LIBS)
tracesym_tracer_DEPENDENCIES = libclient.a libcommon.a
tracesym_tracer_SOURCES = \
	client/recorder/claim.c \
	client/recorder/set_id.c \
	client/tracer/channel.h \
	client/tracer/code_file.c client/tracer/code_file.h \
	client/tracer/daemon_symbols.c client/tracer/daemon_symbols.h \
	client/tracer/faults.c \
	client/tracer/machine.h \
	client/tracer/main.c \
	client/tracer/programs.c \
	client/tracer/signals.c client/tracer/signals.h \
	client/tracer/space.c client/tracer/space.h \
	client/tracer/syscalls.c \
	client/tracer/task.c client/tracer/task.h \
	client/tracer/tracer.c client/tracer/tracer.h \
	client/tracer/waits.c client/tracer/waits.h
