libdaemon_a_SOURCES += \
	daemon/resolve/candidates.c daemon/resolve/candidates.h \
	daemon/resolve/child.c daemon/resolve/child.h \
	daemon/resolve/debuginfod.c daemon/resolve/debuginfod.h \
	daemon/resolve/unwinder.c daemon/resolve/unwinder.h \
	daemon/resolve/early.c daemon/resolve/early.h \
	daemon/resolve/fetch.c \
	daemon/resolve/indexer.c daemon/resolve/indexer.h \
	daemon/resolve/intake.c daemon/resolve/intake.h \
	daemon/resolve/internal.h \
	daemon/resolve/matching.c daemon/resolve/matching.h \
	daemon/resolve/memory_cache.c daemon/resolve/memory_cache.h \
	daemon/resolve/paged_image.c daemon/resolve/paged_image.h \
	daemon/resolve/plan.c daemon/resolve/plan.h \
	daemon/resolve/plan_cache.c daemon/resolve/plan_cache.h \
	daemon/resolve/resolver.c daemon/resolve/resolver.h \
	daemon/resolve/symbol_paths.c daemon/resolve/symbol_paths.h \
	daemon/resolve/tasks.c daemon/resolve/tasks.h \
	daemon/resolve/upload.c
