/* Mozilla's symbolication API, version 5: stacks of offsets into modules, which debug ids name. */
#include "daemon/job/jobs.h"
#include "daemon/job/lookup/mozilla_request.h"
#include "daemon/job/module.h"
#include "daemon/resolve/candidates.h"
#include "daemon/resolve/matching.h"

enum {
	/* The tree of a request takes this many times the memory of its text. */
	TREE_WEIGHT = 32
};

/* A name and a debug id, however often the jobs list them. */
struct library {
	const char *name, *debug_id;
	bool was_sought;
	struct ts_module module;
	const struct mozilla_job *reported_in;
};
TS_DEFINE_VECTOR(library_vector, struct library)

struct mozilla_job {
	const json_t *stacks;
	size_t first_frame;
	struct ts_u32_vector libraries; /* By position in its memory map. */
};

struct symbolication {
	struct ts_request *request;
	struct ts_reply *reply;
	int64_t deadline;
	json_t *document;
	struct ts_mozilla_frame_vector frames;
	size_t next_frame;
	struct mozilla_job jobs[TS_MOZILLA_MAX_JOBS];
	struct ts_string_set keys; /* "NAME/ID", under the libraries' numbers. */
	struct library_vector libraries;
	struct ts_answer answer;
	struct ts_json json;
};

static void symbolication_deinit(struct symbolication *work)
{
	ts_answer_deinit(&work->answer);
	ts_vector_for_each (library, &work->libraries)
		ts_module_close(&library->module);
	library_vector_deinit(&work->libraries);
	ts_string_set_deinit(&work->keys);
	for (size_t i = 0; i < TS_ARRAY_SIZE(work->jobs); i++)
		ts_u32_vector_deinit(&work->jobs[i].libraries);
	ts_mozilla_frame_vector_deinit(&work->frames);
	json_decref(work->document);
}

static struct ts_error *list_libraries(struct symbolication *work, struct mozilla_job *job,
				       const json_t *map)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	size_t i;
	const json_t *entry;
	json_array_foreach (map, i, entry) {
		struct library library = { .name = json_string_value(json_array_get(entry, 0)),
					   .debug_id =
						   json_string_value(json_array_get(entry, 1)) };
		key.size = 0;
		ts_buffer_format(&key, "%s/%s", library.name, library.debug_id);
		uint32_t number = ts_string_set_add(&work->keys, ts_buffer_view(&key));
		if (key.failed || !library_vector_ensure(&work->libraries, number, library) ||
		    !ts_u32_vector_append(&job->libraries, number))
			return &ts_enomem;
	}
	return NULL;
}

/* NULL for a frame in no module. */
static struct library *library_of(const struct symbolication *work, const struct mozilla_job *job,
				  const struct ts_mozilla_frame *frame)
{
	return frame->module < 0 ? NULL : &work->libraries.data[job->libraries.data[frame->module]];
}

static struct ts_error *seek(struct symbolication *work, struct library *library)
{
	if (!library || library->was_sought || !*library->debug_id)
		return NULL;
	library->was_sought = true;
	const struct ts_request *request = work->request;
	struct ts_module *module = &library->module;
	struct ts_id id;
	if (!(module->failure = ts_debug_id_find(request->service->store, request->caller.space,
						 library->debug_id, &id)))
		ts_module_open(module, request, id.text, work->deadline);
	/* The reply cannot say "later" of one module, but its clients retry a 5xx. */
	if (module->failure && ts_error_code_status(module->failure->code) >= 500)
		return ts_error_prefix(ts_steal(module->failure), "%.200s", library->name);
	ts_module_warn(module, library->name, &work->reply->warnings);
	module->addressing.kind = TS_LOCATION_RELATIVE;
	return module->failure
		       ? NULL
		       : ts_index_load_address(module->binary.index, &module->addressing.base);
}

static struct ts_error *prepare_job(struct symbolication *work, struct mozilla_job *job,
				    const json_t *given)
{
	job->stacks = json_object_get(given, "stacks");
	struct ts_error *err = list_libraries(work, job, json_object_get(given, "memoryMap"));
	job->first_frame = work->next_frame;
	for (size_t i = 0; i < json_array_size(job->stacks); i++)
		work->next_frame += json_array_size(json_array_get(job->stacks, i));
	for (size_t i = job->first_frame; i < work->next_frame && !err; i++)
		err = seek(work, library_of(work, job, &work->frames.data[i]));
	return err;
}

static void write_place(struct ts_json *json, const struct ts_frame *frame)
{
	if (frame->function.demangled.size)
		ts_json_text(json, "function", frame->function.demangled);
	if (frame->file.size)
		ts_json_text(json, "file", frame->file);
	if (frame->file.size && frame->line)
		ts_json_number(json, "line", frame->line);
}

static void write_answer(struct ts_json *json, const struct ts_answer *answer, uint64_t address)
{
	if (!answer->frames.size)
		return;
	const struct ts_frame *outermost = ts_vector_last(&answer->frames);
	write_place(json, outermost);
	if (answer->symbol.demangled.size)
		ts_json_hex(json, "function_offset", address - answer->symbol_start);
	if (answer->frames.size == 1)
		return;
	ts_json_begin_array(json, "inlines");
	for (const struct ts_frame *frame = answer->frames.data; frame < outermost; frame++) {
		ts_json_begin_object(json, NULL);
		write_place(json, frame);
		ts_json_end_object(json);
	}
	ts_json_end_array(json);
}

/* Flattened, because it runs once a frame. */
__attribute__((flatten)) static struct ts_error *write_frame(struct symbolication *work,
							     const struct library *library,
							     size_t number, json_int_t offset)
{
	struct ts_json *json = &work->json;
	ts_json_begin_object(json, NULL);
	ts_json_number(json, "frame", number);
	ts_json_string(json, "module", library && *library->name ? library->name : "<unknown>");
	if (offset < 0)
		ts_json_string(json, "module_offset", "-0x1");
	else
		ts_json_hex(json, "module_offset", offset);
	if (library && offset >= 0) {
		struct ts_link_address address;
		struct ts_error *err;
		if ((err = ts_module_locate(&library->module, offset, false, &address)) ||
		    (err = ts_module_name(&library->module, address,
					  TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_LINKAGE, &work->answer)))
			return err;
		write_answer(json, &work->answer, address.value);
	}
	ts_json_end_object(json);
	return ts_stream_pump(&work->reply->out);
}

static void write_found_modules(struct symbolication *work, const struct mozilla_job *job)
{
	struct ts_json *json = &work->json;
	ts_json_begin_object(json, "found_modules");
	ts_vector_for_each (number, &job->libraries) {
		struct library *library = &work->libraries.data[*number];
		if (library->reported_in == job)
			continue;
		library->reported_in = job;
		ts_json_text(json, NULL, ts_string_set_get(&work->keys, *number));
		const char *found = library->module.failure ? ":false" : ":true";
		ts_buffer_string(json->out, library->was_sought ? found : ":null");
	}
	ts_json_end_object(json);
}

static struct ts_error *write_job(struct symbolication *work, const struct mozilla_job *job)
{
	struct ts_json *json = &work->json;
	ts_json_begin_object(json, NULL);
	ts_json_begin_array(json, "stacks");
	for (size_t i = 0, next = job->first_frame; i < json_array_size(job->stacks); i++) {
		ts_json_begin_array(json, NULL);
		for (size_t j = 0, size = json_array_size(json_array_get(job->stacks, i)); j < size;
		     j++) {
			const struct ts_mozilla_frame *frame = &work->frames.data[next++];
			struct ts_error *err =
				write_frame(work, library_of(work, job, frame), j, frame->offset);
			if (err)
				return err;
		}
		ts_json_end_array(json);
	}
	ts_json_end_array(json);
	write_found_modules(work, job);
	ts_json_end_object(json);
	return NULL;
}

struct ts_error *ts_symbolicate(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(symbolication_deinit) struct symbolication work = {
		.request = request, .reply = reply, .deadline = ts_request_deadline(request)
	};
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_request_add_input(request, request->text.size * TREE_WEIGHT)) ||
	    (err = ts_mozilla_read_jobs(request, &work.frames, &work.document)))
		return err;
	size_t count = json_array_size(work.document);
	for (size_t i = 0; i < count; i++)
		if ((err = prepare_job(&work, &work.jobs[i], json_array_get(work.document, i))))
			return err;

	work.json = ts_reply_begin_json(reply);
	reply->head.media_type = TS_MEDIA_FOREIGN_JSON;
	ts_json_begin_array(&work.json, "results");
	for (size_t i = 0; i < count; i++)
		if ((err = write_job(&work, &work.jobs[i])))
			return err;
	ts_json_end_array(&work.json);
	return ts_reply_end_json(reply, &work.json);
}
