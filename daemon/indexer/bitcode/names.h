/** @file
 * The symbols that an LLVM bitcode file defines, read without LLVM. */
#ifndef TS_INDEXER_BITCODE_NAMES_H
#define TS_INDEXER_BITCODE_NAMES_H

#include "common/error.h"
#include "common/text.h"
#include "common/vector.h"

struct ts_bitcode_symbol {
	struct ts_text name; /* Borrowed from the file. */
	bool is_code;
	uint8_t binding; /* STB_* */
};
TS_DEFINE_VECTOR(ts_bitcode_symbol_vector, struct ts_bitcode_symbol)

/** Fill the empty @p symbols, in the byte order of their names. */
ts_must_check struct ts_error *ts_bitcode_read_names(struct ts_text file,
						     struct ts_bitcode_symbol_vector *symbols);

#endif
