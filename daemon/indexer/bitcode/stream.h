/** @file
 * LLVM's bitstream container: blocks that hold records and other blocks. As with a ts_cursor, a
 * fault sets a sticky flag and ends the block. Texts are borrowed from the input. */
#ifndef TS_INDEXER_BITCODE_STREAM_H
#define TS_INDEXER_BITCODE_STREAM_H

#include "common/text.h"
#include "common/vector.h"

enum {
	TS_BITSTREAM_KEPT_OPERANDS = 6
};

struct ts_bitstream_block {
	uint64_t id;
	unsigned code_width;
	struct ts_text bytes;
};

struct ts_bitstream_record {
	uint64_t code;
	uint64_t operand_count;
	uint64_t operands[TS_BITSTREAM_KEPT_OPERANDS]; /* The first ones; zero past the count. */
	struct ts_text blob;
};

struct ts_bitstream_field {
	uint64_t encoding, value;
};
TS_DEFINE_VECTOR(ts_bitstream_field_vector, struct ts_bitstream_field)

/** Reads one block. Set `block` and zero the rest. */
struct ts_bitstream {
	struct ts_bitstream_block block;
	bool failed;

	uint64_t position;			 /* In bits. */
	struct ts_bitstream_field_vector fields; /* Of all abbreviations, one after another. */
	struct ts_u64_vector abbreviation_ends;
};

void ts_bitstream_deinit(struct ts_bitstream *stream);

/** For the top level, whose `code_width` is 2 and where there are only blocks. */
bool ts_bitstream_next_block(struct ts_bitstream *stream, struct ts_bitstream_block *ret);
/** The next record, passing over inner blocks. False at the block's end or after a fault. */
bool ts_bitstream_next_record(struct ts_bitstream *stream, struct ts_bitstream_record *ret);

#endif
