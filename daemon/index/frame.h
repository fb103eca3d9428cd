/** @file
 * What is known about one address. Every text is borrowed from the index that gave it. */
#ifndef TS_FRAME_H
#define TS_FRAME_H

#include "common/text.h"
#include "common/vector.h"

/* Why an address has no frames. schema/openapi.json lists the same names. */
#define TS_REASONS(X)                                                                              \
	X(OUTSIDE_CODE, "outside_code", "in no executable section")                                \
	X(NOT_COVERED, "not_covered", "in padding or in code that has no symbol")                  \
	X(NO_SYMBOLS, "no_symbols", "in a binary without symbols or debug information")            \
	X(AMBIGUOUS_SECTION, "ambiguous_section", "in more than one section of an object file")    \
	X(OUTSIDE_SEGMENTS, "outside_segments", "not in a part of the file that is loaded")        \
	X(NO_PROGRAM, "no_program", "given by file offset, which a debug file cannot translate")   \
	X(UNKNOWN_ID, "unknown_id", "not in the program's XRay map")                               \
	X(MODULE_MISSING, "module_missing", "in a module whose binary is not stored")              \
	X(MODULE_PENDING, "module_pending", "in a module that is still being indexed")             \
	X(MODULE_UNAVAILABLE, "module_unavailable", "in a module that cannot be fetched now")      \
	X(MODULE_INVALID, "module_invalid", "in a module that cannot be indexed")

enum ts_reason {
	TS_REASON_NONE,
#define X(name, code, meaning) TS_REASON_##name,
	TS_REASONS(X)
#undef X
	TS_REASON_COUNT
};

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

/** Reused from lookup to lookup, to keep its vectors' memory. A zeroed one is ready. */
struct ts_answer {
	enum ts_reason reason;	       /* TS_REASON_NONE exactly when there are frames. */
	struct ts_frame_vector frames; /* Innermost first. */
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
