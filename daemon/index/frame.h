/** @file
 * What is known about one address. Every text is borrowed from the index that gave it. */
#ifndef TS_FRAME_H
#define TS_FRAME_H

#include "common/reason.h"
#include "common/text.h"
#include "common/vector.h"

/** Neither spelling holds a control character, so both are safe on a line of text. */
struct ts_name {
	struct ts_text linkage;	  /* As the linker knows it. Empty if unknown. */
	struct ts_text demangled; /* The very same pointer if the name is not mangled. */
};

struct ts_frame {
	struct ts_name function;
	struct ts_text file; /* Empty if unknown. */
	uint32_t line, column, discriminator;
};

TS_DEFINE_VECTOR(ts_frame_vector, struct ts_frame)
TS_DEFINE_VECTOR(ts_name_vector, struct ts_name)

/** Why an answer lacks lines that debug information seems to give. */
enum ts_omission {
	TS_OMISSION_NONE,
	TS_OMISSION_FOLDED,	 /* They may be those of another function that has the same code. */
	TS_OMISSION_DWO_MISSING, /* They may be those of an inlined function. */
	TS_OMISSION_DWO_REBUILT, /* They come from a split unit that may be of another build. */
	TS_OMISSION_OVERLAY,	 /* They may be those of another overlay. */
};

/** The API's `omitted`. */
static inline const char *ts_omission_name(enum ts_omission omission)
{
	static const char *const names[] = { "", "folded", "dwo_missing", "dwo_rebuilt",
					     "overlay" };
	return names[omission];
}

/** Reused from lookup to lookup, to keep its vectors' memory. A zeroed one is ready. */
struct ts_answer {
	enum ts_reason reason;	       /* TS_REASON_NONE exactly when there are frames. */
	struct ts_frame_vector frames; /* Innermost first. */
	enum ts_omission omission;
	/** With TS_OMISSION_DWO_MISSING: the line of the address, in a function that is unknown. */
	struct ts_frame location;
	/** The code or data symbol that covers the address. Its name is empty if none does. */
	struct ts_name symbol;
	uint64_t symbol_start, symbol_size;
	/** The other functions at this address: aliases, and twins that the linker folded. */
	struct ts_name_vector aliases;
};

static inline void ts_answer_deinit(struct ts_answer *answer)
{
	ts_frame_vector_deinit(&answer->frames);
	ts_name_vector_deinit(&answer->aliases);
}

#endif
