#include "client/http/multipart.h"

#include "client/path.h"
#include "common/random.h"

enum {
	BOUNDARY_BYTES = 16
};

struct ts_error *ts_multipart_attach(struct ts_multipart *multipart, const char *field,
				     const char *file_name, const struct ts_local_file *files,
				     size_t count, struct ts_request *request)
{
	char boundary[(2 * BOUNDARY_BYTES) + 1];
	ts_format_random_hex(BOUNDARY_BYTES, boundary);
	multipart->type = ts_path_format("multipart/form-data; boundary=%s", boundary);
	multipart->end = ts_path_format("\r\n--%s--\r\n", boundary);
	multipart->head = ts_path_format(
		"\r\n--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n\r\n",
		boundary, field, file_name);
	struct ts_body_part *parts = multipart->parts = calloc((2 * count) + 1, sizeof(*parts));
	if (!multipart->type || !multipart->end || !multipart->head || !parts)
		return &ts_enomem;

	for (size_t i = 0; i < count; i++) {
		parts[2 * i].text = ts_text_of(multipart->head + (i ? 0 : strlen("\r\n")));
		parts[(2 * i) + 1].file = &files[i];
	}
	parts[2 * count].text = ts_text_of(multipart->end);
	request->content_type = multipart->type;
	request->parts = parts;
	request->part_count = (2 * count) + 1;
	return NULL;
}

void ts_multipart_deinit(struct ts_multipart *multipart)
{
	free(multipart->type);
	free(multipart->head);
	free(multipart->end);
	free(multipart->parts);
}
