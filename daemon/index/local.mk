noinst_LIBRARIES += libindex.a libindexwriter.a
libindex_a_SOURCES = \
	daemon/index/declarations.c daemon/index/declarations.h \
	daemon/index/format.h \
	daemon/index/frame.h \
	daemon/index/index.h \
	daemon/index/locals.c daemon/index/locals.h \
	daemon/index/lookup.c \
	daemon/index/prefetch.c \
	daemon/index/protocol.h \
	daemon/index/reader.c daemon/index/reader.h \
	daemon/index/steps.h \
	daemon/index/tags.h \
	daemon/index/unwinding.h
libindexwriter_a_SOURCES = \
	daemon/index/body.c daemon/index/body.h \
	daemon/index/writer.c daemon/index/writer.h
