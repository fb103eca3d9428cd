/** @file
 * What lets a writer put out tens of millions of records a second: text that is rendered once for
 * each function or thread, and numbers that reuse the leading digits of the one before. */
#ifndef TS_TIMED_SNIPPETS_H
#define TS_TIMED_SNIPPETS_H

#include "daemon/report/frames.h"
#include "daemon/report/timed/source.h"

/** Numbered texts. A zeroed one is empty. */
struct ts_snippets {
	struct ts_buffer bytes;
	size_t *starts; /* One more than there are snippets. */
};

typedef void ts_snippet_renderer(struct ts_buffer *out, const struct ts_timed_source *source,
				 size_t number);

/** Deinitialize @p snippets whatever the outcome. */
ts_must_check struct ts_error *ts_snippets_init(struct ts_snippets *snippets,
						const struct ts_timed_source *source, size_t count,
						ts_snippet_renderer *render);
void ts_snippets_deinit(struct ts_snippets *snippets);

static inline struct ts_text ts_snippet(const struct ts_snippets *snippets, size_t number)
{
	return (struct ts_text){ snippets->bytes.data + snippets->starts[number],
				 snippets->starts[number + 1] - snippets->starts[number] };
}

/** Write exactly four digits of @p value, which is below 10,000. */
static inline void ts_put_four_digits(char *out, uint32_t value)
{
	static const char pairs[] = "00010203040506070809101112131415161718192021222324"
				    "25262728293031323334353637383940414243444546474849"
				    "50515253545556575859606162636465666768697071727374"
				    "75767778798081828384858687888990919293949596979899";
	memcpy(out, &pairs[(size_t)(value / 100) * 2], 2);
	memcpy(out + 2, &pairs[(size_t)(value % 100) * 2], 2);
}

/** A zeroed one is ready. */
struct ts_counter {
	uint64_t leading; /* All but the last four digits. */
	size_t size;
	char text[16];
};

/** The same as ts_buffer_decimal(), and quicker when @p value is near the previous one. */
static inline void ts_counter_append(struct ts_counter *counter, struct ts_buffer *out,
				     uint64_t value)
{
	uint64_t leading = value / 10000;
	if (!leading || leading != counter->leading) {
		size_t start = out->size;
		ts_buffer_decimal(out, value);
		if (leading && !out->failed) {
			counter->leading = leading;
			counter->size = out->size - start - 4;
			memcpy(counter->text, out->data + start, counter->size);
		}
	} else if (ts_buffer_reserve(out, sizeof(counter->text) + 4)) {
		char *end = out->data + out->size;
		memcpy(end, counter->text, sizeof(counter->text));
		ts_put_four_digits(end + counter->size, value % 10000);
		out->size += counter->size + 4;
	}
}

static inline bool ts_timed_is_event(const struct ts_timed_record *record)
{
	return record->kind == TS_RECORD_CUSTOM_EVENT || record->kind == TS_RECORD_TYPED_EVENT;
}

bool ts_is_utf8(struct ts_text text);
/** An event's payload: the member `data` if it is UTF-8, or else `data_hex`. */
void ts_write_payload(struct ts_json *json, struct ts_text payload);

#endif
