/** @file
 * A selection from a binary's symbol table, and its forms as text and JSON. A list borrows its
 * texts from the index, and is for one thread. */
#ifndef TS_REPORT_SYMBOLS_H
#define TS_REPORT_SYMBOLS_H

#include "common/json_writer.h"
#include "common/stream.h"
#include "common/vector.h"
#include "daemon/index/index.h"

enum ts_symbol_selection {
	TS_SELECT_TEXT,	   /* Functions and objects in the section `.text`. */
	TS_SELECT_CODE,	   /* The same in every executable section. */
	TS_SELECT_DEFINED, /* All that has a name of its own, labels and data too. */
};

enum ts_symbol_grouping {
	TS_GROUP_NONE,
	TS_GROUP_ADDRESS,
	TS_GROUP_NAME,
};

struct ts_listed_symbol {
	struct ts_name name;
	struct ts_text section; /* Empty if it has none. */
	uint64_t value, size;
	uint32_t position;	 /* In the list as it was read. */
	uint32_t first_namesake; /* The position of the first with this name. */
	uint8_t type, binding;
	bool is_repeated;
};
TS_DEFINE_VECTOR(ts_listed_symbol_vector, struct ts_listed_symbol)

/** Set the first four members and zero the rest. */
struct ts_symbol_list {
	enum ts_symbol_selection selection;
	enum ts_symbol_grouping grouping;
	bool is_bitcode; /* Then there are only names. */
	bool demangle;

	struct ts_listed_symbol_vector all;
	/** Those whose name occurs again, in the order of first appearance. */
	struct ts_listed_symbol_vector repeated;
	size_t in_text_subsections; /* Left out for being in a section such as `.text.hot`. */
	bool is_gcc_bytecode;
};

void ts_symbol_list_deinit(struct ts_symbol_list *list);

/** Fill @p list in the order of the table, or with the members of each group side by side. */
ts_must_check struct ts_error *ts_symbol_list_read(struct ts_symbol_list *list,
						   const struct ts_index *index);
void ts_symbol_list_keep_repeated(struct ts_symbol_list *list);

ts_must_check struct ts_error *ts_symbol_list_write_text(const struct ts_symbol_list *list,
							 struct ts_stream *out);
/** The members `repeated`, and `symbols` or `groups`. */
ts_must_check struct ts_error *ts_symbol_list_write_json(const struct ts_symbol_list *list,
							 struct ts_json *json,
							 struct ts_stream *out);

#endif
