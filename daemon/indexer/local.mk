pkglibexec_PROGRAMS += tracesym-indexer
tracesym_indexer_SOURCES = daemon/indexer/main.c
tracesym_indexer_LDADD = libindexer.a libindexwriter.a libcommon.a $(indexer_libs)
tracesym_indexer_LDFLAGS = $(AM_LDFLAGS) $(indexer_ldflags)

# daemon/indexer/demangle.c bounds the demanglers through their allocations.
indexer_ldflags = -Wl,--wrap=realloc,--wrap=xmalloc,--wrap=free
indexer_libs = $(DEMANGLER_LIBS) $(INDEXER_LIBS) $(ZSTD_LIBS)

noinst_LIBRARIES += libindexer.a
libindexer_a_SOURCES = \
	daemon/indexer/bitcode/names.c daemon/indexer/bitcode/names.h \
	daemon/indexer/bitcode/object.c daemon/indexer/bitcode/object.h \
	daemon/indexer/bitcode/stream.c daemon/indexer/bitcode/stream.h \
	daemon/indexer/build.c daemon/indexer/build.h \
	daemon/indexer/builder.c daemon/indexer/builder.h \
	daemon/indexer/damage.c daemon/indexer/damage.h \
	daemon/indexer/demangle.c daemon/indexer/demangle.h \
	daemon/indexer/dwarf/addresses.c daemon/indexer/dwarf/addresses.h \
	daemon/indexer/dwarf/entries.c daemon/indexer/dwarf/entries.h \
	daemon/indexer/dwarf/lines.c daemon/indexer/dwarf/lines.h \
	daemon/indexer/dwarf/locals.c daemon/indexer/dwarf/locals.h \
	daemon/indexer/dwarf/names.c daemon/indexer/dwarf/names.h \
	daemon/indexer/dwarf/sections.c daemon/indexer/dwarf/sections.h \
	daemon/indexer/dwarf/split.c daemon/indexer/dwarf/split.h \
	daemon/indexer/elf/contents.c daemon/indexer/elf/contents.h \
	daemon/indexer/elf/file.c daemon/indexer/elf/file.h \
	daemon/indexer/elf/go.c daemon/indexer/elf/go.h \
	daemon/indexer/elf/image.c daemon/indexer/elf/image.h \
	daemon/indexer/elf/plt.c daemon/indexer/elf/plt.h \
	daemon/indexer/elf/relocate.c daemon/indexer/elf/relocate.h \
	daemon/indexer/elf/segments.c daemon/indexer/elf/segments.h \
	daemon/indexer/elf/tables.c daemon/indexer/elf/tables.h \
	daemon/indexer/encoder.c daemon/indexer/encoder.h \
	daemon/indexer/files.c daemon/indexer/files.h \
	daemon/indexer/focus.c daemon/indexer/focus.h \
	daemon/indexer/functions.c \
	daemon/indexer/go_lines.c daemon/indexer/go_lines.h \
	daemon/indexer/inputs.c daemon/indexer/inputs.h \
	daemon/indexer/inspect.c daemon/indexer/inspect.h \
	daemon/indexer/layout.c daemon/indexer/layout.h \
	daemon/indexer/liveness.c daemon/indexer/liveness.h \
	daemon/indexer/locals.c daemon/indexer/locals.h \
	daemon/indexer/name_list.c daemon/indexer/name_list.h \
	daemon/indexer/overlays.c daemon/indexer/overlays.h \
	daemon/indexer/ranges.c daemon/indexer/ranges.h \
	daemon/indexer/sandbox/filter.c daemon/indexer/sandbox/filter.h \
	daemon/indexer/sandbox/landlock.c \
	daemon/indexer/sandbox/sandbox.c daemon/indexer/sandbox/sandbox.h \
	daemon/indexer/spans.c daemon/indexer/spans.h \
	daemon/indexer/split_check.c daemon/indexer/split_check.h \
	daemon/indexer/symbol_map.c daemon/indexer/symbol_map.h \
	daemon/indexer/symbols.c daemon/indexer/symbols.h \
	daemon/indexer/twins.c daemon/indexer/twins.h \
	daemon/indexer/unit_state.h \
	daemon/indexer/units.c daemon/indexer/units.h \
	daemon/indexer/unwind/expression.c daemon/indexer/unwind/expression.h \
	daemon/indexer/unwind/memory.c daemon/indexer/unwind/memory.h \
	daemon/indexer/unwind/rules.c daemon/indexer/unwind/rules.h \
	daemon/indexer/unwind/serve.c daemon/indexer/unwind/serve.h \
	daemon/indexer/unwind/walk.c daemon/indexer/unwind/walk.h \
	daemon/indexer/variables.c daemon/indexer/variables.h

if LLVM_DEMANGLER
libindexer_a_SOURCES += daemon/indexer/llvm_demangle.cc daemon/indexer/llvm_demangle.h
endif
