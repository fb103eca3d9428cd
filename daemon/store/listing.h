/** @file
 * Pages of the files or builds of a space and the shared one. The time for a page of data does not
 * grow with the store. */
#ifndef TS_LISTING_H
#define TS_LISTING_H

#include "daemon/store/catalog.h"

enum ts_sort {
	TS_SORT_BY_ID,
	TS_SORT_BY_TIME,
	TS_SORT_BY_NAME,
	TS_SORT_BY_SIZE,
};

enum ts_listed {
	TS_LIST_DATA,
	TS_LIST_CACHE,
	TS_LIST_BOTH,
};

/** A text that is NULL or empty is no condition. */
struct ts_listing {
	const char *space;
	const char *labels, *owner; /* One build must have them all. */
	int64_t since, until;	    /* Of the latest upload, in microseconds. `until` is past it. */
	bool descends;
	const char *after; /* The `next` of the page before. */
	size_t limit;

	/* Only of files. Builds are sorted by time. */
	const char *type;
	const char *name; /* A part of the name or title, in any case. */
	const char *id;	  /* The first hex digits of a digest or build-id, in lower case. */
	enum ts_listed listed;
	enum ts_sort sort;
};

struct ts_build {
	char *labels;
	char space[TS_SPACE_SIZE], owner[TS_SPACE_SIZE];
	int64_t uploaded_at;
	uint64_t file_count, bytes;
	bool is_exempt;
};
TS_DEFINE_VECTOR(ts_build_vector, struct ts_build)

void ts_builds_deinit(struct ts_build_vector *builds);

/** Fill the empty vector, and @p next unless the page is the last. A file that both spaces have is
 * listed once. */
ts_must_check struct ts_error *ts_list_stored_files(struct ts_store *store,
						    const struct ts_listing *listing,
						    struct ts_file_vector *files,
						    struct ts_buffer *next);
ts_must_check struct ts_error *ts_list_stored_builds(struct ts_store *store,
						     const struct ts_listing *listing,
						     struct ts_build_vector *builds,
						     struct ts_buffer *next);

#endif
