#include "daemon/trace/pprof/fields.h"

enum {
	MAX_HEADER_SIZE = 20, /* A tag, and a length or a number. */
	WIRE_TYPE_BITS = 3,
};

uint64_t ts_pprof_field_size(struct ts_text head, uint64_t *number_ret)
{
	struct ts_cursor cursor = { .data = (const unsigned char *)head.data, .size = head.size };
	uint64_t tag = ts_cursor_uleb128(&cursor), size = 0;
	switch (tag % (1 << WIRE_TYPE_BITS)) {
	case PROTOBUF_C_WIRE_TYPE_VARINT:
		ts_cursor_uleb128(&cursor);
		break;
	case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
		size = ts_cursor_uleb128(&cursor);
		break;
	case PROTOBUF_C_WIRE_TYPE_32BIT:
		size = sizeof(uint32_t);
		break;
	case PROTOBUF_C_WIRE_TYPE_64BIT:
		size = sizeof(uint64_t);
		break;
	default:
		return 0;
	}
	*number_ret = tag >> WIRE_TYPE_BITS;
	return cursor.failed || !*number_ret || size > TS_PPROF_MAX_FIELD_SIZE
		       ? 0
		       : cursor.position + size;
}

bool ts_pprof_next_field(struct ts_window *window, struct ts_pprof_field *field)
{
	*field = (struct ts_pprof_field){ .offset = field->offset + field->bytes.size };
	uint64_t left = window->end - field->offset;
	struct ts_cursor cursor;
	if (!left || !ts_window_at(window, field->offset,
				   left < MAX_HEADER_SIZE ? left : MAX_HEADER_SIZE, &cursor))
		return false;
	uint64_t size = ts_pprof_field_size(
		(struct ts_text){ (const char *)cursor.data, cursor.size }, &field->number);
	if (!size || !ts_window_at(window, field->offset, size, &cursor))
		return false;
	field->bytes = (struct ts_text){ (const char *)cursor.data, size };
	return true;
}

Ts__Pprof__Profile *ts_pprof_decode(struct ts_text bytes)
{
	uint64_t number = 0;
	if (bytes.size > TS_PPROF_MAX_MESSAGE_SIZE &&
	    (!ts_pprof_field_size(bytes, &number) || number != TS_PPROF_STRING))
		return NULL;
	return ts__pprof__profile__unpack(NULL, bytes.size, (const uint8_t *)bytes.data);
}
