#include "daemon/job/unwinding.h"

#include <inttypes.h>

#include "daemon/job/verify/conclusion.h"
#include "daemon/resolve/unwinder.h"
#include "daemon/trace/saved_stacks.h"

enum {
	/* The right build is contradicted only where assembly has wrong rules. */
	MIN_CONTRADICTIONS = 3,
	MAX_CONTRADICTED_PERCENT = 25,
	MIN_PERCENT_TO_WARN = 1,
};

_Static_assert((int)TS_MAX_UNWIND_MODULES >= (int)TS_MAX_TRACE_MODULES, "each module has a number");

struct module_tally {
	uint64_t stacks, last_stack; /* That reach it. */
	uint64_t ends[TS_UNWIND_END_COUNT];
};

struct run {
	struct ts_unwinder unwinder;
	struct ts_scratch *remainder;
};

static void run_deinit(struct run *run)
{
	ts_unwinder_deinit(&run->unwinder);
}

static struct ts_error *add_stack(void *context, const struct ts_unwind_request *request,
				  const struct ts_unwind_mapping *mappings, const void *stack)
{
	struct run *run = context;
	return ts_unwinder_add_stack(&run->unwinder, request, mappings, stack);
}

static struct ts_error *keep(void *context, struct ts_text bytes)
{
	struct ts_scratch *remainder = ((struct run *)context)->remainder;
	return ts_scratch_write(remainder, bytes.data, bytes.size, remainder->size, "the samples");
}

static struct ts_error *run_unwinder(const struct ts_trace_job *job, struct ts_job_trace *input)
{
	const struct ts_service *service = job->request->service;
	struct ts_trace *trace = input->trace;
	ts_scratch_close(&input->unwound);
	ts_scratch_close(&input->remainder);
	ts_cleanup(run_deinit) struct run run = { .remainder = &input->remainder };
	struct ts_error *err =
		ts_unwinder_init(&run.unwinder, service->resolver, job->request->caller.space,
				 trace->saved_stacks, &input->unwound);
	if (!err)
		err = ts_unwinder_add_trace(&run.unwinder, trace->fd);
	for (uint32_t i = 0; i < trace->modules.size && !err; i++) {
		const struct ts_index *index = ts_bound_index(input, i);
		if (index && ts_index_info(index)->has_program &&
		    input->bindings[i].verification != TS_MISMATCH &&
		    (trace->modules.data[i].locations == TS_LOCATION_FILE_OFFSET ||
		     trace->modules.data[i].locations == TS_LOCATION_LOAD_OFFSET))
			err = ts_unwinder_add_program(&run.unwinder, i,
						      input->bindings[i].module.binary.plan);
	}
	struct ts_stack_sink sink = { add_stack, keep, &run };
	if (err || (err = ts_scratch_open(&input->remainder, service->store)) ||
	    (err = trace->reader->read_saved_stacks(trace, &sink)))
		return err;
	trace->unwound_fd = input->unwound.fd;
	trace->remainder_fd = input->remainder.fd;
	trace->remainder_size = input->remainder.size;
	return ts_unwinder_finish(&run.unwinder);
}

static void count_stack(struct module_tally *tally, uint64_t number)
{
	tally->stacks += tally->last_stack != number;
	tally->last_stack = number;
}

static struct ts_error *tally_stacks(const struct ts_trace *trace, struct module_tally *tallies)
{
	ts_cleanup(ts_unwound_stacks_deinit) struct ts_unwound_stacks stacks = { .trace = trace };
	ts_cleanup(ts_sample_frame_vector_deinit) struct ts_sample_frame_vector frames = { 0 };
	for (uint64_t number = 1; number <= trace->saved_stacks; number++) {
		struct ts_unwound_stack stack;
		frames.size = 0;
		struct ts_error *err = ts_unwound_stacks_next(&stacks, &frames, &stack);
		if (err)
			return err;
		ts_vector_for_each (frame, &frames)
			if (frame->module != TS_NO_MODULE)
				count_stack(&tallies[frame->module], number);
		if (stack.module != TS_NO_MODULE) {
			count_stack(&tallies[stack.module], number);
			tallies[stack.module].ends[stack.end]++;
		}
	}
	return NULL;
}

/* 0 if it is too small to speak of. */
static double share_of(const struct ts_trace *trace, uint64_t count)
{
	double percent = 100.0 * (double)count / (double)trace->saved_stacks;
	return percent < MIN_PERCENT_TO_WARN ? 0 : percent;
}

static void warn_of_module(const struct ts_trace_job *job, const struct ts_job_trace *input,
			   uint32_t number, const struct module_tally *tally)
{
	const struct ts_trace_module *module = &input->trace->modules.data[number];
	const struct ts_index *index = ts_bound_index(input, number);
	if (!index || module->locations != TS_LOCATION_FILE_OFFSET)
		return;
	double share = share_of(input->trace, tally->ends[TS_UNWIND_NO_PROGRAM]);
	if (share > 0 && !ts_index_info(index)->has_program)
		ts_warn(&job->reply->warnings,
			"%s: %.0f%% of the stacks are cut here, since a debug file lacks the "
			"unwind "
			"tables; upload the program too, stripped or not",
			module->name, share);
	share = share_of(input->trace,
			 tally->ends[TS_UNWIND_NO_RULE] + tally->ends[TS_UNWIND_CONTRADICTION]);
	if (share > 0)
		ts_warn(&job->reply->warnings,
			"%s: %.0f%% of the stacks are cut here, in code without sound unwind "
			"tables; "
			"build it with -fasynchronous-unwind-tables",
			module->name, share);
}

static void warn_of_cuts(const struct ts_trace_job *job, const struct ts_job_trace *input,
			 const struct module_tally *tallies)
{
	uint64_t too_deep = 0;
	for (uint32_t i = 0; i < input->trace->modules.size; i++) {
		too_deep += tallies[i].ends[TS_UNWIND_SHORT_STACK];
		warn_of_module(job, input, i, &tallies[i]);
	}
	if (share_of(input->trace, too_deep) > 0)
		ts_warn(&job->reply->warnings,
			"%.0f%% of the stacks are cut where their saved bytes end; save more, as "
			"with "
			"--call-graph dwarf,32768",
			share_of(input->trace, too_deep));
}

static struct ts_error *refute_builds(const struct ts_trace_job *job,
				      const struct ts_job_trace *input,
				      const struct module_tally *tallies, bool *any_ret)
{
	struct ts_error *err = NULL;
	*any_ret = false;
	for (uint32_t i = 0; i < input->trace->modules.size && !err; i++) {
		const uint64_t count = tallies[i].ends[TS_UNWIND_CONTRADICTION];
		const struct ts_trace_module *module = &input->trace->modules.data[i];
		if ((module->build_id && !module->is_build_id_presumed) || module->code_size ||
		    !ts_bound_index(input, i) || count < MIN_CONTRADICTIONS ||
		    100 * count <= MAX_CONTRADICTED_PERCENT * tallies[i].stacks)
			continue;
		struct ts_conclusion conclusion = { .mismatch = ts_mismatch(
							    "%" PRIu64 " of the %" PRIu64
							    " stacks in it do not fit its code",
							    count, tallies[i].stacks) };
		err = ts_conclude_or_warn(job, input, i, conclusion);
		*any_ret = true;
	}
	return err;
}

/* A core has the headers of a program that has no build-id. */
static struct ts_error *compare_sizes(const struct ts_trace_job *job,
				      const struct ts_job_trace *input)
{
	struct ts_error *err = NULL;
	for (uint32_t i = 0; i < input->trace->modules.size && !err; i++) {
		const struct ts_trace_module *module = &input->trace->modules.data[i];
		const struct ts_index *index = ts_bound_index(input, i);
		uint64_t size;
		if (module->build_id || !module->code_size || !index ||
		    (err = ts_index_code_size(index, &size)) || size == module->code_size)
			continue;
		struct ts_conclusion conclusion = { .mismatch = ts_mismatch(
							    "it has %" PRIu64
							    " bytes of code, and that had %" PRIu64,
							    size, module->code_size) };
		err = ts_conclude_or_warn(job, input, i, conclusion);
	}
	return err;
}

struct ts_error *ts_unwind_trace(struct ts_trace_job *job, const struct ts_job_trace *input)
{
	struct ts_trace *trace = input->trace;
	if (!trace->saved_stacks || trace->is_unwound)
		return NULL;
	const size_t size = (trace->modules.size + 1) * sizeof(struct module_tally);
	ts_cleanup_free struct module_tally *tallies = malloc(size);
	struct ts_error *err = tallies ? compare_sizes(job, input) : &ts_enomem;
	if (err)
		return err;
	/* What the tables of another build led to is not to be trusted, so that is done again. */
	for (int run = 0; run < 2 && !trace->is_unwound; run++) {
		bool has_refuted = false;
		memset(tallies, 0, size);
		err = run_unwinder(job, &job->traces.data[input - job->traces.data]);
		if (err || (err = tally_stacks(trace, tallies)))
			return ts_error_prefix(err, "cannot unwind the stacks");
		if (!run && (err = refute_builds(job, input, tallies, &has_refuted)))
			return err;
		trace->is_unwound = !has_refuted;
	}
	/* Each thread of a dump says for itself why it is cut. */
	if (!ts_trace_yields(trace, TS_FORM_THREADS))
		warn_of_cuts(job, input, tallies);
	return NULL;
}
