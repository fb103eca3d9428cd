#include "common/perf_file.h"

#include <inttypes.h>
#include <zstd.h>

#include "common/cancel.h"
#include "common/file.h"
#include "common/tar.h"

enum {
	MAGIC_SIZE = 8,
	PIPE_HEADER_SIZE = 16,
	HEADER_SIZE = 104,
	RECORD_HEADER_SIZE = 8,
	MAX_RECORD_TYPE = 255,
	/* It holds the largest record, and stays in the processor's cache. */
	WINDOW_SIZE = 192 << 10,
	MAX_EXTENT_SIZE = 64 << 20,
	MAX_MEMBERS = 10000,
	MAX_INFLATED_GIB = 256,
};

#define NAME "the recording"
#define MAGIC TS_TEXT("PERFILE2")
#define SWAPPED_MAGIC TS_TEXT("2ELIFREP")

static bool has_magic(struct ts_text head)
{
	return ts_text_starts_with(head, MAGIC) || ts_text_starts_with(head, SWAPPED_MAGIC);
}

static struct ts_text member_name(const struct ts_tar_header *header)
{
	return ts_text_base_name(
		(struct ts_text){ header->name, strnlen(header->name, sizeof(header->name)) });
}

static bool is_thread_file(struct ts_text name)
{
	uint64_t number;
	return ts_text_starts_with(name, TS_TEXT("data.")) &&
	       ts_parse_decimal(ts_text_skip(name, strlen("data.")), &number);
}

bool ts_is_perf_file(struct ts_text head)
{
	struct ts_tar_header header;
	uint64_t size;
	if (has_magic(head))
		return true;
	/* Entries for the folder and for extended attributes may come first. */
	while (head.size >= sizeof(header)) {
		memcpy(&header, head.data, sizeof(header));
		if (!ts_tar_parse_entry(&header, &size))
			return false;
		if (header.type == '0')
			return is_thread_file(member_name(&header)) ||
			       has_magic(ts_text_skip(head, sizeof(header)));
		if (size > head.size || sizeof(header) + size + ts_tar_padding(size) > head.size)
			return false;
		head = ts_text_skip(head, sizeof(header) + size + ts_tar_padding(size));
	}
	return false;
}

static struct ts_error *add_records(struct ts_perf_file *file, uint64_t offset, uint64_t size)
{
	return ts_perf_extent_vector_append(&file->records, (struct ts_perf_extent){ offset, size })
		       ? NULL
		       : &ts_enomem;
}

static struct ts_error *read_archive(struct ts_perf_file *file, uint64_t end)
{
	file->is_archive = true;
	file->whole.size = 0;
	uint64_t offset = 0, size;
	for (size_t count = 0, got; offset < end; count++) {
		struct ts_tar_header header;
		struct ts_error *err =
			ts_read_at(file->fd, &header, sizeof(header), offset, NAME, &got);
		if (err || got < sizeof(header) || !ts_tar_parse_entry(&header, &size))
			return err;
		if (count == MAX_MEMBERS)
			return ts_error_format(TS_ERROR_TOO_LARGE,
					       "the archive has more than %d files; pack only the "
					       "folder that perf made",
					       MAX_MEMBERS);
		offset += sizeof(header);
		if (size > end - offset) {
			size = end - offset;
			file->is_cut = true;
		}
		struct ts_text name = header.type == '0' ? member_name(&header) : TS_TEXT("");
		if (ts_text_equal(name, TS_TEXT("data")))
			file->whole = (struct ts_perf_extent){ offset, size };
		else if (is_thread_file(name) && (err = add_records(file, offset, size)))
			return err;
		offset += size + ts_tar_padding(size);
	}
	return NULL;
}

static struct ts_perf_extent take_extent(struct ts_cursor *cursor)
{
	uint64_t offset = ts_cursor_u64(cursor);
	return (struct ts_perf_extent){ offset, ts_cursor_u64(cursor) };
}

static struct ts_error *read_header(struct ts_perf_file *file, struct ts_perf_extent *records)
{
	unsigned char bytes[HEADER_SIZE];
	struct ts_perf_extent whole = file->whole;
	size_t size = whole.size < sizeof(bytes) ? whole.size : sizeof(bytes);
	struct ts_error *err = ts_read_at(file->fd, bytes, size, whole.offset, NAME, &size);
	if (err)
		return err;
	struct ts_text head = { (const char *)bytes, size };
	if (!has_magic(head))
		return ts_error_at_offset(
			TS_ERROR_BAD_TRACE, whole.offset,
			"there is no header of perf.data; give the file that perf "
			"record wrote, or all of its folder");
	file->big_endian = ts_text_starts_with(head, SWAPPED_MAGIC);
	struct ts_cursor header = { bytes, size, MAGIC_SIZE, .big_endian = file->big_endian };
	if (ts_cursor_u64(&header) == PIPE_HEADER_SIZE) {
		*records =
			(struct ts_perf_extent){ PIPE_HEADER_SIZE, whole.size - PIPE_HEADER_SIZE };
		return NULL;
	}
	file->attribute_size = ts_cursor_u64(&header);
	file->attributes = take_extent(&header);
	*records = take_extent(&header);
	take_extent(&header);
	file->features = ts_cursor_u64(&header);
	if (header.failed || records->offset > whole.size)
		return ts_error_at_offset(TS_ERROR_BAD_TRACE, whole.offset + whole.size,
					  "the recording ends before its first record; copy or "
					  "record it again");
	file->is_unfinished = !records->size;
	file->is_cut |= records->size > whole.size - records->offset;
	if (file->is_unfinished || records->size > whole.size - records->offset) {
		records->size = whole.size - records->offset;
		file->features = 0;
	}
	file->feature_table = records->offset + records->size;
	return NULL;
}

struct ts_error *ts_perf_file_init(struct ts_perf_file *file, int fd, uint64_t size)
{
	*file = (struct ts_perf_file){ .fd = fd, .whole.size = size };
	struct ts_tar_header first = { 0 };
	struct ts_perf_extent records = { 0 };
	uint64_t member_size;
	size_t got;
	struct ts_error *err;
	/* The records of the file with the header come first, since they may describe the events.
	 */
	if ((err = add_records(file, 0, 0)) ||
	    (err = ts_read_at(fd, &first, sizeof(first), 0, NAME, &got)) ||
	    (ts_tar_parse_entry(&first, &member_size) && (err = read_archive(file, size))) ||
	    (err = read_header(file, &records)))
		return err;
	records.offset += file->whole.offset;
	file->records.data[0] = records;
	return NULL;
}

void ts_perf_file_deinit(struct ts_perf_file *file)
{
	ts_perf_extent_vector_deinit(&file->records);
}

struct ts_error *ts_perf_file_read(const struct ts_perf_file *file, struct ts_perf_extent extent,
				   struct ts_buffer *bytes, struct ts_cursor *ret)
{
	*ret = (struct ts_cursor){ .big_endian = file->big_endian };
	if (extent.offset > file->whole.size || extent.size > file->whole.size - extent.offset ||
	    extent.size > MAX_EXTENT_SIZE) {
		ts_cursor_fail(ret);
		return NULL;
	}
	bytes->size = 0;
	if (!ts_buffer_reserve(bytes, extent.size + 1))
		return &ts_enomem;
	ret->data = (const unsigned char *)bytes->data;
	return ts_read_at(file->fd, bytes->data, extent.size, file->whole.offset + extent.offset,
			  NAME, &ret->size);
}

struct ts_error *ts_perf_file_feature(const struct ts_perf_file *file, unsigned number,
				      struct ts_buffer *bytes, struct ts_cursor *ret)
{
	const uint64_t bit = UINT64_C(1) << number, entry_size = sizeof(struct ts_perf_extent);
	*ret = (struct ts_cursor){ 0 };
	if (!(file->features & bit))
		return NULL;
	uint64_t position = __builtin_popcountll(file->features & (bit - 1));
	struct ts_perf_extent entry = { file->feature_table + (position * entry_size), entry_size };
	struct ts_error *err = ts_perf_file_read(file, entry, bytes, ret);
	return err || ret->failed ? err : ts_perf_file_read(file, take_extent(ret), bytes, ret);
}

/* Bytes that are being split into records. */
struct window {
	unsigned char *bytes;
	size_t start, end;
};

struct walk {
	const struct ts_perf_file *file;
	ts_perf_consumer *consume;
	void *context;
	struct window outer, inner;
	ZSTD_DStream *stream; /* The compressed records of a file are one stream. */
	uint64_t inflated;
	uint64_t offset;   /* Of the outer window's next record. */
	const char *fault; /* Why the walk cannot go on from there. */
};

static void walk_deinit(struct walk *walk)
{
	free(walk->outer.bytes);
	free(walk->inner.bytes);
	ZSTD_freeDStream(walk->stream);
}

static void drop_consumed(struct window *window)
{
	memmove(window->bytes, window->bytes + window->start, window->end - window->start);
	window->end -= window->start;
	window->start = 0;
}

/* False if the window lacks a whole record, or after a fault. */
static bool take_record(struct walk *walk, struct window *window, struct ts_perf_record *ret)
{
	struct ts_cursor cursor = { window->bytes + window->start, window->end - window->start,
				    .big_endian = walk->file->big_endian };
	ret->type = ts_cursor_u32(&cursor);
	ret->misc = ts_cursor_u16(&cursor);
	size_t size = ts_cursor_u16(&cursor);
	if (cursor.failed || walk->fault)
		return false;
	if (size < RECORD_HEADER_SIZE || !ret->type || ret->type > MAX_RECORD_TYPE)
		walk->fault = "a record's header is damaged";
	if (walk->fault || size > cursor.size)
		return false;
	ret->offset = walk->offset;
	ret->is_inflated = window == &walk->inner;
	ret->body = (struct ts_cursor){ cursor.data + RECORD_HEADER_SIZE, size - RECORD_HEADER_SIZE,
					.big_endian = cursor.big_endian };
	window->start += size;
	return true;
}

static struct ts_error *inflate(struct walk *walk, struct ts_perf_record *outer)
{
	struct window *window = &walk->inner;
	uint64_t size =
		outer->type == TS_PERF_COMPRESSED2 ? ts_cursor_u64(&outer->body) : outer->body.size;
	ZSTD_inBuffer input = { ts_cursor_take(&outer->body, size), size, 0 };
	if ((!walk->stream && !(walk->stream = ZSTD_createDStream())) ||
	    (!window->bytes && !(window->bytes = malloc(WINDOW_SIZE))))
		return &ts_enomem;
	struct ts_error *err = NULL;
	for (bool has_more = true; has_more && !err && !walk->fault;) {
		drop_consumed(window);
		ZSTD_outBuffer output = { window->bytes, WINDOW_SIZE, window->end };
		if (outer->body.failed ||
		    ZSTD_isError(ZSTD_decompressStream(walk->stream, &output, &input))) {
			walk->fault = "the compressed records are damaged";
			break;
		}
		has_more = input.pos < input.size || output.pos == output.size;
		walk->inflated += output.pos - window->end;
		window->end = output.pos;
		if (walk->inflated >> 30 >= MAX_INFLATED_GIB)
			return ts_error_format(TS_ERROR_TOO_LARGE,
					       "the recording inflates to more than %d GiB; record "
					       "for a shorter time",
					       MAX_INFLATED_GIB);
		err = ts_cancel_check();
		for (struct ts_perf_record record; !err && take_record(walk, window, &record);)
			err = walk->consume(walk->context, &record);
	}
	return err;
}

/* What follows a record without counting in its size. */
static uint64_t payload_size(struct ts_perf_record record)
{
	if (record.type == TS_PERF_TRACING_DATA)
		return ts_cursor_u32(&record.body);
	return record.type == TS_PERF_AUXTRACE ? ts_cursor_u64(&record.body) : 0;
}

static struct ts_error *consume_window(struct walk *walk, uint64_t end)
{
	struct window *window = &walk->outer;
	for (struct ts_perf_record record; take_record(walk, window, &record);) {
		uint64_t next = walk->offset + RECORD_HEADER_SIZE + record.body.size;
		uint64_t payload = payload_size(record);
		bool is_compressed =
			record.type == TS_PERF_COMPRESSED || record.type == TS_PERF_COMPRESSED2;
		struct ts_error *err = is_compressed ? inflate(walk, &record)
						     : walk->consume(walk->context, &record);
		if (payload > end - next)
			walk->fault = "a record is cut short";
		if (err || walk->fault)
			return err;
		walk->offset = next + payload;
		if (payload)
			window->start = window->end;
	}
	return NULL;
}

static struct ts_error *walk_extent(struct walk *walk, struct ts_perf_extent extent)
{
	struct window *window = &walk->outer;
	const uint64_t end = extent.offset + extent.size;
	window->start = window->end = walk->inner.start = walk->inner.end = 0;
	walk->offset = extent.offset;
	walk->fault = NULL;
	if (walk->stream)
		ZSTD_DCtx_reset(walk->stream, ZSTD_reset_session_only);
	struct ts_error *err = NULL;
	while (!err && !walk->fault && walk->offset < end) {
		drop_consumed(window);
		uint64_t from = walk->offset + window->end;
		size_t size = WINDOW_SIZE - window->end;
		if ((err = ts_read_at(walk->file->fd, window->bytes + window->end,
				      size < end - from ? size : end - from, from, NAME, &size)))
			return err;
		window->end += size;
		if (size)
			err = consume_window(walk, end);
		else
			walk->fault = "a record is cut short";
	}
	if (!walk->fault && walk->inner.start < walk->inner.end)
		walk->fault = "a compressed record is cut short";
	return err;
}

struct ts_error *ts_perf_file_walk(const struct ts_perf_file *file, ts_perf_consumer *consume,
				   void *context, struct ts_warnings *warnings)
{
	ts_cleanup(walk_deinit) struct walk walk = { file, consume, context,
						     .outer.bytes = malloc(WINDOW_SIZE) };
	if (!walk.outer.bytes)
		return &ts_enomem;
	ts_vector_for_each (extent, &file->records) {
		struct ts_error *err = walk_extent(&walk, *extent);
		if (err)
			return err;
		if (walk.fault && warnings)
			ts_warn(warnings,
				"offset %" PRIu64 ": %s, so only the samples before it count",
				walk.offset, walk.fault);
	}
	return NULL;
}
