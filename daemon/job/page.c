/* The page's own files. */
#include "daemon/job/jobs.h"
#include "daemon/web/embedded.h"

static enum ts_media_type media_type_of(const char *name)
{
	const char *extension = strrchr(name, '.');
	if (strcmp(extension, ".js") == 0)
		return TS_MEDIA_JAVASCRIPT;
	if (strcmp(extension, ".css") == 0)
		return TS_MEDIA_CSS;
	return strcmp(extension, ".svg") == 0 ? TS_MEDIA_SVG : TS_MEDIA_HTML;
}

/* The query is ignored: mail and chat programs add their own to a link. */
struct ts_error *ts_page_file(struct ts_request *request, struct ts_reply *reply)
{
	const char *name = *request->id.text ? request->id.text : "index.html";
	for (size_t i = 0; ts_page_file_names[i]; i++) {
		if (strcmp(ts_page_file_names[i], name) != 0)
			continue;
		reply->head.media_type = media_type_of(name);
		reply->head.is_page = true;
		ts_buffer_string(&reply->out.buffer, ts_page_file_texts[i]);
		return NULL;
	}
	return ts_error_format(TS_ERROR_NOT_FOUND, "the page has no file %.200s; reload it", name);
}
