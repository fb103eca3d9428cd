#include "daemon/job/naming.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/job/coverage.h"
#include "daemon/job/log_answers.h"
#include "daemon/job/unwinding.h"
#include "daemon/job/verify/verify.h"
#include "daemon/job/xray/callers.h"
#include "daemon/job/xray/xray_ids.h"
#include "daemon/report/frames.h"
#include "daemon/trace/samples.h"

struct namer {
	struct ts_trace_job *job;
	const struct ts_job_trace *input;
	struct ts_resolution resolution;
	struct ts_named_trace *named;
	struct ts_answer answer;
};

void ts_named_trace_deinit(struct ts_named_trace *named)
{
	ts_sites_deinit(&named->sites);
	ts_log_answers_destroy(named->answers);
	free(named->timed.functions);
	free((void *)named->timed.stand_ins);
	free((void *)named->timed.cut.threads);
	free((void *)named->timed.cut.functions);
	ts_u64_vector_deinit(&named->timed.cut.slow_calls.words);
}

static struct ts_error *add_frames(struct ts_sites *sites, struct ts_site *site,
				   const struct ts_frame *frames, size_t count)
{
	if (sites->frames.size + count > UINT32_MAX ||
	    !ts_frame_vector_reserve(&sites->frames, count))
		return &ts_enomem;
	site->first_frame = sites->frames.size;
	site->frame_count = count;
	for (size_t i = 0; i < count; i++)
		sites->frames.data[sites->frames.size++] = frames[i];
	return NULL;
}

static struct ts_error *add_answer(struct namer *namer, struct ts_site *site)
{
	struct ts_sites *sites = &namer->named->sites;
	const struct ts_frame_vector *frames = &namer->answer.frames;
	if (!frames->size)
		return NULL;
	return namer->resolution.inlines ? add_frames(sites, site, frames->data, frames->size)
					 : add_frames(sites, site, ts_vector_last(frames), 1);
}

static struct ts_error *name_site(struct namer *namer, struct ts_site *site)
{
	const struct ts_trace *trace = namer->input->trace;
	if (site->module == TS_NO_MODULE) {
		namer->answer.frames.size = 0;
		struct ts_error *err =
			ts_place_frames(trace, site->location, &namer->answer.frames);
		return err ? err : add_answer(namer, site);
	}
	const struct ts_binding *binding = &namer->input->bindings[site->module];
	if ((site->is_excluded = binding->excluded))
		return NULL;
	struct ts_link_address address = { site->location & ~TS_LOCATION_UNMAPPED,
					   TS_REASON_OUTSIDE_SEGMENTS };
	struct ts_answer *answer = &namer->answer;
	struct ts_error *err;
	if ((!ts_location_is_unmapped(trace->modules.data[site->module].locations,
				      site->location) &&
	     (err = ts_module_locate(&binding->module, site->location, site->is_return_address,
				     &address))) ||
	    (err = ts_module_name(&binding->module, address, namer->resolution.flags, answer)))
		return err;
	site->address = address.value;
	site->reason = answer->reason;
	namer->job->reply->head.misses[answer->reason]++;
	return add_answer(namer, site);
}

/* A pattern may match the function or the place of any of the site's frames. */
static struct ts_error *exclude_by_symbol(const struct ts_sites *sites, struct ts_site *site,
					  struct ts_patterns *patterns)
{
	size_t count;
	const struct ts_frame *frames = ts_site_frames(sites, site, &count);
	ts_cleanup(ts_buffer_deinit) struct ts_buffer place = { 0 };
	struct ts_error *err = NULL;
	for (size_t i = 0; patterns && i < count && !err && !site->is_excluded; i++) {
		place.size = 0;
		ts_write_place(&place, &frames[i]);
		if (!(err = ts_buffer_check(&place)) &&
		    !(err = ts_patterns_match(patterns, ts_buffer_view(&place),
					      &site->is_excluded)) &&
		    !site->is_excluded)
			err = ts_patterns_match(patterns,
						ts_or_unknown(frames[i].function.demangled),
						&site->is_excluded);
	}
	return err;
}

/* The addresses of another build have names too, which must not be shown. */
static struct ts_error *verify_samples(struct namer *namer)
{
	struct ts_sites *sites = &namer->named->sites;
	struct ts_error *err =
		ts_verify_samples(namer->job, namer->input, sites, namer->resolution.value);
	ts_vector_for_each (site, &sites->all) {
		if (site->module == TS_NO_MODULE ||
		    namer->input->bindings[site->module].verification != TS_MISMATCH)
			continue;
		namer->job->reply->head.misses[site->reason]--;
		namer->job->reply->head.misses[site->reason = TS_REASON_MODULE_MISMATCH]++;
		site->address = site->location - site->is_return_address;
		site->frame_count = 0;
	}
	return err;
}

/* The pattern may be a part of the profile, so a fault in it does not fail the job. */
static void drop_functions(struct namer *namer)
{
	const char *pattern = namer->input->trace->profile.dropped_functions;
	struct ts_sites *sites = &namer->named->sites;
	ts_cleanup(ts_patterns_destroyp) struct ts_patterns *patterns = NULL;
	ts_cleanup_error struct ts_error *err =
		pattern ? ts_patterns_add(&patterns, "drop_frames", pattern) : NULL;
	for (size_t i = 0; pattern && i < sites->all.size && !err && !(err = ts_cancel_check());
	     i++) {
		size_t count;
		struct ts_site *site = &sites->all.data[i];
		const struct ts_frame *frames = ts_site_frames(sites, site, &count);
		if (frames[count - 1].function.demangled.size)
			err = ts_patterns_match(patterns, frames[count - 1].function.demangled,
						&site->is_dropped);
	}
	if (!err)
		return;
	ts_warn(&namer->job->reply->warnings, "all frames are kept: %s", err->message);
	ts_vector_for_each (site, &sites->all)
		site->is_dropped = false;
}

static struct ts_error *name_sites(struct namer *namer)
{
	const struct ts_job_trace *input = namer->input;
	struct ts_sites *sites = &namer->named->sites;
	struct ts_error *err = ts_unwind_trace(namer->job, input);
	if (!err)
		err = ts_sites_collect(sites, input->trace, namer->resolution.value);
	for (size_t i = 0; i < sites->all.size && !err && !(err = ts_cancel_check()); i++)
		err = name_site(namer, &sites->all.data[i]);
	if (!err && ts_trace_yields(input->trace, TS_FORM_SAMPLES) &&
	    !(err = verify_samples(namer)))
		drop_functions(namer);
	for (size_t i = 0; i < sites->all.size && !err && !(err = ts_cancel_check()); i++)
		err = exclude_by_symbol(sites, &sites->all.data[i], namer->job->exclude_symbols);
	for (size_t i = 0; !namer->resolution.lines && i < sites->frames.size; i++)
		sites->frames.data[i].file.size = 0;
	return err;
}

/* The binary knows more than a map's `function-name`, so it is asked first. */
static struct ts_error *name_function(struct namer *namer, size_t number)
{
	struct ts_timed_source *timed = &namer->named->timed;
	const struct ts_timed_function *function = &timed->log->functions.data[number];
	if (function->module == TS_NO_MODULE) {
		timed->functions[number].function =
			(struct ts_name){ TS_TEXT("??"), TS_TEXT("??") };
		return NULL;
	}
	const struct ts_module *module = &namer->input->bindings[function->module].module;
	const struct ts_xray_map *map = module->addressing.map;
	struct ts_answer *answer = &namer->answer;
	int32_t id = function->id;
	struct ts_link_address address;
	struct ts_error *err;
	if ((err = ts_module_locate(module, function->location, false, &address)) ||
	    (err = ts_module_name(module, address, namer->resolution.flags, answer)))
		return err;
	struct ts_frame *frame = &timed->functions[number];
	if (answer->frames.size)
		*frame = *ts_vector_last(&answer->frames);
	if (frame->function.demangled.size)
		return ts_xray_place(module->binary.index, address.value, frame);

	const struct ts_xray_map_entry *entry = map ? ts_xray_map_find(map, id) : NULL;
	struct ts_text name = { 0 };
	if (entry && entry->name != TS_NOT_FOUND)
		name = ts_string_set_get(&map->names, entry->name);
	if (!name.size) {
		char *stand_in = timed->stand_ins[number];
		if (address.reason)
			snprintf(stand_in, sizeof(*timed->stand_ins), "#%" PRId32, id);
		else
			snprintf(stand_in, sizeof(*timed->stand_ins), "@(%" PRIx64 ")",
				 address.value);
		name = ts_text_of(stand_in);
		namer->job->reply->head
			.misses[answer->reason ? answer->reason : TS_REASON_NOT_COVERED]++;
	}
	frame->function = (struct ts_name){ name, name };
	return NULL;
}

static struct ts_error *name_functions(struct namer *namer)
{
	struct ts_timed_source *timed = &namer->named->timed;
	size_t count = timed->log->functions.size;
	timed->functions = calloc(count + 1, sizeof(*timed->functions));
	timed->stand_ins = calloc(count + 1, sizeof(*timed->stand_ins));
	struct ts_error *err = timed->functions && timed->stand_ins ? NULL : &ts_enomem;
	for (size_t i = 0; i < count && !err; i++)
		err = name_function(namer, i);
	return err;
}

/* Addresses that no build-id vouches for are verified as those of any trace of calls. */
static struct ts_error *name_sites_to_verify(struct namer *namer)
{
	bool is_needed = false;
	ts_vector_for_each (module, &namer->input->trace->modules)
		is_needed |= !module->build_id && module->locations == TS_LOCATION_ADDRESS;
	struct ts_reply_head head = namer->job->reply->head;
	struct ts_error *err = is_needed ? name_sites(namer) : NULL;
	namer->job->reply->head = head; /* Their misses count as those of the functions. */
	return err;
}

struct ts_error *ts_name_trace(struct ts_trace_job *job, const struct ts_job_trace *input,
			       enum ts_form form, struct ts_resolution resolution,
			       struct ts_named_trace *ret)
{
	const struct ts_trace *trace = ret->trace = input->trace;
	if (ts_trace_yields(trace, TS_FORM_LOG))
		return ts_name_log(job, input, resolution, ret);
	if (trace->timed)
		ret->timed = (struct ts_timed_source){ .trace = trace,
						       .log = trace->timed,
						       .cut = TS_UNCUT,
						       .ticks_per_second =
							       trace->timed->ticks_per_second };
	struct namer namer = { .job = job, .input = input, .resolution = resolution, .named = ret };
	struct ts_error *err = ts_find_callers(job, input);
	if (!err)
		err = form == TS_FORM_TIMED ? name_sites_to_verify(&namer) : name_sites(&namer);
	if (!err && form == TS_FORM_TIMED)
		err = name_functions(&namer);
	ts_answer_deinit(&namer.answer);
	if (err)
		return err;
	if (ts_trace_yields(trace, TS_FORM_SAMPLES))
		return ts_report_coverage(job, input, &ret->sites);
	/* An id can only be checked against a map, and an address against the code. */
	bool has_ids = trace->modules.size && trace->modules.data->locations == TS_LOCATION_XRAY_ID;
	return has_ids ? ts_verify_xray(job, input) : ts_verify_calls(job, input, &ret->sites);
}
