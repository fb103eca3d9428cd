/** @file
 * Crashes in groups, one for each bug, and the inputs that have none. */
#ifndef TS_CRASH_GROUPS_H
#define TS_CRASH_GROUPS_H

#include "daemon/report/crashes/signature.h"

enum {
	TS_MAX_CRASH_GROUPS = 100000,
	TS_MAX_EXAMPLE_FRAMES = 50,
};

/** Texts are numbers in the signer's `strings`. */
struct ts_crash_input {
	uint32_t name, trace_id;
	uint32_t fault; /* Why it cannot be read, or TS_NOT_FOUND. */
	bool has_crash;
};
TS_DEFINE_VECTOR(ts_crash_input_vector, struct ts_crash_input)

struct ts_crash_group {
	/* Of the crash that stands for it. `fault` is the first of `frames`. */
	struct ts_signature signature;
	struct ts_crash_frame_vector frames;
	uint32_t cause;

	uint64_t count;
	struct ts_u32_vector inputs, builds; /* Without repeats, and in the end sorted. */
	struct ts_crash_group *joined;	     /* While they are settled. */
	bool has_namesake; /* Another has the same functions, and another cause. */
};
TS_DEFINE_VECTOR(ts_crash_group_vector, struct ts_crash_group)

/** Prepare `signer`, and zero the rest. */
struct ts_crash_groups {
	struct ts_signer signer;
	struct ts_crash_input_vector inputs;
	struct ts_crash_group_vector all;
	struct ts_string_set keys; /* Numbered as `all` is, until that is settled. */
};

void ts_crash_groups_deinit(struct ts_crash_groups *groups);

/** Begin the next input. @p trace_id may be NULL. */
ts_must_check struct ts_error *ts_crash_groups_begin(struct ts_crash_groups *groups,
						     const char *name, const char *trace_id);
/** Add a crash of the latest input. */
ts_must_check struct ts_error *ts_crash_groups_add(struct ts_crash_groups *groups,
						   const struct ts_crash_stack *crash,
						   const struct ts_signature *signature);
/** Join the groups that are one bug, and put the largest first. Nothing may be added afterwards. */
ts_must_check struct ts_error *ts_crash_groups_settle(struct ts_crash_groups *groups);

#endif
