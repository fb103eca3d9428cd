#include "daemon/indexer/bitcode/stream.h"

enum entry {
	END_BLOCK,
	ENTER_BLOCK,
	DEFINE_ABBREVIATION,
	PLAIN_RECORD,
	FIRST_ABBREVIATION
};

enum encoding {
	LITERAL,
	FIXED,
	VARIABLE,
	ARRAY,
	CHAR6,
	BLOB
};

enum {
	WORD_BITS = 32,
	/* Literals take no bits, so a long abbreviation would make short records slow. */
	MAX_ABBREVIATION_FIELDS = 256,
};

void ts_bitstream_deinit(struct ts_bitstream *stream)
{
	ts_bitstream_field_vector_deinit(&stream->fields);
	ts_u64_vector_deinit(&stream->abbreviation_ends);
}

static uint64_t bits_left(const struct ts_bitstream *stream)
{
	return stream->failed ? 0 : 8 * (uint64_t)stream->block.bytes.size - stream->position;
}

static bool require(struct ts_bitstream *stream, bool condition)
{
	stream->failed |= !condition;
	return !stream->failed;
}

static uint64_t read_fixed(struct ts_bitstream *stream, uint64_t width)
{
	const unsigned char *bytes = (const unsigned char *)stream->block.bytes.data;
	uint64_t value = 0;
	if (!require(stream, width <= WORD_BITS && width <= bits_left(stream)))
		return 0;
	for (uint64_t i = 0; i < width; i++, stream->position++)
		value |= (uint64_t)(bytes[stream->position / 8] >> stream->position % 8 & 1) << i;
	return value;
}

/* In chunks whose top bit says that another follows. */
static uint64_t read_variable(struct ts_bitstream *stream, uint64_t width)
{
	if (!width || !require(stream, width > 1 && width <= WORD_BITS))
		return 0;
	const uint64_t more = UINT64_C(1) << (width - 1);
	uint64_t value = 0, chunk = more;
	for (uint64_t shift = 0; (chunk & more) && require(stream, shift < 64);
	     shift += width - 1) {
		chunk = read_fixed(stream, width);
		value |= (chunk & ~more) << shift;
	}
	return value;
}

static void align(struct ts_bitstream *stream)
{
	read_fixed(stream, -stream->position % WORD_BITS);
}

static struct ts_text take_bytes(struct ts_bitstream *stream, uint64_t size)
{
	align(stream);
	if (!require(stream, size <= bits_left(stream) / 8))
		return (struct ts_text){ 0 };
	struct ts_text bytes = { stream->block.bytes.data + stream->position / 8, size };
	stream->position += 8 * size;
	align(stream);
	return bytes;
}

static struct ts_bitstream_block take_block(struct ts_bitstream *stream)
{
	struct ts_bitstream_block block = { .id = read_variable(stream, 8) };
	block.code_width = read_variable(stream, 4);
	align(stream);
	block.bytes = take_bytes(stream, read_fixed(stream, WORD_BITS) * (WORD_BITS / 8));
	return block;
}

bool ts_bitstream_next_block(struct ts_bitstream *stream, struct ts_bitstream_block *ret)
{
	/* Some archivers pad their members. */
	if (bits_left(stream) <= 2 * (uint64_t)WORD_BITS)
		return false;
	require(stream, read_fixed(stream, stream->block.code_width) == ENTER_BLOCK);
	*ret = take_block(stream);
	return !stream->failed;
}

static void define_abbreviation(struct ts_bitstream *stream)
{
	uint64_t count = read_variable(stream, 5);
	for (uint64_t i = 0; i < count && require(stream, count <= MAX_ABBREVIATION_FIELDS); i++) {
		struct ts_bitstream_field field = { LITERAL, 0 };
		if (read_fixed(stream, 1))
			field.value = read_variable(stream, 8);
		else
			field.encoding = read_fixed(stream, 3);
		if (field.encoding == FIXED || field.encoding == VARIABLE)
			field.value = read_variable(stream, 5);
		require(stream, ts_bitstream_field_vector_append(&stream->fields, field));
	}
	require(stream,
		count && ts_u64_vector_append(&stream->abbreviation_ends, stream->fields.size));
}

static uint64_t read_scalar(struct ts_bitstream *stream, struct ts_bitstream_field field)
{
	switch (field.encoding) {
	case LITERAL:
		return field.value;
	case FIXED:
		return read_fixed(stream, field.value);
	case VARIABLE:
		return read_variable(stream, field.value);
	default:
		require(stream, field.encoding == CHAR6);
		return read_fixed(stream, 6);
	}
}

static void add_operand(struct ts_bitstream_record *record, uint64_t value)
{
	if (record->operand_count < TS_BITSTREAM_KEPT_OPERANDS)
		record->operands[record->operand_count] = value;
	record->operand_count++;
}

static void read_array(struct ts_bitstream *stream, struct ts_bitstream_field element,
		       struct ts_bitstream_record *record)
{
	for (uint64_t left = read_variable(stream, 6); left && !stream->failed; left--) {
		uint64_t start = stream->position;
		add_operand(record, read_scalar(stream, element));
		/* Elements that take no bits are all alike, and may be any number. */
		if (stream->position == start &&
		    record->operand_count >= TS_BITSTREAM_KEPT_OPERANDS)
			break;
	}
}

static void read_abbreviated(struct ts_bitstream *stream, uint64_t number,
			     struct ts_bitstream_record *record)
{
	if (!require(stream, number < stream->abbreviation_ends.size))
		return;
	const struct ts_bitstream_field *fields = stream->fields.data;
	uint64_t i = number ? stream->abbreviation_ends.data[number - 1] : 0;
	uint64_t end = stream->abbreviation_ends.data[number];
	record->code = read_scalar(stream, fields[i]);
	while (++i < end) {
		if (fields[i].encoding == BLOB)
			record->blob = take_bytes(stream, read_variable(stream, 6));
		else if (fields[i].encoding == ARRAY && i + 1 < end)
			read_array(stream, fields[++i], record);
		else
			add_operand(record, read_scalar(stream, fields[i]));
	}
}

bool ts_bitstream_next_record(struct ts_bitstream *stream, struct ts_bitstream_record *ret)
{
	*ret = (struct ts_bitstream_record){ 0 };
	for (;;) {
		uint64_t entry = read_fixed(stream, stream->block.code_width);
		switch (entry) {
		case END_BLOCK:
			return false;
		case ENTER_BLOCK:
			take_block(stream);
			break;
		case DEFINE_ABBREVIATION:
			define_abbreviation(stream);
			break;
		case PLAIN_RECORD:
			ret->code = read_variable(stream, 6);
			read_array(stream, (struct ts_bitstream_field){ VARIABLE, 6 }, ret);
			return !stream->failed;
		default:
			read_abbreviated(stream, entry - FIRST_ABBREVIATION, ret);
			return !stream->failed;
		}
	}
}
