/** @file
 * This folder's files, compiled into the daemon. Each list ends with NULL. */
#ifndef TS_EMBEDDED_H
#define TS_EMBEDDED_H

/** Migration N takes a database from version N - 1 to N. A released one is never edited. */
extern const char *const ts_catalog_migrations[];
extern const char *const ts_cache_migrations[];
extern const char *const ts_postgres_migrations[];
extern const char *const ts_catalog_cache_migrations[];

extern const char *const ts_openapi_json[];

#endif
