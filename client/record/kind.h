/** @file
 * The kinds of `tracesymc record`. A new one is a file in client/record/ and a row here. */
#ifndef TS_RECORD_KIND_H
#define TS_RECORD_KIND_H

#include "client/record/program.h"
#include "client/record/recording.h"
#include "common/stream.h"

/* The first is the default. */
#define TS_RECORD_KINDS(X) X(calltree) X(cygprofile) X(timed) X(xray)

struct ts_record_kind {
	const char *name;
	enum ts_recording_kind recorded; /* What the recording's header says. */
	bool takes_depth;
	bool is_binary;		/* Its trace is not for a terminal. */
	const char *build_flag; /* What a program from which nothing was recorded may lack. */
	/** If there is more to it: why nothing was recorded, or NULL. May be NULL. */
	const char *(*explain_no_calls)(const struct ts_recording *recording);
	bool takes_modules;
	/** Before the program starts, with its environment ready. May be NULL. */
	struct ts_error *(*prepare)(struct ts_recording *recording, struct ts_program *program);
	/** Once the header says that it has stopped; the program may run on. May be NULL. */
	struct ts_error *(*stop)(struct ts_recording *recording, struct ts_program *program);
	/** Write the trace, in a format of docs/recording.md, and add the number of calls to
	 * @p count. The last of it stays in the stream's buffer. Without calls there is no trace.
	 */
	struct ts_error *(*write)(struct ts_recording *recording, struct ts_stream *stream,
				  uint64_t *count);
};

#define X(name) extern const struct ts_record_kind ts_##name##_record_kind;
TS_RECORD_KINDS(X)
#undef X

#endif
