/* Cores and minidumps, from a file and as a stream, and the extracts that they become. */
#include "daemon/trace/dump.h"
#include "common/dump/filter.h"
#include "tests/fuzz/fuzz.h"

static struct ts_error *read_input(void *context, uint64_t offset, void *bytes, size_t size,
				   size_t *size_ret)
{
	const struct ts_text *input = context;
	TS_REQUIRE(offset <= input->size && size <= input->size - offset);
	memcpy(bytes, input->data + offset, *size_ret = size);
	return NULL;
}

static struct ts_error *keep_bytes(void *context, const char *bytes, size_t size)
{
	ts_buffer_append(context, bytes, size);
	return NULL;
}

static bool filter_in_packets(struct ts_text input, size_t packet, struct ts_buffer *out)
{
	ts_cleanup(ts_dump_filter_deinit) struct ts_dump_filter filter = { keep_bytes,
									   .context = out };
	for (size_t size; (size = input.size < packet ? input.size : packet);
	     input = ts_text_skip(input, size))
		ts_fuzz_succeeds(ts_dump_filter_write(&filter, input.data, size));
	ts_fuzz_succeeds(ts_dump_filter_finish(&filter));
	return !ts_fuzz_refused(ts_steal(filter.refusal));
}

static struct ts_error *check_thread(void *trace, const struct ts_thread_stack *stack)
{
	TS_REQUIRE(stack->frames->module == TS_NO_MODULE ||
		   stack->frames->module < ((const struct ts_trace *)trace)->modules.size);
	return NULL;
}

static bool is_in_a_stack(const struct ts_extract *extract, uint64_t address)
{
	ts_vector_for_each (range, &extract->stacks)
		if (address >= range->start && address <= range->end)
			return true;
	return false;
}

/* The daemon reads what the client makes, and of other data there is no more than signals give. */
static void check_extract(struct ts_text bytes)
{
	ts_cleanup(ts_extract_deinit) struct ts_extract extract = { 0 };
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	ts_fuzz_succeeds(ts_extract_decode(bytes, &extract));
	size_t others = 0;
	ts_vector_for_each (word, &extract.words)
		others += !ts_extract_find_code(&extract, word->value) &&
			  !ts_extract_find_code(&extract, word->value - 1) &&
			  !is_in_a_stack(&extract, word->value);
	TS_REQUIRE(others <= 2 * extract.signal_frames.size);
	ts_fuzz_succeeds(ts_trace_open(ts_fuzz_file(bytes), NULL, &trace));
	ts_fuzz_succeeds(ts_read_threads(trace, check_thread, trace));
}

void ts_fuzz(struct ts_text input)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer from_file = { 0 }, whole = { 0 }, cut = { 0 };
	const bool is_read = filter_in_packets(input, SIZE_MAX, &whole);
	TS_REQUIRE(filter_in_packets(input, 1 + (input.size % 701), &cut) == is_read);
	TS_REQUIRE(ts_text_equal(ts_buffer_view(&whole), ts_buffer_view(&cut)));
	if (!ts_dump_kind_of(input))
		return;
	if (is_read)
		check_extract(ts_buffer_view(&whole));
	else
		TS_REQUIRE(whole.size <= TS_DUMP_HEAD_SIZE);
	if (!ts_fuzz_refused(ts_dump_extract(
		    &(struct ts_dump_source){ read_input, &input, input.size }, &from_file)))
		check_extract(ts_buffer_view(&from_file));
}
