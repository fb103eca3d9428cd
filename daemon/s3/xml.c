#include "daemon/s3/xml.h"

#include <expat.h>
#include <limits.h>

#include "common/buffer.h"

enum {
	MAX_DEPTH = 8
};

struct xml_reader {
	XML_Parser parser;
	json_t *open[MAX_DEPTH + 1]; /* The document, and the members of each open element. */
	size_t depth;
	struct ts_buffer text;
	bool failed;
};

static void fail(struct xml_reader *reader)
{
	reader->failed = true;
	XML_StopParser(reader->parser, XML_FALSE);
}

static void open_element(void *context, __attribute__((unused)) const char *name,
			 __attribute__((unused)) const char **attributes)
{
	struct xml_reader *reader = context;
	json_t *members = reader->depth < MAX_DEPTH ? json_object() : NULL;
	if (members)
		reader->open[++reader->depth] = members;
	else
		fail(reader);
	reader->text.size = 0;
}

static void add_text(void *context, const char *text, int size)
{
	struct xml_reader *reader = context;
	ts_buffer_append(&reader->text, text, size);
}

static int add_member(struct xml_reader *reader, const char *name, json_t *members)
{
	json_t *parent = reader->open[reader->depth];
	if (!reader->depth)
		return json_object_set(parent, name, members);
	if (!json_object_size(members))
		return json_object_set_new(parent, name,
					   json_string(ts_buffer_c_string(&reader->text)));
	if (!json_object_get(parent, name) && json_object_set_new(parent, name, json_array()) < 0)
		return -1;
	return json_array_append(json_object_get(parent, name), members);
}

static void close_element(void *context, const char *name)
{
	struct xml_reader *reader = context;
	if (reader->failed)
		return;
	ts_cleanup_json json_t *members = reader->open[reader->depth--];
	if (add_member(reader, name, members) < 0)
		fail(reader);
}

static void refuse_document_type(void *context, __attribute__((unused)) const char *name,
				 __attribute__((unused)) const char *system_id,
				 __attribute__((unused)) const char *public_id,
				 __attribute__((unused)) int has_subset)
{
	fail(context);
}

json_t *ts_xml_parse(struct ts_text text)
{
	/* A slow store sends blanks to keep the connection open, even before the declaration. */
	text = ts_text_trim(text);
	struct xml_reader reader = { .parser = XML_ParserCreate(NULL), .open = { json_object() } };
	bool parsed = reader.parser && reader.open[0] && text.size <= INT_MAX;
	if (parsed) {
		XML_SetUserData(reader.parser, &reader);
		XML_SetElementHandler(reader.parser, open_element, close_element);
		XML_SetCharacterDataHandler(reader.parser, add_text);
		XML_SetStartDoctypeDeclHandler(reader.parser, refuse_document_type);
		parsed = XML_Parse(reader.parser, text.data, (int)text.size, XML_TRUE) ==
			 XML_STATUS_OK;
	}
	json_t *document = parsed ? json_incref(reader.open[0]) : NULL;
	for (size_t i = 0; i <= reader.depth; i++)
		json_decref(reader.open[i]);
	ts_buffer_deinit(&reader.text);
	XML_ParserFree(reader.parser);
	return document;
}
