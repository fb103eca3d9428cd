/** @file
 * The operations, one for each route. schema/openapi.json describes them. */
#ifndef TS_JOBS_H
#define TS_JOBS_H

#include "daemon/job/request.h"

ts_job ts_upload_binary, ts_add_companions, ts_list_binaries, ts_describe_binary, ts_delete_binary;
ts_job ts_upload_trace, ts_list_traces, ts_describe_trace, ts_delete_trace;
ts_job ts_keep_binary, ts_keep_trace;
ts_job ts_edit_trace, ts_share_trace, ts_revoke_share, ts_send_trace;
ts_job ts_list_builds, ts_delete_builds, ts_exempt_builds;
ts_job ts_create_hold, ts_delete_hold;
ts_job ts_lookup;
ts_job ts_symbolicate, ts_send_debug_file, ts_send_program, ts_send_section;
ts_job ts_symbolize, ts_survey_piece, ts_symbolize_piece, ts_excerpt_log;
ts_job ts_group_crashes;
ts_job ts_xray;
ts_job ts_orderfile, ts_check_order, ts_map_pages;
ts_job ts_list_children, ts_search_tree, ts_flame_graph, ts_describe_function;
ts_job ts_list_latencies, ts_describe_latency;
ts_job ts_page_file;
ts_job ts_fdata, ts_list_symbols;
ts_job ts_status, ts_health, ts_openapi;

#endif
