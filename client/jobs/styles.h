/** @file
 * llvm-symbolizer's output, for `tracesymc lookup` and the drop-ins alike. The daemon writes the
 * replies. Here are their flags, the replies that need no binary, and the layout of JSON. */
#ifndef TS_STYLES_H
#define TS_STYLES_H

#include "client/client.h"

extern const struct ts_flag ts_style_flags[];

/** Turn those flags into the options of a lookup in text. */
ts_must_check struct ts_error *ts_style_settle(struct ts_arguments *arguments);

/** What one reply answers. Its texts are borrowed. */
struct ts_question {
	enum {
		TS_ASK_CODE,
		TS_ASK_DATA,
		TS_ASK_FRAME,
		TS_ASK_NOTHING, /* The line made no sense. */
	} kind;
	struct ts_text module;
	bool is_build_id;
	bool is_unreadable;    /* The module is known to be so. */
	struct ts_text symbol; /* If there is one, the address counts from it. */
	uint64_t address;
};

/** Collects replies for the client's output. Set the first members, and zero the rest. */
struct ts_replies {
	struct ts_client *client;
	bool is_list;	/* The addresses were arguments, so JSON is one array. */
	bool is_narrow; /* addr2line shows an address in 8 digits, not 16. */

	struct ts_buffer text; /* As the daemon writes them. */
};

void ts_replies_deinit(struct ts_replies *replies);
/** Add the reply of a miss. In JSON, an @p error that is not NULL stands in its place. */
void ts_replies_add_miss(struct ts_replies *replies, const struct ts_question *question,
			 const char *error);
/** Write what has been collected. For a list, call it only once. */
ts_must_check struct ts_error *ts_replies_flush(struct ts_replies *replies);

#endif
