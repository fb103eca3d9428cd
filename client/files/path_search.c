#include "client/files/path_search.h"

#include <ctype.h>
#include <limits.h>

#include "common/cues.h"
#include "common/decoder.h"
#include "common/escapes.h"
#include "common/file.h"
#include "common/inflater.h"

enum {
	BLOCK_BYTES = 128 << 10,
	/* What a search needs to see beside a path: the longest usual colour code. */
	NEIGHBOUR_BYTES = 16,
	/* Of one byte, as in `\\\\u002b`. */
	LONGEST_ESCAPE = 16,
	PPROF_STRING_TAG = 0x32,
};

struct path_search {
	struct ts_text path;
	bool unescapes, is_found;
	struct ts_decoder decoder;
	struct ts_buffer window; /* The end of what was searched, and what is new. */
	/* So many bytes at the ends of the text lack their neighbours, and are seen again. */
	size_t start_margin, end_margin;
};

static void search_deinit(struct path_search *search)
{
	ts_decoder_deinit(&search->decoder);
	ts_buffer_deinit(&search->window);
}

static bool continues_path(char c)
{
	return isalnum((unsigned char)c) || (unsigned char)c >= 0x80 || (c && strchr("/._-~", c));
}

/* In a pprof profile, nothing but its length marks where a string ends. */
static bool ends_with_string_header(struct ts_text text, size_t size)
{
	const char header[] = { PPROF_STRING_TAG, (char)(size < 0x80 ? size : size | 0x80),
				(char)(size >> 7) };
	size_t header_size = size < 0x80 ? 2 : 3;
	return text.size >= header_size &&
	       memcmp(text.data + text.size - header_size, header, header_size) == 0;
}

/* Whether the path stands alone between the margins. */
static bool find(const struct path_search *search, struct ts_text text)
{
	struct ts_text path = search->path;
	if (text.size < search->start_margin + path.size + search->end_margin)
		return false;
	const char *end = text.data + text.size, *last = end - search->end_margin;
	for (const char *at = text.data + search->start_margin;
	     (at = memmem(at, last - at, path.data, path.size)); at++) {
		struct ts_text before = { text.data, at - text.data };
		bool begins =
			!before.size || !continues_path(at[-1]) || ts_final_colour_size(before);
		if ((begins && (at + path.size == end || !continues_path(at[path.size]))) ||
		    ends_with_string_header(before, path.size))
			return true;
	}
	return false;
}

/* Each kind of escape is undone alone, and then all in turn, since the path itself may hold what
 * looks like another kind. */
static bool find_escaped(const struct path_search *search, struct ts_text text)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer copy = { 0 };
	for (unsigned first = 0; first <= TS_ESCAPING_COUNT; first++) {
		bool is_mixed = first == TS_ESCAPING_COUNT;
		copy.size = 0;
		ts_buffer_text(&copy, text);
		for (unsigned i = 0; i < TS_MAX_ESCAPINGS * (is_mixed ? TS_ESCAPING_COUNT : 1);
		     i++) {
			size_t size = copy.size;
			ts_unescape(is_mixed ? i % TS_ESCAPING_COUNT : first, &copy);
			if (copy.size < size && find(search, ts_buffer_view(&copy)))
				return true;
		}
	}
	return false;
}

bool ts_text_has_path(struct ts_text text, struct ts_text path)
{
	struct path_search search = { .path = path };
	return path.size && (find(&search, text) || find_escaped(&search, text));
}

static struct ts_error *search_window(struct path_search *search, size_t start, bool is_last)
{
	struct ts_buffer *window = &search->window;
	struct ts_error *err = ts_decode(&search->decoder, window, start, is_last);
	search->end_margin = is_last ? 0 : NEIGHBOUR_BYTES;
	search->is_found |=
		(search->unescapes ? find_escaped : find)(search, ts_buffer_view(window));
	size_t kept = (search->path.size + 2 * (size_t)NEIGHBOUR_BYTES) *
		      (search->unescapes ? LONGEST_ESCAPE : 1);
	if (window->size > kept) {
		memmove(window->data, window->data + window->size - kept, kept);
		window->size = kept;
		search->start_margin = NEIGHBOUR_BYTES;
	}
	return err ? err : ts_buffer_check(window);
}

static struct ts_error *search_bytes(void *context, const char *bytes, size_t size)
{
	struct path_search *search = context;
	if (search->is_found)
		return NULL;
	size_t start = search->window.size;
	ts_buffer_append(&search->window, bytes, size);
	return search_window(search, start, false);
}

static struct ts_error *search_file(const struct ts_local_file *file, struct ts_text path,
				    bool unescapes, bool *ret)
{
	ts_cleanup(search_deinit) struct path_search search = { .path = path,
								.unescapes = unescapes };
	ts_cleanup_free char *block = malloc(BLOCK_BYTES);
	struct ts_inflater *inflater = NULL;
	struct ts_error *err =
		block ? ts_inflater_create(search_bytes, &search, &inflater) : &ts_enomem;
	size_t size = BLOCK_BYTES;
	for (uint64_t offset = 0; !err && size == BLOCK_BYTES && !search.is_found; offset += size)
		if (!(err = ts_read_at(file->fd, block, BLOCK_BYTES, offset, file->name, &size)))
			err = ts_inflater_write(inflater, block, size);
	if (!err && !search.is_found && !(err = ts_inflater_finish(inflater)))
		err = search_window(&search, search.window.size, true);
	ts_inflater_destroy(inflater);
	*ret = search.is_found;
	return err;
}

struct ts_error *ts_file_has_path(const struct ts_local_file *file, const char *path, bool *ret)
{
	*ret = false;
	if (!*path || strlen(path) > PATH_MAX)
		return NULL;
	struct ts_error *err = search_file(file, ts_text_of(path), false, ret);
	return err || *ret ? err : search_file(file, ts_text_of(path), true, ret);
}
