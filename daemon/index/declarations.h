/** @file
 * Where functions and variables are declared. This lies in blocks of its own, which an ordinary
 * lookup never loads. Every text is borrowed from the index, and zeros stand for unknown. */
#ifndef TS_INDEX_DECLARATIONS_H
#define TS_INDEX_DECLARATIONS_H

#include "daemon/index/index.h"

/** Of the function of one frame. */
struct ts_declaration {
	struct ts_text short_name; /* Without scope and parameters. */
	struct ts_text file;
	uint32_t line;
	bool has_start; /* Debug information gives none for code in several stretches. */
	uint64_t start;
	/* How many bytes of the path are the build folder's: of `file`, and of the frame's own. */
	uint32_t folder_size, frame_folder_size;
};

TS_DEFINE_VECTOR(ts_declaration_vector, struct ts_declaration)

/** Replace @p declarations with one for each frame that ts_index_lookup() gives for @p address. */
ts_must_check struct ts_error *ts_index_declarations(const struct ts_index *index, uint64_t address,
						     struct ts_declaration_vector *declarations);

/** Without debug information, a local symbol still has a file. */
struct ts_variable_declaration {
	struct ts_text file;
	uint32_t line;
	uint64_t tag; /* The top bits in which its symbol's value differs from its address. */
};

/** That of the variable whose symbol covers @p address. */
ts_must_check struct ts_error *ts_index_variable(const struct ts_index *index, uint64_t address,
						 struct ts_variable_declaration *ret);

#endif
