#include "daemon/job/log_cuts.h"

#include "common/scan.h"
#include "daemon/job/verify/frames.h"

enum {
	MAX_SITES = 100000
};

void ts_stack_cutter_deinit(struct ts_stack_cutter *cutter)
{
	ts_code_deinit(&cutter->code);
	ts_answer_deinit(&cutter->answer);
	ts_pair_set_deinit(&cutter->numbers);
	ts_call_site_vector_deinit(&cutter->sites);
}

static struct ts_error *find_function(struct ts_stack_cutter *cutter, const struct ts_index *index,
				      uint64_t address, struct ts_code_function *ret)
{
	struct ts_error *err = ts_index_lookup(
		index, address, TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED, &cutter->answer);
	if (!err)
		*ret = ts_function_in(&cutter->answer);
	return err;
}

/* @p address is in the call. */
static struct ts_error *find_site(struct ts_stack_cutter *cutter, uint32_t module, uint64_t address,
				  struct ts_call_site *ret)
{
	uint32_t number = ts_pair_set_find(&cutter->numbers, module, address);
	if (number != TS_NOT_FOUND) {
		*ret = cutter->sites.data[number];
		return NULL;
	}
	const struct ts_binary *binary = &cutter->input->bindings[module].module.binary;
	uint64_t target;
	ret->is_call = ts_code_follows_call(&cutter->code, binary, address + 1, &target);
	struct ts_error *err;
	if ((err = ts_steal(cutter->code.err)) ||
	    (err = find_function(cutter, binary->index, address, &ret->function)) ||
	    (target && (err = find_function(cutter, binary->index, target, &ret->target))))
		return err;
	if (cutter->sites.size < MAX_SITES &&
	    (!ts_call_site_vector_append(&cutter->sites, *ret) ||
	     ts_pair_set_add(&cutter->numbers, module, address) == TS_NOT_FOUND))
		return &ts_enomem;
	return NULL;
}

static bool calls_backtrace(const struct ts_call_site *site)
{
	return site->target.name == ts_hash_stem(TS_TEXT("backtrace")) ||
	       site->target.name == ts_hash_stem(TS_TEXT("__backtrace"));
}

/* The stack's first frame comes again in a recursion too, but then after what it calls. */
static bool starts_over(struct ts_stack_cutter *cutter, uint32_t module, uint64_t address,
			const struct ts_call_site *site)
{
	bool is_first = module == cutter->first_module && address == cutter->first_address;
	/* A sanitizer puts a frame of its own before the call of backtrace(). */
	if (calls_backtrace(site))
		return is_first || cutter->depth > 1;
	return is_first && module == cutter->last_module && site->target.size &&
	       cutter->last_function.size && site->target.name != cutter->last_function.name &&
	       !ts_code_leads_into(&cutter->code, &cutter->input->bindings[module].module.binary,
				   site->target, cutter->last_function) &&
	       !ts_code_has_indirect_jump(
		       &cutter->code, &cutter->input->bindings[module].module.binary, site->target);
}

static struct ts_text name_of(const struct ts_log_frame *frame, const struct ts_log_answer *answer)
{
	return answer->count ? answer->frames[answer->count - 1].function.demangled
			     : frame->function;
}

/* Another process has loaded the module elsewhere. */
static uint64_t bias_of(const struct ts_log_frame *frame)
{
	return frame->origin == TS_FROM_LINK ? frame->runtime_address - frame->address : UINT64_MAX;
}

static bool has_moved(const struct ts_stack_cutter *cutter, const struct ts_log_frame *frame)
{
	return frame->module == cutter->first_module && frame->module != TS_NO_MODULE &&
	       bias_of(frame) != UINT64_MAX && cutter->first_bias != UINT64_MAX &&
	       !((bias_of(frame) | cutter->first_bias) % TS_SMALLEST_PAGE) &&
	       bias_of(frame) != cutter->first_bias;
}

struct ts_error *ts_cut_stack(struct ts_stack_cutter *cutter, const struct ts_log_frame *frame,
			      const struct ts_log_answer *answer, bool *begins_ret)
{
	/* Only the first code of a process or a thread calls these. */
	static const char *const starts[] = { "__libc_start_main", "__libc_start_main_impl",
					      "start_thread", NULL };
	static const char *const outer[] = { "main", "__libc_start", "_start", NULL };
	if (ts_log_family(frame->style) != TS_LOG_GLIBC || frame->has_number)
		return NULL;
	bool is_in_libc = frame->module != TS_NO_MODULE &&
			  ts_is_libc(cutter->input->trace->modules.data[frame->module].name);
	struct ts_text name = name_of(frame, answer);
	struct ts_call_site site = { 0 };
	struct ts_error *err = answer->count && answer->follows_call && !is_in_libc
				       ? find_site(cutter, frame->module, answer->address, &site)
				       : NULL;
	if (err)
		return err;
	*begins_ret = *begins_ret || cutter->has_ended || has_moved(cutter, frame) ||
		      (cutter->has_main && answer->count && !is_in_libc &&
		       !ts_text_any(name, ts_text_starts_with, outer)) ||
		      starts_over(cutter, frame->module, answer->address, &site);
	if (*begins_ret) {
		cutter->depth = 0;
		cutter->first_module = frame->module;
		cutter->first_address = answer->address;
		cutter->first_bias = bias_of(frame);
		cutter->has_main = cutter->has_start = false;
	}
	cutter->depth++;
	cutter->last_module = frame->module;
	cutter->last_function = site.function;
	cutter->has_ended = cutter->has_start;
	cutter->has_start = (is_in_libc || frame->style == TS_LOG_STATIC_GLIBC) &&
			    (ts_text_any(name, ts_text_equal, starts) ||
			     ts_text_any(frame->function, ts_text_equal, starts));
	cutter->has_main |= site.is_call && ts_text_equal(name, TS_TEXT("main"));
	return ts_steal(cutter->code.err);
}
