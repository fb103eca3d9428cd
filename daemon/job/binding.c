#include "daemon/job/binding.h"

#include <stdio.h>

#include "common/module_match.h"
#include "common/symbol_map.h"
#include "daemon/index/unwinding.h"
#include "daemon/job/stored_files.h"
#include "daemon/job/trace_modules.h"
#include "daemon/job/traces.h"
#include "daemon/store/notes.h"
#include "daemon/trace/samples.h"

enum {
	MAX_KERNEL_SIZE = 256 << 20
};

struct ts_binder {
	struct ts_trace_job *job;
	struct ts_matcher matcher;   /* Has the modules of one trace at a time. */
	struct ts_file_vector files; /* Of the parts. */
	uint32_t program;	     /* The module of the present trace that `build_id` serves. */
	json_t *stored;	   /* The bindings that the catalog has for that trace. May be NULL. */
	const char *owner; /* Its space, if a colleague shares it. */
};

struct choice {
	const char *id, *bound_by;
};

void ts_binder_destroy(struct ts_binder *binder)
{
	if (!binder)
		return;
	ts_matcher_deinit(&binder->matcher);
	ts_files_deinit(&binder->files);
	json_decref(binder->stored);
	free(binder);
}

static struct ts_error *offer_options(struct ts_binder *binder)
{
	ts_vector_for_each (option, &binder->job->module_options) {
		const char *separator = strrchr(*option, '=');
		if (!separator)
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "module cannot be '%.60s'; give NAME=ID", *option);
		struct ts_offer offer = { .name = { *option, separator - *option } };
		struct ts_error *err = ts_id_parse(ts_text_of(separator + 1), &offer.id);
		if (err)
			return ts_error_prefix(err, "module %.*s", TS_TEXT_ARGS(offer.name));
		if (!ts_offer_vector_append(&binder->matcher.options, offer))
			return &ts_enomem;
	}
	return NULL;
}

struct ts_error *ts_store_part(const struct ts_request *request, const struct ts_part *part,
			       struct ts_file **ret)
{
	struct ts_upload upload = { .space = request->caller.space,
				    .name = ts_part_label(part, NULL) };
	struct ts_error *err = ts_resolver_add(request->service->resolver, part->spool, &upload);
	/* The job names the file by its digest, so other code under its build-id does no harm. */
	if (err && err->code != TS_ERROR_CONFLICT)
		return err;
	ts_error_destroy(err);
	err = ts_catalog_find(request->service->store, upload.space, TS_FILE_BINARY,
			      part->spool->digest.text, ret);
	return err || *ret ? err
			   : ts_error_format(TS_ERROR_UNAVAILABLE, "it was deleted; try again");
}

static struct ts_error *store_binary_parts(const struct ts_request *request,
					   struct ts_file_vector *files)
{
	ts_vector_for_each (part, &request->parts) {
		if (!ts_is_binary_part(part))
			continue;
		if (!ts_file_vector_append(files, NULL))
			return &ts_enomem;
		struct ts_error *err = ts_store_part(request, part, ts_vector_last(files));
		if (err)
			return ts_error_prefix(err, "%s", part->file_name);
	}
	return NULL;
}

static struct ts_error *offer_parts(struct ts_binder *binder)
{
	const struct ts_request *request = binder->job->request;
	struct ts_error *err = store_binary_parts(request, &binder->files);
	for (size_t i = 0, next = 0; !err && next < binder->files.size; i++) {
		const struct ts_part *part = &request->parts.data[i];
		if (!ts_is_binary_part(part))
			continue;
		const struct ts_file *file = binder->files.data[next++];
		const char *build_id = file->info->build_id;
		struct ts_offer offer = { .name = ts_text_of(part->file_name),
					  .is_debug_file = file->info->kind != TS_KIND_PROGRAM };
		offer.may_be_program = !offer.is_debug_file && !ts_is_symbol_map(part->spool->fd) &&
				       ts_may_be_program(part->file_name);
		snprintf(offer.build_id.text, sizeof(offer.build_id.text), "%s",
			 build_id ? build_id : "");
		memcpy(offer.id.text, file->digest.text, sizeof(file->digest.text));
		if (ts_file_info_stands_alone(file->info) &&
		    !ts_offer_vector_append(&binder->matcher.files, offer))
			err = &ts_enomem;
	}
	return err;
}

static struct ts_error *match_modules(struct ts_matcher *matcher, const struct ts_trace *trace,
				      const struct ts_u32_vector *choices)
{
	matcher->is_log = trace->reader->mixes_builds;
	matcher->is_profile = ts_trace_yields(trace, TS_FORM_SAMPLES);
	matcher->is_partial = trace->is_partial;
	matcher->modules.size = 0;
	ts_vector_for_each (module, &trace->modules) {
		struct ts_module_match match = { .name = module->name,
						 .build_id = module->build_id };
		if (choices && matcher->modules.size < choices->size)
			match.choice = choices->data[matcher->modules.size];
		if (!ts_module_match_vector_append(&matcher->modules, match))
			return &ts_enomem;
	}
	ts_match_modules(matcher);
	return NULL;
}

static struct choice choose(const struct ts_binder *binder, const struct ts_trace *trace,
			    const struct ts_trace_module *module)
{
	static const char *const bound_by[] = {
		[TS_MATCH_OPTION_BUILD_ID] = "module",	[TS_MATCH_OPTION_NAME] = "module",
		[TS_MATCH_OPTION_BASE_NAME] = "module", [TS_MATCH_BUILD_ID] = "trace",
		[TS_MATCH_NAME] = "file_name",		[TS_MATCH_BASE_NAME] = "file_name",
		[TS_MATCH_SOLE] = "sole_binary",
	};
	const struct ts_trace_job *job = binder->job;
	const struct ts_module_match *match =
		&binder->matcher.modules.data[module - trace->modules.data];
	bool is_program =
		binder->program == module - trace->modules.data && !binder->matcher.is_partial;
	bool has_option = match->offer && match->way < TS_MATCH_BUILD_ID;
	if (is_program && *job->first_build_id.text && trace == job->traces.data[0].trace)
		return (struct choice){ job->first_build_id.text, "build_id" };
	if (is_program && *job->build_id.text && !has_option)
		return (struct choice){ job->build_id.text, "build_id" };
	if (match->offer)
		return (struct choice){ match->offer->id.text, bound_by[match->way] };
	return (struct choice){ module->build_id, module->build_id ? "trace" : NULL };
}

/* A log may give one name to several builds. Says whether it gives the name of @p module to the
 * build @p build_id, or if that is NULL, to any that is known. */
static bool has_namesake(const struct ts_trace *trace, const struct ts_trace_module *module,
			 const char *build_id)
{
	if (!trace->reader->mixes_builds)
		return false;
	struct ts_text name = ts_text_base_name(ts_text_of(module->name));
	ts_vector_for_each (other, &trace->modules)
		if (other->build_id && (!build_id || strcmp(other->build_id, build_id) == 0) &&
		    ts_text_equal(ts_text_base_name(ts_text_of(other->name)), name))
			return true;
	return false;
}

/* A binding by name may be meant for the frames of that name that have no build-id. */
static bool has_unmarked_namesake(const struct ts_trace *trace,
				  const struct ts_trace_module *module)
{
	ts_vector_for_each (other, &trace->modules)
		if (!other->build_id && strcmp(other->name, module->name) == 0)
			return true;
	return false;
}

static void open_as(const struct ts_trace_job *job, const char *id, struct ts_binding *binding)
{
	snprintf(binding->id.text, sizeof(binding->id.text), "%s", id);
	ts_module_open_in(&binding->module, job->request, binding->space, id, job->deadline);
}

static void unbind(struct ts_binding *binding)
{
	ts_module_close(&binding->module);
	*binding = (struct ts_binding){ .bound_by = binding->bound_by,
					.module.addressing.kind = binding->module.addressing.kind };
}

/* kallsyms has no build-id to check, and no lines. */
static void prefer_vmlinux(const struct ts_trace_job *job, const struct ts_trace_module *module,
			   struct ts_binding *binding)
{
	struct ts_binding stored = { .bound_by = binding->bound_by,
				     .module.addressing = binding->module.addressing };
	if (module->build_id)
		open_as(job, module->build_id, &stored);
	const struct ts_index *index = stored.module.binary.index;
	bool is_better = index && !ts_index_info(index)->is_stripped;
	ts_module_close(is_better ? &binding->module : &stored.module);
	if (is_better)
		*binding = stored;
}

static struct ts_error *open_module(const struct ts_trace_job *job, const struct ts_trace *trace,
				    const struct ts_trace_module *module, const char *id,
				    struct ts_binding *binding)
{
	open_as(job, id, binding);
	if (module->base_symbol && ts_module_is_symbol_map(&binding->module)) {
		prefer_vmlinux(job, module, binding);
		return NULL;
	}
	const struct ts_plan *plan = binding->module.binary.plan;
	const char *bound = plan ? plan->build_id : id;
	bool is_in_log = bound && has_namesake(trace, module, bound);
	if (!module->build_id && plan && !is_in_log && has_namesake(trace, module, NULL)) {
		unbind(binding);
		binding->module.failure = ts_error_format(
			TS_ERROR_UNBOUND, "elsewhere the log gives this module another build-id "
					  "than its binary has; give the build that crashed");
		return NULL;
	}
	struct ts_error *err =
		plan || !ts_id_is_digest(id) ? ts_check_build_id(module->build_id, bound) : NULL;
	if (!err || !(is_in_log || job->type->mixes_builds || has_unmarked_namesake(trace, module)))
		return err;
	ts_error_destroy(err);
	unbind(binding);
	open_as(job, module->build_id, binding);
	return NULL;
}

static bool is_missing(const struct ts_binding *binding)
{
	return binding->module.failure && binding->module.failure->code == TS_ERROR_MISSING;
}

/* The file that was bound, with whatever companions it has by now. If it is gone, another file of
 * its build. Nothing else is ever looked for in the space of a colleague. */
static struct ts_error *open_stored(const struct ts_binder *binder, const struct ts_trace *trace,
				    const struct ts_trace_module *module, const json_t *stored,
				    struct ts_binding *binding)
{
	const char *digest = ts_json_member(stored, "digest"),
		   *build_id = ts_json_member(stored, "build_id");
	const struct {
		const char *id, *space;
	} tries[] = { { digest, binder->owner },
		      { build_id, binder->owner },
		      { binder->owner ? build_id : NULL, NULL } };
	struct ts_error *err = NULL;
	binding->bound_by = module->build_id ? "trace" : "stored";
	for (size_t i = 0;
	     !err && i < TS_ARRAY_SIZE(tries) && tries[i].id && (!i || is_missing(binding)); i++) {
		unbind(binding);
		binding->is_stored = true;
		binding->space = tries[i].space;
		err = open_module(binder->job, trace, module, tries[i].id, binding);
	}
	return err;
}

static struct ts_error *find_start_of_text(const struct ts_index *index, uint64_t *ret)
{
	const char *name = "linker_script_start_of_text";
	bool found;
	struct ts_error *err = ts_find_symbol(index, name, &found, ret);
	if (err || found)
		return err;
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the binary has no symbol %s, from which a Chromium dump counts its "
			       "offsets; give the unstripped build that was traced",
			       name);
}

/* kallsyms has no build-id, but perf ends the kernel's mapping at one of these symbols. */
static struct ts_error *check_kallsyms(const struct ts_trace_module *module,
				       const struct ts_module *opened)
{
	static const char *const ends[] = { "_etext", "_edata" };
	const uint64_t size = module->placement.end - module->placement.start;
	bool fits = !size || size > MAX_KERNEL_SIZE; /* Then perf did not know the end. */
	for (size_t i = 0; i < TS_ARRAY_SIZE(ends) && !fits; i++) {
		uint64_t end;
		struct ts_error *err = ts_find_symbol(opened->binary.index, ends[i], &fits, &end);
		if (err)
			return err;
		fits = fits && end - opened->addressing.base == size;
	}
	return fits ? NULL
		    : ts_error_format(TS_ERROR_MISMATCH,
				      "this kallsyms is of a kernel of another size; copy it on "
				      "the machine that was recorded");
}

/* The kernel moves as a whole, so one symbol places it. */
static struct ts_error *find_kernel(const struct ts_trace_module *module, struct ts_module *opened)
{
	bool found;
	struct ts_error *err = ts_find_symbol(opened->binary.index, module->base_symbol, &found,
					      &opened->addressing.base);
	if (!err && !found)
		err = ts_error_format(TS_ERROR_MISMATCH,
				      "the binary has no symbol %s; give the unstripped vmlinux, "
				      "or a copy of /proc/kallsyms",
				      module->base_symbol);
	if (!err && ts_module_is_symbol_map(opened))
		err = check_kallsyms(module, opened);
	if (!err || err->code != TS_ERROR_MISMATCH)
		return err;
	ts_module_close(opened);
	opened->failure = err;
	return NULL;
}

/* File offsets get a base only where the binary's segments cannot translate them. */
static struct ts_error *find_base(const struct ts_trace_module *module, struct ts_module *opened)
{
	const struct ts_index *index = opened->binary.index;
	if (module->base_symbol)
		return find_kernel(module, opened);
	if (module->locations == TS_LOCATION_RELATIVE)
		return find_start_of_text(index, &opened->addressing.base);
	if (module->locations == TS_LOCATION_LOAD_OFFSET) {
		struct ts_error *err = ts_index_load_address(index, &opened->addressing.base);
		opened->addressing.base = ts_first_page(opened->addressing.base);
		return err;
	}
	struct ts_placement placement = module->placement;
	if (!placement.end || ts_index_info(index)->has_program || ts_module_is_symbol_map(opened))
		return NULL;
	uint64_t start;
	bool found;
	struct ts_error *err =
		ts_index_code_mapping(index, placement.end - placement.start, &start, &found);
	if (!err && found && start >= placement.offset)
		opened->addressing = (struct ts_addressing){ .kind = TS_LOCATION_RELATIVE,
							     .base = start - placement.offset };
	return err;
}

/* The file that a trace holds is stored as if it had come beside it. */
static struct ts_error *open_image(const struct ts_trace_job *job,
				   const struct ts_trace_module *module, struct ts_binding *binding)
{
	const struct ts_request *request = job->request;
	ts_cleanup(ts_spool_destroyp) struct ts_spool *spool = NULL;
	ts_cleanup(ts_file_destroyp) struct ts_file *file = NULL;
	struct ts_error *err = ts_spool_create_for(request->service->store, request->caller.space,
						   TS_SPOOL_CACHE, &spool);
	const struct ts_part part = { "binary", module->name, .spool = spool };
	if (err || (err = ts_spool_write(spool, module->image.data, module->image.size)) ||
	    (err = ts_spool_finish(spool)) || (err = ts_store_part(request, &part, &file)))
		return err;
	open_as(job, file->digest.text, binding);
	return NULL;
}

static const json_t *find_stored(const struct ts_binder *binder,
				 const struct ts_trace_module *module)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer key = { 0 };
	const json_t *stored =
		json_object_size(binder->stored)
			? json_object_get(binder->stored, ts_binding_key(module, &key))
			: NULL;
	return ts_json_member(stored, "digest") ? stored : NULL;
}

static struct ts_error *explain_unbound(const struct ts_trace_module *module)
{
	if (strcmp(module->name, TS_PROGRAM_MODULE) == 0)
		return ts_error_format(
			TS_ERROR_UNBOUND,
			"the log does not say which file its addresses are in; give one "
			"program with -e FILE, or as the part binary");
	if (ts_is_numbered_library(module->name))
		return ts_error_format(
			TS_ERROR_UNBOUND,
			"the log has only this library's number, in the order in which the "
			"instrumented libraries were initialized; bind it with module=NAME=ID");
	return ts_error_format(TS_ERROR_UNBOUND, "no binary is given for this module; send it with "
						 "the trace, or bind it with module=NAME=ID");
}

static struct ts_error *bind_module(const struct ts_binder *binder, const struct ts_trace *trace,
				    const struct ts_trace_module *module,
				    struct ts_binding *binding)
{
	const struct ts_trace_job *job = binder->job;
	binding->module.addressing.kind = module->locations;
	struct choice choice = choose(binder, trace, module);
	struct ts_error *err = ts_patterns_match(job->exclude_modules, ts_text_of(module->name),
						 &binding->excluded);
	if (err || binding->excluded)
		return err;

	struct ts_module *opened = &binding->module;
	binding->bound_by = module->build_id ? "trace" : choice.bound_by;
	binding->is_given = !module->image.size && choice.id != module->build_id;
	const json_t *stored = binding->is_given ? NULL : find_stored(binder, module);
	if (module->image.size) {
		if ((err = open_image(job, module, binding)))
			opened->failure = ts_steal(err);
	} else if (stored) {
		err = open_stored(binder, trace, module, stored, binding);
	} else if (choice.id) {
		err = open_module(job, trace, module, choice.id, binding);
	} else {
		opened->failure = explain_unbound(module);
	}
	/* A reply full of ?? would pass for the final answer, so the caller is told to come back.
	 */
	bool is_pending = ts_module_reason(opened) == TS_REASON_MODULE_PENDING;
	bool is_profile = ts_trace_yields(trace, TS_FORM_SAMPLES);
	bool is_needed = job->fails_on_missing && !(is_profile && job->type->is_for_one_module) &&
			 (choice.id || !ts_is_numbered_library(module->name));
	if (!err && module->is_optional && opened->failure && !is_pending)
		return NULL;
	if (!err && (is_needed || is_pending))
		err = ts_steal(opened->failure);
	if (!err && opened->binary.index)
		err = find_base(module, opened);
	/* Those of a profile are reported with their shares. */
	if (!err && !is_profile && (opened->failure || !job->type->needs_no_lines))
		ts_module_warn(opened, module->name, &job->reply->warnings);
	return ts_error_prefix(err, "%s", module->name);
}

struct ts_error *ts_binder_bind(struct ts_binder *binder, struct ts_job_trace *input,
				const struct ts_u32_vector *choices)
{
	const struct ts_trace *trace = input->trace;
	binder->program = ts_program_module(trace);
	if (binder->program == TS_NO_MODULE && trace->modules.size &&
	    input == binder->job->traces.data && *binder->job->first_build_id.text)
		return ts_error_format(TS_ERROR_UNBOUND,
				       "the baseline has several programs, so baseline_build_id is "
				       "ambiguous; upload its binaries, and leave that out");
	if (*binder->job->build_id.text && trace->modules.size && binder->program == TS_NO_MODULE)
		return ts_error_format(TS_ERROR_UNBOUND,
				       "build_id serves a trace with one module, and this has %zu; "
				       "bind each with module=NAME=ID",
				       trace->modules.size);
	json_decref(ts_steal(binder->stored));
	const struct ts_file *file = input->file;
	binder->owner = file && ts_is_colleagues(file) ? file->space : NULL;
	/* It could make an address of any digits in the log. */
	if (binder->owner && binder->job->frame_patterns.size)
		return ts_error_prefix(ts_refuse_colleague(file), "frame_pattern");
	struct ts_error *err =
		file ? ts_notes_parse_bindings(file->bindings, &binder->stored) : NULL;
	if (!err)
		err = match_modules(&binder->matcher, trace, choices);
	for (size_t i = 0; i < trace->modules.size && !err; i++) {
		err = bind_module(binder, trace, &trace->modules.data[i], &input->bindings[i]);
		input->bindings[i].rival_count = binder->matcher.modules.data[i].rival_count;
	}
	return err;
}

struct ts_error *ts_binder_create(struct ts_trace_job *job, struct ts_binder **ret)
{
	if (!(*ret = calloc(1, sizeof(**ret))))
		return &ts_enomem;
	(*ret)->job = job;
	struct ts_error *err = offer_options(*ret);
	return err ? err : offer_parts(*ret);
}

void ts_binder_warn_of_unused(const struct ts_binder *binder)
{
	ts_vector_for_each (option, &binder->matcher.options)
		if (!option->is_used)
			ts_warn(&binder->job->reply->warnings,
				"module %.*s is not used: it is not in the trace, or it is "
				"ambiguous",
				TS_TEXT_ARGS(option->name));
}

/* A colleague's binaries name the colleague's trace alone. With an XRay map of their own, or with
 * another trace to be ordered by those binaries, a caller could ask them about any function. */
static struct ts_error *confine_to_share(const struct ts_trace_job *job)
{
	const struct ts_file *shared = NULL;
	ts_vector_for_each (input, &job->traces)
		shared = input->file && ts_is_colleagues(input->file) ? input->file : shared;
	if (!shared)
		return NULL;
	bool has_others = false, has_target = false;
	ts_vector_for_each (input, &job->traces)
		has_others |= !input->file || strcmp(input->file->space, shared->space) != 0;
	ts_vector_for_each (part, &job->request->parts) {
		has_target |= strcmp(part->field, "target") == 0;
		if (strcmp(part->field, "map") == 0)
			return ts_error_prefix(ts_refuse_colleague(shared), "map");
	}
	has_target |= ts_options_string(&job->request->options, "target", NULL) != NULL;
	if (!job->type->is_for_one_module || !has_others || has_target)
		return NULL;
	return ts_error_format(
		TS_ERROR_FORBIDDEN,
		"the binaries of a trace that %s shares cannot order other traces; give "
		"a target of your own",
		shared->space);
}

struct ts_error *ts_bind_modules(struct ts_trace_job *job)
{
	ts_cleanup(ts_binder_destroyp) struct ts_binder *binder = NULL;
	struct ts_error *err = confine_to_share(job);
	if (!err)
		err = ts_binder_create(job, &binder);
	for (size_t i = 0; i < job->traces.size && !err; i++)
		err = ts_binder_bind(binder, &job->traces.data[i], NULL);
	if (!err)
		ts_binder_warn_of_unused(binder);
	return err;
}

/* The id, and after a zero byte the space, if there is one. */
uint32_t ts_binding_remember(const struct ts_binding *binding, struct ts_string_set *sources)
{
	char source[sizeof(binding->id) + TS_SPACE_SIZE];
	int size = snprintf(source, sizeof(source), "%s%c%s", binding->id.text, 0,
			    binding->space ? binding->space : "");
	return ts_string_set_add(sources, (struct ts_text){ source, size });
}

void ts_binding_reopen(const struct ts_trace_job *job, struct ts_text source,
		       struct ts_module *module)
{
	const char *space = source.data + strlen(source.data) + 1;
	ts_module_open_in(module, job->request, *space ? space : NULL, source.data, job->deadline);
}
