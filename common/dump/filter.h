/** @file
 * Passes a stream of bytes on, but nothing of a process's memory: in place of a dump goes its
 * extract. Of a dump that cannot be read, and of a compressed file, which may be one, only the
 * first bytes go. They are enough to say what it was. */
#ifndef TS_DUMP_FILTER_H
#define TS_DUMP_FILTER_H

#include "common/dump/sieve.h"
#include "common/inflater.h"

enum {
	TS_FILTER_HEAD_SIZE = 8192
};

/** Refuse a file that may hold a dump which cannot be taken out here, such as a tar archive. */
ts_must_check struct ts_error *ts_check_no_container(struct ts_text head);

/** Set `consume` and `context`, and zero the rest. */
struct ts_dump_filter {
	ts_byte_consumer *consume;
	void *context;
	enum {
		TS_FILTER_UNDECIDED,
		TS_FILTER_PLAIN,
		TS_FILTER_COMPRESSED,
		TS_FILTER_DUMP, /* Or a container. */
	} state;
	struct ts_sieve *sieve;
	struct ts_error *refusal; /* Why the dump cannot be read. The caller may take it. */
	struct ts_buffer head;
};

void ts_dump_filter_deinit(struct ts_dump_filter *filter);

/** A ts_byte_consumer, whose context is the filter. */
ts_must_check struct ts_error *ts_dump_filter_write(void *context, const char *bytes, size_t size);
ts_must_check struct ts_error *ts_dump_filter_finish(struct ts_dump_filter *filter);
/** As ts_inflater_finish(), for one that writes to @p filter. A dump may be cut short. */
ts_must_check struct ts_error *ts_dump_filter_end_inflater(const struct ts_dump_filter *filter,
							   struct ts_inflater *inflater);

#endif
