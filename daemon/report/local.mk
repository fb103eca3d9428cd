libdaemon_a_SOURCES += \
	daemon/report/bolt_names.c daemon/report/bolt_names.h \
	daemon/report/calls.c daemon/report/calls.h \
	daemon/report/calls_folded.c \
	daemon/report/calls_list.c \
	daemon/report/covering.c daemon/report/covering.h \
	daemon/report/extents.c daemon/report/extents.h \
	daemon/report/fdata.c daemon/report/fdata.h \
	daemon/report/folded.c daemon/report/folded.h \
	daemon/report/frames.c daemon/report/frames.h \
	daemon/report/ftrace_py.c \
	daemon/report/log/log.h \
	daemon/report/log/stacks.c \
	daemon/report/log/text.c \
	daemon/report/order/formats.c daemon/report/order/formats.h \
	daemon/report/order/functions.c daemon/report/order/functions.h \
	daemon/report/order/merge.c daemon/report/order/merge.h \
	daemon/report/order/page_map.c daemon/report/order/page_map.h \
	daemon/report/order/pages.c daemon/report/order/pages.h \
	daemon/report/order/runs.c daemon/report/order/runs.h \
	daemon/report/patterns.c daemon/report/patterns.h \
	daemon/report/scripts.h \
	daemon/report/sites.c daemon/report/sites.h \
	daemon/report/symbolizer.c daemon/report/symbolizer.h \
	daemon/report/symbolize_py.c \
	daemon/report/symbols.c daemon/report/symbols.h \
	daemon/report/symbols_select.c \
	daemon/report/xray/convert.h \
	daemon/report/xray/optrack.c \
	daemon/report/xray/pieces.c daemon/report/xray/pieces.h \
	daemon/report/xray/records.c \
	daemon/report/xray/trace_events.c \
	daemon/report/tree/build.c daemon/report/tree/build.h \
	daemon/report/tree/queries.c daemon/report/tree/queries.h \
	daemon/report/tree/timings.c daemon/report/tree/timings.h \
	daemon/report/tree/tree.c daemon/report/tree/tree.h \
	daemon/report/xray/account.c \
	daemon/report/xray/compare.c \
	daemon/report/xray/figures.c daemon/report/xray/figures.h \
	daemon/report/xray/latencies.c daemon/report/xray/latencies.h \
	daemon/report/xray/ranks.c daemon/report/xray/ranks.h \
	daemon/report/xray/slowest.c \
	daemon/report/xray/source.h \
	daemon/report/xray/stacks.c \
	daemon/report/xray/statistics.h
