/** @file
 * Traces of every kind, read as the same events. A reader knows bytes and no symbols. A new kind is
 * one file that defines a struct ts_trace_format, and a row in trace.c. */
#ifndef TS_TRACE_H
#define TS_TRACE_H

#include "common/warnings.h"

enum {
	TS_MAX_TRACE_MODULES = 10000,
	TS_MAX_TRACE_THREADS = 1000000,
	TS_MICROSECONDS_A_SECOND = 1000000
};

enum ts_event_kind {
	TS_EVENT_ENTER,
	TS_EVENT_EXIT,
	TS_EVENT_VISIT, /* A call whose end is not recorded. */
};

struct ts_event {
	uint64_t location; /* As the module's `locations` says. */
	uint64_t time;	   /* In ticks; 0 if the trace has no clock. */
	uint32_t module, thread;
	/** Of an entry or a visit, from 1. It ends the thread's calls of that depth and deeper. */
	uint32_t depth;
	enum ts_event_kind kind;
	/** With `has_clock`, the part of `time` that was not written as seconds. */
	uint32_t microseconds;
};

static inline uint64_t ts_event_seconds(const struct ts_event *event)
{
	return (event->time - event->microseconds) / TS_MICROSECONDS_A_SECOND;
}

enum ts_location_kind {
	TS_LOCATION_ADDRESS, /* At link time. */
	TS_LOCATION_FILE_OFFSET,
	TS_LOCATION_TEXT_OFFSET, /* From the symbol linker_script_start_of_text. */
	TS_LOCATION_XRAY_ID,
};

/** In place of a file offset, this marks a run-time address that no mapping held. */
#define TS_LOCATION_UNMAPPED (UINT64_C(1) << 63)

static inline bool ts_location_is_unmapped(enum ts_location_kind kind, uint64_t location)
{
	return kind == TS_LOCATION_FILE_OFFSET && (location & TS_LOCATION_UNMAPPED);
}

/** The file's bytes from `offset` on were at the run-time addresses from `start` to `end`. */
struct ts_placement {
	uint64_t start, end, offset;
};

struct ts_trace_module {
	char *name;
	char *build_id; /* NULL if the trace does not say. */
	/** The trace says that each of its addresses is the start of a function. */
	bool has_only_entries;
	enum ts_location_kind locations;
	/** Of its code, if all its calls were in one mapping. Otherwise zeroed. */
	struct ts_placement placement;
	/** Its distinct addresses as written. Only ftrace.py's dialect counts them. */
	uint64_t spellings;
};
TS_DEFINE_VECTOR(ts_trace_module_vector, struct ts_trace_module)

struct ts_trace {
	const struct ts_trace_format *format;
	int fd;
	uint64_t size;

	struct ts_trace_module_vector modules; /* In order of first appearance. */
	struct ts_string_set module_names;     /* Under the same numbers. */
	struct ts_string_set threads;	       /* Their labels. Empty: one thread, numbered 0. */
	unsigned indent;		       /* Columns a level of depth, for output as text. */
	bool has_clock; /* Each call has a thread, and a time in microseconds. */
	struct ts_warnings warnings;
	void *state; /* The format's. */
};

/** Takes events in batches, in the order of each thread. */
typedef struct ts_error *ts_event_consumer(void *context, const struct ts_event *events,
					   size_t count);

struct ts_event_sink {
	ts_event_consumer *consume;
	void *context;
	size_t count;
	struct ts_event batch[256];
};

ts_must_check struct ts_error *ts_event_sink_flush(struct ts_event_sink *sink);

ts_must_check static inline struct ts_error *ts_event_sink_put(struct ts_event_sink *sink,
							       struct ts_event event)
{
	sink->batch[sink->count++] = event;
	return sink->count == TS_ARRAY_SIZE(sink->batch) ? ts_event_sink_flush(sink) : NULL;
}

struct ts_trace_format {
	const char *kind;
	/** The script whose way of reading that kind this is. Such a format goes by that name. */
	const char *dialect;
	/** Whether a file that begins with @p head is of this kind. NULL: never detected. */
	bool (*detect)(struct ts_text head);
	/** Check the whole trace, and fill in its modules, threads and warnings. */
	struct ts_error *(*open)(struct ts_trace *trace);
	/** Yield every event. May be called again and again. */
	struct ts_error *(*read)(const struct ts_trace *trace, struct ts_event_sink *sink);
	/** Free `state`, which may be NULL or half built. */
	void (*close)(void *state);
};

/** What `kind=` calls it. */
static inline const char *ts_format_name(const struct ts_trace_format *format)
{
	return format->dialect ? format->dialect : format->kind;
}

extern const struct ts_trace_format ts_calltree_format, ts_chromium_format, ts_cygprofile_format;
extern const struct ts_trace_format ts_fdata_format, ts_xray_format;
extern const struct ts_trace_format ts_ftrace_py_format, ts_symbolize_py_format;

/** Tell the kind of the file @p fd from its first bytes after @p offset. */
ts_must_check struct ts_error *ts_trace_detect(int fd, uint64_t offset,
					       const struct ts_trace_format **ret);
/** Check the trace in @p fd, which it takes over in any case. A NULL @p kind is detected. */
ts_must_check struct ts_error *ts_trace_open(int fd, const char *kind, struct ts_trace **ret);
/** Accepts NULL. */
void ts_trace_close(struct ts_trace *trace);
TS_DEFINE_CLEANUP(struct ts_trace *, ts_trace_close)

ts_must_check struct ts_error *ts_trace_read(const struct ts_trace *trace,
					     ts_event_consumer *consume, void *context);

/* For readers: the number of a module or a thread, which is added if it is new. */
ts_must_check struct ts_error *ts_trace_add_module(struct ts_trace *trace, struct ts_text name,
						   uint32_t *ret);
ts_must_check struct ts_error *ts_trace_add_thread(struct ts_trace *trace, struct ts_text label,
						   uint32_t *ret);

#endif
