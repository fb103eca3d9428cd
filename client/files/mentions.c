#include "client/files/mentions.h"

#include <ctype.h>
#include <limits.h>
#include <zlib.h>
#include <zstd.h>

#include "common/cues.h"
#include "common/file.h"

#define GZIP_MAGIC TS_TEXT("\x1f\x8b\x08")
#define ZSTD_MAGIC TS_TEXT("\x28\xb5\x2f\xfd")

enum {
	BLOCK_BYTES = 128 << 10,
	GZIP_WINDOW_BITS = 16 + MAX_WBITS,
	/* What a search needs to see before a path: the longest usual colour code. */
	NEIGHBOUR_BYTES = 16,
};

struct search {
	struct ts_text path;
	struct ts_buffer window; /* The end of what was searched, and what is new. */
	size_t searched;
	bool is_found;
	z_stream gzip;
	bool is_gzip;
	ZSTD_DCtx *zstd;
};

static void search_deinit(struct search *search)
{
	ts_buffer_deinit(&search->window);
	if (search->is_gzip)
		inflateEnd(&search->gzip);
	ZSTD_freeDCtx(search->zstd);
}

bool ts_is_compressed(struct ts_text head)
{
	return ts_text_starts_with(head, GZIP_MAGIC) || ts_text_starts_with(head, ZSTD_MAGIC);
}

static bool continues_path(char c)
{
	return isalnum((unsigned char)c) || (unsigned char)c >= 0x80 || (c && strchr("/._-~", c));
}

/* The first path that stands alone at or after @p from, or NULL. */
static const char *find(struct ts_text text, size_t from, struct ts_text path)
{
	const char *end = text.data + text.size;
	for (const char *at = text.data + from;
	     at < end && (at = memmem(at, end - at, path.data, path.size)); at++) {
		struct ts_text before = { text.data, at - text.data };
		bool begins = before.size == ts_byte_order_mark_size(before) ||
			      !continues_path(at[-1]) || ts_final_colour_size(before);
		if (begins && (at + path.size == end || !continues_path(at[path.size])))
			return at;
	}
	return NULL;
}

bool ts_text_mentions(struct ts_text text, struct ts_text path)
{
	return text.size && path.size && find(text, 0, path);
}

/* A path at the window's end may yet go on, so it is seen again with what follows. */
static void search_window(struct search *search, bool is_last)
{
	struct ts_buffer *window = &search->window;
	const char *at = find(ts_buffer_view(window), search->searched, search->path);
	search->is_found |= at && (is_last || at + search->path.size < window->data + window->size);
	size_t kept = search->path.size + NEIGHBOUR_BYTES;
	if (window->size <= kept)
		return;
	memmove(window->data, window->data + window->size - kept, kept);
	window->size = kept;
	search->searched = NEIGHBOUR_BYTES;
}

/* Move some of @p input into the window, which has room for a block. False if it is damaged. */
static bool decode(struct search *search, struct ts_text *input)
{
	struct ts_buffer *window = &search->window;
	char *out = window->data + window->size;
	if (search->zstd) {
		ZSTD_inBuffer from = { input->data, input->size, 0 };
		ZSTD_outBuffer to = { out, BLOCK_BYTES, 0 };
		size_t result = ZSTD_decompressStream(search->zstd, &to, &from);
		*input = ts_text_skip(*input, from.pos);
		window->size += to.pos;
		return !ZSTD_isError(result);
	}
	if (!search->is_gzip) {
		ts_buffer_text(window, *input);
		input->size = 0;
		return true;
	}
	z_stream *stream = &search->gzip;
	stream->next_in = (Bytef *)input->data;
	stream->avail_in = input->size;
	stream->next_out = (Bytef *)out;
	stream->avail_out = BLOCK_BYTES;
	int result = inflate(stream, Z_NO_FLUSH);
	*input = ts_text_skip(*input, input->size - stream->avail_in);
	window->size += BLOCK_BYTES - stream->avail_out;
	return result == Z_OK || (result == Z_STREAM_END && inflateReset(stream) == Z_OK);
}

static bool begin(struct search *search, struct ts_text head)
{
	if (ts_text_starts_with(head, GZIP_MAGIC))
		return search->is_gzip = inflateInit2(&search->gzip, GZIP_WINDOW_BITS) == Z_OK;
	return !ts_text_starts_with(head, ZSTD_MAGIC) || (search->zstd = ZSTD_createDCtx());
}

struct ts_error *ts_local_file_mentions(const struct ts_local_file *file, const char *path,
					bool *ret)
{
	ts_cleanup(search_deinit) struct search search = { .path = ts_text_of(path) };
	*ret = false;
	if (!search.path.size || search.path.size > PATH_MAX)
		return NULL;
	ts_cleanup_free char *block = malloc(BLOCK_BYTES);
	if (!block || !ts_buffer_reserve(&search.window, BLOCK_BYTES + PATH_MAX + NEIGHBOUR_BYTES))
		return &ts_enomem;
	size_t size = BLOCK_BYTES;
	for (uint64_t offset = 0; size == BLOCK_BYTES && !search.is_found; offset += size) {
		struct ts_error *err =
			ts_read_at(file->fd, block, BLOCK_BYTES, offset, file->name, &size);
		if (err)
			return err;
		struct ts_text input = { block, size };
		if (!offset && !begin(&search, input))
			return &ts_enomem;
		for (bool goes_on = true; goes_on && !search.is_found;) {
			size_t before = search.window.size;
			goes_on = decode(&search, &input) &&
				  (input.size || search.window.size > before);
			search_window(&search, false);
		}
	}
	search_window(&search, true);
	*ret = search.is_found;
	return NULL;
}
