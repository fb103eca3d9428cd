/* The indexer. An input is a mangled name, or ELF, bitcode or a symbol map, and then
 * companions, each after the line "--companion ROLE". What it accepts must give a sound index. */
#include <stdio.h>
#include <zstd.h>

#include "common/bitcode.h"
#include "common/parallel.h"
#include "common/symbol_map.h"
#include "daemon/index/index.h"
#include "daemon/index/protocol.h"
#include "daemon/indexer/build.h"
#include "daemon/indexer/demangle.h"
#include "daemon/indexer/inspect.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/index_walk.h"

/* Under ASan, starting the threads would take longer than the work. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name.
__typeof__(ts_run_tasks) __wrap_ts_run_tasks;
struct ts_error *__wrap_ts_run_tasks(struct ts_threads threads, size_t task_count,
				     ts_task_function *function, void *context)
{
	(void)threads;
	struct ts_error *err = NULL;
	for (size_t task = 0; task < task_count && !err; task++)
		err = function(context, 0, task);
	return err;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* ELF goes on the heap, where ASan sees a read past its end. */
static bool open_file(struct ts_text bytes, struct ts_elf **ret)
{
	ts_cleanup_close int fd = ts_fuzz_file(bytes);
	if (ts_is_bitcode(fd) || ts_is_symbol_map(fd))
		return !ts_fuzz_refused(ts_open_input(fd, ret));
	void *copy = bytes.size ? malloc(bytes.size) : NULL;
	return copy && !ts_fuzz_refused(
			       ts_elf_adopt(memcpy(copy, bytes.data, bytes.size), bytes.size, ret));
}

static void inspect(const struct ts_elf *elf)
{
	ts_cleanup_close int fd = ts_fuzz_file(TS_TEXT(""));
	if (ts_fuzz_refused(ts_inspect(elf, true, fd)))
		return;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	ts_fuzz_read_file(fd, &text);
	json_t *facts = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
	TS_REQUIRE(json_is_string(json_object_get(facts, "kind")));
	json_decref(facts);
}

static bool open_inputs(struct ts_text rest, struct ts_inputs *inputs)
{
	for (struct ts_elf **place = &inputs->program; !*place;) {
		if (!open_file(ts_fuzz_take(&rest, TS_TEXT("\n--companion ")), place))
			return false;
		inspect(*place);
		if (ts_fuzz_skip(&rest, TS_TEXT("debug\n"))) {
			place = &inputs->debug;
		} else if (ts_fuzz_skip(&rest, TS_TEXT("dwz\n"))) {
			place = &inputs->dwz;
		} else if (ts_fuzz_skip(&rest, TS_TEXT("dwo\n"))) {
			TS_REQUIRE(ts_elf_vector_append(&inputs->dwos, NULL));
			place = ts_vector_last(&inputs->dwos);
		}
	}
	return true;
}

/* Every block must come once, and the summary last. */
static void assemble(struct ts_text records, struct ts_buffer *image)
{
	for (size_t filled = 0;;) {
		struct ts_index_record record;
		TS_REQUIRE(records.size >= sizeof(record));
		memcpy(&record, records.data, sizeof(record));
		records = ts_text_skip(records, sizeof(record));
		TS_REQUIRE(record.size <= records.size);
		if (record.block == TS_INDEX_SUMMARY) {
			json_t *summary = json_loadb(records.data, records.size, 0, NULL);
			size_t size = json_integer_value(json_object_get(summary, "size"));
			json_decref(summary);
			TS_REQUIRE(size && size == image->size && size == filled);
			return;
		}
		size_t start = (size_t)record.block * TS_INDEX_BLOCK_SIZE;
		size_t size = ZSTD_getFrameContentSize(records.data, record.size);
		TS_REQUIRE(size <= TS_INDEX_BLOCK_SIZE);
		if (start + size > image->size)
			ts_buffer_repeat(image, 0, start + size - image->size);
		TS_REQUIRE(ZSTD_decompress(image->data + start, size, records.data, record.size) ==
			   size);
		filled += size;
		records = ts_text_skip(records, record.size);
	}
}

/* The early index is for the start and the middle of each section of code. */
static void build(struct ts_text input, bool is_early)
{
	ts_cleanup(ts_inputs_deinit) struct ts_inputs inputs = { .wants_locals = !is_early };
	ts_cleanup_close int fd = ts_fuzz_file(TS_TEXT(""));
	if (!open_inputs(input, &inputs))
		return;
	ts_vector_for_each (section, &inputs.program->sections) {
		uint64_t places[] = { section->address,
				      section->address + (section->header.sh_size / 2) };
		if (is_early && ts_elf_is_code(section))
			ts_buffer_append(&inputs.addresses, places, sizeof(places));
	}
	if (ts_fuzz_refused(ts_build_index(&inputs, fd)))
		return;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer output = { 0 }, image = { 0 };
	ts_fuzz_read_file(fd, &output);
	assemble(ts_buffer_view(&output), &image);
	ts_fuzz_walk_index(ts_buffer_view(&image), true);
}

void ts_fuzz(struct ts_text input)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer output = { 0 };
	if (!ts_is_mangled(input)) {
		build(input, false);
		build(input, true);
	} else if (ts_demangle(input, &output)) {
		TS_REQUIRE(output.size <= TS_MAX_DEMANGLED_SIZE + input.size);
	}
}
