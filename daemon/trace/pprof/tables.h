/** @file
 * All of a pprof file but its samples, which refer to these tables by ids and positions. The fields
 * come in any order, so nothing is looked up until all are read. Zeroed tables are empty. */
#ifndef TS_PPROF_TABLES_H
#define TS_PPROF_TABLES_H

#include "daemon/trace/pprof/fields.h"
#include "daemon/trace/samples.h"
#include "daemon/trace/tally.h"

enum {
	TS_PPROF_MAX_VALUES = 64
};

struct ts_pprof_mapping {
	struct ts_placement placement;
	uint64_t path, build_id;
};
TS_DEFINE_VECTOR(ts_pprof_mapping_vector, struct ts_pprof_mapping)

struct ts_pprof_location {
	uint64_t mapping, address;
	uint32_t first_line, line_count;
	bool is_used;
	struct ts_sample_frame frame; /* Once it is used: what it is as the innermost frame. */
};
TS_DEFINE_VECTOR(ts_pprof_location_vector, struct ts_pprof_location)

struct ts_pprof_line {
	uint64_t function;
	uint32_t line, column;
};
TS_DEFINE_VECTOR(ts_pprof_line_vector, struct ts_pprof_line)

struct ts_pprof_function {
	uint64_t name, linkage_name, file;
};
TS_DEFINE_VECTOR(ts_pprof_function_vector, struct ts_pprof_function)

struct ts_pprof_tables {
	/** Each numbers the ids, under the scope 0, as its vector is numbered. */
	struct ts_pair_set mapping_ids, location_ids, function_ids;
	struct ts_pprof_mapping_vector mappings;
	struct ts_pprof_location_vector locations;
	struct ts_pprof_function_vector functions;
	struct ts_pprof_line_vector lines;
	struct ts_buffer string_bytes;
	struct ts_u32_vector string_ends;

	struct {
		uint64_t name, unit;
	} quantities[TS_PPROF_MAX_VALUES];
	size_t quantity_count;
	uint64_t main_quantity, drop_pattern, keep_pattern, duration, period, period_unit;

	uint64_t end; /* Of the whole fields. */
	bool is_damaged;
};

void ts_pprof_tables_deinit(struct ts_pprof_tables *tables);

/** Read what is whole, and warn of the rest. */
ts_must_check struct ts_error *ts_pprof_tables_read(struct ts_pprof_tables *tables,
						    struct ts_trace *trace);

/** Empty if there is none. It is terminated. */
struct ts_text ts_pprof_string(const struct ts_pprof_tables *tables, uint64_t position);

/** The entry of that id in @p table, which is `mapping`, `location` or `function`, or NULL. */
#define ts_pprof_find(tables, table, id)                                                           \
	({                                                                                         \
		uint32_t number_ = ts_pair_set_find(&(tables)->table##_ids, 0, id);                \
		number_ == TS_NOT_FOUND ? NULL : &(tables)->table##s.data[number_];                \
	})

/** A writer has stepped back from a caller's return address, into the call. */
static inline struct ts_sample_frame ts_pprof_as_caller(struct ts_sample_frame frame)
{
	frame.is_return_address = frame.module != TS_NO_MODULE;
	frame.location += frame.is_return_address;
	return frame;
}

/** Those of a trace that yields TS_FORM_PPROF. */
const struct ts_pprof_tables *ts_pprof_tables_of(const struct ts_trace *trace);

#endif
