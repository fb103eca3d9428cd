/** @file
 * Why an address has no frames. */
#ifndef TS_REASON_H
#define TS_REASON_H

/* Enumerator, the API's `reason`, what the address is. schema/openapi.json lists the same. */
#define TS_REASONS(X)                                                                              \
	X(OUTSIDE_CODE, "outside_code", "in no executable section")                                \
	X(NOT_COVERED, "not_covered", "in padding or in code that has no symbol")                  \
	X(NO_SYMBOLS, "no_symbols", "in a binary without symbols or debug information")            \
	X(AMBIGUOUS_SECTION, "ambiguous_section", "in more than one section, or overlay")          \
	X(OUTSIDE_SEGMENTS, "outside_segments", "not in a part of the file that is loaded")        \
	X(NO_PROGRAM, "no_program", "given by file offset, which a debug file cannot translate")   \
	X(UNKNOWN_ID, "unknown_id", "not in the program's XRay map")                               \
	X(MODULE_MISSING, "module_missing", "in a module whose binary is not stored")              \
	X(MODULE_PENDING, "module_pending", "in a module that is still being indexed")             \
	X(MODULE_UNAVAILABLE, "module_unavailable", "in a module that cannot be fetched now")      \
	X(MODULE_INVALID, "module_invalid", "in a module that cannot be indexed")                  \
	X(MODULE_MISMATCH, "module_mismatch", "in a module whose binary is another build")         \
	X(NO_MODULE, "no_module", "in no module that the log names")                               \
	X(UNKNOWN_SYMBOL, "unknown_symbol", "counted from a symbol that the binary lacks")         \
	X(AMBIGUOUS_SYMBOL, "ambiguous_symbol", "counted from a name that several symbols have")   \
	X(UNKNOWN_BASE, "unknown_base", "from a process, and nothing shows where its module lay")  \
	X(AMBIGUOUS_PROCESS, "ambiguous_process", "mapped differently by interleaved processes")

enum ts_reason {
	TS_REASON_NONE,
#define X(name, code, meaning) TS_REASON_##name,
	TS_REASONS(X)
#undef X
	TS_REASON_COUNT
};

static inline const char *ts_reason_name(enum ts_reason reason)
{
#define X(name, code, meaning) code,
	static const char *const names[] = { "", TS_REASONS(X) };
#undef X
	return names[reason];
}

/** Completes "the address is ...". */
static inline const char *ts_reason_meaning(enum ts_reason reason)
{
#define X(name, code, meaning) meaning,
	static const char *const meanings[] = { "", TS_REASONS(X) };
#undef X
	return meanings[reason];
}

#endif
