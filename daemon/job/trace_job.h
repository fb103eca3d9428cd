/** @file
 * The steps that every job on traces takes:
 *
 *   ts_trace_job_init()     the options that they share; the job then asks for its own
 *   ts_trace_job_open()     checks the traces, binds their modules and opens the binaries
 *   ts_reply_from_cache()   (reply_cache.h) a stored reply, or the job's function, which may use
 *   ts_name_trace()         (naming.h) verifies the binaries, and names a trace's locations
 *   ts_trace_job_write()    has one of the writers (writers.h) make the reply */
#ifndef TS_TRACE_JOB_H
#define TS_TRACE_JOB_H

#include "daemon/job/module.h"
#include "daemon/job/sample_cut.h"
#include "daemon/job/writers.h"
#include "daemon/report/patterns.h"
#include "daemon/store/scratch.h"

/** Whether a binary that no build-id proves is the build that was traced (verify/verify.h). */
enum ts_verification {
	TS_NOT_CHECKED,
	TS_UNVERIFIED,
	TS_VERIFIED,
	TS_MISMATCH,
};

/** The binary for one module of a trace. */
struct ts_binding {
	/** "trace", "module", "build_id", "file_name", "sole_binary" or "stored"; NULL if it is
	 * unbound. */
	const char *bound_by;
	struct ts_id id;   /* That the module was opened by. Empty if there is none. */
	const char *space; /* In which that id was looked for, if not in the caller's. */
	bool is_given,
		is_stored; /* The request chose the binary; the trace's stored bindings did. */
	bool excluded; /* By `exclude_modules`, and then not opened either, or later by the job. */
	struct ts_module module;
	bool has_file_offsets; /* A tombstone gives them in place of addresses. */
	enum ts_verification verification;
	unsigned rival_count; /* If several binaries match its name alike. */
	bool has_share;	      /* Once a profile is named. */
	struct ts_module_share share;
	uint64_t nameless; /* The part of `share.self` that has no name. */
};

struct ts_job_trace {
	struct ts_trace *trace;
	struct ts_digest digest;
	struct ts_file *file;		      /* NULL if it came with the request. */
	char *name;			      /* May be empty. */
	struct ts_binding *bindings;	      /* One for each of the trace's modules. */
	struct ts_scratch unwound, remainder; /* Of a trace with saved stacks. */
};
TS_DEFINE_VECTOR(ts_job_trace_vector, struct ts_job_trace)

struct ts_trace_job_type {
	const char *name;
	size_t max_traces;
	bool fails_on_missing;	/* The default of `on_missing`. */
	unsigned takes;		/* A trace must yield one of these forms. */
	bool needs_no_lines;	/* So a lack of debug information deserves no warning. */
	bool is_for_one_module; /* Of a profile, so the job alone knows which it cannot do without.
				 */
	bool mixes_builds;	/* A binary may be meant for the same module of another trace. */
	const char *own_part;	/* The name of file parts that the job reads itself, or NULL. */
};

struct ts_trace_job {
	const struct ts_trace_job_type *type;
	struct ts_request *request;
	struct ts_reply *reply;
	struct ts_job_trace_vector traces;
	int64_t deadline;
	bool fails_on_missing;
	/** The job may set these before it opens the traces. They are destroyed with the job. */
	struct ts_patterns *exclude_modules, *exclude_symbols;
	/** It may also set the binary of the first trace alone, whatever the others have. */
	struct ts_id first_build_id;
	struct ts_sample_choice samples; /* And read this. */

	const char *kind;
	struct ts_string_vector trace_ids, module_options, frame_patterns;
	struct ts_id build_id; /* Empty if it was not given. */
};

static inline bool ts_is_own_part(const struct ts_trace_job *job, const struct ts_part *part)
{
	return job->type->own_part && strcmp(part->field, job->type->own_part) == 0;
}

/** Deinitialize @p job whatever the outcome. */
ts_must_check struct ts_error *ts_trace_job_init(struct ts_trace_job *job,
						 const struct ts_trace_job_type *type,
						 struct ts_request *request,
						 struct ts_reply *reply);
void ts_trace_job_deinit(struct ts_trace_job *job);

/** Ask for the options `exclude_symbol` and `exclude_module`, and return that of `depth`. */
int64_t ts_read_exclusions(struct ts_trace_job *job);

/** Before that: whether the request's first trace is a profile. Faults are left for later. */
bool ts_trace_job_has_profile(const struct ts_trace_job *job);

/** Finishes the options too. There is at least one trace afterwards. */
ts_must_check struct ts_error *ts_trace_job_open(struct ts_trace_job *job);

/** In place of that, for more traces than can be open at once: finish the options, and count. */
ts_must_check struct ts_error *ts_trace_job_count(struct ts_trace_job *job, size_t *ret);
/** The part that holds the trace at @p position, or NULL if that is one of `trace_ids`. */
const struct ts_part *ts_trace_job_part(const struct ts_trace_job *job, size_t position);
/** Add that trace to `traces`, with its modules unbound. */
ts_must_check struct ts_error *ts_trace_job_open_one(struct ts_trace_job *job, size_t position);
void ts_trace_job_close_all(struct ts_trace_job *job);

/** Fill in where @p report goes, and reply with it. Its input is the job's last trace. */
ts_must_check struct ts_error *ts_trace_job_write(struct ts_trace_job *job,
						  const struct ts_writer *writer,
						  struct ts_report *report);

/** The member `modules`: how each was bound and verified, and its status. */
void ts_job_trace_write_modules(const struct ts_job_trace *input, struct ts_json *json);

#endif
