/** @file
 * BOLT's profile directives: the lines of a source file that begin with "# PREFIX: " or
 * "// PREFIX: ". Each is a record of a profile, in which `#name#` stands for a symbol's place.
 * They are no trace. */
#ifndef TS_TRACE_FDATA_H
#define TS_TRACE_FDATA_H

#include "daemon/trace/trace.h"

/** Lets a file of them be stored, and bound to a binary, as a trace of one module is. */
extern const struct ts_reader ts_directives_file;

enum ts_fdata_type {
	TS_FDATA_BRANCH,	/* Two places, mispredictions and a count. */
	TS_FDATA_SAMPLE,	/* One place and a count. */
	TS_FDATA_PREAGGREGATED, /* A letter and free text. */
};

/** All as written, escapes included. */
struct ts_fdata_place {
	struct ts_text kind, anchor, offset;
	struct ts_text symbol; /* Between the marks of `offset`. Empty if that is a literal. */
};

struct ts_fdata_record {
	enum ts_fdata_type type;
	uint64_t line;
	struct ts_text text;
	/* These are empty in a pre-aggregated record. */
	size_t place_count;
	struct ts_fdata_place places[2];
	struct ts_text counts[2]; /* As many as there are places. */
	struct ts_text dropped;	  /* What follows the last count, unless it is a comment. */
};

/** Whether the place counts from its anchor, rather than from address 0. */
static inline bool ts_fdata_is_relative(const struct ts_fdata_place *place)
{
	return place->kind.data[0] != '0';
}

/** Take the text up to the next `#name#`, and that name, off @p rest. False if there is none. */
bool ts_fdata_next_symbol(struct ts_text *rest, struct ts_text *before_ret, struct ts_text *ret);

/** The record is lent until the call returns. */
typedef struct ts_error *ts_fdata_consumer(void *context, const struct ts_fdata_record *record);

/** Yield the records under @p prefix in order. An error, the consumer's too, names the line. */
ts_must_check struct ts_error *ts_fdata_read(const struct ts_trace *trace, struct ts_text prefix,
					     ts_fdata_consumer *consume, void *context);

#endif
