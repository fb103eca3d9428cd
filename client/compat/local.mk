# The drop-ins for the scripts that tracesym replaces.
pkglibexec_PROGRAMS += tracesym-compat
tracesym_compat_LDADD = $(client_libs)
tracesym_compat_DEPENDENCIES = libclient.a libcommon.a
tracesym_compat_SOURCES = client/compat/main.c client/compat/compat.c client/compat/compat.h
tracesym_compat_SOURCES += client/compat/ftrace.c
tracesym_compat_SOURCES += client/compat/link_fdata.c
tracesym_compat_SOURCES += client/compat/symbolize.c
tracesym_compat_SOURCES += client/compat/xray_to_optrack.c

# A launcher finds tracesym-compat one folder up, so the build tree has a compat/ too.
compatdir = $(pkglibexecdir)/compat
compat_SCRIPTS =
compat_SCRIPTS += compat/ftrace.py
compat_SCRIPTS += compat/link_fdata.py
compat_SCRIPTS += compat/symbolize.py
compat_SCRIPTS += compat/xray_to_optrack
dist_compat_SCRIPTS = client/compat/symbol_extractor.py
CLEANFILES += $(compat_SCRIPTS)
EXTRA_DIST += client/compat/launcher.py.in

$(compat_SCRIPTS): $(srcdir)/client/compat/launcher.py.in
	$(AM_V_GEN)$(MKDIR_P) compat && \
	sed 's/@NAME@/$(@F)/g' $(srcdir)/client/compat/launcher.py.in >$@.new && \
	chmod +x $@.new && mv $@.new $@

# The module is installed as it is, and finds the build tree's tracesymc from its copy there.
noinst_SCRIPTS = compat/symbol_extractor.py
CLEANFILES += compat/symbol_extractor.py
compat/symbol_extractor.py: $(srcdir)/client/compat/symbol_extractor.py
	$(AM_V_GEN)$(MKDIR_P) compat && cp -f $(srcdir)/client/compat/symbol_extractor.py $@
