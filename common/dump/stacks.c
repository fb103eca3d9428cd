#include "common/dump/stacks.h"

#include <elf.h>

#include "common/signal_frame.h"

enum {
	WORD = sizeof(uint64_t),
	RED_ZONE = 128,
	CHUNK_WORDS = 4096,
	MAX_STACK_SIZE = 64 << 20,
	USUAL_STACK_SIZE = 8 << 20,
	/* A frame that overflows the stack may reach this far below it. */
	MAX_OVERSHOOT = 16 << 20,
	MAX_STACKS_OF_THREAD = 5,
	/* Once so much is searched, further stacks get only the least. */
	MAX_SEARCHED = 1 << 30,
	LEAST_STACK_SIZE = 16 << 10,
	/* A register may hold a count by which a frame is found, as in OpenSSL's assembly. */
	MAX_COUNT = 1 << 12,
	MIN_ADDRESS_BITS = 39,
	MAX_ADDRESS_BITS = 48,
	X86_64_FRAME_POINTER = 6,
	AARCH64_FRAME_POINTER = 29,
};

_Static_assert(TS_MAX_DUMP_RANGES >= TS_MAX_DUMP_THREADS * MAX_STACKS_OF_THREAD, "all stacks fit");

struct sifter {
	struct ts_dumped_process *process;
	struct ts_extract *extract;
	const struct ts_signal_layout *layout;
	uint64_t code_mask; /* Above it, AArch64 signs a return address. */
	uint64_t searched;
	uint64_t words[CHUNK_WORDS + TS_SIGNAL_FRAME_WORDS];
};

/* The stack pointers of one thread: its own, and those that signals interrupted. */
struct pointers {
	uint64_t all[MAX_STACKS_OF_THREAD];
	size_t count;
};

static uint64_t lesser(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static size_t read_words(struct sifter *sifter, uint64_t address, size_t count)
{
	count = ts_dump_read_memory(sifter->process, address, sifter->words, count * WORD) / WORD;
	for (size_t i = 0; i < count; i++)
		sifter->words[i] = le64toh(sifter->words[i]);
	return count;
}

/* From @p pointer up to where its stack is likely to end. It is empty if none is near. */
static struct ts_dump_range find_stack(const struct sifter *sifter,
				       const struct ts_dump_thread *thread, uint64_t pointer)
{
	const struct ts_dumped_process *process = sifter->process;
	const struct ts_dump_segment *all = process->segments.data;
	const size_t count = process->segments.size;
	size_t first = ts_dump_segment_after(process, pointer);
	/* A guard page is no stack. */
	for (size_t guards = 0; first < count && !all[first].is_writable && guards < 2; guards++)
		first++;
	if (first == count || !all[first].is_writable ||
	    (all[first].start > pointer && all[first].start - pointer > MAX_OVERSHOOT))
		return (struct ts_dump_range){ 0 };
	struct ts_dump_range range = { all[first].start, all[first].end };
	if (pointer > range.start && pointer - range.start > RED_ZONE)
		range.start = pointer - RED_ZONE;
	range.start += -range.start % WORD;
	if (range.start >= range.end || range.start < all[first].start)
		return (struct ts_dump_range){ 0 };

	/* mlock() and madvise() split a mapping. */
	uint64_t reach = range.end;
	for (size_t i = first + 1; i < count && i - first < MAX_STACKS_OF_THREAD &&
				   all[i].start == reach && all[i].is_writable;
	     i++)
		reach = all[i].end;
	/* The C library keeps a thread's own data right above its stack. */
	const uint64_t ends[] = { thread->thread_pointer, process->main_stack_end };
	uint64_t size = range.end - range.start;
	size = size <= USUAL_STACK_SIZE ? size : TS_UNBOUNDED_STACK_SIZE;
	for (size_t i = 0; i < TS_ARRAY_SIZE(ends); i++)
		if (ends[i] > range.start && ends[i] <= reach)
			size = lesser(ends[i] - range.start, MAX_STACK_SIZE);
	if (sifter->searched > MAX_SEARCHED)
		size = lesser(size, LEAST_STACK_SIZE);
	range.end = range.start + size - size % WORD;
	return range;
}

static void add_pointer(struct pointers *pointers, uint64_t pointer)
{
	if (pointers->count < MAX_STACKS_OF_THREAD)
		pointers->all[pointers->count++] = pointer;
}

/* A handler may have a stack of its own, whose bounds the frame gives. */
static bool follow_signal(struct sifter *sifter, const uint64_t *frame, uint64_t address,
			  struct ts_dump_range *range, struct pointers *pointers)
{
	const struct ts_signal_layout *layout = sifter->layout;
	const uint64_t start = frame[layout->own_stack], size = frame[layout->own_stack + 2];
	const uint64_t pointer = frame[layout->registers[ts_dump_stack_pointer(sifter->extract)]];
	if (address - start < size && size < UINT64_MAX - start && start <= range->start + RED_ZONE)
		range->end = lesser(range->end, (start + size) & -(uint64_t)WORD);
	if (pointer < range->start || pointer >= range->end)
		add_pointer(pointers, pointer);
	struct ts_u64_vector *frames = &sifter->extract->signal_frames;
	return frames->size == TS_MAX_DUMP_RANGES || ts_u64_vector_append(frames, address);
}

/* Also ends the range where the dump does. */
static bool search_for_signals(struct sifter *sifter, struct ts_dump_range *range,
			       struct pointers *pointers)
{
	for (uint64_t at = range->start; at < range->end;) {
		const size_t wanted = lesser((range->end - at) / WORD, CHUNK_WORDS);
		const size_t count = read_words(sifter, at, wanted + sifter->layout->size);
		if (count < wanted)
			range->end = at + (count * WORD);
		for (size_t i = 0; i < wanted && i + sifter->layout->size <= count; i++) {
			const uint64_t address = at + (i * WORD);
			if (address < range->end &&
			    sifter->layout->begins_at(&sifter->words[i], address) &&
			    !follow_signal(sifter, &sifter->words[i], address, range, pointers))
				return false;
		}
		at += wanted * WORD;
		sifter->searched += wanted * WORD;
	}
	return true;
}

static bool add_stacks(struct sifter *sifter, const struct ts_dump_thread *thread)
{
	const bool is_x86 = sifter->extract->machine == EM_X86_64;
	struct pointers pointers = { .count = 0 };
	add_pointer(&pointers, thread->registers[ts_dump_stack_pointer(sifter->extract)]);
	/* An array on the stack can be of any size. */
	const struct ts_dump_segment *segment =
		ts_dump_find_segment(sifter->process, *pointers.all);
	if (!segment || !segment->is_writable)
		add_pointer(
			&pointers,
			thread->registers[is_x86 ? X86_64_FRAME_POINTER : AARCH64_FRAME_POINTER]);
	for (size_t i = 0; i < pointers.count; i++) {
		struct ts_dump_range range = find_stack(sifter, thread, pointers.all[i]);
		if (!search_for_signals(sifter, &range, &pointers) ||
		    (range.start < range.end &&
		     !ts_dump_range_vector_append(&sifter->extract->stacks, range)))
			return false;
	}
	return true;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct ts_dump_range *a = left, *b = right;
	return TS_COMPARE(a->start, b->start);
}

static void merge_stacks(struct ts_dump_range_vector *stacks)
{
	size_t count = 0;
	ts_vector_sort(stacks, compare_ranges);
	ts_vector_for_each (range, stacks) {
		struct ts_dump_range *last = count ? &stacks->data[count - 1] : NULL;
		if (!last || last->end < range->start)
			stacks->data[count++] = *range;
		else if (last->end < range->end)
			last->end = range->end;
	}
	stacks->size = count;
}

static int compare_addresses(const void *left, const void *right)
{
	return TS_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool use_code(struct ts_extract *extract, uint64_t address)
{
	struct ts_dump_code *code = ts_extract_find_code(extract, address);
	if (!code)
		return false;
	code->is_used = true;
	if (code->module != TS_ANONYMOUS_CODE)
		extract->modules.data[code->module].is_used = true;
	return true;
}

static bool is_in_stack(const struct ts_dump_range_vector *stacks, uint64_t address)
{
	size_t i = ts_partition_point(at, stacks->size, stacks->data[at].end < address);
	return i < stacks->size && stacks->data[i].start <= address;
}

/* 0 unless it is kept. A return address may be the end of its code. */
static uint64_t sift_word(struct sifter *sifter, uint64_t value)
{
	const uint64_t code = value & sifter->code_mask;
	if (!value || is_in_stack(&sifter->extract->stacks, value))
		return value;
	return use_code(sifter->extract, code - 1) || use_code(sifter->extract, code) ? code : 0;
}

static uint64_t sift_register(struct sifter *sifter, uint64_t value)
{
	return value < MAX_COUNT ? value : sift_word(sifter, value);
}

/* These two are needed even where they point at nothing. */
static bool is_interrupted_place(const struct sifter *sifter, uint64_t address, size_t *next_frame)
{
	const struct ts_u64_vector *frames = &sifter->extract->signal_frames;
	const struct ts_signal_layout *layout = sifter->layout;
	while (*next_frame < frames->size &&
	       frames->data[*next_frame] + (layout->pc * (uint64_t)WORD) < address)
		++*next_frame;
	if (*next_frame == frames->size)
		return false;
	const uint64_t word = (address - frames->data[*next_frame]) / WORD;
	return word == layout->pc ||
	       word == layout->registers[ts_dump_stack_pointer(sifter->extract)];
}

/* Where the words run out, so does the range. */
static bool keep_words(struct sifter *sifter, struct ts_dump_range *range, size_t *next_frame)
{
	struct ts_dump_word_vector *words = &sifter->extract->words;
	for (uint64_t at = range->start; at < range->end;) {
		const size_t count =
			read_words(sifter, at, lesser((range->end - at) / WORD, CHUNK_WORDS));
		if (!count || words->size + count > TS_MAX_DUMP_WORDS) {
			range->end = at;
			break;
		}
		for (size_t i = 0; i < count; i++, at += WORD) {
			struct ts_dump_word word = { at, sift_word(sifter, sifter->words[i]) };
			if (!word.value && is_interrupted_place(sifter, at, next_frame))
				word.value = sifter->words[i];
			if (word.value && !ts_dump_word_vector_append(words, word))
				return false;
		}
	}
	return true;
}

static uint64_t find_code_mask(const struct ts_extract *extract)
{
	if (extract->machine == EM_X86_64)
		return UINT64_MAX;
	uint64_t highest = 0;
	if (extract->code.size)
		highest |= ts_vector_last(&extract->code)->end;
	if (extract->stacks.size)
		highest |= ts_vector_last(&extract->stacks)->start;
	unsigned bits = MIN_ADDRESS_BITS;
	while (bits < MAX_ADDRESS_BITS && highest >> bits)
		bits++;
	return (UINT64_C(1) << bits) - 1;
}

struct ts_error *ts_sift_stacks(struct ts_dumped_process *process)
{
	struct ts_extract *extract = &process->extract;
	ts_cleanup_free struct sifter *sifter = calloc(1, sizeof(*sifter));
	if (!sifter)
		return &ts_enomem;
	sifter->process = process;
	sifter->extract = extract;
	sifter->layout = ts_signal_layout(extract->machine);
	ts_vector_for_each (thread, &extract->threads)
		if (!add_stacks(sifter, thread))
			return &ts_enomem;
	merge_stacks(&extract->stacks);
	ts_vector_sort(&extract->signal_frames, compare_addresses);
	sifter->code_mask = find_code_mask(extract);
	size_t next_frame = 0;
	ts_vector_for_each (range, &extract->stacks)
		if (!keep_words(sifter, range, &next_frame))
			return &ts_enomem;
	ts_vector_for_each (thread, &extract->threads) {
		use_code(extract, thread->pc);
		for (size_t i = 0; i < TS_DUMP_REGISTERS; i++)
			if (i != ts_dump_stack_pointer(extract))
				thread->registers[i] = sift_register(sifter, thread->registers[i]);
	}
	return NULL;
}
