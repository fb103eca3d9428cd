#include "daemon/http/routes.h"

#include <stdio.h>

#include "daemon/http/server.h"
#include "daemon/job/jobs.h"

static const struct ts_route routes[] = {
	{ "POST", "/v1/lookup", ts_lookup, TS_BODY_TEXT, true, TS_FOR_CALLERS },
	{ "POST", "/v1/symbolize", ts_symbolize, TS_BODY_FILES, true, TS_FOR_CALLERS },
	{ "POST", "/v1/symbolize/survey", ts_survey_piece, TS_BODY_FILES, false, TS_FOR_CALLERS },
	{ "POST", "/v1/symbolize/piece", ts_symbolize_piece, TS_BODY_FILES, true, TS_FOR_CALLERS },
	{ "POST", "/v1/xray", ts_xray, TS_BODY_FILES, true, TS_FOR_CALLERS },
	{ "POST", "/v1/orderfile", ts_orderfile, TS_BODY_FILES, true, TS_FOR_CALLERS },
	{ "POST", "/v1/orderfile/check", ts_check_order, TS_BODY_FILES, true, TS_FOR_CALLERS },
	{ "POST", "/v1/orderfile/pages", ts_map_pages, TS_BODY_FILES, false, TS_FOR_CALLERS },
	{ "POST", "/v1/tree", ts_list_children, TS_BODY_FILES, false, TS_FOR_CALLERS },
	{ "POST", "/v1/tree/search", ts_search_tree, TS_BODY_FILES, false, TS_FOR_CALLERS },
	{ "POST", "/v1/tree/flame", ts_flame_graph, TS_BODY_FILES, false, TS_FOR_CALLERS },
	{ "POST", "/v1/latencies", ts_list_latencies, TS_BODY_FILES, false, TS_FOR_CALLERS },
	{ "POST", "/v1/latencies/function", ts_describe_latency, TS_BODY_FILES, false,
	  TS_FOR_CALLERS },
	{ "POST", "/v1/fdata", ts_fdata, TS_BODY_FILES, true, TS_FOR_CALLERS },
	{ "GET", "/v1/binaries", ts_list_binaries, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "POST", "/v1/binaries", ts_upload_binary, TS_BODY_UPLOAD, false, TS_FOR_CALLERS },
	{ "GET", "/v1/binaries/{id}", ts_describe_binary, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "POST", "/v1/binaries/{id}", ts_add_companions, TS_BODY_UPLOAD, false, TS_FOR_CALLERS },
	{ "DELETE", "/v1/binaries/{id}", ts_delete_binary, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "POST", "/v1/binaries/{id}/keep", ts_keep_binary, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "GET", "/v1/binaries/{id}/symbols", ts_list_symbols, TS_BODY_NONE, true, TS_FOR_CALLERS },
	{ "GET", "/v1/traces", ts_list_traces, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "POST", "/v1/traces", ts_upload_trace, TS_BODY_UPLOAD, false, TS_FOR_CALLERS },
	{ "GET", "/v1/traces/{id}", ts_describe_trace, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "DELETE", "/v1/traces/{id}", ts_delete_trace, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "POST", "/v1/traces/{id}/keep", ts_keep_trace, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "POST", "/v1/holds", ts_create_hold, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "DELETE", "/v1/holds/{id}", ts_delete_hold, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "POST", "/v1/links", ts_create_link, TS_BODY_NONE, false, TS_FOR_LOCAL_USERS },
	{ "GET", "/v1/status", ts_status, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "GET", "/metrics", ts_metrics, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "GET", "/buildid/{id}/debuginfo", ts_send_debug_file, TS_BODY_NONE, false,
	  TS_FOR_CALLERS },
	{ "GET", "/buildid/{id}/executable", ts_send_program, TS_BODY_NONE, false, TS_FOR_CALLERS },
	{ "GET", "/buildid/{id}/section/{section}", ts_send_section, TS_BODY_NONE, false,
	  TS_FOR_CALLERS },
	{ "POST", "/symbolicate/v5", ts_symbolicate, TS_BODY_TEXT, true, TS_FOR_CALLERS },
	{ "GET", "/healthz", ts_health, TS_BODY_NONE, false, TS_FOR_ANYONE },
	{ "GET", "/openapi.json", ts_openapi, TS_BODY_NONE, false, TS_FOR_ANYONE },
	{ "GET", "/", ts_page_file, TS_BODY_NONE, false, TS_FOR_ANYONE },
	{ "GET", "/web/{name}", ts_page_file, TS_BODY_NONE, false, TS_FOR_ANYONE },
};

size_t ts_route_count(void)
{
	return TS_ARRAY_SIZE(routes);
}

size_t ts_route_number(const struct ts_route *route)
{
	return route ? (size_t)(route - routes) : ts_route_count();
}

const struct ts_route *ts_route_numbered(size_t number)
{
	return number < ts_route_count() ? &routes[number] : NULL;
}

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

struct ts_error *ts_route_find(const char *method, const char *path, struct ts_buffer *allowed,
			       struct ts_request *request, const struct ts_route **ret)
{
	if (strcmp(method, "HEAD") == 0)
		method = "GET";
	for (const struct ts_route *route = routes; route < routes + TS_ARRAY_SIZE(routes);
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
