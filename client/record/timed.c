/* Timed calls, from -finstrument-functions or from XRay's sleds, as common/timed_trace.h has them.
 */
#include <fcntl.h>

#include "client/record/call_blocks.h"
#include "client/record/kind.h"
#include "common/clock.h"

enum {
	SCALE_BITS = 32
};

struct timed_writer {
	struct ts_recording *recording;
	struct ts_stream *stream;
	uint64_t count; /* Of the calls and events. */
	uint32_t files_defined;
	uint64_t scale; /* From the slots' times to nanoseconds, in fixed point. */
	/* A file may be loaded many times, so several places may be one function. */
	struct ts_pair_set places, functions;
	struct ts_u32_vector function_of_place;

	/* Of the present thread. */
	uint32_t pid, tid;
	bool is_thread_written;
	uint64_t time;
	struct ts_u64_vector open_places;
	struct ts_u32_vector open_functions;
};

static void writer_deinit(struct timed_writer *writer)
{
	ts_pair_set_deinit(&writer->places);
	ts_pair_set_deinit(&writer->functions);
	ts_u32_vector_deinit(&writer->function_of_place);
	ts_u64_vector_deinit(&writer->open_places);
	ts_u32_vector_deinit(&writer->open_functions);
}

/* Of a few tries, the one that nothing interrupted. */
static void read_clocks(uint64_t *cycles_ret, uint64_t *nanoseconds_ret)
{
	uint64_t shortest = UINT64_MAX;
	for (int i = 0; i < 5; i++) {
		uint64_t before = ts_read_cycles(), nanoseconds = ts_now();
		uint64_t length = ts_read_cycles() - before;
		if (length < shortest || !i) {
			shortest = length;
			*cycles_ret = before + (length / 2);
			*nanoseconds_ret = nanoseconds;
		}
	}
}

/* The kernel takes its time from the counter only if that is steady, and the same on all cores. */
static struct ts_error *choose_clock(struct ts_recording *recording, struct ts_program *program)
{
	(void)program;
	char name[8] = "";
	ts_cleanup_close int fd =
		open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
		     O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && read(fd, name, sizeof(name) - 1) > 0 && strcmp(name, "tsc\n") == 0)
		read_clocks(&recording->header->first_cycles,
			    &recording->header->first_nanoseconds);
	return NULL;
}

static uint64_t find_scale(const struct ts_recording_header *header)
{
	uint64_t cycles, nanoseconds;
	read_clocks(&cycles, &nanoseconds);
	if (!header->first_cycles || cycles == header->first_cycles)
		return UINT64_C(1) << SCALE_BITS;
	return ((unsigned __int128)(nanoseconds - header->first_nanoseconds) << SCALE_BITS) /
	       (cycles - header->first_cycles);
}

static void put_number(struct ts_buffer *out, uint64_t number)
{
	enum {
		LONGEST = 10
	};
	if (!ts_buffer_reserve(out, LONGEST))
		return;
	char *end = out->data + out->size;
	for (; number >= 0x80; number >>= 7)
		*end++ = (char)(number | 0x80);
	*end++ = (char)number;
	out->size = end - out->data;
}

static void put_item(struct timed_writer *writer, enum ts_timed_tag tag, uint64_t number)
{
	if (!writer->count && !writer->stream->buffer.size)
		ts_buffer_string(&writer->stream->buffer, TS_TIMED_MAGIC TS_TIMED_VERSION);
	put_number(&writer->stream->buffer, number << TS_TIMED_TAG_BITS | tag);
}

/* A signal handler's records may stand after one whose time is later. */
static void put_record(struct timed_writer *writer, enum ts_timed_tag tag, uint64_t number,
		       uint64_t time)
{
	struct ts_buffer *out = &writer->stream->buffer;
	time = writer->recording->header->first_nanoseconds +
	       (uint64_t)((unsigned __int128)time * writer->scale >> SCALE_BITS);
	if (!writer->is_thread_written) {
		put_item(writer, TS_TIMED_THREAD, writer->pid);
		put_number(out, writer->tid);
		put_number(out, writer->time = time);
		writer->is_thread_written = true;
	}
	uint64_t delay = time > writer->time ? time - writer->time : 0;
	put_item(writer, tag, number);
	put_number(out, delay);
	writer->time += delay;
}

static void define_file(struct timed_writer *writer, uint32_t file)
{
	const struct ts_recording *recording = writer->recording;
	struct ts_text name = ts_string_set_get(&recording->names, file);
	struct ts_text id =
		ts_string_set_get(&recording->build_ids, recording->build_id_of_file.data[file]);
	put_item(writer, TS_TIMED_MODULE, name.size + id.size + 2);
	ts_buffer_append(&writer->stream->buffer, id.data, id.size + 1);
	ts_buffer_append(&writer->stream->buffer, name.data, name.size + 1);
}

static struct ts_error *number_function(struct timed_writer *writer, uint64_t place, uint32_t *ret)
{
	uint32_t known = ts_pair_set_add(&writer->places, 0, place), index;
	if (known < writer->function_of_place.size) {
		*ret = writer->function_of_place.data[known];
		return NULL;
	}
	struct ts_error *err = ts_recording_module(writer->recording, place >> 32, &index);
	if (err)
		return err;
	const struct ts_recorded_module *module = &writer->recording->modules.data[index];
	while (writer->files_defined <= module->file)
		define_file(writer, writer->files_defined++);
	uint64_t address = module->segments[0].start + (uint32_t)place;
	size_t defined = writer->functions.size;
	*ret = ts_pair_set_add(&writer->functions, module->file, address);
	if (*ret == TS_NOT_FOUND || !ts_u32_vector_ensure(&writer->function_of_place, known, *ret))
		return &ts_enomem;
	if (*ret == defined) {
		put_item(writer, TS_TIMED_FUNCTION, module->file);
		put_number(&writer->stream->buffer, address);
	}
	return NULL;
}

static struct ts_error *write_entry(struct timed_writer *writer, enum ts_timed_tag tag,
				    uint64_t place, uint64_t time)
{
	uint32_t function;
	struct ts_error *err = number_function(writer, place, &function);
	if (err)
		return err;
	put_record(writer, tag, function, time);
	writer->count++;
	return ts_u64_vector_append(&writer->open_places, place) &&
			       ts_u32_vector_append(&writer->open_functions, function)
		       ? NULL
		       : &ts_enomem;
}

/* Of the open calls from @p depth on. */
static void write_exits(struct timed_writer *writer, enum ts_timed_tag tag, size_t depth,
			uint64_t time)
{
	while (writer->open_places.size > depth) {
		writer->open_functions.size = --writer->open_places.size;
		put_record(writer, writer->open_places.size == depth ? tag : TS_TIMED_EXIT,
			   writer->open_functions.data[writer->open_functions.size], time);
	}
}

/* A handler that jumps out of the recorder may leave an entry or an exit unwritten. */
static void write_exit(struct timed_writer *writer, enum ts_timed_tag tag, uint64_t place,
		       uint64_t time)
{
	size_t depth = writer->open_places.size;
	while (depth && writer->open_places.data[depth - 1] != place)
		depth--;
	if (depth)
		write_exits(writer, tag, depth - 1, time);
}

/* @p left counts the block's slots after this one. */
static struct ts_error *write_slot(struct timed_writer *writer, const struct ts_timed_slot *slot,
				   size_t left)
{
	struct ts_buffer *out = &writer->stream->buffer;
	uint64_t stamp = slot->stamp, value = slot->value, time = stamp >> TS_TIMED_TAG_BITS;
	unsigned tag = stamp & ((1 << TS_TIMED_TAG_BITS) - 1);
	uint32_t size = value;
	struct ts_error *err = NULL;
	if (!stamp || tag == TS_SLOT_DATA)
		return NULL;
	if (tag == TS_TIMED_EXIT || tag == TS_TIMED_TAIL_EXIT) {
		write_exit(writer, tag, value, time);
	} else if (tag == TS_TIMED_ENTER) {
		err = write_entry(writer, tag, value, time);
	} else if (tag == TS_TIMED_ENTER_ARGUMENT && left) {
		err = write_entry(writer, tag, value, time);
		put_number(out, slot[1].value);
	} else if (tag == TS_SLOT_START) {
		write_exits(writer, TS_TIMED_EXIT, 0, time);
	} else if ((tag == TS_TIMED_CUSTOM_EVENT || tag == TS_TIMED_TYPED_EVENT) &&
		   size <= TS_MAX_TIMED_PAYLOAD && size <= left * sizeof(value)) {
		put_record(writer, tag, size, time);
		writer->count++;
		if (tag == TS_TIMED_TYPED_EVENT)
			put_number(out, value >> 32);
		for (size_t i = 0; i < size; i++)
			ts_buffer_char(out, (char)(slot[1 + (i / 8)].value >> (i % 8 * 8)));
	} else {
		err = ts_recording_damage(writer->recording, slot);
	}
	return err;
}

static struct ts_error *write_block(struct timed_writer *writer, const struct ts_calls_block *block)
{
	if (block->pid != writer->pid || block->tid != writer->tid) {
		writer->pid = block->pid;
		writer->tid = block->tid;
		writer->is_thread_written = false;
		writer->open_places.size = writer->open_functions.size = 0;
	}
	const struct ts_timed_slot *slots = (const void *)block->calls;
	size_t count = ts_taken_slots(block);
	for (size_t i = 0; i < count; i++) {
		struct ts_error *err = write_slot(writer, &slots[i], count - i - 1);
		if (err)
			return err;
	}
	return ts_stream_pump(writer->stream);
}

static struct ts_error *write_timed(struct ts_recording *recording, struct ts_stream *stream,
				    uint64_t *count)
{
	ts_cleanup(writer_deinit) struct timed_writer writer = {
		.recording = recording, .stream = stream, .scale = find_scale(recording->header)
	};
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector offsets = { 0 };
	struct ts_error *err = ts_list_call_blocks(recording, &offsets);
	for (size_t i = 0; !err && i < offsets.size; i++)
		err = write_block(&writer, ts_recording_at(recording, offsets.data[i]));
	put_item(&writer, TS_TIMED_END, 0);
	*count += writer.count;
	return err ? err : ts_buffer_check(&stream->buffer);
}

const struct ts_record_kind ts_timed_record_kind = {
	.name = "timed",
	.recorded = TS_RECORDING_TIMED,
	.takes_depth = true,
	.is_binary = true,
	.build_flag = "-finstrument-functions, or give --kind xray if it has -fxray-instrument",
	.prepare = choose_clock,
	.write = write_timed,
};

const struct ts_record_kind ts_xray_record_kind = {
	.name = "xray",
	.recorded = TS_RECORDING_XRAY,
	.takes_depth = true,
	.is_binary = true,
#ifdef __x86_64__
	.build_flag = "Clang's -fxray-instrument; functions under 200 instructions also need "
		      "-fxray-instruction-threshold=1",
#else
	.build_flag =
		"-finstrument-functions and give --kind timed, since --kind xray needs x86-64",
#endif
	.prepare = choose_clock,
	.write = write_timed,
};
