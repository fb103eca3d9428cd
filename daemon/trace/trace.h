/** @file
 * Traces of every kind, and their readers. A reader knows bytes and no symbols, and declares the
 * forms that it yields. A new kind is one file that defines a struct ts_reader, and a row in
 * readers.c. */
#ifndef TS_TRACE_H
#define TS_TRACE_H

#include "common/warnings.h"

enum {
	TS_MAX_TRACE_MODULES = 10000,
	TS_MAX_TRACE_THREADS = 1000000,
	TS_MICROSECONDS_A_SECOND = 1000000
};

#define TS_NO_MODULE UINT32_MAX

/** What a reader yields and a writer takes. */
enum ts_form {
	/** Weighted stacks. A reader yields them as events, a log through its frames. */
	TS_FORM_STACKS = 1 << 0,
	/** Weighed by the first value, each event is one call of an address, in the order made. */
	TS_FORM_CALLS = 1 << 1,
	TS_FORM_TIMED = 1 << 2,	     /* Calls with their times: see timed.h. */
	TS_FORM_PPROF = 1 << 6,	     /* Fields that can be copied: see pprof/tables.h. */
	TS_FORM_LOG = 1 << 3,	     /* Text that holds frames: see log/log.h. */
	TS_FORM_DIRECTIVES = 1 << 4, /* No trace at all: see fdata.h. */
	TS_FORM_SAMPLES = 1 << 5,    /* Its weighted stacks are a sampled profile: see samples.h. */
	/** Samples of running code, at addresses in modules. No reader declares it, since it
	 * depends on the profile: see ts_useful_forms(). */
	TS_FORM_HOT_CODE = 1 << 7,
	TS_FORM_THREADS = 1 << 10, /* One stack for each thread of a process: see dump.h. */
};

/** One frame of a thread's stack. Stacks share the frames below it with the stack before, so a call
 * is one event, and a sample is its frames from the outermost on, of which the last has weight. */
struct ts_event {
	/** As the module's `locations` says. With TS_NO_MODULE, a number in the trace's `names`. */
	uint64_t location;
	uint64_t weight;       /* Of the stack that ends in this frame. */
	uint64_t time;	       /* With `has_clock`, in microseconds. */
	uint32_t microseconds; /* The part of `time` that was not written as seconds. */
	uint32_t module, thread;
	uint32_t depth; /* From 1. It ends the thread's frames of that depth and deeper. */
	bool is_return_address;
};

static inline uint64_t ts_event_seconds(const struct ts_event *event)
{
	return (event->time - event->microseconds) / TS_MICROSECONDS_A_SECOND;
}

enum ts_location_kind {
	TS_LOCATION_ADDRESS, /* In a trace, at link time. */
	TS_LOCATION_FILE_OFFSET,
	TS_LOCATION_RELATIVE,	   /* In a trace, to the module's `base_symbol`. */
	TS_LOCATION_KERNEL_MODULE, /* To the start of the code that the kernel loaded from it. */
	TS_LOCATION_XRAY_ID,
	TS_LOCATION_LOAD_OFFSET, /* To the first page of the module that was mapped. */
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
	/** It was read from the module's path after the run, when that may have held another build.
	 */
	bool is_build_id_presumed;
	/** The trace says that each of its addresses is the start of a function. */
	bool has_only_entries;
	/** What seem to be its addresses may be other text, so no job misses its binary. */
	bool is_optional;
	/** It names the very code that ran, down to which clone of a function. */
	bool has_breakpoints;
	enum ts_location_kind locations;
	/** Of the kernel. Otherwise NULL, which stands for linker_script_start_of_text. */
	const char *base_symbol;
	/** Of its code, if all its calls were in one mapping. Otherwise zeroed. */
	struct ts_placement placement;
	uint64_t code_size;   /* Of its executable segments, or 0 if the trace does not say. */
	struct ts_text image; /* Its ELF file, if the trace holds that. It lives in `state`. */
};
TS_DEFINE_VECTOR(ts_trace_module_vector, struct ts_trace_module)

/** What stacks can be weighed by. */
struct ts_value {
	const char *name; /* What `value=` calls it. */
	const char *unit; /* In the plural. */
};

/** In place of a value's position, for a profile: each sample that has any value weighs 1. */
#define TS_EVERY_VALUE SIZE_MAX

/** A thread of a profile. Texts are numbers in the trace's `names`. */
struct ts_task {
	uint32_t pid, tid;
	uint32_t process, name;
};
TS_DEFINE_VECTOR(ts_task_vector, struct ts_task)

/** The samples that a job wants. Zeroed, that is all. */
struct ts_sample_cut {
	bool *threads; /* By number, or NULL. It is freed with the trace. */
	uint64_t from, to;
	bool has_end;
};

struct ts_profile {
	struct ts_task_vector tasks; /* Under the numbers of the trace's `threads`. */
	struct ts_string_set places;
	bool has_times;
	uint64_t duration;	   /* In nanoseconds; 0 if it is not known. */
	uint64_t bytes_per_sample; /* On average, of a sampled heap. Otherwise 0. */
	struct ts_sample_cut cut;
	/** A pattern, or NULL. Such functions and their callees weigh on their caller. */
	char *dropped_functions;
};

/** What ended the process. Zeroed, the trace shows no crash. */
struct ts_crash {
	bool has_stack;
	/** Which stack crashed, from 0: the number of a dump's thread, or of a log's backtrace. */
	uint32_t stack;
	char cause[64]; /* Such as "SIGSEGV" or "heap-use-after-free". May be empty. */
};

struct ts_trace {
	const struct ts_reader *reader;
	int fd;
	uint64_t size;

	struct ts_trace_module_vector modules; /* In order of first appearance. */
	struct ts_string_set module_names;     /* Under the same numbers. */
	struct ts_string_set threads;	       /* Their labels. Empty: one thread, numbered 0. */
	struct ts_string_set names;	       /* Of the functions that the trace names itself. */
	/** At least one; they end with a zeroed one. Calls, unless the reader sets others. */
	const struct ts_value *values;
	size_t main_value;
	unsigned indent;    /* Columns a level of depth, for output as text. */
	bool has_clock;	    /* Each call has a thread and a time. */
	bool is_partial;    /* It is a piece of a longer one, which may have more modules. */
	bool is_plain_text; /* A log without a frame. */
	struct ts_timed_trace *timed; /* With TS_FORM_TIMED. It lives in `state`. */
	struct ts_profile profile;    /* With TS_FORM_SAMPLES. */
	struct ts_crash crash;
	/** How many it has, and once `is_unwound`, their frames: see saved_stacks.h. */
	uint64_t saved_stacks;
	bool is_unwound;
	int unwound_fd, remainder_fd; /* Borrowed. */
	uint64_t remainder_size;
	struct ts_warnings warnings;
	void *state; /* The reader's. */
};

/** Takes events in batches, in the order of each thread. */
typedef struct ts_error *ts_event_consumer(void *context, const struct ts_event *events,
					   size_t count);

struct ts_event_sink {
	ts_event_consumer *consume;
	void *context;
	size_t value; /* Which of the trace's values weighs. */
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

struct ts_stack_sink;

struct ts_reader {
	const char *kind;
	const char *title; /* The kind, for people. */
	/** Set for another way to read that kind, which goes by this name and is never detected. */
	const char *variant;
	unsigned yields;   /* Of enum ts_form. */
	bool mixes_builds; /* Several modules may have one name, and different build-ids. */
	/** Much text looks like it, so only a binary makes it worth reading so. */
	bool needs_binary;
	/** It has no address to replace, so a pipe that begins like it is passed on as text. */
	bool has_only_names;
	/** It lists a function when it is first called, and so does not count calls. */
	bool has_only_first_calls;
	/** Whether a file that begins with @p head is of this kind. Its last line may be cut. */
	bool (*detect)(struct ts_text head);
	/** Check the whole trace, and fill in its modules, threads and warnings. */
	struct ts_error *(*open)(struct ts_trace *trace);
	/** Yield every event. May be called again and again. NULL if there are no events. */
	struct ts_error *(*read)(const struct ts_trace *trace, struct ts_event_sink *sink);
	/** Yield the trace's `saved_stacks`. NULL if it never has any. */
	struct ts_error *(*read_saved_stacks)(const struct ts_trace *trace,
					      struct ts_stack_sink *sink);
	/** Free `state`, which may be NULL or half built. NULL stands for free(). */
	void (*close)(void *state);
};

/** What `kind=` calls it. */
static inline const char *ts_reader_name(const struct ts_reader *reader)
{
	return reader->variant ? reader->variant : reader->kind;
}

static inline bool ts_trace_yields(const struct ts_trace *trace, unsigned forms)
{
	return trace->reader->yields & forms;
}

/** Find the reader that `kind=` calls @p name. */
ts_must_check struct ts_error *ts_find_reader(const char *name, const struct ts_reader **ret);
/** The title of the reader of that kind. */
const char *ts_kind_title(const char *kind);
/** Tell the kind of the file @p fd from its first bytes after @p offset. */
ts_must_check struct ts_error *ts_trace_detect(int fd, uint64_t offset,
					       const struct ts_reader **ret);
/** Check the trace in @p fd, which it takes over in any case. A NULL @p kind is detected. */
ts_must_check struct ts_error *ts_trace_open(int fd, const char *kind, struct ts_trace **ret);
/** Accepts NULL. */
void ts_trace_close(struct ts_trace *trace);
TS_DEFINE_CLEANUP(struct ts_trace *, ts_trace_close)

/** The position of the value called @p name, or if that is NULL, of the main one. */
ts_must_check struct ts_error *ts_trace_find_value(const struct ts_trace *trace, const char *name,
						   size_t *ret);
/** Yield the events, weighed by the value at that position. */
ts_must_check struct ts_error *ts_trace_read(const struct ts_trace *trace, size_t value,
					     ts_event_consumer *consume, void *context);

/* For readers: the number of a module, a thread or a name, which is added if it is new. */
ts_must_check struct ts_error *ts_trace_add_module(struct ts_trace *trace, struct ts_text name,
						   uint32_t *ret);
ts_must_check struct ts_error *ts_trace_add_thread(struct ts_trace *trace, struct ts_text label,
						   uint32_t *ret);
ts_must_check struct ts_error *ts_add_name(struct ts_string_set *names, struct ts_text name,
					   uint32_t *ret);

#endif
