#include "daemon/http/file_reply.h"

#include <time.h>

#include "common/percent.h"
#include "daemon/http/response.h"

enum {
	MAX_NAME_SIZE = 255
};

void ts_file_reply_read_limit(struct MHD_Connection *connection, struct ts_options *options)
{
	const char *limit =
		MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "X-DEBUGINFOD-MAXSIZE");
	if (limit)
		ts_options_add(options, TS_TEXT("max_size"), ts_text_trim(ts_text_of(limit)));
}

static void add_time(struct MHD_Response *response, time_t stored_at)
{
	struct tm time;
	char text[40];
	if (gmtime_r(&stored_at, &time) &&
	    strftime(text, sizeof(text), "%a, %d %b %Y %T GMT", &time))
		MHD_add_response_header(response, MHD_HTTP_HEADER_LAST_MODIFIED, text);
}

struct MHD_Response *ts_file_reply_response(struct MHD_Connection *connection,
					    struct ts_reply *reply)
{
	struct ts_reply_file *file = &reply->file;
	struct MHD_Response *response =
		MHD_create_response_from_fd_at_offset64(file->size, file->fd, file->offset);
	if (!response)
		return NULL;
	file->fd = -1;
	add_time(response, file->stored_at);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer value = { 0 };
	ts_buffer_decimal(&value, file->size);
	ts_response_add_header(response, "X-DEBUGINFOD-SIZE", &value);
	file->name[strnlen(file->name, MAX_NAME_SIZE)] = '\0';
	ts_percent_encode(&value, file->name, TS_SAFE_IN_HEADER);
	ts_response_add_header(response, "X-DEBUGINFOD-FILE", &value);
	/* A proxy must not hand one token's file to another. */
	bool has_token = MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
						     MHD_HTTP_HEADER_AUTHORIZATION);
	const char *caching = has_token ? "private" : "public";
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL,
				file->is_revocable ? "no-store" : caching);
	reply->head.media_type = TS_MEDIA_BYTES;
	return ts_response_describe(response, reply);
}
