/** @file
 * Each function with its own weight, and with that of the stacks that it is in. */
#ifndef TS_TOP_H
#define TS_TOP_H

#include "daemon/report/stack_table.h"

struct ts_top_row {
	uint64_t self, total;
	struct ts_text label, module; /* Borrowed from the table. */
	uint32_t open;		      /* How often it is on the stack that is being visited. */
};

/** Set the `identity` of the table, and zero the rest. */
struct ts_top {
	struct ts_stack_table table;
	struct ts_top_row *rows; /* By label. Those of no stack have no total. */
	size_t count;
};

void ts_top_deinit(struct ts_top *top);
ts_must_check struct ts_error *ts_top_fill(struct ts_top *top, const struct ts_report *report);

static inline const struct ts_value *ts_value_of(const struct ts_report *report)
{
	return &report->input->trace->values[report->value];
}

/** A weight in the report's unit, in a column of TS_COLUMN_WIDTH. */
void ts_write_weight(const struct ts_report *report, uint64_t weight, struct ts_buffer *out);

#endif
