libdaemon_a_SOURCES += \
	daemon/report/bolt_names.c daemon/report/bolt_names.h \
	daemon/report/calls.c daemon/report/calls.h \
	daemon/report/calls_list.c \
	daemon/report/compare.c daemon/report/compare.h \
	daemon/report/extents.c daemon/report/extents.h \
	daemon/report/fdata.c daemon/report/fdata.h \
	daemon/report/folded.c \
	daemon/report/frames.c daemon/report/frames.h \
	daemon/report/patterns.c daemon/report/patterns.h \
	daemon/report/report.h \
	daemon/report/shares.c daemon/report/shares.h \
	daemon/report/sites.c daemon/report/sites.h \
	daemon/report/stack_table.c daemon/report/stack_table.h \
	daemon/report/symbolizer.c daemon/report/symbolizer.h \
	daemon/report/symbols.c daemon/report/symbols.h \
	daemon/report/symbols_select.c \
	daemon/report/threads.c \
	daemon/report/top.c daemon/report/top.h \
	daemon/report/verdict.c daemon/report/verdict.h \
	daemon/report/crashes/groups.c daemon/report/crashes/groups.h \
	daemon/report/crashes/output.c daemon/report/crashes/output.h \
	daemon/report/crashes/plain_name.c daemon/report/crashes/plain_name.h \
	daemon/report/crashes/runtime.c daemon/report/crashes/runtime.h \
	daemon/report/crashes/signature.c daemon/report/crashes/signature.h \
	daemon/report/crashes/stacks.c daemon/report/crashes/stacks.h \
	daemon/report/log/backtraces.c daemon/report/log/backtraces.h \
	daemon/report/log/excerpt.c daemon/report/log/excerpt.h \
	daemon/report/log/json.c \
	daemon/report/log/titles.c daemon/report/log/titles.h \
	daemon/report/log/text.c \
	daemon/report/order/clusters.c daemon/report/order/clusters.h \
	daemon/report/order/formats.c daemon/report/order/formats.h \
	daemon/report/order/functions.c daemon/report/order/functions.h \
	daemon/report/order/merge.c daemon/report/order/merge.h \
	daemon/report/order/page_map.c daemon/report/order/page_map.h \
	daemon/report/order/pages.c daemon/report/order/pages.h \
	daemon/report/order/runs.c daemon/report/order/runs.h \
	daemon/report/pprof/output.c daemon/report/pprof/output.h \
	daemon/report/pprof/rewrite.c \
	daemon/report/pprof/stacks.c \
	daemon/report/timed/account.c \
	daemon/report/timed/compare.c \
	daemon/report/timed/figures.c daemon/report/timed/figures.h \
	daemon/report/timed/latencies.c daemon/report/timed/latencies.h \
	daemon/report/timed/noise.c daemon/report/timed/noise.h \
	daemon/report/timed/optrack.c \
	daemon/report/timed/ranks.c daemon/report/timed/ranks.h \
	daemon/report/timed/records.c \
	daemon/report/timed/slow_calls.c daemon/report/timed/slow_calls.h \
	daemon/report/timed/slowest.c \
	daemon/report/timed/snippets.c daemon/report/timed/snippets.h \
	daemon/report/timed/source.h \
	daemon/report/timed/trace_events.c \
	daemon/report/tree/function.c daemon/report/tree/function.h \
	daemon/report/tree/inversion.c daemon/report/tree/inversion.h \
	daemon/report/tree/queries.c daemon/report/tree/queries.h \
	daemon/report/tree/timings.c daemon/report/tree/timings.h \
	daemon/report/tree/tree.c daemon/report/tree/tree.h
