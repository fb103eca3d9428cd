/** @file
 * The replies of llvm-symbolizer and GNU addr2line that need more than an address's frames. */
#ifndef TS_REPORT_SYMBOLIZER_H
#define TS_REPORT_SYMBOLIZER_H

#include "daemon/index/declarations.h"
#include "daemon/index/locals.h"
#include "daemon/report/frames.h"

/** In the order of the option's choices. */
enum ts_symbolizer_style {
	TS_STYLE_LLVM,
	TS_STYLE_GNU,
	TS_STYLE_JSON,
	TS_STYLE_ADDR2LINE,
};

/** What is asked about an address, in the order of the option's choices. */
enum ts_symbolizer_kind {
	TS_ABOUT_CODE,
	TS_ABOUT_DATA,	/* The variable there. */
	TS_ABOUT_FRAME, /* The local variables of the function there. */
};

/** Strings are borrowed. */
struct ts_symbolizer_options {
	enum ts_symbolizer_style style;
	struct ts_answer_style text;
	bool demangle, verbose, relative_names, short_names, skip_line_zero;
	enum ts_symbolizer_kind kind;
	bool keeps_tags; /* A variable whose symbol has a tag is found only with that tag. */
	const char *module_name;      /* For the JSON style. */
	const char *symbol, *section; /* What addresses count from, or NULL. */
};

/** Whether ts_write_answer_text() alone writes what the @p options ask for. */
bool ts_symbolizer_is_plain(const struct ts_symbolizer_options *options);

struct ts_stretch {
	uint64_t start, size;
};

TS_DEFINE_VECTOR(ts_stretch_vector, struct ts_stretch)

/** Writes one thread's replies. Set the first three members, and zero the rest. */
struct ts_symbolizer {
	const struct ts_symbolizer_options *options;
	const struct ts_index *index;
	struct ts_buffer *out;

	bool has_bases;
	struct ts_stretch_vector bases; /* The symbols or sections that have the name asked for. */
	struct ts_answer answer;
	struct ts_declaration_vector declarations;
	struct ts_local_vector locals;
	bool is_approximate; /* The first frame has the place of an earlier address. */
};

void ts_symbolizer_deinit(struct ts_symbolizer *symbolizer);

/** Write the reply for the @p given address. It is @p address at link time, or if not
 * @p is_placed lies nowhere. */
ts_must_check struct ts_error *ts_symbolizer_reply(struct ts_symbolizer *symbolizer, uint64_t given,
						   uint64_t address, bool is_placed);

#endif
