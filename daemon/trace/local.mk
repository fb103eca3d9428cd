libdaemon_a_SOURCES += \
	daemon/trace/build_ids.c daemon/trace/build_ids.h \
	daemon/trace/calltree.c daemon/trace/calltree.h \
	daemon/trace/chromium.c \
	daemon/trace/cygprofile.c daemon/trace/cygprofile.h \
	daemon/trace/dump.c daemon/trace/dump.h \
	daemon/trace/fdata.c daemon/trace/fdata.h \
	daemon/trace/folded.c \
	daemon/trace/gperftools.c \
	daemon/trace/heap.c \
	daemon/trace/lines.c daemon/trace/lines.h \
	daemon/trace/mappings.c daemon/trace/mappings.h \
	daemon/trace/process_map.c daemon/trace/process_map.h \
	daemon/trace/readers.c \
	daemon/trace/samples.c daemon/trace/samples.h \
	daemon/trace/saved_stacks.c daemon/trace/saved_stacks.h \
	daemon/trace/signals.c daemon/trace/signals.h \
	daemon/trace/tally.h \
	daemon/trace/timed.c daemon/trace/timed.h \
	daemon/trace/timed_file.c \
	daemon/trace/timed_walk.c \
	daemon/trace/trace.c daemon/trace/trace.h \
	daemon/trace/window.c daemon/trace/window.h \
	daemon/trace/log/joined.c daemon/trace/log/joined.h \
	daemon/trace/log/log.c daemon/trace/log/log.h \
	daemon/trace/log/markup.c daemon/trace/log/markup.h \
	daemon/trace/log/modules.c daemon/trace/log/modules.h \
	daemon/trace/log/parts.c daemon/trace/log/parts.h \
	daemon/trace/log/patterns.c daemon/trace/log/patterns.h \
	daemon/trace/log/shapes.c daemon/trace/log/shapes.h \
	daemon/trace/log/state.c daemon/trace/log/state.h \
	daemon/trace/log/shapes/firmware.c \
	daemon/trace/log/shapes/glibc.c \
	daemon/trace/log/shapes/handlers.c \
	daemon/trace/log/shapes/kernel.c \
	daemon/trace/log/shapes/mongodb.c \
	daemon/trace/log/shapes/parsers.c daemon/trace/log/shapes/parsers.h \
	daemon/trace/log/shapes/sanitizers.c \
	daemon/trace/log/shapes/unwinders.c \
	daemon/trace/perf/events.c daemon/trace/perf/events.h \
	daemon/trace/perf/files.c daemon/trace/perf/files.h \
	daemon/trace/perf/metadata.c \
	daemon/trace/perf/processes.c daemon/trace/perf/processes.h \
	daemon/trace/perf/reader.c \
	daemon/trace/perf/recording.h \
	daemon/trace/perf/script.c \
	daemon/trace/perf/script_lines.c daemon/trace/perf/script_lines.h \
	daemon/trace/perf/user_stacks.c \
	daemon/trace/perf/values.c daemon/trace/perf/values.h \
	daemon/trace/pprof/fields.c daemon/trace/pprof/fields.h \
	daemon/trace/pprof/reader.c \
	daemon/trace/pprof/tables.c daemon/trace/pprof/tables.h \
	daemon/trace/xray/basic.c \
	daemon/trace/xray/fdr.c daemon/trace/xray/fdr.h \
	daemon/trace/xray/fdr_blocks.c \
	daemon/trace/xray/internal.h \
	daemon/trace/xray/log.c \
	daemon/trace/xray/map.c daemon/trace/xray/map.h \
	daemon/trace/xray/yaml_log.c \
	daemon/trace/xray/yaml_stream.c daemon/trace/xray/yaml_stream.h
