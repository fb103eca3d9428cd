#include "daemon/resolve/paged_image.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/lock.h"

#define MAX_IMAGE_SIZE (UINT64_C(64) << 30)

static size_t block_count(const struct ts_paged_image *image)
{
	return (image->view.size + TS_INDEX_BLOCK_SIZE - 1) / TS_INDEX_BLOCK_SIZE;
}

static size_t block_size(const struct ts_paged_image *image, size_t block)
{
	uint64_t left = image->view.size - block * TS_INDEX_BLOCK_SIZE;
	return left < TS_INDEX_BLOCK_SIZE ? left : TS_INDEX_BLOCK_SIZE;
}

/* Aligned to a block: a fault in a file maps the aligned 64 KiB around it. */
static unsigned char *reserve(size_t size)
{
	unsigned char *start = mmap(NULL, size + TS_INDEX_BLOCK_SIZE, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (start == MAP_FAILED)
		return NULL;
	size_t lead = -(uintptr_t)start % TS_INDEX_BLOCK_SIZE;
	if (lead)
		munmap(start, lead);
	munmap(start + lead + size, TS_INDEX_BLOCK_SIZE - lead);
	/* A huge page would hold 32 blocks of which only one is counted. */
	madvise(start + lead, size, MADV_NOHUGEPAGE);
	return start + lead;
}

struct ts_error *ts_paged_image_init(struct ts_paged_image *image,
				     const struct ts_stored_index *stored,
				     atomic_uint_fast64_t *total)
{
	*image = (struct ts_paged_image){ .view.size = stored->image_size,
					  .stored = stored,
					  .total = total };
	for (size_t i = 0; i < TS_BLOCK_LOCK_COUNT; i++)
		pthread_mutex_init(&image->block_locks[i], NULL);
	if (!image->view.size || image->view.size > MAX_IMAGE_SIZE)
		return ts_error_format(TS_ERROR_DAMAGED, "the size of an index is damaged");
	if (!(image->view.data = image->memory = reserve(block_count(image) * TS_INDEX_BLOCK_SIZE)))
		return ts_error_errno(errno, "cannot reserve memory for an index");
	image->view.loaded = image->present = calloc(block_count(image), sizeof(*image->present));
	image->in_file = calloc(block_count(image), sizeof(*image->in_file));
	return image->present && image->in_file ? NULL : &ts_enomem;
}

void ts_paged_image_deinit(struct ts_paged_image *image)
{
	if (!image->total)
		return;
	*image->total -= image->bytes;
	if (image->memory)
		munmap(image->memory, block_count(image) * TS_INDEX_BLOCK_SIZE);
	ts_scratch_close(&image->file);
	free(image->present);
	free(image->in_file);
}

static struct ts_error *load_into_memory(struct ts_paged_image *image, size_t block)
{
	unsigned char *start = image->memory + block * TS_INDEX_BLOCK_SIZE;
#ifdef MADV_POPULATE_WRITE
	/* One call in place of a fault for each page. */
	madvise(start, block_size(image, block), MADV_POPULATE_WRITE);
#endif
	return ts_stored_index_read(image->stored, block, start, block_size(image, block));
}

static struct ts_error *write_block(struct ts_paged_image *image, size_t block,
				    const unsigned char *bytes)
{
	struct ts_error *err = ts_scratch_write(
		&image->file, bytes, block_size(image, block), block * TS_INDEX_BLOCK_SIZE,
		"the scratch file of an index that exceeds --memory-limit");
	image->in_file[block] = !err;
	return err;
}

/* No reader points into a block that is neither present nor in the file. */
static struct ts_error *load_beside_file(struct ts_paged_image *image, size_t block)
{
	if (mmap(image->memory + block * TS_INDEX_BLOCK_SIZE, TS_INDEX_BLOCK_SIZE,
		 PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) == MAP_FAILED)
		return ts_error_errno(errno, "cannot reserve memory for an index");
	return load_into_memory(image, block);
}

static struct ts_error *load_into_file(struct ts_paged_image *image, size_t block)
{
	if (image->in_file[block])
		return NULL;
	ts_cleanup_free unsigned char *bytes = malloc(TS_INDEX_BLOCK_SIZE);
	if (!bytes)
		return &ts_enomem;
	struct ts_error *err =
		ts_stored_index_read(image->stored, block, bytes, block_size(image, block));
	if (err)
		return err;
	/* With a full disk, too much memory is better than no answer. */
	ts_cleanup_error struct ts_error *unwritten = write_block(image, block, bytes);
	return unwritten ? load_beside_file(image, block) : NULL;
}

struct ts_error *ts_paged_image_load(struct ts_paged_image *image, size_t block)
{
	TS_HOLD(&image->block_locks[block % TS_BLOCK_LOCK_COUNT]);
	if (image->present[block])
		return NULL;
	struct ts_error *err =
		image->spilled ? load_into_file(image, block) : load_into_memory(image, block);
	if (err)
		return err;
	image->present[block] = true;
	image->bytes += block_size(image, block);
	*image->total += block_size(image, block);
	return NULL;
}

/* The kernel swaps the mappings in one step, and both hold the same bytes. ThreadSanitizer
 * would take an mmap() over them for a write. */
static struct ts_error *map_file(struct ts_paged_image *image)
{
	size_t size = block_count(image) * TS_INDEX_BLOCK_SIZE;
	void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, image->file.fd, 0);
	if (mapping != MAP_FAILED && mremap(mapping, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
					    image->memory) != MAP_FAILED) {
		madvise(image->memory, size, MADV_RANDOM);
		return NULL;
	}
	struct ts_error *err = ts_error_errno(errno, "cannot map the scratch file of an index");
	if (mapping != MAP_FAILED)
		munmap(mapping, size);
	return err;
}

static struct ts_error *move_to_file(struct ts_paged_image *image)
{
	struct ts_error *err =
		image->spilled ? NULL : ts_scratch_open(&image->file, image->stored->store);
	for (size_t i = 0; i < block_count(image) && !err; i++)
		if (image->present[i] && !image->in_file[i])
			err = write_block(image, i, image->memory + i * TS_INDEX_BLOCK_SIZE);
	return err ? err : map_file(image);
}

static struct ts_error *shed(struct ts_paged_image *image)
{
	struct ts_error *err = move_to_file(image);
	if (err && !image->spilled) {
		ts_scratch_close(&image->file);
		memset(image->in_file, 0, block_count(image) * sizeof(*image->in_file));
	}
	if (err)
		return err;
	image->spilled = true;
	for (size_t i = 0; i < block_count(image); i++)
		atomic_store_explicit(&image->present[i], false, memory_order_relaxed);
	*image->total -= atomic_exchange(&image->bytes, 0);
	return NULL;
}

struct ts_error *ts_paged_image_shed(struct ts_paged_image *image)
{
	for (size_t i = 0; i < TS_BLOCK_LOCK_COUNT; i++)
		pthread_mutex_lock(&image->block_locks[i]);
	struct ts_error *err = shed(image);
	for (size_t i = 0; i < TS_BLOCK_LOCK_COUNT; i++)
		pthread_mutex_unlock(&image->block_locks[i]);
	return err;
}
