#include "daemon/job/json_weight.h"

/* What jansson allocates for an object, an array, a member's key and any further value. */
static const uint8_t weights[UINT8_MAX + 1] = { ['{'] = 224, ['['] = 224, [':'] = 96, [','] = 96 };

struct ts_error *ts_request_hold_tree(struct ts_request *request, struct ts_text text)
{
	if (text.size > TS_MAX_JSON_SIZE) /* The parser refuses it. */
		return NULL;
	uint64_t size = request->text.size;
	for (size_t i = 0; i < text.size; i++)
		size += weights[(uint8_t)text.data[i]];
	return ts_request_hold_memory(request, size);
}
