/* Most logs hold the entries of functions, but some writers log an address further in. So addresses
 * inside functions count against the binary only with a second sign, either that the log holds
 * entries or that the binary cannot have had its mapping. docs/cygprofile.md lists them. */
#include "daemon/job/fit.h"

#include <elf.h>
#include <inttypes.h>

enum {
	/* Fewer distinct addresses than these could miss, or be aligned, by chance. */
	MIN_FOR_MISSES = 4,
	MIN_FOR_PATTERNS = 6,
	MIN_FOR_MIXTURE = 100,
	FUNCTION_ALIGNMENT = 16,
	MAX_SAMPLES = 32,
	MAX_SHIFT = 8192,
};

/* What the distinct addresses of one module hit. */
struct evidence {
	uint64_t misses, entries, inner, aligned;
	uint64_t code_shift; /* From an offset in the file's code to its address. */
	/* Of the inner ones, evenly spread: */
	uint64_t samples[MAX_SAMPLES], depths[MAX_SAMPLES];
	size_t sample_count;
	unsigned stride_log2;
};

struct judge {
	const struct ts_index *index;
	struct ts_answer *answer;
	struct ts_error *err;
};

/* How far @p address is into its symbol. False if it has none. */
static bool find_depth(struct judge *judge, uint64_t address, uint64_t *ret)
{
	struct ts_answer *answer = judge->answer;
	if (!judge->err)
		judge->err = ts_index_lookup(judge->index, address,
					     TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED, answer);
	*ret = address - answer->symbol_start;
	return !judge->err && !answer->reason && answer->symbol.linkage.size;
}

static bool is_start(struct judge *judge, uint64_t address)
{
	uint64_t depth;
	return find_depth(judge, address, &depth) && !depth;
}

static void add_inner(struct evidence *evidence, uint64_t address, uint64_t depth)
{
	if (evidence->inner++ % (UINT64_C(1) << evidence->stride_log2))
		return;
	if (evidence->sample_count == MAX_SAMPLES) {
		evidence->sample_count /= 2;
		evidence->stride_log2++;
		for (size_t i = 0; i < evidence->sample_count; i++) {
			evidence->samples[i] = evidence->samples[2 * i];
			evidence->depths[i] = evidence->depths[2 * i];
		}
	}
	evidence->samples[evidence->sample_count] = address;
	evidence->depths[evidence->sample_count++] = depth;
}

static void weigh(struct judge *judge, const struct ts_site *site, struct evidence *evidence)
{
	/* In a stripped binary, code without a name is no surprise. */
	bool is_stripped = ts_index_info(judge->index)->is_stripped;
	uint64_t depth;
	if (site->reason == TS_REASON_OUTSIDE_CODE || site->reason == TS_REASON_OUTSIDE_SEGMENTS ||
	    (site->reason == TS_REASON_NOT_COVERED && !is_stripped)) {
		evidence->misses++;
	} else if (!site->reason && find_depth(judge, site->address, &depth)) {
		evidence->code_shift = site->address - site->location;
		evidence->aligned += site->address % FUNCTION_ALIGNMENT == 0;
		if (depth <= 1) /* The address of a Thumb function is odd. */
			evidence->entries++;
		else
			add_inner(evidence, site->address, depth);
	}
}

/* How far half of the samples are into their functions, as a hook's return is; 0 if they differ. */
static uint64_t common_depth(const struct evidence *evidence)
{
	for (size_t i = 0; i < evidence->sample_count; i++) {
		size_t same = 0;
		for (size_t j = 0; j < evidence->sample_count; j++)
			same += evidence->depths[i] == evidence->depths[j];
		if (same > 1 && 2 * same >= evidence->sample_count)
			return evidence->depths[i];
	}
	return 0;
}

/* A small shift looks like a common depth, but carries the entries of short functions past their
 * ends. Whether that explains most of the other samples. */
static bool spills_over(struct judge *judge, const struct evidence *evidence, uint64_t depth)
{
	size_t others = 0, spilled = 0;
	for (size_t i = 0; i < evidence->sample_count; i++) {
		if (evidence->depths[i] == depth)
			continue;
		others++;
		spilled += is_start(judge, evidence->samples[i] - depth);
	}
	return spilled > 1 && 2 * spilled > others;
}

/* Whether one shift takes three samples in four to the start of a function. */
static bool is_shifted(struct judge *judge, const struct evidence *evidence)
{
	size_t count = evidence->sample_count;
	for (int64_t shift = -MAX_SHIFT; shift <= MAX_SHIFT; shift++) {
		if (!is_start(judge, evidence->samples[count / 2] + shift))
			continue;
		size_t others = 0;
		for (size_t i = 0; i < count && 4 * others <= count; i++)
			others += !is_start(judge, evidence->samples[i] + shift);
		if (4 * others <= count)
			return true;
	}
	return false;
}

/* A fixed executable runs where it was linked, and a mapping holds all of .text. */
static bool is_misplaced(struct judge *judge, struct ts_placement placement, uint64_t code_shift)
{
	const struct ts_index_info *info = ts_index_info(judge->index);
	if (!placement.end)
		return false;
	uint64_t start = placement.offset + code_shift, size = placement.end - placement.start;
	if (info->type == ET_EXEC && start != placement.start)
		return true;
	for (size_t i = 1; i < info->section_count && !judge->err; i++) {
		struct ts_section text;
		if (!(judge->err = ts_index_section(judge->index, i, &text)) &&
		    ts_text_equal(text.name, TS_TEXT(".text")))
			return text.address < start || text.address - start + text.size > size;
	}
	return false;
}

static bool has_second_sign(struct judge *judge, const struct ts_trace_module *module,
			    const struct evidence *evidence)
{
	uint64_t named = evidence->entries + evidence->inner, depth = common_depth(evidence);
	bool is_aligned = named >= MIN_FOR_PATTERNS && 10 * evidence->aligned >= 9 * named;
	/* No writer mixes the two, but a rebuild moves only the functions after the change. */
	if (named >= MIN_FOR_MIXTURE && 4 * evidence->entries >= named)
		return true;
	if (depth)
		return (is_aligned && evidence->entries) || spills_over(judge, evidence, depth);
	return is_aligned || is_misplaced(judge, module->placement, evidence->code_shift) ||
	       (evidence->sample_count >= MIN_FOR_PATTERNS && is_shifted(judge, evidence));
}

static struct ts_error *misfit(uint64_t count, uint64_t total, const char *fault)
{
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the trace does not fit this binary, since %" PRIu64
			       " of its %" PRIu64 " addresses %s; give the build that was traced",
			       count, total, fault);
}

static struct ts_error *give_verdict(struct judge *judge, const struct ts_trace_module *module,
				     const struct evidence *evidence, struct ts_warnings *warnings)
{
	uint64_t named = evidence->entries + evidence->inner, total = named + evidence->misses;
	if (total >= MIN_FOR_MISSES && evidence->misses > named &&
	    evidence->entries <= evidence->inner)
		return misfit(evidence->misses, total, "are in no function");
	if (module->has_only_entries && evidence->inner)
		return misfit(evidence->inner + evidence->misses, total,
			      "miss the start of a function");
	if (module->locations == TS_LOCATION_TEXT_OFFSET || evidence->inner < 2 ||
	    4 * evidence->inner <= named)
		return NULL;
	if (has_second_sign(judge, module, evidence))
		return misfit(evidence->inner + evidence->misses, total,
			      "miss the start of a function");
	if (evidence->entries || !common_depth(evidence))
		ts_warn(warnings,
			"%s: %" PRIu64 " of %" PRIu64
			" addresses miss the start of a function; if the "
			"trace holds entries, this is another build and the names are wrong",
			module->name, evidence->inner + evidence->misses, total);
	return NULL;
}

/* NULL if the module is not to be judged. */
static const struct ts_index *index_in_doubt(const struct ts_job_trace *input, uint32_t number,
					     bool doubts_addresses)
{
	const struct ts_trace_module *module = &input->trace->modules.data[number];
	bool has_offsets = module->locations == TS_LOCATION_FILE_OFFSET ||
			   module->locations == TS_LOCATION_TEXT_OFFSET;
	bool has_addresses = module->locations == TS_LOCATION_ADDRESS;
	bool is_judged =
		has_offsets || module->has_only_entries || (has_addresses && doubts_addresses);
	return is_judged && !module->build_id && !input->bindings[number].excluded
		       ? input->bindings[number].module.binary.index
		       : NULL;
}

struct ts_error *ts_check_fit(const struct ts_job_trace *input, const struct ts_sites *sites,
			      bool doubts_addresses, struct ts_warnings *warnings)
{
	const struct ts_trace_module_vector *modules = &input->trace->modules;
	ts_cleanup_free struct evidence *evidence = calloc(modules->size + 1, sizeof(*evidence));
	if (!evidence)
		return &ts_enomem;
	ts_cleanup(ts_answer_deinit) struct ts_answer answer = { 0 };
	struct judge judge = { .answer = &answer };
	ts_vector_for_each (site, &sites->all)
		if ((judge.index = index_in_doubt(input, site->module, doubts_addresses)) &&
		    !ts_location_is_unmapped(modules->data[site->module].locations, site->location))
			weigh(&judge, site, &evidence[site->module]);
	for (uint32_t i = 0; i < modules->size && !judge.err; i++) {
		if (!(judge.index = index_in_doubt(input, i, doubts_addresses)))
			continue;
		struct ts_error *err =
			give_verdict(&judge, &modules->data[i], &evidence[i], warnings);
		if (err) {
			ts_error_destroy(judge.err);
			return ts_error_prefix(err, "%s", modules->data[i].name);
		}
	}
	return judge.err;
}
