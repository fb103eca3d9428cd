/** @file
 * Sentences about the damaged parts of a binary. Any thread may add one. Of too many, those that
 * sort first are kept, so that the choice does not depend on timing. */
#ifndef TS_INDEXER_DAMAGE_H
#define TS_INDEXER_DAMAGE_H

#include <pthread.h>

#include "common/dwarf/unit.h"

enum {
	TS_MAX_DAMAGE_NOTES = 20,
	TS_MAX_DAMAGE_NOTE_SIZE = 256,
};

struct ts_damage {
	pthread_mutex_t lock;
	size_t count;
	char sentences[TS_MAX_DAMAGE_NOTES][TS_MAX_DAMAGE_NOTE_SIZE];
};

void ts_damage_note(struct ts_damage *damage, const char *format, ...) ts_printf(2, 3);

/** Turn a TS_ERROR_BAD_BINARY into a warning and return NULL. Anything else is returned as is. */
ts_must_check struct ts_error *ts_damage_absorb(struct ts_damage *damage, struct ts_error *err);

/** Note each stretch of `.debug_info` that none of the @p units covers. */
ts_must_check struct ts_error *ts_damage_note_gaps(struct ts_damage *damage,
						   const struct ts_dwarf_sections *sections,
						   const struct ts_dwarf_unit_vector *units);

#endif
