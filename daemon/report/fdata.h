/** @file
 * Writes BOLT's directives as the lines of a profile, with a number for each `#name#`. */
#ifndef TS_REPORT_FDATA_H
#define TS_REPORT_FDATA_H

#include "daemon/report/bolt_names.h"
#include "daemon/trace/fdata.h"

/** All is borrowed. */
struct ts_fdata_writer {
	struct ts_bolt_names *names;
	int address_digits;
	struct ts_warnings *warnings; /* NULL says nothing. */
};

/** Ask @p names for every symbol that writing @p record will need. */
ts_must_check struct ts_error *ts_fdata_ask(struct ts_bolt_names *names,
					    const struct ts_fdata_record *record);

/** Append the record's line, without its end. A name that was not found is
 * TS_ERROR_UNDEFINED_SYMBOL. After an error, a part of the line may be there. */
ts_must_check struct ts_error *ts_fdata_write(const struct ts_fdata_writer *writer,
					      const struct ts_fdata_record *record,
					      struct ts_buffer *out);

#endif
