#include "common/inflater.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/compression.h"

enum {
	MAGIC_SIZE = 4,
	OUTPUT_SIZE = 128 << 10,
	GZIP_WINDOW_BITS = 16 + MAX_WBITS
};

struct ts_inflater {
	ts_byte_consumer *consume;
	void *context;
	enum {
		UNDECIDED,
		PLAIN,
		GZIP,
		ZSTD
	} encoding;
	char magic[MAGIC_SIZE];
	size_t magic_size;
	z_stream gzip;
	ZSTD_DStream *zstd;
	bool inside_frame;
	uint64_t offset; /* In the compressed stream. */
	char *output;
};

struct ts_error *ts_inflater_create(ts_byte_consumer *consume, void *context,
				    struct ts_inflater **ret)
{
	struct ts_inflater *inflater = malloc(sizeof(*inflater));
	if (!inflater)
		return &ts_enomem;
	*inflater = (struct ts_inflater){ .consume = consume, .context = context };
	*ret = inflater;
	return NULL;
}

void ts_inflater_destroy(struct ts_inflater *inflater)
{
	if (!inflater)
		return;
	if (inflater->encoding == GZIP)
		inflateEnd(&inflater->gzip);
	ZSTD_freeDStream(inflater->zstd);
	free(inflater->output);
	free(inflater);
}

size_t ts_inflater_memory(const struct ts_inflater *inflater)
{
	return inflater && inflater->output ? OUTPUT_SIZE + ZSTD_sizeof_DStream(inflater->zstd) : 0;
}

static struct ts_error *damaged(const struct ts_inflater *inflater, size_t position,
				const char *why)
{
	return ts_error_at_offset(TS_ERROR_BAD_REQUEST, inflater->offset + position,
				  "the %s data is damaged (%s); compress and send it again",
				  inflater->encoding == GZIP ? "gzip" : "zstd", why);
}

static struct ts_error *write_gzip(struct ts_inflater *inflater, const char *bytes, size_t size)
{
	z_stream *stream = &inflater->gzip;
	stream->next_in = (const Bytef *)bytes;
	stream->avail_in = size;
	do {
		stream->next_out = (Bytef *)inflater->output;
		stream->avail_out = OUTPUT_SIZE;
		int status = inflate(stream, Z_NO_FLUSH);
		if (status == Z_BUF_ERROR)
			break;
		if (status != Z_OK && status != Z_STREAM_END)
			return damaged(inflater, size - stream->avail_in,
				       stream->msg ? stream->msg : zError(status));
		/* Another member may follow. */
		if (!(inflater->inside_frame = status == Z_OK))
			inflateReset(stream);
		struct ts_error *err = inflater->consume(inflater->context, inflater->output,
							 OUTPUT_SIZE - stream->avail_out);
		if (err)
			return err;
	} while (stream->avail_in || !stream->avail_out);
	return NULL;
}

static struct ts_error *write_zstd(struct ts_inflater *inflater, const char *bytes, size_t size)
{
	ZSTD_inBuffer in = { bytes, size, 0 };
	for (bool may_have_more = false; in.pos < in.size || may_have_more;) {
		ZSTD_outBuffer out = { inflater->output, OUTPUT_SIZE, 0 };
		size_t status = ZSTD_decompressStream(inflater->zstd, &out, &in);
		if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
			return ts_error_format(TS_ERROR_BAD_ENCODING,
					       "the zstd data has a window of more than 128 MiB; "
					       "unpack it with `zstd -dc --long=31 FILE`");
		if (ZSTD_isError(status))
			return damaged(inflater, in.pos, ZSTD_getErrorName(status));
		inflater->inside_frame = status;
		may_have_more = status && out.pos == out.size;
		struct ts_error *err =
			inflater->consume(inflater->context, inflater->output, out.pos);
		if (err)
			return err;
	}
	return NULL;
}

static struct ts_error *pass_on(struct ts_inflater *inflater, const char *bytes, size_t size)
{
	struct ts_error *err;
	if (inflater->encoding == GZIP)
		err = write_gzip(inflater, bytes, size);
	else if (inflater->encoding == ZSTD)
		err = write_zstd(inflater, bytes, size);
	else
		err = inflater->consume(inflater->context, bytes, size);
	inflater->offset += size;
	return err;
}

static struct ts_error *decide(struct ts_inflater *inflater, struct ts_text magic)
{
	const struct ts_compression *compression = ts_compression_of(magic);
	inflater->encoding = PLAIN;
	if (compression == &ts_gzip) {
		if (inflateInit2(&inflater->gzip, GZIP_WINDOW_BITS) != Z_OK)
			return &ts_enomem;
		inflater->encoding = GZIP;
	} else if (compression == &ts_zstd) {
		if (!(inflater->zstd = ZSTD_createDStream()))
			return &ts_enomem;
		inflater->encoding = ZSTD;
	}
	if (inflater->encoding != PLAIN && !(inflater->output = malloc(OUTPUT_SIZE)))
		return &ts_enomem;
	return NULL;
}

static struct ts_error *pass_magic_on(struct ts_inflater *inflater)
{
	struct ts_error *err =
		decide(inflater, (struct ts_text){ inflater->magic, inflater->magic_size });
	return err ? err : pass_on(inflater, inflater->magic, inflater->magic_size);
}

struct ts_error *ts_inflater_write(struct ts_inflater *inflater, const char *bytes, size_t size)
{
	struct ts_error *err = NULL;
	/* The consumer may want to see a longer magic in one piece. */
	if (!inflater->magic_size && inflater->encoding == UNDECIDED && size >= MAGIC_SIZE)
		err = decide(inflater, (struct ts_text){ bytes, MAGIC_SIZE });
	for (; !err && size && inflater->encoding == UNDECIDED; size--) {
		inflater->magic[inflater->magic_size++] = *bytes++;
		if (inflater->magic_size == MAGIC_SIZE)
			err = pass_magic_on(inflater);
	}
	return err || !size ? err : pass_on(inflater, bytes, size);
}

struct ts_error *ts_inflater_finish(struct ts_inflater *inflater)
{
	struct ts_error *err = inflater->encoding == UNDECIDED ? pass_magic_on(inflater) : NULL;
	return !err && inflater->inside_frame ? damaged(inflater, 0, "it is cut short") : err;
}
