/** @file
 * The events of a recording, and the fields of its samples, whose layout each event chooses. */
#ifndef TS_PERF_EVENTS_H
#define TS_PERF_EVENTS_H

#include "common/perf_file.h"

/** The low bits of a record's `misc`. */
enum ts_perf_mode {
	TS_PERF_KERNEL = 1,
	TS_PERF_USER = 2,
	TS_PERF_MODE_MASK = 7,
};

struct ts_perf_event {
	char *name;
	uint64_t sample_type, read_format, branch_sample_type, register_mask;
	uint64_t period; /* Of samples that do not give theirs. */
	uint16_t max_stack;
	bool is_clock;	  /* Its periods are nanoseconds. */
	bool has_trailer; /* Other records than samples end with some of a sample's fields. */
	bool omits_user_chain;
};
TS_DEFINE_VECTOR(ts_perf_event_vector, struct ts_perf_event)

/** A zeroed list is empty. */
struct ts_perf_events {
	struct ts_perf_event_vector all;
	struct ts_pair_set ids;
	struct ts_u32_vector event_of_id; /* Under the numbers of `ids`. */
};

/** Its cursors borrow from the record, and are empty for what it lacks. */
struct ts_perf_sample {
	uint32_t event, pid, tid;
	enum ts_perf_mode mode;
	uint64_t address, time, period;
	struct ts_cursor chain;
	struct ts_cursor registers; /* Of a 64-bit program: one for each bit of the event's mask. */
	struct ts_cursor stack;	    /* From the stack pointer on. */
	uint64_t stack_offset;	    /* Of its bytes in the file. 0 if they are compressed. */
	size_t stack_position; /* In the record's body, of the stack's size. 0 if it has none. */
};

void ts_perf_events_deinit(struct ts_perf_events *events);

/** Add the events that the file's header lists. */
ts_must_check struct ts_error *ts_perf_events_load(struct ts_perf_events *events,
						   const struct ts_perf_file *file);
/** Take in a record of the type TS_PERF_ATTR or TS_PERF_EVENT_UPDATE. */
ts_must_check struct ts_error *ts_perf_events_update(struct ts_perf_events *events,
						     struct ts_perf_record *record);
/** Take the names from the feature that describes the events. */
ts_must_check struct ts_error *ts_perf_events_name(struct ts_perf_events *events,
						   struct ts_cursor feature);

/** Whether all records say when they were made. */
bool ts_perf_events_have_times(const struct ts_perf_events *events);
/** Of a record of the kernel's that is no sample. 0 if it has none. */
uint64_t ts_perf_record_time(const struct ts_perf_events *events,
			     const struct ts_perf_record *record);
/** False if the record is damaged. */
bool ts_perf_sample_parse(const struct ts_perf_events *events, const struct ts_perf_record *record,
			  struct ts_perf_sample *ret);

/** Take a string that has a length before it and may have zeros after it. */
struct ts_text ts_perf_take_string(struct ts_cursor *cursor);

#endif
