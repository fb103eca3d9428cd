#include "daemon/job/lookup/mozilla_request.h"

#include "daemon/job/json_body.h"

static struct ts_error *check_memory_map(json_t *map)
{
	if (!json_is_array(map))
		return ts_error_format(TS_ERROR_BAD_JSON, "it needs an array \"memoryMap\"");
	if (json_array_size(map) > TS_MOZILLA_MAX_MODULES)
		return ts_error_format(TS_ERROR_TOO_LARGE, "it has more than %d modules; split it",
				       TS_MOZILLA_MAX_MODULES);
	size_t i;
	json_t *module;
	json_array_foreach (map, i, module) {
		const char *name, *id;
		if (json_unpack(module, "[ss!]", &name, &id) < 0 ||
		    id[strspn(id, "0123456789abcdefABCDEF")])
			return ts_error_format(
				TS_ERROR_BAD_JSON,
				"memoryMap[%zu] must be a name and a debug id in hex", i);
	}
	return NULL;
}

static bool is_between(const json_t *number, json_int_t min, json_int_t max, json_int_t *ret)
{
	*ret = json_integer_value(number);
	return json_is_integer(number) && *ret >= min && *ret <= max;
}

static struct ts_error *read_stack(json_t *stack, size_t number, size_t module_count,
				   struct ts_mozilla_frame_vector *frames)
{
	if (!json_is_array(stack))
		return ts_error_format(TS_ERROR_BAD_JSON, "stacks[%zu] must be an array of frames",
				       number);
	size_t i;
	json_t *frame;
	json_array_foreach (stack, i, frame) {
		/* By hand, since json_unpack() is slow and the frames are many. */
		struct ts_mozilla_frame read;
		if (json_array_size(frame) != 2 ||
		    !is_between(json_array_get(frame, 0), -1, (json_int_t)module_count - 1,
				&read.module) ||
		    !is_between(json_array_get(frame, 1), -1, INT64_MAX, &read.offset))
			return ts_error_format(
				TS_ERROR_BAD_JSON,
				"stacks[%zu][%zu] must be two integers: a position in "
				"memoryMap or -1, and an offset",
				number, i);
		if (!ts_mozilla_frame_vector_append(frames, read))
			return &ts_enomem;
	}
	return NULL;
}

static struct ts_error *read_job(const json_t *job, struct ts_mozilla_frame_vector *frames)
{
	json_t *map = json_object_get(job, "memoryMap"), *stacks = json_object_get(job, "stacks");
	if (!json_array_size(stacks))
		return ts_error_format(TS_ERROR_BAD_JSON,
				       "it needs an array \"stacks\" that is not empty");
	struct ts_error *err = check_memory_map(map);
	for (size_t i = 0; i < json_array_size(stacks) && !err; i++)
		err = read_stack(json_array_get(stacks, i), i, json_array_size(map), frames);
	return err;
}

struct ts_error *ts_mozilla_read_jobs(struct ts_request *request,
				      struct ts_mozilla_frame_vector *frames, json_t **ret)
{
	ts_cleanup_json json_t *root = NULL;
	struct ts_error *err = ts_parse_json_body(request, NULL, &root);
	if (err)
		return err;
	json_t *listed = json_object_get(root, "jobs");
	ts_cleanup_json json_t *jobs = listed ? json_incref(listed) : json_pack("[O]", root);
	if (!jobs)
		return &ts_enomem;
	if (!json_is_array(jobs) || json_array_size(jobs) > TS_MOZILLA_MAX_JOBS)
		return ts_error_format(TS_ERROR_BAD_JSON, "\"jobs\" must be an array of at most %d",
				       TS_MOZILLA_MAX_JOBS);
	for (size_t i = 0; i < json_array_size(jobs); i++)
		if ((err = read_job(json_array_get(jobs, i), frames)))
			return ts_error_prefix(err, "job %zu", i);
	*ret = ts_steal(jobs);
	return NULL;
}
