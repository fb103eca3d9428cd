/* The CPU profiles of gperftools: words of the writer's size and order, and then its memory map as
 * text. See docs/pprof.md. */
#include "daemon/trace/lines.h"
#include "daemon/trace/process_map.h"
#include "daemon/trace/window.h"

enum {
	HEADER_WORDS = 5,
	TRAILER_WORDS = 3,
	WRITER_DEPTH = 253, /* Or one more, by its unwinder. */
	MAX_DEPTH = 4096,
	NANOSECONDS_A_MICROSECOND = 1000,
};

struct cpu_layout {
	size_t word_size;
	bool big_endian;
	uint64_t period; /* In nanoseconds. */
};

struct cpu_profile {
	struct cpu_layout layout;
	struct ts_process_map map;
	uint64_t end; /* Of the whole records. */
};

struct record_walk {
	const struct cpu_layout *layout;
	struct ts_window window;
	uint64_t offset;
	uint64_t weights[2];
	struct ts_u64_vector addresses;
};

static void close_cpu_profile(void *state)
{
	struct cpu_profile *profile = state;
	if (profile)
		ts_process_map_deinit(&profile->map);
	free(profile);
}

static struct record_walk begin_walk(const struct ts_trace *trace, uint64_t end)
{
	const struct cpu_layout *layout = &((const struct cpu_profile *)trace->state)->layout;
	return (struct record_walk){
		.layout = layout,
		.window = { .fd = trace->fd, .big_endian = layout->big_endian, .end = end },
		.offset = HEADER_WORDS * layout->word_size,
	};
}

static void walk_deinit(struct record_walk *walk)
{
	ts_window_deinit(&walk->window);
	ts_u64_vector_deinit(&walk->addresses);
}

/* The header is 0, 3, 0, the period in microseconds, and 0. */
static bool find_layout(struct ts_text head, struct cpu_layout *ret)
{
	for (unsigned i = 0; i < 4; i++) {
		struct ts_cursor cursor = { (const unsigned char *)head.data, head.size,
					    .big_endian = i % 2 };
		size_t word_size = i < 2 ? sizeof(uint64_t) : sizeof(uint32_t);
		uint64_t words[HEADER_WORDS];
		for (size_t j = 0; j < HEADER_WORDS; j++)
			words[j] = ts_cursor_uint(&cursor, word_size);
		*ret = (struct cpu_layout){ word_size, cursor.big_endian,
					    words[3] * NANOSECONDS_A_MICROSECOND };
		if (!cursor.failed && !words[0] && words[1] == 3 && !words[2] && words[3] &&
		    words[3] <= UINT32_MAX && !words[4])
			return true;
	}
	return false;
}

static bool detect_cpu_profile(struct ts_text head)
{
	return find_layout(head, &(struct cpu_layout){ 0 });
}

/* A record is a count, a depth and that many addresses. False at the trailer, and at damage. */
static bool next_record(struct record_walk *walk)
{
	size_t word_size = walk->layout->word_size;
	struct ts_cursor cursor;
	if (!ts_window_at(&walk->window, walk->offset, 2 * word_size, &cursor))
		return false;
	uint64_t count = walk->weights[0] = ts_cursor_uint(&cursor, word_size);
	uint64_t depth = ts_cursor_uint(&cursor, word_size);
	if (!count || count > UINT32_MAX || depth > MAX_DEPTH ||
	    __builtin_mul_overflow(count, walk->layout->period, &walk->weights[1]) ||
	    !ts_window_at(&walk->window, walk->offset + (2 * word_size), depth * word_size,
			  &cursor))
		return false;
	struct ts_u64_vector *addresses = &walk->addresses;
	addresses->size = 0;
	if (!ts_u64_vector_reserve(addresses, depth)) {
		walk->window.error = &ts_enomem;
		return false;
	}
	for (size_t i = 0; i < depth; i++) {
		uint64_t address = ts_cursor_uint(&cursor, word_size);
		/* With some unwinders, the interrupted instruction is given twice. */
		if (i != 1 || address != addresses->data[0])
			addresses->data[addresses->size++] = address;
	}
	walk->offset += (2 + depth) * word_size;
	return true;
}

/* The trailer is 0, 1, 0. It may yet be found after damage, and the map with it. */
static bool find_trailer(struct record_walk *walk)
{
	size_t word_size = walk->layout->word_size;
	for (struct ts_cursor cursor;
	     ts_window_at(&walk->window, walk->offset, TRAILER_WORDS * word_size, &cursor);
	     walk->offset++)
		if (!ts_cursor_uint(&cursor, word_size) &&
		    ts_cursor_uint(&cursor, word_size) == 1 && !ts_cursor_uint(&cursor, word_size))
			return true;
	return false;
}

static struct ts_error *read_map(struct ts_process_map *map, uint64_t offset)
{
	ts_cleanup(ts_lines_deinit) struct ts_lines lines = {
		.file = { .fd = map->trace->fd, .offset = offset, .decoder.has_begun = true },
		.allows_nul = true
	};
	struct ts_error *err = NULL;
	for (struct ts_text line; !err && ts_lines_next(&lines, &line); offset += line.size + 1)
		err = ts_process_map_add_line(map, line, offset);
	return err ? err : ts_steal(lines.error);
}

static struct ts_error *read_cpu_profile(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	struct cpu_profile *profile = trace->state;
	ts_cleanup(walk_deinit) struct record_walk walk = begin_walk(trace, profile->end);
	struct ts_error *err = NULL;
	while (!err && next_record(&walk))
		err = ts_process_map_put(&profile->map, sink, &walk.addresses, walk.weights);
	return err ? err : ts_steal(walk.window.error);
}

static struct ts_error *open_cpu_profile(struct ts_trace *trace)
{
	static const struct ts_value values[] = { { "samples", "samples" },
						  { "cpu", "nanoseconds" },
						  { 0 } };
	struct cpu_profile *profile = trace->state = calloc(1, sizeof(*profile));
	ts_cleanup(ts_buffer_deinit) struct ts_buffer head = { 0 };
	struct ts_error *err = profile ? ts_read_head(trace->fd, &head) : &ts_enomem;
	if (err)
		return err;
	if (!find_layout(ts_buffer_view(&head), &profile->layout))
		return ts_error_at_offset(TS_ERROR_BAD_TRACE, 0,
					  "this is not the header of a CPU profile of gperftools; "
					  "check the file, or leave out kind");
	trace->values = values;
	profile->map = (struct ts_process_map){ trace, .max_depth = WRITER_DEPTH };
	ts_cleanup(walk_deinit) struct record_walk walk = begin_walk(trace, trace->size);
	while (next_record(&walk))
		continue;
	profile->end = walk.offset;
	bool has_trailer = find_trailer(&walk);
	if (walk.window.error)
		return ts_steal(walk.window.error);
	if (has_trailer ? walk.offset != profile->end : trace->size != profile->end)
		ts_warn(&trace->warnings,
			"offset %" PRIu64 ": this sample is %s; those before it are used",
			profile->end, has_trailer ? "damaged" : "cut short");
	if ((has_trailer &&
	     (err = read_map(&profile->map,
			     walk.offset + (TRAILER_WORDS * profile->layout.word_size)))) ||
	    (err = read_cpu_profile(trace, NULL)))
		return err;
	ts_process_map_warn(&profile->map, "offset", trace->size);
	return NULL;
}

const struct ts_reader ts_gperftools_reader = {
	.kind = "gperftools",
	.title = "gperftools CPU profile",
	.yields = TS_FORM_STACKS | TS_FORM_SAMPLES,
	.detect = detect_cpu_profile,
	.open = open_cpu_profile,
	.read = read_cpu_profile,
	.close = close_cpu_profile,
};
