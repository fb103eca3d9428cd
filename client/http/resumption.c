#include "client/http/resumption.h"

#include <poll.h>
#include <zlib.h>

enum {
	MAX_BREAKS = 4,
	FIRST_PAUSE_MILLISECONDS = 40
};

bool ts_resumption_try_again(struct ts_resumption *resumption)
{
	if (resumption->breaks == MAX_BREAKS)
		return false;
	poll(NULL, 0, FIRST_PAUSE_MILLISECONDS << resumption->breaks++);
	resumption->received = (struct ts_reply_start){ 0 };
	return true;
}

static void extend(struct ts_reply_start *start, struct ts_text bytes)
{
	if (bytes.size)
		start->checksum = crc32_z(start->checksum, (const Bytef *)bytes.data, bytes.size);
	start->size += bytes.size;
}

static struct ts_error *another_reply(void)
{
	return ts_error_format(TS_ERROR_UNAVAILABLE,
			       "the reply broke off, and came out differently the second time, so "
			       "the output is incomplete; run the command again");
}

struct ts_error *ts_resumption_pass(struct ts_resumption *resumption, struct ts_text *bytes)
{
	struct ts_reply_start *received = &resumption->received, *written = &resumption->written;
	uint64_t behind = written->size - received->size;
	struct ts_text repeated = { bytes->data, behind < bytes->size ? behind : bytes->size };
	extend(received, repeated);
	*bytes = ts_text_skip(*bytes, repeated.size);
	if (received->size < written->size)
		return NULL;
	if (received->checksum != written->checksum)
		return another_reply();
	extend(received, *bytes);
	*written = *received;
	return NULL;
}

struct ts_error *ts_resumption_finish(const struct ts_resumption *resumption, struct ts_error *err)
{
	if (!resumption->breaks || !resumption->written.size)
		return err;
	if (!err)
		return resumption->received.size < resumption->written.size ? another_reply()
									    : NULL;
	if (err != &ts_enomem)
		err->code = TS_ERROR_UNAVAILABLE;
	return err;
}
