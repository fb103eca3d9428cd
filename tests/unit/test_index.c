/* What the writer is given, the reader gives back, block by block; and no damage crashes it. */
#include <inttypes.h>
#include <jansson.h>
#include <sys/mman.h>

#include "common/file.h"
#include "daemon/index/body.h"
#include "daemon/index/declarations.h"
#include "daemon/index/protocol.h"
#include "daemon/indexer/build.h"
#include "daemon/indexer/ranges.h"
#include "tests/unit/unit.h"

enum {
	CODE_START = 0x1000,
	FUNCTION_SIZE = 0x400,
	FUNCTION_COUNT = 300,
	CODE_SIZE = FUNCTION_COUNT * FUNCTION_SIZE,
	MAX_BLOCKS = 64,
};

struct sample {
	struct ts_index_image image;
	struct ts_buffer records;
	struct ts_text packed[MAX_BLOCKS];
	atomic_bool loaded[MAX_BLOCKS];
	size_t load_count;
	struct ts_body_place places[CODE_SIZE]; /* `call` is the depth of inlining. */
	unsigned char bytes[MAX_BLOCKS][TS_INDEX_BLOCK_SIZE];
	struct ts_answer answer;
	struct ts_index *index;
};

static void sample_destroy(struct sample *sample)
{
	ts_index_destroy(sample->index);
	ts_answer_deinit(&sample->answer);
	ts_buffer_deinit(&sample->records);
	free(sample);
}
TS_DEFINE_CLEANUP(struct sample *, sample_destroy)

static struct ts_error *load_block(struct ts_index_image *image, size_t block)
{
	struct sample *sample = (struct sample *)image;
	if (ZSTD_isError(ZSTD_decompress(sample->bytes[block], TS_INDEX_BLOCK_SIZE,
					 sample->packed[block].data, sample->packed[block].size)))
		return ts_error_format(TS_ERROR_UNAVAILABLE, "the block is gone");
	sample->load_count++;
	sample->loaded[block] = true;
	return NULL;
}

static uint32_t write_body(struct ts_thread_writer *writer, uint64_t start,
			   struct ts_body_place *places)
{
	ts_cleanup(ts_body_builder_deinit) struct ts_body_builder body = { 0 };
	uint32_t file = ts_builder_file(writer, TS_TEXT("/src/a\n.c"), strlen("/src/")),
		 calls[3] = { 0 };
	for (size_t depth = 1; depth < TS_ARRAY_SIZE(calls); depth++)
		calls[depth] = ts_body_add_call(
			&body, ts_builder_name(writer, TS_TEXT("_Z5inneri")),
			(struct ts_body_place){ file, depth, .call = calls[depth - 1] },
			(struct ts_body_declaration){ .file = file, .line = 10 + depth });
	for (size_t offset = 0; offset < FUNCTION_SIZE;) {
		struct ts_body_place place = { file, ts_random_magnitude(), ts_random_magnitude(),
					       ts_random_below(3), ts_random_below(3) };
		struct ts_body_place row = place;
		row.call = calls[place.call];
		ts_body_add_row(&body, start + offset, row);
		for (size_t size = 1 + ts_random_below(40); size && offset < FUNCTION_SIZE; size--)
			places[offset++] = place;
	}
	return ts_body_finish(
		&body, (struct ts_body_declaration){ .file = file, .line = 10, .has_start = true },
		writer->bodies, writer->declarations);
}

static void write_index(struct sample *sample, int fd)
{
	ts_cleanup(ts_builder_deinit) struct ts_builder builder;
	ts_builder_init(&builder, fd, false);
	struct ts_fragment fragments[FUNCTION_COUNT];
	for (size_t i = 0; i < FUNCTION_COUNT; i++) {
		uint64_t start = CODE_START + i * FUNCTION_SIZE;
		uint32_t body = write_body(&builder.writers[i % builder.writer_count], start,
					   &sample->places[i * FUNCTION_SIZE]);
		fragments[i] = (struct ts_fragment){ start, start + FUNCTION_SIZE, TS_TEXT("outer"),
						     body, .trust = TS_TRUST_FUNCTION };
	}
	struct ts_span code = { .start = CODE_START, .end = CODE_START + CODE_SIZE + 1 };
	struct ts_format_footer footer = { 0 };
	ts_assert_ok(ts_ranges_write(
		builder.writers, &(struct ts_span_vector){ &code, .size = 1 },
		&(struct ts_symbols){ 0 },
		&(struct ts_fragment_vector){ fragments, .size = FUNCTION_COUNT }, &footer));
	ts_assert_ok(ts_builder_finish(&builder, footer, &sample->image.size));
}

static struct sample *sample_create(void (*write)(struct sample *sample, int fd))
{
	struct sample *sample = calloc(1, sizeof(*sample));
	ts_cleanup_close int fd = memfd_create("index", MFD_CLOEXEC);
	if (!sample || fd < 0)
		abort();
	sample->image = (struct ts_index_image){ sample->bytes[0], 0, sample->loaded, load_block };
	write(sample, fd);
	lseek(fd, 0, SEEK_SET);
	ts_assert_ok(ts_read_all(fd, sizeof(sample->bytes), "the index", &sample->records));
	for (struct ts_text rest = ts_buffer_view(&sample->records); rest.size;) {
		struct ts_index_record record;
		memcpy(&record, rest.data, sizeof(record));
		if (record.block == TS_INDEX_SUMMARY) {
			json_auto_t *summary =
				json_loadb(rest.data + sizeof(record), record.size, 0, NULL);
			sample->image.size = json_integer_value(json_object_get(summary, "size"));
			break;
		}
		ck_assert_uint_lt(record.block, MAX_BLOCKS);
		sample->packed[record.block] =
			(struct ts_text){ rest.data + sizeof(record), record.size };
		rest = ts_text_skip(rest, sizeof(record) + record.size);
	}
	ts_assert_ok(ts_index_create(&sample->image, &sample->index));
	return sample;
}

static bool has_frames_of(const struct ts_answer *answer, struct ts_body_place place)
{
	const struct ts_frame *frames = answer->frames.data;
	if (answer->frames.size != place.call + 1 || frames->line != place.line ||
	    frames->column != place.column || frames->discriminator != place.discriminator)
		return false;
	for (size_t i = 0; i <= place.call; i++) {
		bool outer = i == place.call;
		if (!ts_text_equal(frames[i].function.demangled,
				   ts_text_of(outer ? "outer" : "inner(int)")) ||
		    !ts_text_equal(frames[i].function.linkage,
				   ts_text_of(outer ? "outer" : "_Z5inneri")) ||
		    !ts_text_equal(frames[i].file, TS_TEXT("/src/a?.c")) ||
		    (i && frames[i].line != place.call + 1 - i))
			return false;
	}
	return true;
}

TS_TEST(every_address_has_the_frames_that_were_written)
{
	ts_cleanup(sample_destroyp) struct sample *sample = sample_create(write_index);
	for (size_t offset = 0; offset < CODE_SIZE; offset++)
		if (ts_index_lookup(sample->index, CODE_START + offset, 0, &sample->answer) ||
		    !has_frames_of(&sample->answer, sample->places[offset]))
			ck_abort_msg("wrong frames at offset %zu", offset);
}

TS_TEST(every_frame_has_the_declaration_that_was_written)
{
	ts_cleanup(sample_destroyp) struct sample *sample = sample_create(write_index);
	ts_cleanup(ts_declaration_vector_deinit) struct ts_declaration_vector declarations = { 0 };
	for (size_t offset = 0; offset < CODE_SIZE; offset += 97) {
		ts_assert_ok(
			ts_index_declarations(sample->index, CODE_START + offset, &declarations));
		size_t depth = sample->places[offset].call;
		ck_assert_uint_eq(declarations.size, depth + 1);
		for (size_t i = 0; i <= depth; i++)
			ck_assert(declarations.data[i].line == 10 + depth - i &&
				  declarations.data[i].folder_size == strlen("/src/") &&
				  declarations.data[i].has_start == (i == depth));
		ck_assert_uint_eq(declarations.data[depth].start,
				  CODE_START + offset - offset % FUNCTION_SIZE);
	}
}

static const struct {
	uint64_t address;
	enum ts_reason reason;
} misses[] = {
	{ 0, TS_REASON_OUTSIDE_CODE },
	{ CODE_START - 1, TS_REASON_OUTSIDE_CODE },
	{ CODE_START + CODE_SIZE, TS_REASON_NOT_COVERED },
	{ CODE_START + CODE_SIZE + 1, TS_REASON_OUTSIDE_CODE },
	{ UINT64_MAX, TS_REASON_OUTSIDE_CODE },
};

TS_TEST_EACH(a_miss_has_its_reason, misses)
{
	ts_cleanup(sample_destroyp) struct sample *sample = sample_create(write_index);
	enum ts_reason reason;
	ts_assert_ok(ts_index_lookup(sample->index, row->address, 0, &sample->answer));
	ts_assert_ok(ts_index_probe(sample->index, row->address, &reason));
	ck_assert_uint_eq(sample->answer.frames.size, 0);
	ck_assert_int_eq(sample->answer.reason, row->reason);
	ck_assert_int_eq(reason, row->reason);
}

TS_TEST(blocks_are_loaded_when_needed_and_a_failure_is_passed_on)
{
	ts_cleanup(sample_destroyp) struct sample *sample = sample_create(write_index);
	ck_assert_uint_le(sample->load_count, 2);
	for (size_t block = 0; block < MAX_BLOCKS; block++)
		sample->packed[block] = TS_TEXT("junk");
	ts_assert_error(ts_index_lookup(sample->index, CODE_START, 0, &sample->answer),
			TS_ERROR_UNAVAILABLE, "gone");
}

TS_TEST(damage_is_an_error_and_never_a_crash)
{
	ts_cleanup(sample_destroyp) struct sample *sample = sample_create(write_index);
	size_t size = sample->image.size, refused = 0;
	for (size_t block = 0; block * TS_INDEX_BLOCK_SIZE < size; block++)
		ts_assert_ok(load_block(&sample->image, block));
	unsigned char *bytes = (unsigned char *)sample->bytes;
	ts_cleanup(ts_declaration_vector_deinit) struct ts_declaration_vector declarations = { 0 };
	for (size_t round = 0; round < 50000; round++) {
		bytes[ts_random_below(size)] = ts_random();
		ts_cleanup_error struct ts_error *err =
			ts_index_lookup(sample->index, CODE_START + ts_random_below(CODE_SIZE),
					TS_LOOKUP_SYMBOL | TS_LOOKUP_ALIASES, &sample->answer);
		ts_error_destroy(ts_index_declarations(
			sample->index, CODE_START + ts_random_below(CODE_SIZE), &declarations));
		refused += err && err->code == TS_ERROR_DAMAGED;
	}
	ck_assert_uint_gt(refused, 0);
	struct ts_index *index;
	sample->image.size = 8;
	ts_assert_error(ts_index_create(&sample->image, &index), TS_ERROR_DAMAGED, "damaged");
}

static void index_program(struct sample *sample, int fd)
{
	(void)sample;
	ts_cleanup(ts_inputs_deinit) struct ts_inputs inputs = { 0 };
	ts_cleanup(ts_named_inputs_deinit) struct ts_named_input_vector named = { 0 };
	ts_assert_ok(ts_named_inputs_open(&named, "program=program"));
	ts_assert_ok(ts_inputs_add_named(&inputs, &named));
	ts_assert_ok(ts_build_index(&inputs, fd));
}

/* Build `program` in the current folder, and return llvm-xray's listing of its sleds. */
static FILE *build_with_sleds(const char *flags)
{
	char command[512];
	snprintf(command, sizeof(command),
		 "echo 'int leaf(int n) { return n; }"
		 " __attribute__((xray_always_instrument)) int fork2(int n) { return n ? leaf(n) : "
		 "7; }"
		 " void _start(void) { fork2(1); }'"
		 " | clang-19 %s -O1 -fno-inline -fxray-instrument -fxray-instruction-threshold=1"
		 " -fno-xray-link-deps -nostdlib -fuse-ld=lld -xc - -o program"
		 " && llvm-xray-19 extract program",
		 flags);
	return popen(command, "r"); // NOLINT(cert-env33-c): the command is fixed.
}

static const char *const xray_flags[] = {
	"--target=x86_64-linux-gnu -static",
	"--target=x86_64-linux-gnu -fPIE -pie",
	"--target=aarch64-linux-gnu -fPIE -pie",
	"--target=armv7-linux-gnueabihf -static",
	"--target=powerpc64le-linux-gnu -static -Wl,--unresolved-symbols=ignore-all",
};

TS_TEST_EACH(the_xray_map_is_the_one_that_llvm_extracts, xray_flags)
{
	static const char *const kinds[] = { "function-enter", "function-exit", "tail-exit" };
	ck_assert_int_eq(chdir(ts_unit_folder()), 0);
	FILE *listing = build_with_sleds(*row);
	ck_assert_ptr_nonnull(listing);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer expected = { 0 }, ours = { 0 };
	ts_assert_ok(ts_read_all(fileno(listing), 1 << 20, "the listing", &expected));
	ck_assert_int_eq(pclose(listing), 0);

	ts_cleanup(sample_destroyp) struct sample *sample = sample_create(index_program);
	ts_buffer_string(&ours, "---\n");
	for (size_t i = 0; i < ts_index_info(sample->index)->sled_count; i++) {
		struct ts_sled sled;
		ts_assert_ok(ts_index_sled(sample->index, i, &sled));
		ck_assert_uint_lt(sled.kind, TS_ARRAY_SIZE(kinds));
		ts_buffer_format(
			&ours,
			"- { id: %u, address: 0x%" PRIX64 ", function: 0x%" PRIX64
			", kind: %s, always-instrument: %s, function-name: '', version: %u }\n",
			sled.id, sled.address, sled.function, kinds[sled.kind],
			sled.always_instrument ? "true" : "false", sled.version);
	}
	ts_buffer_string(&ours, "...\n");
	ts_buffer_char(&expected, '\0');
	ts_assert_text(ts_buffer_view(&ours), expected.data);
}
