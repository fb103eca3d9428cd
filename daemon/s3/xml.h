/** @file
 * S3's XML replies, which are shallow, as JSON trees. */
#ifndef TS_S3_XML_H
#define TS_S3_XML_H

#include "common/json_tree.h"
#include "common/text.h"

/** `<R><A>1</A><B><C>2</C></B></R>` gives `{"R": {"A": "1", "B": [{"C": "2"}]}}`. NULL if @p text
 * is not well-formed, has a document type or is nested deeply. */
json_t *ts_xml_parse(struct ts_text text);

#endif
