libdaemon_a_SOURCES += \
	daemon/store/backup.c daemon/store/backup.h \
	daemon/store/catalog.c daemon/store/catalog.h \
	daemon/store/check.c \
	daemon/store/clock.c \
	daemon/store/connection.c daemon/store/connection.h \
	daemon/store/database.c daemon/store/database.h \
	daemon/store/digester.c daemon/store/digester.h \
	daemon/store/disk.c \
	daemon/store/eviction.c \
	daemon/store/holds.c daemon/store/holds.h \
	daemon/store/housekeeper.c daemon/store/housekeeper.h \
	daemon/store/indexes.c daemon/store/indexes.h \
	daemon/store/internal.h \
	daemon/store/ledger.c \
	daemon/store/lost.c \
	daemon/store/missing_rows.c daemon/store/missing_rows.h \
	daemon/store/old_sqlite.c daemon/store/old_sqlite.h \
	daemon/store/quota.c \
	daemon/store/removal.c \
	daemon/store/repair.c \
	daemon/store/replica/census.c \
	daemon/store/replica/changes.c \
	daemon/store/replica/collect.c \
	daemon/store/replica/download.c \
	daemon/store/replica/holdings.c daemon/store/replica/holdings.h \
	daemon/store/replica/hooks.h daemon/store/replica/internal.h \
	daemon/store/replica/layout.c daemon/store/replica/layout.h \
	daemon/store/replica/look.c \
	daemon/store/replica/migrate.c \
	daemon/store/replica/mirror.c \
	daemon/store/replica/page.c \
	daemon/store/replica/publish.c \
	daemon/store/replica/replica.c daemon/store/replica/replica.h \
	daemon/store/replica/shared_indexes.c \
	daemon/store/replica/sweep.c \
	daemon/store/results.c daemon/store/results.h \
	daemon/store/scratch.c daemon/store/scratch.h \
	daemon/store/soundness.c daemon/store/soundness.h \
	daemon/store/source.c daemon/store/source.h \
	daemon/store/spaces.h \
	daemon/store/spool.c daemon/store/spool.h \
	daemon/store/store.c daemon/store/store.h \
	daemon/store/sweep.c
