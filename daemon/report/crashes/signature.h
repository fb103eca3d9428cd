/** @file
 * One crash, and the functions of its stack that say which bug it is. See docs/crash-groups.md. */
#ifndef TS_SIGNATURE_H
#define TS_SIGNATURE_H

#include "common/hash.h"
#include "daemon/index/frame.h"
#include "daemon/report/patterns.h"

enum {
	TS_MAX_CRASH_DEPTH = 1000, /* Frames beyond it are not looked at. */
	TS_MAX_SIGNATURE_DEPTH = 32,
};

/** Texts are numbers in the `strings` of a struct ts_signer. */
struct ts_crash_frame {
	uint64_t address;
	uint32_t function, file, module; /* Each may be empty. */
	uint32_t line;
	uint32_t build; /* Any text that tells the module's builds apart. It may be empty. */
	enum ts_reason reason : 8;
	bool is_signal_return;
	bool has_module; /* Otherwise `module` is empty, or a word such as "[anonymous]". */
};
TS_DEFINE_VECTOR(ts_crash_frame_vector, struct ts_crash_frame)

struct ts_crash_stack {
	struct ts_crash_frame_vector frames; /* Innermost first, with the inlined ones. */
	uint32_t cause;			     /* A signal, or a sanitizer's word. It may be empty. */
	bool is_self_printed; /* Its first frames are those of the code that printed it. */
};

struct ts_signature {
	/** Plain names, innermost first: those of the signature, and then their callers. */
	uint32_t functions[2 * TS_MAX_SIGNATURE_DEPTH];
	size_t size, size_with_callers;
	size_t fault, first; /* In `frames`: past the handlers, and then past the runtime. */
	bool is_fatal;	     /* It passes through a function such as abort(). */
	bool is_cycle;	     /* The functions are those of an endless recursion, sorted. */
	bool is_named; /* Otherwise it holds an address, which another build does not share. */
};

struct ts_known_text {
	uint32_t plain_name; /* Plus one, once the text has been judged as a function. */
	uint32_t count;	     /* Of a plain name in the present stack. */
	uint8_t role;	     /* An enum ts_runtime_role. */
	uint8_t as_module,
		as_source; /* 0 until it is judged, and then 1 + whether it is runtime. */
};
TS_DEFINE_VECTOR(ts_known_text_vector, struct ts_known_text)

/** Set `depth`, and perhaps the borrowed patterns, and zero the rest. */
struct ts_signer {
	size_t depth;
	struct ts_patterns *excluded_symbols, *excluded_modules;

	struct ts_string_set strings;
	struct ts_known_text_vector known; /* Under the same numbers. */
	struct ts_buffer scratch;
	struct ts_u32_vector labels;
};

void ts_signer_deinit(struct ts_signer *signer);
ts_must_check struct ts_error *ts_signer_add(struct ts_signer *signer, struct ts_text text,
					     uint32_t *ret);

static inline struct ts_text ts_signer_text(const struct ts_signer *signer, uint32_t number)
{
	return ts_string_set_get(&signer->strings, number);
}

/** @p crash has at least one frame. */
ts_must_check struct ts_error *ts_sign(struct ts_signer *signer, const struct ts_crash_stack *crash,
				       struct ts_signature *ret);

#endif
