/** @file
 * Which stored files an id stands for, and which are still missing. A plan is not changed once it
 * is shared, and is freed with its last reference. */
#ifndef TS_PLAN_H
#define TS_PLAN_H

#include <stdatomic.h>

#include "common/warnings.h"
#include "daemon/store/catalog.h"

/** A missing companion. The strings belong to the plan. */
struct ts_want {
	const char *role; /* "debug", "dwz" or "dwo" */
	const char *name;
	const char *id;	   /* NULL for the debug file of a program without a build-id. */
	const char *crc32; /* Of a debuglink, else NULL. */
};
TS_DEFINE_VECTOR(ts_want_vector, struct ts_want)

struct ts_plan {
	/** The file with that digest, or the best with that build-id. */
	const struct ts_file *named;
	const char *build_id; /* May be NULL. */
	/** All that goes into the index, `program` first. The rest are split units. */
	struct ts_file_vector files;
	const struct ts_file *program, *debug, *dwz; /* The last two may be NULL. */
	/** A file of the same build that was uploaded with labels, or NULL. */
	const struct ts_file *labelled;
	struct ts_file *namesake; /* It may be this one, which is none of `files`. */
	struct ts_digest key; /* Of the index. That of private files is for their space alone. */
	struct ts_digest files_key; /* What a crash of the indexer is remembered under. */

	struct ts_string_set needed_units; /* The ids of all its split units. */
	struct ts_want_vector wants;
	/** Companions for which a file with the right id stands in. Ids can outlive a rebuild, so
	 * the caller's own copy is still welcome. */
	struct ts_want_vector unconfirmed;
	/** How the answers are poorer or less certain than they could be. */
	struct ts_warnings warnings;
	bool is_tentative; /* The store could not answer every search for it. */

	/** If set, this plan is for the index with local variables, and borrows the files of that.
	 */
	struct ts_plan *base;

	char debug_path[sizeof(struct ts_id) + 32];
	atomic_uint references;
};

/** Sets @p ret to NULL if @p id is not stored. */
ts_must_check struct ts_error *ts_plan_create(struct ts_store *store, const char *space,
					      const char *id, struct ts_plan **ret);
/** The same without looking for split units: enough to take in a companion, and for no index. */
ts_must_check struct ts_error *ts_plan_create_without_units(struct ts_store *store,
							    const char *space, const char *id,
							    struct ts_plan **ret);

/** A file that is planned with as if it were stored under these keys. */
struct ts_unstored_file {
	struct ts_file file;
	struct ts_string_set keys;
};

/** The same for the first of @p files. The plan borrows nothing from them. */
ts_must_check struct ts_error *ts_plan_create_unstored(struct ts_store *store, const char *space,
						       const struct ts_unstored_file *files,
						       size_t count, struct ts_plan **ret);
/** The same files, for an index that has the local variables too. NULL if memory runs out. */
struct ts_plan *ts_plan_with_locals(struct ts_plan *plan);
struct ts_plan *ts_plan_retain(struct ts_plan *plan);
/** Accepts NULL. */
void ts_plan_release(struct ts_plan *plan);
TS_DEFINE_CLEANUP(struct ts_plan *, ts_plan_release)

/** Add what an answer says of its builds. Accepts NULL. */
void ts_plan_hash_builds(const struct ts_plan *plan, struct ts_hasher *hasher);
/** Whether one of its files has it. */
bool ts_plan_has(const struct ts_plan *plan, enum ts_feature feature);
/** What a message calls the binary: its name, else its build-id, else its digest. */
const char *ts_plan_label(const struct ts_plan *plan);
/** Add the keys under which the plan will find a companion that was sent for it. False: out of
 * memory. */
ts_must_check bool ts_plan_companion_keys(const struct ts_plan *plan,
					  const struct ts_file_info *info,
					  struct ts_string_set *keys);
/** Whether a file with this info is a companion of the plan's binary. */
bool ts_plan_accepts(const struct ts_plan *plan, const struct ts_file_info *info);

#endif
