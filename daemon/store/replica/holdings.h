/** @file
 * What the bucket holds of one file, and what follows from it. All replicas draw the same
 * conclusions from the same names, whatever the order in which they were written. */
#ifndef TS_HOLDINGS_H
#define TS_HOLDINGS_H

#include "daemon/s3/s3.h"
#include "daemon/store/replica/layout.h"
#include "daemon/store/store.h"

struct ts_replica;

struct ts_copy {
	const struct ts_s3_object *bytes, *mark; /* Either may be NULL. */
};
TS_DEFINE_VECTOR(ts_copy_vector, struct ts_copy)
TS_DEFINE_VECTOR(ts_record_vector, struct ts_record)

/** Zeroed ones are empty. */
struct ts_holdings {
	struct ts_digest digest;
	int64_t began_at; /* Of ts_now(), before the listing. */
	enum ts_s3_patience patience;
	struct ts_record_vector records;
	struct ts_copy_vector copies;	    /* Those with a mark come first. */
	struct ts_s3_object_vector indexes; /* Their names are borrowed. */
	struct ts_s3_listing listing;
};

/** Replace @p holdings by what the bucket has now, keeping their patience. */
ts_must_check struct ts_error *ts_holdings_read(struct ts_replica *replica, const char *digest,
						struct ts_holdings *holdings);
/** The same from the @p objects of one digest, which are borrowed. */
ts_must_check struct ts_error *ts_holdings_parse(struct ts_replica *replica,
						 const struct ts_s3_object *objects, size_t count,
						 struct ts_holdings *holdings);
void ts_holdings_deinit(struct ts_holdings *holdings);

/** A copy that no replica has set out to delete, or NULL. */
const struct ts_copy *ts_holdings_safe_copy(const struct ts_holdings *holdings);

/** What the records of one space add up to. */
struct ts_standing {
	const struct ts_record *newest; /* NULL if the space does not have the file. */
	bool keep;
	uint64_t size;
	int64_t born; /* Older pointers are left from a file that was deleted since. */
	int64_t since, stored_at;
};

struct ts_standing ts_holdings_standing(const struct ts_holdings *holdings, const char *space,
					const char *type);

bool ts_record_is_in(const struct ts_record *record, const char *space, const char *type);
/** Whether they are uploads to one space, for one owner. */
bool ts_records_are_akin(const struct ts_record *a, const struct ts_record *b);
bool ts_record_has_expired(const struct ts_record *record,
			   const struct ts_store_settings *settings);

/** Delete the spent records. */
ts_must_check struct ts_error *ts_holdings_delete_spent(struct ts_replica *replica,
							const struct ts_holdings *holdings);
/** Delete the copies and indexes that the other records do not need. Unless @p at_once, a copy that
 * may still be waiting for its record is spared. */
ts_must_check struct ts_error *
ts_holdings_collect(struct ts_replica *replica, const struct ts_holdings *holdings, bool at_once);
/** Keep uploads from relying on a copy. */
ts_must_check struct ts_error *ts_copy_condemn(struct ts_replica *replica,
					       const struct ts_copy *copy);

#endif
