/* After the magic, the kind and the version, all numbers are ULEB128, and each list begins with its
 * length. An address in a sorted list counts from the one before. */
#include "common/dump/extract.h"

#include <elf.h>
#include <limits.h>

#include "common/cursor.h"
#include "common/digest.h"

#define MAGIC TS_TEXT("\177tracesym extract\n")

enum {
	FORMAT_VERSION = 1,
	HAS_CODE = 1 << 0,
	HAS_ADDRESS = 1 << 1,
	IS_CUT = 1 << 2,
};

void ts_extract_deinit(struct ts_extract *extract)
{
	ts_string_set_deinit(&extract->texts);
	ts_dump_thread_vector_deinit(&extract->threads);
	ts_dump_module_vector_deinit(&extract->modules);
	ts_buffer_deinit(&extract->vdso);
	ts_dump_code_vector_deinit(&extract->code);
	ts_dump_range_vector_deinit(&extract->stacks);
	ts_dump_word_vector_deinit(&extract->words);
	ts_u64_vector_deinit(&extract->signal_frames);
}

struct ts_error *ts_extract_add_text(struct ts_extract *extract, struct ts_text text, uint32_t *ret)
{
	/* A module's key is its name, a zero and its build-id, and must not exceed a path. */
	const size_t longest = PATH_MAX - sizeof(struct ts_id);
	struct ts_string_set *texts = &extract->texts;
	if (!ts_string_set_size(texts) && ts_string_set_add(texts, TS_TEXT("")) == TS_NOT_FOUND)
		return &ts_enomem;
	*ret = 0;
	if (text.size &&
	    (text.size = strnlen(text.data, text.size < longest ? text.size : longest)))
		*ret = ts_string_set_add(texts, text);
	if (texts->bytes.size > TS_MAX_EXTRACT_SIZE)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the dump has more than %d MiB of names; check the file",
				       TS_MAX_EXTRACT_SIZE >> 20);
	return *ret == TS_NOT_FOUND ? &ts_enomem : NULL;
}

struct ts_dump_code *ts_extract_find_code(const struct ts_extract *extract, uint64_t address)
{
	const struct ts_dump_code_vector *code = &extract->code;
	size_t i = ts_partition_point(at, code->size, code->data[at].end <= address);
	return i < code->size && code->data[i].start <= address ? &code->data[i] : NULL;
}

enum ts_dump_kind ts_extract_kind(struct ts_text head)
{
	if (head.size <= MAGIC.size || !ts_text_starts_with(head, MAGIC))
		return TS_NO_DUMP;
	return head.data[MAGIC.size] == TS_DUMP_MINIDUMP ? TS_DUMP_MINIDUMP : TS_DUMP_CORE;
}

static void put(struct ts_buffer *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		ts_buffer_char(out, (char)(number | 0x80));
	ts_buffer_char(out, (char)number);
}

/* Between zeros, the client's search finds it as a whole path. */
static void put_text(struct ts_buffer *out, const struct ts_extract *extract, uint32_t text)
{
	ts_buffer_char(out, '\0');
	if (text)
		ts_buffer_text(out, ts_string_set_get(&extract->texts, text));
	ts_buffer_char(out, '\0');
}

static void put_address(struct ts_buffer *out, uint64_t address, uint64_t *last)
{
	put(out, address - *last);
	*last = address;
}

static void put_threads(struct ts_buffer *out, const struct ts_extract *extract)
{
	put(out, extract->threads.size);
	ts_vector_for_each (thread, &extract->threads) {
		put(out, thread->tid);
		put_text(out, extract, thread->name);
		put(out, thread->pc);
		for (size_t i = 0; i < TS_DUMP_REGISTERS; i++)
			put(out, thread->registers[i]);
	}
}

static struct ts_error *put_modules(struct ts_buffer *out, const struct ts_extract *extract)
{
	ts_cleanup_free uint32_t *numbers = calloc(extract->modules.size + 1, sizeof(*numbers));
	if (!numbers)
		return &ts_enomem;
	uint32_t count = 0;
	for (size_t i = 0; i < extract->modules.size; i++)
		numbers[i] = count += extract->modules.data[i].is_used;
	put(out, count);
	ts_vector_for_each (module, &extract->modules) {
		if (!module->is_used)
			continue;
		put_text(out, extract, module->name);
		put_text(out, extract, module->build_id);
		put(out, module->base);
		put(out, module->code_size);
	}
	count = 0;
	ts_vector_for_each (code, &extract->code)
		count += code->is_used;
	put(out, count);
	uint64_t last = 0;
	ts_vector_for_each (code, &extract->code) {
		if (!code->is_used)
			continue;
		put_address(out, code->start, &last);
		put_address(out, code->end, &last);
		put(out, code->module == TS_ANONYMOUS_CODE ? 0 : numbers[code->module]);
	}
	put(out, extract->vdso.size);
	ts_buffer_text(out, ts_buffer_view(&extract->vdso));
	return NULL;
}

static void put_stacks(struct ts_buffer *out, const struct ts_extract *extract)
{
	uint64_t last_range = 0, last_word = 0, last_frame = 0;
	put(out, extract->stacks.size);
	ts_vector_for_each (range, &extract->stacks) {
		put_address(out, range->start, &last_range);
		put_address(out, range->end, &last_range);
	}
	put(out, extract->words.size);
	ts_vector_for_each (word, &extract->words) {
		put_address(out, word->address, &last_word);
		put(out, word->value);
	}
	put(out, extract->signal_frames.size);
	ts_vector_for_each (frame, &extract->signal_frames)
		put_address(out, *frame, &last_frame);
}

struct ts_error *ts_extract_encode(const struct ts_extract *extract, struct ts_buffer *out)
{
	const struct ts_dump_signal *signal = &extract->signal;
	ts_buffer_text(out, MAGIC);
	put(out, extract->kind);
	put(out, FORMAT_VERSION);
	put(out, extract->machine);
	put(out, extract->pid);
	put_text(out, extract, extract->name);
	put(out, (signal->has_code ? HAS_CODE : 0) | (signal->has_address ? HAS_ADDRESS : 0) |
			 (extract->is_cut ? IS_CUT : 0));
	put(out, signal->number);
	put(out, (uint32_t)signal->code);
	put(out, signal->has_address ? signal->address : 0);
	put_threads(out, extract);
	struct ts_error *err = put_modules(out, extract);
	put_stacks(out, extract);
	return err ? err : ts_buffer_check(out);
}

static uint64_t take_up_to(struct ts_cursor *cursor, uint64_t limit)
{
	uint64_t number = ts_cursor_uleb128(cursor);
	if (number <= limit)
		return number;
	ts_cursor_fail(cursor);
	return 0;
}

static uint64_t take_address(struct ts_cursor *cursor, uint64_t *last)
{
	return *last += take_up_to(cursor, UINT64_MAX - *last);
}

static struct ts_error *take_text(struct ts_cursor *cursor, struct ts_extract *extract,
				  uint32_t *ret)
{
	take_up_to(cursor, 0);
	return ts_extract_add_text(extract, ts_cursor_string(cursor), ret);
}

static struct ts_error *take_threads(struct ts_cursor *cursor, struct ts_extract *extract)
{
	for (size_t left = take_up_to(cursor, TS_MAX_DUMP_THREADS); left-- && !cursor->failed;) {
		struct ts_dump_thread thread = { .tid = take_up_to(cursor, UINT32_MAX) };
		struct ts_error *err = take_text(cursor, extract, &thread.name);
		thread.pc = ts_cursor_uleb128(cursor);
		for (size_t i = 0; i < TS_DUMP_REGISTERS; i++)
			thread.registers[i] = ts_cursor_uleb128(cursor);
		if (err || !ts_dump_thread_vector_append(&extract->threads, thread))
			return err ? err : &ts_enomem;
	}
	return NULL;
}

static bool is_build_id(struct ts_text text)
{
	return text.size < sizeof(struct ts_id) && text.size % 2 == 0 &&
	       strspn(text.data, "0123456789abcdef") == text.size;
}

static struct ts_error *take_modules(struct ts_cursor *cursor, struct ts_extract *extract)
{
	for (size_t left = take_up_to(cursor, TS_MAX_DUMP_CODE + 1); left-- && !cursor->failed;) {
		struct ts_dump_module module = { .is_used = true };
		struct ts_error *err;
		if ((err = take_text(cursor, extract, &module.name)) ||
		    (err = take_text(cursor, extract, &module.build_id)))
			return err;
		if (!is_build_id(ts_string_set_get(&extract->texts, module.build_id)))
			ts_cursor_fail(cursor);
		module.base = ts_cursor_uleb128(cursor);
		module.code_size = ts_cursor_uleb128(cursor);
		if (!ts_dump_module_vector_append(&extract->modules, module))
			return &ts_enomem;
	}
	uint64_t last = 0;
	for (size_t left = take_up_to(cursor, TS_MAX_DUMP_CODE); left-- && !cursor->failed;) {
		struct ts_dump_code code = { .is_used = true };
		code.start = take_address(cursor, &last);
		code.end = take_address(cursor, &last);
		code.module = take_up_to(cursor, extract->modules.size) - 1;
		if (code.start == code.end)
			ts_cursor_fail(cursor);
		if (!ts_dump_code_vector_append(&extract->code, code))
			return &ts_enomem;
	}
	size_t size = take_up_to(cursor, TS_MAX_VDSO_SIZE);
	const void *vdso = ts_cursor_take(cursor, size);
	if (vdso)
		ts_buffer_append(&extract->vdso, vdso, size);
	return ts_buffer_check(&extract->vdso);
}

static bool take_stacks(struct ts_cursor *cursor, struct ts_extract *extract)
{
	uint64_t last_range = 0, last_word = 0, last_frame = 0;
	for (size_t left = take_up_to(cursor, TS_MAX_DUMP_RANGES); left-- && !cursor->failed;) {
		struct ts_dump_range range = { .start = take_address(cursor, &last_range) };
		range.end = take_address(cursor, &last_range);
		if (!ts_dump_range_vector_append(&extract->stacks, range))
			return false;
	}
	for (size_t left = take_up_to(cursor, TS_MAX_DUMP_WORDS); left-- && !cursor->failed;) {
		struct ts_dump_word word = { .address = take_address(cursor, &last_word) };
		word.value = ts_cursor_uleb128(cursor);
		if (!ts_dump_word_vector_append(&extract->words, word))
			return false;
	}
	for (size_t left = take_up_to(cursor, TS_MAX_DUMP_RANGES); left-- && !cursor->failed;)
		if (!ts_u64_vector_append(&extract->signal_frames,
					  take_address(cursor, &last_frame)))
			return false;
	return true;
}

struct ts_error *ts_extract_decode(struct ts_text bytes, struct ts_extract *ret)
{
	if (!(ret->kind = ts_extract_kind(bytes)))
		return ts_error_format(
			TS_ERROR_BAD_TRACE,
			"this is neither an ELF core nor a minidump; check the file and its kind");
	struct ts_cursor cursor = ts_cursor_of(ts_text_skip(bytes, MAGIC.size + 1));
	if (ts_cursor_uleb128(&cursor) > FORMAT_VERSION)
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "a newer tracesym has read this dump; upgrade the daemon");
	ret->machine = take_up_to(&cursor, UINT16_MAX);
	ret->pid = take_up_to(&cursor, UINT32_MAX);
	struct ts_error *err = take_text(&cursor, ret, &ret->name);
	const uint64_t flags = ts_cursor_uleb128(&cursor);
	ret->is_cut = flags & IS_CUT;
	ret->signal.has_code = flags & HAS_CODE;
	ret->signal.has_address = flags & HAS_ADDRESS;
	ret->signal.number = take_up_to(&cursor, UINT32_MAX);
	ret->signal.code = (int32_t)take_up_to(&cursor, UINT32_MAX);
	ret->signal.address = ts_cursor_uleb128(&cursor);
	if (err || (err = take_threads(&cursor, ret)) || (err = take_modules(&cursor, ret)))
		return err;
	if (!take_stacks(&cursor, ret))
		return &ts_enomem;
	if (cursor.failed || ts_cursor_left(&cursor) || !ret->threads.size ||
	    (ret->machine != EM_X86_64 && ret->machine != EM_AARCH64))
		return ts_error_format(TS_ERROR_BAD_TRACE,
				       "the extract of the dump is damaged; send the dump again");
	return NULL;
}
