/** @file
 * For readers of sampled profiles, which yield TS_FORM_STACKS | TS_FORM_SAMPLES. `open` adds the
 * modules, tasks and places, and sets `values` and `profile.duration`. `read` hands each sample to
 * ts_put_sample(), which applies the job's cut and makes events of it. Nothing here keeps a sample,
 * so memory follows the distinct stacks. */
#ifndef TS_SAMPLES_H
#define TS_SAMPLES_H

#include "daemon/index/frame.h"
#include "daemon/trace/trace.h"

/** The outermost frame of a stack whose callers are not known. */
#define TS_CUT_NAME "[cut]"

/* With TS_NO_MODULE, these locations are not in the trace's `names`. */
#define TS_LOCATION_PLACE (UINT64_C(1) << 32) /* Plus a number in `profile.places`. */
#define TS_LOCATION_CUT (UINT64_C(1) << 33)

struct ts_sample_frame {
	uint64_t location; /* As in struct ts_event. */
	uint32_t module;
	bool is_return_address;
	uint8_t traits; /* Of enum ts_frame_trait, if it was unwound. */
};
TS_DEFINE_VECTOR(ts_sample_frame_vector, struct ts_sample_frame)

struct ts_sample {
	const struct ts_sample_frame *frames; /* Innermost first. May be none. */
	size_t count;
	/** One for each of the trace's values. Under a value that is 0, the sample does not exist.
	 */
	const uint64_t *weights;
	uint64_t time;	 /* With `profile.has_times`: nanoseconds since the first sample. */
	uint32_t thread; /* From ts_trace_add_task(), or 0 if the trace has none. */
	bool is_cut;	 /* It has callers that could not be found. */
};

/** Whether the job's cut keeps such a sample. For a reader that can save work by asking. */
bool ts_wants_sample(const struct ts_trace *trace, uint32_t thread, uint64_t time);
ts_must_check struct ts_error *ts_put_sample(const struct ts_trace *trace,
					     struct ts_event_sink *sink,
					     const struct ts_sample *sample);

/* Each of these gives the number of what it describes, which is added if it is new. */

/** A thread under one name. Names may be empty, and an id that is not known is 0. */
ts_must_check struct ts_error *ts_trace_add_task(struct ts_trace *trace, uint32_t pid, uint32_t tid,
						 struct ts_text process, struct ts_text name,
						 uint32_t *ret);
/** A module that may share its name with another build; the reader sets `mixes_builds`. @p build_id
 * is in lower-case hexadecimal, or empty. */
ts_must_check struct ts_error *ts_trace_add_build(struct ts_trace *trace, struct ts_text name,
						  struct ts_text build_id, uint32_t *ret);
/** Code that the trace names itself, and that needs no binary: at least one frame, innermost first,
 * of which all but the last are inlined. Texts are copied, and control characters replaced.
 * @p module is only a label, and may be empty. */
ts_must_check struct ts_error *ts_trace_add_place(struct ts_trace *trace, struct ts_text module,
						  const struct ts_frame *frames, size_t count,
						  struct ts_sample_frame *ret);

/* For those who name and report. These take a location of TS_NO_MODULE, of any trace. */

/** Append its frames, innermost first. They borrow from the trace. */
ts_must_check struct ts_error *ts_place_frames(const struct ts_trace *trace, uint64_t location,
					       struct ts_frame_vector *frames);
/** The name of @p module, or the label of a place. */
struct ts_text ts_module_label(const struct ts_trace *trace, uint32_t module, uint64_t location);

/** Whether the value counts memory, so that its stacks say nothing of which code is hot. */
bool ts_value_is_of_memory(const struct ts_value *value);
/** For a count of samples, the value that says what they stand for, such as time, and so does not
 * depend on their rate. Readers put it next. For any other, @p value itself. */
size_t ts_measure_of(const struct ts_trace *trace, size_t value);
/** The trace's only module, or the only one of a profile that is neither a library nor the
 * kernel's. Otherwise TS_NO_MODULE. */
uint32_t ts_program_module(const struct ts_trace *trace);

#endif
