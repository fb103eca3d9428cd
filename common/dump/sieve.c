#include "common/dump/sieve.h"

#include "common/dump/core.h"

enum {
	PAGE = TS_DUMP_PAGE_SIZE,
	MAX_PAGES = (128 << 20) / PAGE,
	MAX_MAPPING_PAGES = (16 << 20) / PAGE,
};

/* A stretch of the file. Its pages count from its start. */
struct region {
	uint64_t offset, size;
	uint64_t address;
	bool is_memory;	 /* Otherwise it is needed whole. */
	bool is_thinned; /* It has only the pages that is_vital() names. */
	struct ts_u64_vector numbers;
	struct ts_buffer pages; /* One for each of `numbers`. Others are zero. */
};
TS_DEFINE_VECTOR(region_vector, struct region)

struct ts_sieve {
	uint64_t size;
	struct ts_buffer head; /* A core's headers. */
	uint64_t head_size;
	struct region_vector regions; /* In order, and without overlaps. */
	size_t current, page_count;
	uint64_t notes_end; /* 0 once the registers have been sought, or if they come last. */
	struct ts_u64_vector stack_pointers; /* In order. */
};

struct ts_error *ts_sieve_create(enum ts_dump_kind kind, struct ts_sieve **ret)
{
	ts_cleanup(ts_sieve_destroyp) struct ts_sieve *sieve = calloc(1, sizeof(*sieve));
	if (!sieve ||
	    (kind == TS_DUMP_MINIDUMP &&
	     !region_vector_append(&sieve->regions, (struct region){ .size = UINT64_MAX })))
		return &ts_enomem;
	sieve->head_size = kind == TS_DUMP_CORE ? TS_DUMP_HEAD_SIZE : 0;
	*ret = ts_steal(sieve);
	return NULL;
}

void ts_sieve_destroy(struct ts_sieve *sieve)
{
	if (!sieve)
		return;
	ts_vector_for_each (region, &sieve->regions) {
		ts_u64_vector_deinit(&region->numbers);
		ts_buffer_deinit(&region->pages);
	}
	region_vector_deinit(&sieve->regions);
	ts_buffer_deinit(&sieve->head);
	ts_u64_vector_deinit(&sieve->stack_pointers);
	free(sieve);
}

size_t ts_sieve_memory(const struct ts_sieve *sieve)
{
	return sieve ? sieve->head.size + (sieve->regions.size * sizeof(struct region)) +
			       (sieve->page_count * PAGE)
		     : 0;
}

/* The first page may hold ELF headers. */
static bool is_vital(const struct ts_sieve *sieve, const struct region *region, uint64_t page)
{
	const struct ts_u64_vector *pointers = &sieve->stack_pointers;
	const uint64_t limit = region->address + ((page + 2) * PAGE);
	size_t below = ts_partition_point(i, pointers->size, pointers->data[i] < limit);
	return !page ||
	       (below && limit - pointers->data[below - 1] <= TS_UNBOUNDED_STACK_SIZE + 2 * PAGE);
}

static uint64_t lesser(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* Up to the end of a page. */
static size_t read_some(const struct ts_sieve *sieve, uint64_t offset, char *bytes, size_t size)
{
	if (offset < sieve->head.size) {
		size = lesser(size, sieve->head.size - offset);
		memcpy(bytes, sieve->head.data + offset, size);
		return size;
	}
	const struct region *all = sieve->regions.data;
	size_t i = ts_partition_point(at, sieve->regions.size,
				      all[at].offset + all[at].size <= offset);
	if (i == sieve->regions.size || all[i].offset > offset)
		return 0;
	const struct region *region = &all[i];
	const uint64_t position = offset - region->offset, page = position / PAGE;
	if (region->is_thinned && !is_vital(sieve, region, page))
		return 0;
	size = lesser(lesser(size, PAGE - (position % PAGE)), region->size - position);
	i = ts_partition_point(at, region->numbers.size, region->numbers.data[at] < page);
	if (i < region->numbers.size && region->numbers.data[i] == page)
		memcpy(bytes, region->pages.data + (i * PAGE) + (position % PAGE), size);
	else
		memset(bytes, 0, size);
	return size;
}

static struct ts_error *read_held(void *context, uint64_t offset, void *bytes, size_t size,
				  size_t *size_ret)
{
	size_t done = 0;
	for (size_t count = 1; count && done < size; done += count)
		count = read_some(context, offset + done, (char *)bytes + done, size - done);
	*size_ret = done;
	return NULL;
}

static struct ts_dump_source source_of(struct ts_sieve *sieve)
{
	return (struct ts_dump_source){ read_held, sieve, sieve->size };
}

static int compare_regions(const void *left, const void *right)
{
	const struct region *a = left, *b = right;
	return TS_COMPARE(a->offset, b->offset);
}

/* Of memory that cannot be written, only headers and the vdso are of use. */
static bool add_regions(struct ts_sieve *sieve, const struct ts_dump_segment_vector *segments,
			bool is_memory)
{
	ts_vector_for_each (segment, segments) {
		struct region region = { segment->offset, segment->size, segment->start,
					 .is_memory = is_memory };
		if (is_memory && !segment->is_writable)
			region.size = lesser(region.size, TS_MAX_VDSO_SIZE);
		if (region.size && !region_vector_append(&sieve->regions, region))
			return false;
	}
	return true;
}

static struct ts_error *plan_regions(struct ts_sieve *sieve)
{
	const struct ts_dump_source source = source_of(sieve);
	ts_cleanup(ts_dumped_process_deinit) struct ts_dumped_process process = { .source =
											  &source };
	struct region_vector *regions = &sieve->regions;
	struct ts_error *err = ts_read_core_headers(&process);
	if (err)
		return err;
	if (!add_regions(sieve, &process.notes, false) ||
	    !add_regions(sieve, &process.segments, true))
		return &ts_enomem;
	ts_vector_sort(regions, compare_regions);
	size_t count = 0;
	uint64_t end = sieve->size;
	ts_vector_for_each (region, regions) {
		if (region->offset < end)
			continue;
		end = region->offset + region->size;
		regions->data[count++] = *region;
	}
	regions->size = count;
	if (count && !regions->data->is_memory)
		sieve->notes_end = regions->data->offset + regions->data->size;
	return NULL;
}

static int compare_addresses(const void *left, const void *right)
{
	return TS_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static struct ts_error *find_stack_pointers(struct ts_sieve *sieve)
{
	const struct ts_dump_source source = source_of(sieve);
	ts_cleanup(ts_dumped_process_deinit) struct ts_dumped_process process = { .source =
											  &source };
	struct ts_core_files files = { 0 };
	ts_cleanup_error struct ts_error *err = ts_read_core_headers(&process);
	if (!err)
		err = ts_read_core_notes(&process, &files); /* Its faults are met again. */
	ts_buffer_deinit(&files.table);
	sieve->notes_end = 0;
	ts_vector_for_each (thread, &process.extract.threads)
		if (!ts_u64_vector_append(
			    &sieve->stack_pointers,
			    thread->registers[ts_dump_stack_pointer(&process.extract)]))
			return &ts_enomem;
	ts_vector_sort(&sieve->stack_pointers, compare_addresses);
	return NULL;
}

static bool thin(struct ts_sieve *sieve, struct region *region)
{
	struct ts_buffer pages = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < region->numbers.size; i++) {
		if (!is_vital(sieve, region, region->numbers.data[i]))
			continue;
		ts_buffer_append(&pages, region->pages.data + (i * PAGE), PAGE);
		region->numbers.data[count++] = region->numbers.data[i];
	}
	ts_buffer_deinit(&region->pages);
	sieve->page_count -= region->numbers.size - count;
	region->pages = pages;
	region->numbers.size = count;
	region->is_thinned = true;
	return !pages.failed;
}

/* The largest go first, and so many that this is seldom needed. */
static struct ts_error *make_room(struct ts_sieve *sieve)
{
	const size_t goal = MAX_PAGES - (MAX_PAGES / 4);
	for (size_t least = MAX_MAPPING_PAGES / 2; least && sieve->page_count > goal; least /= 2)
		ts_vector_for_each (region, &sieve->regions)
			if (region->is_memory && !region->is_thinned &&
			    region->numbers.size >= least && !thin(sieve, region))
				return &ts_enomem;
	if (sieve->page_count <= goal)
		return NULL;
	return ts_error_format(TS_ERROR_TOO_LARGE,
			       "more than %d MiB of the dump would have to be held in memory; give "
			       "it to `tracesymc symbolize` as a file that is not compressed",
			       (int)(goal * PAGE >> 20));
}

static bool is_zero(struct ts_text bytes)
{
	return !*bytes.data && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0;
}

/* @p bytes lie in one page. */
static struct ts_error *hold(struct ts_sieve *sieve, struct region *region, uint64_t position,
			     struct ts_text bytes)
{
	const uint64_t page = position / PAGE;
	if ((region->is_thinned && !is_vital(sieve, region, page)) || is_zero(bytes))
		return NULL;
	if (!region->numbers.size || *ts_vector_last(&region->numbers) != page) {
		ts_buffer_repeat(&region->pages, '\0', PAGE);
		if (region->pages.failed || !ts_u64_vector_append(&region->numbers, page))
			return &ts_enomem;
		sieve->page_count++;
	}
	memcpy(region->pages.data + region->pages.size - PAGE + (position % PAGE), bytes.data,
	       bytes.size);
	if (region->is_memory && !region->is_thinned && region->numbers.size > MAX_MAPPING_PAGES &&
	    !thin(sieve, region))
		return &ts_enomem;
	return sieve->page_count > MAX_PAGES ? make_room(sieve) : NULL;
}

/* Each of these two takes some bytes off the start of @p rest. */

static struct ts_error *take_head(struct ts_sieve *sieve, struct ts_text *rest)
{
	const size_t size = lesser(rest->size, sieve->head_size - sieve->size);
	ts_buffer_append(&sieve->head, rest->data, size);
	*rest = ts_text_skip(*rest, size);
	sieve->size += size;
	struct ts_error *err = ts_buffer_check(&sieve->head);
	if (err || (err = ts_core_headers_size(ts_buffer_view(&sieve->head), &sieve->head_size)))
		return err;
	return sieve->size < sieve->head_size ? NULL : plan_regions(sieve);
}

static struct ts_error *take_body(struct ts_sieve *sieve, struct ts_text *rest)
{
	struct region *region =
		sieve->current < sieve->regions.size ? &sieve->regions.data[sieve->current] : NULL;
	struct ts_text bytes = *rest;
	struct ts_error *err = NULL;
	if (region && sieve->size < region->offset) {
		bytes.size = lesser(bytes.size, region->offset - sieve->size);
	} else if (region) {
		const uint64_t position = sieve->size - region->offset;
		bytes.size = lesser(lesser(bytes.size, PAGE - (position % PAGE)),
				    region->size - position);
		err = hold(sieve, region, position, bytes);
		sieve->current += position + bytes.size == region->size;
	}
	*rest = ts_text_skip(*rest, bytes.size);
	sieve->size += bytes.size;
	return err || sieve->size != sieve->notes_end ? err : find_stack_pointers(sieve);
}

struct ts_error *ts_sieve_write(struct ts_sieve *sieve, struct ts_text bytes)
{
	struct ts_error *err = NULL;
	while (bytes.size && !err)
		err = (sieve->size < sieve->head_size ? take_head : take_body)(sieve, &bytes);
	return err;
}

struct ts_error *ts_sieve_finish(struct ts_sieve *sieve, struct ts_buffer *out)
{
	const struct ts_dump_source source = source_of(sieve);
	return ts_dump_extract(&source, out);
}
