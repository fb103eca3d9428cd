/** @file
 * The table of writers: each route's formats, and the form that each takes. A trace reaches every
 * writer, and every view of the page, that takes a form which its reader yields. */
#ifndef TS_WRITERS_H
#define TS_WRITERS_H

#include "daemon/job/request.h"
#include "daemon/report/report.h"

struct ts_writer {
	const char *route; /* After /v1/. */
	const char *format;
	enum ts_form takes;
	enum ts_media_type media_type;
	ts_report_writer *write; /* NULL if the route's job does that. */
	void (*read_options)(struct ts_report *report, struct ts_options *options);
	bool merges;		/* It is made from the table of distinct stacks. */
	bool compares;		/* It takes a baseline too. */
	bool takes_every_value; /* Of a profile, and not only the one that was chosen. */
	unsigned scratch_per_record;
	unsigned variant; /* For the job that writes it. */
};

/** The first writer of that format, which the route must have. */
const struct ts_writer *ts_find_writer(const char *route, const char *format);
/** The same for the option `format`, whose default is json. Also asks for the options of that
 * format. @p report may be NULL if the route's formats have none. */
const struct ts_writer *ts_read_format(const char *route, struct ts_options *options,
				       struct ts_report *report);
/** Replace @p writer by the first of its name that takes @p trace. */
ts_must_check struct ts_error *ts_match_writer(const struct ts_writer **writer,
					       const struct ts_trace *trace);

/** The forms that the trace yields, less those of which it is known to have nothing, and with
 * TS_FORM_HOT_CODE if it has that. */
unsigned ts_useful_forms(const struct ts_trace *trace);

/** The first route that takes @p trace. */
const char *ts_route_for(const struct ts_trace *trace);
/** The members `title`, `is_log`, `views` and `formats`. */
void ts_write_trace_uses(struct ts_json *json, const struct ts_trace *trace);

/** Ask for the options `sort` and `order` of a table of latencies. */
void ts_read_latency_order(struct ts_options *options, bool has_ids, unsigned *sort_ret,
			   bool *descending_ret);

#endif
