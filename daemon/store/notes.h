/** @file
 * What the catalog notes about a trace: its title, its bindings, and whether it is shared. */
#ifndef TS_NOTES_H
#define TS_NOTES_H

#include "daemon/store/catalog.h"

enum {
	TS_MAX_TITLE_SIZE = 255,
	TS_MAX_BINDINGS_SIZE = 1 << 20,
};

enum ts_sharing {
	TS_SHARING_STAYS,
	TS_SHARING_BEGINS,
	TS_SHARING_ENDS,
};

struct ts_note_change {
	const char *space, *digest;
	const char *title; /* NULL keeps it. */
	/** May be NULL. Each module's build-id, or else its name, to {"digest", "build_id"} of its
	 * binary. A JSON null removes that binding. */
	json_t *bindings;
	bool only_adds; /* A title or binding that is there stays. */
	enum ts_sharing sharing;
};

/** The id that stands for the trace @p digest of @p space, and for no other copy of its bytes. */
struct ts_digest ts_link_id(const char *space, const char *digest);

/** Sets @p ret to a JSON object, as in struct ts_note_change. */
ts_must_check struct ts_error *ts_notes_parse_bindings(const char *text, json_t **ret);
ts_must_check struct ts_error *ts_notes_change(struct ts_store *store,
					       const struct ts_note_change *change);
/** Release the binaries that are kept for the trace, but for those in @p needed. */
ts_must_check struct ts_error *ts_notes_release_binaries(struct ts_store *store, const char *space,
							 const char *digest,
							 const struct ts_string_set *needed);

/** The trace with the link id @p id in @p space or the shared space, or else, if @p sees_shares,
 * one that is shared under that link id or digest. Of several, the first to have been shared.
 * Sets @p ret to NULL if there is none. It is never out of date, so a revocation holds at once. */
ts_must_check struct ts_error *ts_notes_follow_link(struct ts_store *store, const char *space,
						    bool sees_shares, const char *id,
						    struct ts_file **ret);

#endif
