catalog_migrations = schema/catalog/001-initial.sql
catalog_migrations += schema/catalog/002-losses.sql
catalog_migrations += schema/catalog/003-private-cache.sql
cache_migrations = schema/cache/001-initial.sql

dist_pkgdata_DATA = schema/openapi.json
EXTRA_DIST += schema/embed $(catalog_migrations) $(cache_migrations)
CLEANFILES += schema/embedded.c

schema/embedded.c: schema/embed $(catalog_migrations) $(cache_migrations) schema/openapi.json
	$(AM_V_GEN)$(MKDIR_P) schema && (cd $(srcdir) && \
		schema/embed ts_catalog_migrations $(catalog_migrations) && \
		schema/embed ts_cache_migrations $(cache_migrations) && \
		schema/embed ts_openapi_json schema/openapi.json) >$@.tmp && mv $@.tmp $@
