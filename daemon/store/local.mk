libdaemon_a_SOURCES += \
	daemon/store/backend.h \
	daemon/store/backup.c daemon/store/backup.h \
	daemon/store/builds.c daemon/store/builds.h \
	daemon/store/catalog.c daemon/store/catalog.h \
	daemon/store/check.c \
	daemon/store/clock.c \
	daemon/store/database.c daemon/store/database.h \
	daemon/store/digester.c daemon/store/digester.h \
	daemon/store/disk.c \
	daemon/store/eviction.c \
	daemon/store/file.c daemon/store/file.h \
	daemon/store/file_info.c daemon/store/file_info.h \
	daemon/store/holds.c daemon/store/holds.h \
	daemon/store/housekeeper.c daemon/store/housekeeper.h \
	daemon/store/indexes.c daemon/store/indexes.h \
	daemon/store/internal.h \
	daemon/store/labels.c daemon/store/labels.h \
	daemon/store/ledger.c \
	daemon/store/listing.c daemon/store/listing.h \
	daemon/store/local.c \
	daemon/store/lost.c \
	daemon/store/missing_rows.c daemon/store/missing_rows.h \
	daemon/store/new_indexes.c \
	daemon/store/notes.c daemon/store/notes.h \
	daemon/store/old_sqlite.c daemon/store/old_sqlite.h \
	daemon/store/quota.c daemon/store/quota.h \
	daemon/store/removal.c \
	daemon/store/repair.c \
	daemon/store/replica/catalog.c \
	daemon/store/replica/catalog_cache.c \
	daemon/store/replica/check.c \
	daemon/store/replica/format1.c \
	daemon/store/replica/format1_names.c daemon/store/replica/format1_names.h \
	daemon/store/replica/internal.h \
	daemon/store/replica/limits.c \
	daemon/store/replica/migrate.c \
	daemon/store/replica/objects.c \
	daemon/store/replica/postgres.c daemon/store/replica/postgres.h \
	daemon/store/replica/replica.c daemon/store/replica/replica.h \
	daemon/store/replica/servers.c \
	daemon/store/replica/upkeep.c \
	daemon/store/results.c daemon/store/results.h \
	daemon/store/rows/files.c daemon/store/rows/files.h \
	daemon/store/rows/pages.c daemon/store/rows/pages.h \
	daemon/store/rows/removals.c daemon/store/rows/removals.h \
	daemon/store/rows/uploads.c daemon/store/rows/uploads.h \
	daemon/store/rows/whole.c daemon/store/rows/whole.h \
	daemon/store/scratch.c daemon/store/scratch.h \
	daemon/store/soundness.c daemon/store/soundness.h \
	daemon/store/source.c daemon/store/source.h \
	daemon/store/spaces.h \
	daemon/store/spool.c daemon/store/spool.h \
	daemon/store/sqlite.c daemon/store/sqlite.h \
	daemon/store/store.c daemon/store/store.h \
	daemon/store/sweep.c
