#include "client/http/multipart.h"

#include "client/path.h"
#include "common/random.h"

/* Takes @p text over. */
static void add_text(struct ts_multipart *multipart, char *text)
{
	struct ts_body_part part = { .text = ts_text_of(text) };
	if (!text || !ts_owned_texts_append(&multipart->texts, text)) {
		free(text);
		multipart->failed = true;
		return;
	}
	multipart->failed |= !ts_body_part_vector_append(&multipart->parts, part);
}

/* @p rest ends the part's Content-Disposition, and goes on to its bytes. It is taken over. */
static void begin_part(struct ts_multipart *multipart, const char *field, char *rest)
{
	bool is_first = !*multipart->boundary;
	if (is_first)
		ts_format_random_hex(TS_BOUNDARY_BYTES, multipart->boundary);
	add_text(multipart,
		 rest ? ts_path_format("%s--%s\r\nContent-Disposition: form-data; name=\"%s\"%s",
				       is_first ? "" : "\r\n", multipart->boundary, field, rest)
		      : NULL);
	free(rest);
}

void ts_multipart_add(struct ts_multipart *multipart, const char *field, const char *file_name,
		      const struct ts_local_file *file)
{
	/* It is only a label, so what a header cannot hold is left out. */
	int length = (int)strcspn(file_name, "\"\\\r\n");
	begin_part(multipart, field,
		   ts_path_format("; filename=\"%.*s\"\r\n\r\n", length, file_name));
	multipart->failed |= !ts_body_part_vector_append(&multipart->parts,
							 (struct ts_body_part){ .file = file });
}

void ts_multipart_add_text(struct ts_multipart *multipart, const char *field,
			   const struct ts_body_part *parts, size_t count)
{
	begin_part(multipart, field, strdup("; filename=\"\"\r\n\r\n"));
	for (size_t i = 0; i < count; i++)
		multipart->failed |= !ts_body_part_vector_append(&multipart->parts, parts[i]);
}

void ts_multipart_add_option(struct ts_multipart *multipart, const char *name, const char *value)
{
	begin_part(multipart, name, ts_path_format("\r\n\r\n%s", value));
}

void ts_multipart_add_modules(struct ts_multipart *multipart, json_t *digests)
{
	const char *name, *digest;
	json_t *value, *unused;
	json_object_foreach (digests, name, value) {
		if ((digest = json_string_value(value)))
			begin_part(multipart, "module",
				   ts_path_format("\r\n\r\n%s=%s", name, digest));
		json_object_foreach (value, digest, unused)
			begin_part(multipart, "module",
				   ts_path_format("\r\n\r\n%s=%s", name, digest));
	}
}

struct ts_error *ts_multipart_attach(struct ts_multipart *multipart,
				     struct ts_http_request *request)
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
	ts_vector_for_each (text, &multipart->texts)
		free(*text);
	ts_owned_texts_deinit(&multipart->texts);
	ts_body_part_vector_deinit(&multipart->parts);
	free(multipart->type);
}
