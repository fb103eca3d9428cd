#include "client/http/multipart.h"

#include "client/path.h"
#include "common/random.h"

/* Takes @p text over. */
static void add_text(struct ts_multipart *multipart, char *text)
{
	struct ts_body_part part = { .text = ts_text_of(text) };
	if (text && ts_body_part_vector_append(&multipart->parts, part))
		return;
	free(text);
	multipart->failed = true;
}

void ts_multipart_add(struct ts_multipart *multipart, const char *field, const char *file_name,
		      const struct ts_local_file *file)
{
	bool is_first = !*multipart->boundary;
	if (is_first)
		ts_format_random_hex(TS_BOUNDARY_BYTES, multipart->boundary);
	/* It is only a label, so what a header cannot hold is left out. */
	int length = (int)strcspn(file_name, "\"\\\r\n");
	add_text(multipart, ts_path_format("%s--%s\r\nContent-Disposition: form-data; name=\"%s\"; "
					   "filename=\"%.*s\"\r\n\r\n",
					   is_first ? "" : "\r\n", multipart->boundary, field,
					   length, file_name));
	multipart->failed |= !ts_body_part_vector_append(&multipart->parts,
							 (struct ts_body_part){ .file = file });
}

struct ts_error *ts_multipart_attach(struct ts_multipart *multipart, struct ts_request *request)
{
	add_text(multipart, ts_path_format("\r\n--%s--\r\n", multipart->boundary));
	multipart->type = ts_path_format("multipart/form-data; boundary=%s", multipart->boundary);
	if (multipart->failed || !multipart->type)
		return &ts_enomem;
	request->content_type = multipart->type;
	request->parts = multipart->parts.data;
	request->part_count = multipart->parts.size;
	return NULL;
}

void ts_multipart_deinit(struct ts_multipart *multipart)
{
	ts_vector_for_each (part, &multipart->parts)
		free((char *)part->text.data);
	ts_body_part_vector_deinit(&multipart->parts);
	free(multipart->type);
}
