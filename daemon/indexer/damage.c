#include "daemon/indexer/damage.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/lock.h"

void ts_damage_note(struct ts_damage *damage, const char *format, ...)
{
	char sentence[TS_MAX_DAMAGE_NOTE_SIZE] = "";
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(sentence, sizeof(sentence), format, arguments);
	va_end(arguments);

	TS_HOLD(&damage->lock);
	size_t i = 0;
	while (i < damage->count && strcmp(damage->sentences[i], sentence) < 0)
		i++;
	if (i < TS_MAX_DAMAGE_NOTES && strcmp(damage->sentences[i], sentence) != 0) {
		damage->count += damage->count < TS_MAX_DAMAGE_NOTES;
		memmove(damage->sentences + i + 1, damage->sentences + i,
			(damage->count - i - 1) * sizeof(sentence));
		memcpy(damage->sentences[i], sentence, sizeof(sentence));
	}
}

struct ts_error *ts_damage_absorb(struct ts_damage *damage, struct ts_error *err)
{
	if (!err || err->code != TS_ERROR_BAD_BINARY)
		return err;
	ts_damage_note(damage, "%s", err->message);
	ts_error_destroy(err);
	return NULL;
}

struct ts_error *ts_damage_note_gaps(struct ts_damage *damage,
				     const struct ts_dwarf_sections *sections,
				     const struct ts_dwarf_unit_vector *units)
{
	struct ts_error *err = NULL;
	for (size_t i = 0; i <= units->size && !err; i++) {
		uint64_t start = i ? units->data[i - 1].end : 0;
		if (start <
		    (i < units->size ? units->data[i].offset : sections->of[TS_DEBUG_INFO].size))
			err = ts_damage_absorb(damage, ts_dwarf_damaged(start, "headers"));
	}
	return err;
}
