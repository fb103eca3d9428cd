page_files = \
	daemon/web/api.js \
	daemon/web/backtrace.js \
	daemon/web/baselines.js \
	daemon/web/binaries.js \
	daemon/web/bindings.js \
	daemon/web/builds.js \
	daemon/web/controls.css \
	daemon/web/controls.js \
	daemon/web/crash_groups.js \
	daemon/web/crash_log.js \
	daemon/web/crashes.css \
	daemon/web/cuts.js \
	daemon/web/deletion.js \
	daemon/web/difference.js \
	daemon/web/dom.js \
	daemon/web/download_worker.js \
	daemon/web/downloads.js \
	daemon/web/drop.js \
	daemon/web/flame_graph.js \
	daemon/web/format.js \
	daemon/web/function_view.js \
	daemon/web/health.js \
	daemon/web/home.js \
	daemon/web/icon.svg \
	daemon/web/icons.js \
	daemon/web/index.html \
	daemon/web/intake.js \
	daemon/web/keep_awake.js \
	daemon/web/latencies.js \
	daemon/web/latency_changes.js \
	daemon/web/latency_details.js \
	daemon/web/layout.css \
	daemon/web/listing.js \
	daemon/web/main.js \
	daemon/web/modules.js \
	daemon/web/names.js \
	daemon/web/node_details.js \
	daemon/web/ordering.js \
	daemon/web/outline.js \
	daemon/web/page_maps.js \
	daemon/web/route.js \
	daemon/web/selection.js \
	daemon/web/session.js \
	daemon/web/sharing.js \
	daemon/web/sign_in.js \
	daemon/web/states.js \
	daemon/web/subject.js \
	daemon/web/supply.js \
	daemon/web/theme.css \
	daemon/web/threads.js \
	daemon/web/title.js \
	daemon/web/toolbar.js \
	daemon/web/top.js \
	daemon/web/trace.js \
	daemon/web/trace_list.js \
	daemon/web/tray.js \
	daemon/web/tree_view.js \
	daemon/web/uploads.js \
	daemon/web/view_parts.js \
	daemon/web/views.css \
	daemon/web/virtual_list.js \
	daemon/web/wording.js

EXTRA_DIST += $(page_files) daemon/web/.eslintrc.json daemon/web/tsconfig.json \
	daemon/web/tsconfig.worker.json daemon/web/types.d.ts
CLEANFILES += daemon/web/embedded.c
libdaemon_a_SOURCES += daemon/web/embedded.h
nodist_libdaemon_a_SOURCES += daemon/web/embedded.c

daemon/web/embedded.c: schema/embed $(page_files) Makefile
	$(AM_V_GEN)$(MKDIR_P) daemon/web && (cd $(srcdir) && \
		echo 'const char *const ts_page_file_names[] = {' && \
		for file in $(page_files); do echo "\"$${file##*/}\","; done && echo '0 };' && \
		schema/embed ts_page_file_texts $(page_files)) >$@.tmp && mv $@.tmp $@
