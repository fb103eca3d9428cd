page_files = \
	daemon/web/index.html

EXTRA_DIST += $(page_files)
CLEANFILES += daemon/web/embedded.c
libdaemon_a_SOURCES += daemon/web/embedded.h
nodist_libdaemon_a_SOURCES += daemon/web/embedded.c

daemon/web/embedded.c: schema/embed $(page_files) Makefile
	$(AM_V_GEN)$(MKDIR_P) daemon/web && (cd $(srcdir) && \
		echo 'const char *const ts_page_file_names[] = {' && \
		for file in $(page_files); do echo "\"$${file##*/}\","; done && echo '0 };' && \
		schema/embed ts_page_file_texts $(page_files)) >$@.tmp && mv $@.tmp $@
