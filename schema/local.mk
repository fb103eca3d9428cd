catalog_migrations = schema/catalog/001-initial.sql
catalog_migrations += schema/catalog/002-losses.sql
catalog_migrations += schema/catalog/003-private-cache.sql
catalog_migrations += schema/catalog/004-replicas-on-postgres.sql
catalog_migrations += schema/catalog/005-holds.sql
catalog_migrations += schema/catalog/006-builds.sql
catalog_migrations += schema/catalog/007-tallies.sql
cache_migrations = schema/cache/001-initial.sql
postgres_migrations = schema/postgres/001-initial.sql
postgres_migrations += schema/postgres/002-builds.sql
postgres_migrations += schema/postgres/003-tallies.sql
catalog_cache_migrations = schema/catalog-cache/001-initial.sql
migrations = $(catalog_migrations) $(cache_migrations) $(postgres_migrations) \
	$(catalog_cache_migrations)

dist_pkgdata_DATA = schema/openapi.json
EXTRA_DIST += schema/embed $(migrations)
CLEANFILES += schema/embedded.c

schema/embedded.c: schema/embed $(migrations) schema/openapi.json
	$(AM_V_GEN)$(MKDIR_P) schema && (cd $(srcdir) && \
		schema/embed ts_catalog_migrations $(catalog_migrations) && \
		schema/embed ts_cache_migrations $(cache_migrations) && \
		schema/embed ts_postgres_migrations $(postgres_migrations) && \
		schema/embed ts_catalog_cache_migrations $(catalog_cache_migrations) && \
		schema/embed ts_openapi_json schema/openapi.json) >$@.tmp && mv $@.tmp $@

EXTRA_DIST += schema/pprof.proto
BUILT_SOURCES += schema/pprof.pb-c.h
CLEANFILES += schema/pprof.pb-c.c schema/pprof.pb-c.h

# One command makes both files, and a pattern rule is how make is told so.
%.pb-c.c %.pb-c.h: %.proto
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(PROTOC_C) -I$(srcdir) --c_out=. $<

# BUILT_SOURCES serves only `all`, `check` and `install`.
$(libdaemon_a_OBJECTS): | schema/pprof.pb-c.h
