#include "daemon/http/router.h"

#include <stdio.h>

static bool matches(const char *pattern, const char *path, struct ts_text *id_ret,
		    const char **section_ret)
{
	const char *slot = strchr(pattern, '{');
	*id_ret = (struct ts_text){ 0 };
	if (!slot)
		return strcmp(pattern, path) == 0;
	if (strncmp(pattern, path, slot - pattern) != 0)
		return false;
	path += slot - pattern;
	*id_ret = (struct ts_text){ path, strcspn(path, "/") };
	path += id_ret->size;
	pattern = strchr(slot, '}') + 1;
	size_t fixed = strcspn(pattern, "{");
	if (!id_ret->size || strncmp(pattern, path, fixed) != 0)
		return false;
	if (pattern[fixed])
		*section_ret = path + fixed;
	return pattern[fixed] || !path[fixed];
}

struct ts_error *ts_route_find(const struct ts_routes *routes, const char *method, const char *path,
			       struct ts_buffer *allowed, struct ts_request *request,
			       const struct ts_route **ret)
{
	if (strcmp(method, "HEAD") == 0)
		method = "GET";
	for (const struct ts_route *route = routes->rows; route < routes->rows + routes->count;
	     route++) {
		struct ts_text id;
		const char *section = NULL;
		if (!matches(route->pattern, path, &id, &section))
			continue;
		if (strcmp(route->method, method) == 0) {
			*ret = route;
			allowed->size = 0;
			if (section)
				ts_options_add(&request->options, TS_TEXT("section"),
					       ts_text_of(section));
			if (strstr(route->pattern, "{id}"))
				return ts_id_parse(id, &request->id);
			snprintf(request->id.text, sizeof(request->id.text), "%.*s",
				 TS_TEXT_ARGS(id));
			return NULL;
		}
		ts_buffer_string(allowed, allowed->size ? ", " : "");
		ts_buffer_string(allowed, route->method);
	}
	if (!allowed->size)
		return ts_error_format(TS_ERROR_NOT_FOUND,
				       "there is no route %.200s; /openapi.json lists them", path);
	return ts_error_format(TS_ERROR_BAD_METHOD, "%.200s does not take %.20s; use %.*s", path,
			       method, TS_TEXT_ARGS(ts_buffer_view(allowed)));
}
