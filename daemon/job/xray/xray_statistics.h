/** @file
 * The options of the statistics of XRay logs. Faults are left for ts_options_finish(). */
#ifndef TS_JOB_XRAY_STATISTICS_H
#define TS_JOB_XRAY_STATISTICS_H

#include "daemon/job/trace_job.h"
#include "daemon/report/xray/statistics.h"

/** A format. It has one of the two writers. */
struct ts_xray_report {
	void (*read_options)(struct ts_xray_statistics *statistics, struct ts_trace_job *job);
	struct ts_error *(*write)(const struct ts_xray_statistics *statistics,
				  struct ts_stream *out);
	struct ts_error *(*write_json)(const struct ts_xray_statistics *statistics,
				       struct ts_json *json, struct ts_stream *out);
};

extern const struct ts_xray_report ts_xray_account, ts_xray_account_csv, ts_xray_account_json,
	ts_xray_folded, ts_xray_slowest, ts_xray_slowest_json, ts_xray_compare,
	ts_xray_compare_json;

#endif
