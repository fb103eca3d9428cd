/* Verifies call trees, first-call logs and dumps by their distinct addresses.
 *
 * Most writers log the starts of functions, and some log return addresses. But the formats allow
 * any address, so a stray one, which is neither, is only a doubt. Strays refute a build when they
 * have a pattern that a rebuild makes, and that chance would hardly make. */
#include <elf.h>
#include <inttypes.h>

#include "daemon/job/verify/code.h"
#include "daemon/job/verify/conclusion.h"
#include "daemon/job/verify/verify.h"

/* How likely a pattern may be by chance, and still count. */
#define MAX_CHANCE 1e-4

enum {
	/* Fewer distinct addresses than these could hit, miss or be aligned by chance. */
	MIN_FOR_HITS = 4,
	MIN_FOR_MISSES = 4,
	MIN_FOR_SHIFT = 3,
	MIN_FOR_ALIGNMENT = 6,
	MIN_FOR_ONE_SPILL = 16,
	MIN_FOR_MIXTURE = 100,
	STARTS_PER_STRAY = 8,
	TRIES_PER_RANK = 4,
	FUNCTION_ALIGNMENT = 16,
	/* Moved by less than this, a return address may be another spelling of the same call. */
	MIN_SHIFT_OF_RETURNS = 16,

	/* These bound the work. */
	MAX_ADDRESSES = 4096, /* Inside functions, of one module. */
	MAX_SAMPLES = 32,
	MAX_SHIFT = 8192,
	MAX_AMBIGUOUS_SHIFT = 512,
	MAX_SEARCHED_MODULES = 32,
};

enum place {
	PLACE_START,
	PLACE_RETURN,
	PLACE_STRAY,
	PLACE_COUNT
};

struct point {
	uint64_t address;
	uint64_t depth; /* Into its function. */
	enum place place;
};
TS_DEFINE_VECTOR(point_vector, struct point)

/* What the distinct addresses of one module hit. */
struct call_evidence {
	struct point_vector points;
	struct ts_u64_vector missed; /* The first of the misses. */
	uint64_t counts[PLACE_COUNT];
	uint64_t unplaced;   /* After a symbol that has no size. */
	uint64_t misses;     /* In no function. */
	uint64_t skipped;    /* Inside functions, beyond MAX_ADDRESSES. */
	uint64_t code_shift; /* From an offset in the file's code to its address. */
	bool gives_names, leaves_code;
};

struct samples {
	struct point points[MAX_SAMPLES];
	size_t count;
};

struct call_verifier {
	const struct ts_binary *binary;
	struct ts_answer answer;
	struct ts_code code; /* Its error is the verifier's. */
	size_t searched_modules;
};

static void verifier_deinit(struct call_verifier *verifier)
{
	ts_answer_deinit(&verifier->answer);
	ts_code_deinit(&verifier->code);
}

/* How far @p address is into its function. False if that is not known. */
static bool find_depth(struct call_verifier *verifier, uint64_t address, uint64_t *ret)
{
	const struct ts_index *index = verifier->binary->index;
	struct ts_answer *answer = &verifier->answer;
	if (!verifier->code.err)
		verifier->code.err = ts_index_lookup(
			index, address, TS_LOOKUP_SYMBOL | TS_LOOKUP_NO_DEMANGLED, answer);
	*ret = address - answer->symbol_start;
	if (*ret == 1 && ts_index_info(index)->machine == EM_ARM) /* A Thumb function. */
		*ret = 0;
	return !verifier->code.err && !answer->reason && answer->symbol.linkage.size &&
	       (!*ret || *ret < answer->symbol_size);
}

static bool is_at(struct call_verifier *verifier, enum place place, uint64_t address)
{
	uint64_t found;
	if (place == PLACE_RETURN)
		return ts_code_follows_call(&verifier->code, verifier->binary, address, &found);
	return find_depth(verifier, address, &found) && !found;
}

static void add_site(struct call_verifier *verifier, const struct ts_site *site,
		     struct call_evidence *evidence)
{
	/* In a stripped binary, code without a name is no surprise. */
	bool is_stripped = ts_index_info(verifier->binary->index)->is_stripped;
	struct point point = { .address = site->address };
	evidence->gives_names |= !site->reason;
	bool is_outside = site->reason == TS_REASON_OUTSIDE_CODE ||
			  site->reason == TS_REASON_OUTSIDE_SEGMENTS;
	evidence->leaves_code |= is_outside;
	if (is_outside || (site->reason == TS_REASON_NOT_COVERED && !is_stripped)) {
		if (evidence->misses++ < MAX_SAMPLES &&
		    !ts_u64_vector_append(&evidence->missed, site->address))
			verifier->code.err = &ts_enomem;
		return;
	}
	if (site->reason)
		return;
	if (!find_depth(verifier, site->address, &point.depth)) {
		evidence->unplaced++;
	} else if (point.depth && evidence->counts[PLACE_STRAY] == MAX_ADDRESSES) {
		evidence->skipped++;
	} else {
		evidence->code_shift = site->address - site->location;
		point.place = point.depth ? PLACE_STRAY : PLACE_START;
		evidence->counts[point.place]++;
		if (!point_vector_append(&evidence->points, point))
			verifier->code.err = &ts_enomem;
	}
}

static int compare_points(const void *a, const void *b)
{
	return TS_COMPARE(((const struct point *)a)->address, ((const struct point *)b)->address);
}

static void find_returns(struct call_verifier *verifier, struct call_evidence *evidence)
{
	ts_vector_for_each (point, &evidence->points) {
		if (point->place != PLACE_STRAY || !is_at(verifier, PLACE_RETURN, point->address))
			continue;
		point->place = PLACE_RETURN;
		evidence->counts[PLACE_RETURN]++;
		evidence->counts[PLACE_STRAY]--;
	}
}

/* Evenly spread over the points at @p place. */
static struct samples take_samples(const struct call_evidence *evidence, enum place place)
{
	struct samples samples = { 0 };
	uint64_t seen = 0, stride = 1 + ((evidence->counts[place] - 1) / MAX_SAMPLES);
	ts_vector_for_each (point, &evidence->points)
		if (point->place == place && seen++ % stride == 0)
			samples.points[samples.count++] = *point;
	return samples;
}

/* How far half of the samples are into their functions, as a hook's call is; 0 if they differ. */
static uint64_t common_depth(const struct samples *samples)
{
	for (size_t i = 0; i < samples->count; i++) {
		size_t same = 0;
		for (size_t j = 0; j < samples->count; j++)
			same += samples->points[i].depth == samples->points[j].depth;
		if (same > 1 && 2 * same >= samples->count)
			return samples->points[i].depth;
	}
	return 0;
}

/* A small shift looks like a common depth, but carries the starts of short functions past their
 * ends. Whether that explains most of the other strays. */
static bool spills_over(struct call_verifier *verifier, const struct call_evidence *evidence,
			uint64_t depth)
{
	size_t others = 0, spilled = 0;
	ts_vector_for_each (point, &evidence->points) {
		if (point->depth == depth)
			continue;
		bool is_spilled = is_at(verifier, PLACE_START, point->address - depth);
		others += is_spilled || point->place == PLACE_STRAY;
		spilled += is_spilled;
	}
	return 2 * spilled > others &&
	       (spilled > 1 || evidence->counts[PLACE_STRAY] >= MIN_FOR_ONE_SPILL);
}

/* Functions begin alike, so addresses of one depth meet their calls under the same shift. */
static struct samples with_distinct_depths(const struct samples *samples)
{
	struct samples distinct = { 0 };
	for (size_t i = 0; i < samples->count; i++) {
		size_t j = 0;
		while (j < distinct.count && distinct.points[j].depth != samples->points[i].depth)
			j++;
		if (j == distinct.count)
			distinct.points[distinct.count++] = samples->points[i];
	}
	return distinct;
}

static size_t count_hits(struct call_verifier *verifier, const struct samples *samples,
			 enum place place, int64_t shift)
{
	size_t hits = 0;
	for (size_t i = 0; i < samples->count; i++)
		hits += is_at(verifier, place, samples->points[i].address + shift);
	return hits;
}

/* How likely it is by chance that one shift takes so many more of the strays to @p place than the
 * others do. Only those that take the stray @p pivot there are tried, the shortest first. */
static double chance_of_shift(struct call_verifier *verifier, const struct samples *strays,
			      size_t pivot, enum place place)
{
	size_t tries = 0, best = 0, best_rank = 0, total = 0, others = strays->count - 1;
	for (int64_t step = 1; step <= 2 * (int64_t)MAX_SHIFT; step++) {
		int64_t shift = step % 2 ? (step + 1) / 2 : -step / 2;
		bool keeps_name = place == PLACE_RETURN ? llabs(shift) < MIN_SHIFT_OF_RETURNS
							: !(strays->points[pivot].depth + shift);
		if (keeps_name || !is_at(verifier, place, strays->points[pivot].address + shift))
			continue;
		size_t hits = count_hits(verifier, strays, place, shift);
		hits -= hits > 0;
		total += hits;
		tries++;
		if (hits > best) {
			best = hits;
			best_rank = tries;
		}
	}
	/* The rate of hits by chance is measured on the other shifts, and never taken for less than
	 * it is in dense code. */
	double rate = tries > 1 ? (double)(total - best) / (double)((tries - 1) * others) : 0;
	double least_rate = place == PLACE_START ? 1.0 / 48 : 1.0 / 12;
	/* Most edits are small, so a short shift need not answer for all the longer ones. */
	size_t ranked_tries = TRIES_PER_RANK * best_rank;
	double chance = (double)(ranked_tries < tries ? ranked_tries : tries);
	for (size_t i = 0; i < best; i++)
		chance *= (rate + least_rate) * (double)(others - i) / (double)(i + 1);
	return best ? chance : 1;
}

static bool is_shifted_from(struct call_verifier *verifier, const struct samples *strays,
			    enum place place, double max_chance)
{
	return strays->count >= MIN_FOR_SHIFT &&
	       (chance_of_shift(verifier, strays, strays->count / 3, place) < max_chance ||
		chance_of_shift(verifier, strays, strays->count - 2, place) < max_chance);
}

/* An edit leaves the code before it alone, so that all strays lie above a run of sound addresses.
 * How likely so long a run is by chance. */
static double chance_of_split(const struct call_evidence *evidence)
{
	size_t count = evidence->points.size, sound = 0;
	while (evidence->points.data[sound].place != PLACE_STRAY)
		sound++;
	double chance = 1;
	for (size_t i = 0; i < evidence->counts[PLACE_STRAY] && chance >= MAX_CHANCE; i++)
		chance *= (double)(count - sound - i) / (double)(count - i);
	return evidence->counts[PLACE_STRAY] > 1 && !evidence->skipped ? chance : 1;
}

/* It moves all the code after it by the same distance, so that some addresses miss every function.
 */
static bool is_shifted(struct call_verifier *verifier, const struct call_evidence *evidence,
		       struct samples strays)
{
	for (size_t i = 0; i < evidence->missed.size && strays.count < MAX_SAMPLES; i++)
		strays.points[strays.count++] =
			(struct point){ .address = evidence->missed.data[i] };
	struct samples distinct = with_distinct_depths(&strays);
	double max_chance = MAX_CHANCE / chance_of_split(evidence);
	return verifier->searched_modules++ < MAX_SEARCHED_MODULES &&
	       (is_shifted_from(verifier, &strays, PLACE_START, max_chance) ||
		is_shifted_from(verifier, &distinct, PLACE_RETURN, max_chance));
}

/* Optimizing compilers align functions, and little else. */
static bool is_aligned(const struct call_evidence *evidence)
{
	uint64_t aligned = 0, aligned_strays = 0, strays = evidence->counts[PLACE_STRAY];
	ts_vector_for_each (point, &evidence->points) {
		aligned += point->address % FUNCTION_ALIGNMENT == 0;
		aligned_strays +=
			point->address % FUNCTION_ALIGNMENT == 0 && point->place == PLACE_STRAY;
	}
	return evidence->points.size >= MIN_FOR_ALIGNMENT &&
	       10 * aligned >= 9 * evidence->points.size && aligned_strays > 1 &&
	       10 * aligned_strays >= 9 * strays;
}

/* A fixed executable runs where it was linked, and a mapping holds all of .text. */
static bool is_misplaced(struct call_verifier *verifier, struct ts_placement placement,
			 uint64_t code_shift)
{
	const struct ts_index *index = verifier->binary->index;
	const struct ts_index_info *info = ts_index_info(index);
	if (!placement.end)
		return false;
	uint64_t start = placement.offset + code_shift, size = placement.end - placement.start;
	if (info->type == ET_EXEC && start != placement.start)
		return true;
	for (size_t i = 1; i < info->section_count && !verifier->code.err; i++) {
		struct ts_section text;
		if (!(verifier->code.err = ts_index_section(index, i, &text)) &&
		    ts_text_equal(text.name, TS_TEXT(".text")))
			return text.address < start || text.address - start + text.size > size;
	}
	return false;
}

static bool strays_show_a_rebuild(struct call_verifier *verifier,
				  const struct ts_trace_module *module,
				  const struct call_evidence *evidence)
{
	uint64_t starts = evidence->counts[PLACE_START], count = evidence->counts[PLACE_STRAY];
	uint64_t named = evidence->points.size + evidence->skipped;
	if (!count)
		return false;
	/* No writer mixes so many of both. */
	if (chance_of_split(evidence) < MAX_CHANCE ||
	    (named >= MIN_FOR_MIXTURE && 4 * starts >= named && 4 * count > named))
		return true;
	struct samples strays = take_samples(evidence, PLACE_STRAY);
	uint64_t depth = common_depth(&strays);
	if (depth)
		return (starts && is_aligned(evidence)) || spills_over(verifier, evidence, depth);
	return is_aligned(evidence) ||
	       (4 * count > named && count > 1 &&
		is_misplaced(verifier, module->placement, evidence->code_shift)) ||
	       is_shifted(verifier, evidence, strays);
}

/* In functions of one size, the addresses of another build can all hit, each one function off. */
static bool is_ambiguous(struct call_verifier *verifier, const struct call_evidence *evidence,
			 enum place place)
{
	struct samples samples = take_samples(evidence, place);
	for (int64_t shift = -MAX_AMBIGUOUS_SHIFT; shift <= MAX_AMBIGUOUS_SHIFT; shift++) {
		size_t hits = 0;
		while (llabs(shift) > 1 && hits < samples.count &&
		       is_at(verifier, place, samples.points[hits].address + shift))
			hits++;
		if (hits == samples.count)
			return true;
	}
	return false;
}

static struct ts_conclusion decide(struct call_verifier *verifier,
				   const struct ts_trace_module *module,
				   struct call_evidence *evidence)
{
	struct ts_conclusion conclusion = { .gives_names = evidence->gives_names };
	uint64_t starts = evidence->counts[PLACE_START];
	uint64_t inner = evidence->counts[PLACE_STRAY] + evidence->skipped;
	uint64_t total = starts + inner + evidence->misses;
	uint64_t all = total + evidence->unplaced;
	if (all >= MIN_FOR_MISSES &&
	    2 * evidence->misses > (total < MIN_FOR_MISSES ? all : total) && starts <= inner) {
		conclusion.mismatch = ts_mismatch("%" PRIu64 " of the trace's %" PRIu64
						  " addresses are in no function",
						  evidence->misses, all);
		return conclusion;
	}
	ts_vector_sort(&evidence->points, compare_points);
	/* Among so many starts, an address follows a call only by chance. */
	if (!module->has_only_entries && starts < STARTS_PER_STRAY * inner)
		find_returns(verifier, evidence);
	if ((module->has_only_entries && (inner || evidence->leaves_code)) ||
	    strays_show_a_rebuild(verifier, module, evidence)) {
		uint64_t returns = evidence->counts[PLACE_RETURN];
		conclusion.mismatch =
			ts_mismatch("%" PRIu64 " of the trace's %" PRIu64 " addresses miss the %s",
				    total - (returns > starts ? returns : starts), total,
				    returns > starts ? "end of a call" : "start of a function");
		return conclusion;
	}
	enum place place = starts ? PLACE_START : PLACE_RETURN;
	conclusion.is_verified =
		evidence->counts[place] + (starts ? 0 : evidence->skipped) == total &&
		total >= MIN_FOR_HITS && !is_ambiguous(verifier, evidence, place);
	return conclusion;
}

static struct ts_error *verify_modules(const struct ts_trace_job *job,
				       const struct ts_job_trace *input,
				       const struct ts_sites *sites, struct call_evidence *evidence)
{
	const struct ts_trace_module_vector *modules = &input->trace->modules;
	ts_cleanup(verifier_deinit) struct call_verifier verifier = {
		.code.store = job->request->service->store
	};
	ts_vector_for_each (site, &sites->all) {
		if (site->module == TS_NO_MODULE)
			continue;
		const struct ts_trace_module *module = &modules->data[site->module];
		verifier.binary = &input->bindings[site->module].module.binary;
		if (!module->build_id && ts_bound_index(input, site->module) &&
		    !ts_location_is_unmapped(module->locations, site->location))
			add_site(&verifier, site, &evidence[site->module]);
	}
	struct ts_error *err = NULL;
	for (uint32_t i = 0; i < modules->size && !err && !verifier.code.err; i++) {
		verifier.binary = &input->bindings[i].module.binary;
		if (!modules->data[i].build_id && ts_bound_index(input, i))
			err = ts_conclude(job, input, i,
					  decide(&verifier, &modules->data[i], &evidence[i]));
	}
	if (!verifier.code.err)
		return err;
	ts_error_destroy(err);
	return ts_steal(verifier.code.err);
}

struct ts_error *ts_verify_calls(const struct ts_trace_job *job, const struct ts_job_trace *input,
				 const struct ts_sites *sites)
{
	size_t count = input->trace->modules.size;
	ts_cleanup_free struct call_evidence *evidence = calloc(count + 1, sizeof(*evidence));
	if (!evidence)
		return &ts_enomem;
	struct ts_error *err = verify_modules(job, input, sites, evidence);
	for (size_t i = 0; i < count; i++) {
		point_vector_deinit(&evidence[i].points);
		ts_u64_vector_deinit(&evidence[i].missed);
	}
	return err;
}
