# The library that recorded programs load or link. It has rules of its own because it runs inside
# other programs, and so must not take on this build's sanitizers, coverage or instrumentation. It
# also runs while the program has values in vector registers, whose upper halves AVX would clear.
recorderdir = $(pkglibexecdir)
recorder_DATA = libtracesym-recorder.so libtracesym-recorder.a
include_HEADERS = client/recorder/tracesym-recorder.h

recorder_files = \
	client/recorder/claim.c client/recorder/claim.h \
	client/recorder/format.h \
	client/recorder/hooks.c \
	client/recorder/loader.c client/recorder/loader.h \
	client/recorder/linking.c client/recorder/linking.h \
	client/recorder/mapped_file.c client/recorder/mapped_file.h \
	client/recorder/modules.c client/recorder/modules.h \
	client/recorder/open_calls.c client/recorder/open_calls.h \
	client/recorder/set_id.c client/recorder/set_id.h \
	client/recorder/shared.c client/recorder/shared.h \
	client/recorder/sleds.c \
	client/recorder/stacks.c client/recorder/stacks.h \
	client/recorder/tree.c client/recorder/tree.h \
	common/cleanup.h common/clock.h common/cursor.h common/timed_trace.h \
	common/maps_line.c common/maps_line.h \
	common/text.c common/text.h
EXTRA_DIST += $(recorder_files) client/recorder/jumps.c client/recorder/launches.c
CLEANFILES += $(recorder_DATA) tracesym-recorder.o

recorder_unwanted = -fsanitize% -finstrument% -fprofile% -fcoverage% -ftest-coverage --coverage \
	-flto% -pg -pie -static -march=% -mavx%
recorder_cc = $(filter-out $(recorder_unwanted),$(CC) $(AM_CFLAGS) $(CFLAGS))

# One object, so that a program that links the archive gets the constructor along with the hooks.
tracesym-recorder.o: $(recorder_files) config.h
	$(AM_V_CC)$(filter-out -pthread,$(recorder_cc)) $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) \
		$(CPPFLAGS) -fPIC -fvisibility=hidden -nostdlib -r -o $@ $(filter %.c,$^)

# Bound at once, since lazy binding is not for signal handlers; never unloaded, since threads
# end in it.
libtracesym-recorder.so: tracesym-recorder.o client/recorder/jumps.c client/recorder/launches.c
	$(AM_V_CCLD)$(recorder_cc) $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) -fPIC \
		-fvisibility=hidden $(filter-out $(recorder_unwanted),$(LDFLAGS)) -shared \
		-Wl,-soname,$@,-z,now,-z,nodelete,-z,defs -o $@ $^

libtracesym-recorder.a: tracesym-recorder.o
	$(AM_V_AR)rm -f $@ && $(AR) $(ARFLAGS) $@ $< && $(RANLIB) $@
