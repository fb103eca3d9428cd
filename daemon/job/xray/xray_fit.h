/** @file
 * Finds an XRay log's ids in a map, and tells whether that is the map that the log was made with. A
 * log holds no build-id, so only its ids and the kinds of its records can speak against a map. */
#ifndef TS_XRAY_FIT_H
#define TS_XRAY_FIT_H

#include "daemon/job/trace_job.h"
#include "daemon/trace/xray/log.h"
#include "daemon/trace/xray/map.h"

/** Where a log's names come from. */
struct ts_xray_names {
	const struct ts_binary *binary; /* Its index may be NULL. */
	const struct ts_xray_map *map;	/* If not NULL, it stands in for the binary's own. */
};

/** Leaves `sled_kinds` at 0 if the map lacks the id, or there is no map. */
ts_must_check struct ts_error *ts_xray_find_entry(struct ts_xray_names names, int32_t id,
						  struct ts_xray_map_entry *ret);
/** A plain misfit is TS_ERROR_MISMATCH, and a doubt is a warning. */
ts_must_check struct ts_error *ts_xray_check_map(const struct ts_xray_log *log,
						 struct ts_xray_names names,
						 struct ts_warnings *warnings);
/** "the map does not fit the log: function ID FAULT" */
ts_must_check __attribute__((returns_nonnull)) struct ts_error *ts_xray_mismatch(int32_t id,
										 const char *fault);

/** clang gives the sled at a function's start no line. If @p frame, the outermost at @p address,
 * has none, place it where the function is declared. */
ts_must_check struct ts_error *ts_xray_place(const struct ts_index *index, uint64_t address,
					     struct ts_frame *frame);

/* For the jobs that take any trace. */

/** ts_xray_check_map() with the trace's own binary. Passes a trace of another kind. */
ts_must_check struct ts_error *ts_check_xray_fit(const struct ts_job_trace *input,
						 struct ts_warnings *warnings);
/** Set the site's address, or its reason, from the id that is its location. */
ts_must_check struct ts_error *ts_translate_xray_id(const struct ts_index *index,
						    struct ts_site *site);

#endif
