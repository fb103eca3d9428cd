/** @file
 * Finds the local file of each module of some traces, and has the daemon index it.
 *
 * A module's file is the one from the command line that matches it (common/module_match.h), or else
 * the file at the path in the trace. That path must really stand in the trace, so a server cannot
 * ask for other files. */
#ifndef TS_MODULES_H
#define TS_MODULES_H

#include "client/client.h"
#include "common/hash.h"

/** A local trace that the daemon has read. The client itself knows no trace format. */
struct ts_local_trace {
	struct ts_local_file file;
	json_t *description; /* The reply to POST /v1/traces. */
	/** For a piece of a log, which has no open file: the names that have stood in that log. */
	const struct ts_string_set *known_paths;
	bool is_partial; /* Its log has other pieces, with other modules. */
};

TS_DEFINE_VECTOR(ts_local_trace_vector, struct ts_local_trace)

/** A zeroed one is empty. */
struct ts_bindings {
	bool keeps_builds_apart; /* Set it if the traces may give one name to several builds. */
	json_t *digests;	 /* An object: each module that has a file, to its digest. */
	struct ts_digest sole;	 /* Of the only `--exe`, for traces that name no module. */
	struct ts_string_set reported; /* The modules without a file that the user was told of. */
	/** Set it to bind one trace after another. A module's value in `digests` is then an object,
	 * whose keys are all the files that it may be, and the daemon chooses. */
	bool accumulates;
	struct ts_string_set used; /* Then the paths from flags that have matched a module. */
};

/** `--exe` and `--module`. */
extern const struct ts_flag ts_module_flags[];

void ts_bindings_deinit(struct ts_bindings *bindings);

/** Whether the daemon's @p description is of a log, in which one name may be several builds. */
bool ts_describes_log(const json_t *description);

/** Add `exclude_module` to a query, so that a description says which modules need no file. */
void ts_query_add_excluded_modules(struct ts_buffer *target, const struct ts_arguments *arguments);

/** Refuse wrong uses of those flags, before any work is done. */
ts_must_check struct ts_error *ts_modules_check_flags(const struct ts_arguments *arguments);

/** Fill an empty @p bindings. A fault in a file from the command line is an error; a fault in one
 * that only a trace names is a warning, and leaves its module unbound. */
ts_must_check struct ts_error *ts_modules_bind(struct ts_client *client,
					       const struct ts_local_trace_vector *traces,
					       struct ts_bindings *bindings);
/** After the last trace of bindings that accumulate. */
void ts_modules_warn_of_unused(const struct ts_arguments *arguments,
			       const struct ts_bindings *bindings);

#endif
