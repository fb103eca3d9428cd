noinst_LIBRARIES += libcommon.a
libcommon_a_SOURCES = \
	common/bitcode.h \
	common/buffer.c common/buffer.h \
	common/calls.c common/calls.h \
	common/cancel.c common/cancel.h \
	common/cleanup.h \
	common/clock.h \
	common/compression.c common/compression.h \
	common/cues.c common/cues.h \
	common/curl_protocols.h \
	common/cursor.h \
	common/decoder.c common/decoder.h \
	common/digest.c common/digest.h \
	common/dump/core.c common/dump/core.h \
	common/dump/core_modules.c common/dump/core_modules.h \
	common/dump/dump.c common/dump/dump.h \
	common/dump/extract.c common/dump/extract.h \
	common/dump/filter.c common/dump/filter.h \
	common/dump/minidump.c common/dump/minidump.h \
	common/dump/process.c common/dump/process.h \
	common/dump/sieve.c common/dump/sieve.h \
	common/dump/stacks.c common/dump/stacks.h \
	common/dwarf/attributes.c common/dwarf/attributes.h \
	common/dwarf/form.c common/dwarf/form.h \
	common/dwarf/sections.c common/dwarf/sections.h \
	common/dwarf/unit.c common/dwarf/unit.h \
	common/elf_identity.c common/elf_identity.h \
	common/error.c common/error.h \
	common/escapes.c common/escapes.h \
	common/fair_queue.c common/fair_queue.h \
	common/file.c common/file.h \
	common/hash.c common/hash.h \
	common/inflater.c common/inflater.h \
	common/json_writer.c common/json_writer.h \
	common/json_tree.c common/json_tree.h \
	common/lending.h \
	common/lock.h \
	common/log.c common/log.h \
	common/lru.c common/lru.h \
	common/mapping_symbol.h \
	common/maps_line.c common/maps_line.h \
	common/module_match.c common/module_match.h \
	common/parallel.c common/parallel.h \
	common/percent.c common/percent.h \
	common/perf_file.c common/perf_file.h \
	common/processors.h \
	common/random.h \
	common/reason.h \
	common/sanitizer.h \
	common/scan.h \
	common/signal_frame.c common/signal_frame.h \
	common/stream.h \
	common/warnings.c common/warnings.h \
	common/symbol_map.c common/symbol_map.h \
	common/symbol_offset.c common/symbol_offset.h \
	common/tar.c common/tar.h \
	common/text.c common/text.h \
	common/timed_trace.h \
	common/vector.c common/vector.h
