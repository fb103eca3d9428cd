# The drop-ins for llvm-symbolizer and addr2line.
pkglibexec_PROGRAMS += tracesym-symbolizer
tracesym_symbolizer_LDADD = $(client_libs)
tracesym_symbolizer_DEPENDENCIES = libclient.a libcommon.a
tracesym_symbolizer_SOURCES = \
	client/symbolizer/answers.c client/symbolizer/answers.h \
	client/symbolizer/command_line.c client/symbolizer/command_line.h \
	client/symbolizer/main.c \
	client/symbolizer/questions.c client/symbolizer/questions.h \
	client/symbolizer/source_lines.c client/symbolizer/source_lines.h

# They are links, in a folder of their own, since on PATH they take over perf and pprof. The build
# tree has that folder too.
symbolizer_links = symbolizer/addr2line symbolizer/llvm-symbolizer
noinst_DATA = $(symbolizer_links)
CLEANFILES += $(symbolizer_links)

$(symbolizer_links): tracesym-symbolizer$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) symbolizer && ln -sf ../tracesym-symbolizer$(EXEEXT) $@

install-exec-local: install-symbolizer-links
uninstall-local: uninstall-symbolizer-links
.PHONY: install-symbolizer-links uninstall-symbolizer-links

install-symbolizer-links:
	$(MKDIR_P) "$(DESTDIR)$(pkglibexecdir)/symbolizer"
	for link in $(symbolizer_links); do \
		ln -sf ../tracesym-symbolizer$(EXEEXT) "$(DESTDIR)$(pkglibexecdir)/$$link" || exit; \
	done

uninstall-symbolizer-links:
	for link in $(symbolizer_links); do rm -f "$(DESTDIR)$(pkglibexecdir)/$$link"; done
