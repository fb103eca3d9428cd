#include "daemon/report/crashes/groups.h"

#include "common/cancel.h"
#include "common/scan.h"
#include "daemon/report/crashes/plain_name.h"

enum {
	/* Among more groups with one first function, none is the only match of another. */
	MAX_COMPARED = 1000,
	MAX_BUILDS = 100,
};

/* How well one group can stand for another. */
enum fit {
	NO_FIT,
	FITS_WITH_MORE_FRAMES,
	FITS,
};

static void group_deinit(struct ts_crash_group *group)
{
	ts_crash_frame_vector_deinit(&group->frames);
	ts_u32_vector_deinit(&group->inputs);
	ts_u32_vector_deinit(&group->builds);
}

void ts_crash_groups_deinit(struct ts_crash_groups *groups)
{
	ts_vector_for_each (group, &groups->all)
		group_deinit(group);
	ts_crash_group_vector_deinit(&groups->all);
	ts_crash_input_vector_deinit(&groups->inputs);
	ts_string_set_deinit(&groups->keys);
	ts_signer_deinit(&groups->signer);
}

struct ts_error *ts_crash_groups_begin(struct ts_crash_groups *groups, const char *name,
				       const char *trace_id)
{
	struct ts_crash_input input = { .fault = TS_NOT_FOUND };
	struct ts_error *err;
	if ((err = ts_signer_add(&groups->signer, ts_text_of(name), &input.name)) ||
	    (err = ts_signer_add(&groups->signer, ts_text_of(trace_id), &input.trace_id)))
		return err;
	return ts_crash_input_vector_append(&groups->inputs, input) ? NULL : &ts_enomem;
}

static bool holds(const struct ts_u32_vector *numbers, uint32_t wanted)
{
	ts_vector_for_each (number, numbers)
		if (*number == wanted)
			return true;
	return false;
}

static bool add_build(struct ts_crash_group *group, uint32_t build)
{
	return group->builds.size == MAX_BUILDS || holds(&group->builds, build) ||
	       ts_u32_vector_append(&group->builds, build);
}

static struct ts_error *add_group(struct ts_crash_groups *groups,
				  const struct ts_crash_stack *crash,
				  const struct ts_signature *signature)
{
	if (groups->all.size == TS_MAX_CRASH_GROUPS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "there are more than %d different crashes; give their "
				       "binaries, so that they are told apart by names",
				       TS_MAX_CRASH_GROUPS);
	struct ts_crash_group group = { .signature = *signature, .cause = crash->cause };
	size_t end = signature->first + TS_MAX_EXAMPLE_FRAMES;
	bool has_room = true;
	for (size_t i = signature->fault; i < crash->frames.size && i < end && has_room; i++)
		has_room = ts_crash_frame_vector_append(&group.frames, crash->frames.data[i]);
	if (has_room && ts_crash_group_vector_append(&groups->all, group))
		return NULL;
	group_deinit(&group);
	return &ts_enomem;
}

struct ts_error *ts_crash_groups_add(struct ts_crash_groups *groups,
				     const struct ts_crash_stack *crash,
				     const struct ts_signature *signature)
{
	uint32_t key[TS_MAX_SIGNATURE_DEPTH + 2] = { crash->cause, signature->is_cycle };
	memcpy(key + 2, signature->functions, signature->size * sizeof(*key));
	uint32_t number = ts_string_set_add(
		&groups->keys,
		(struct ts_text){ (const char *)key, (signature->size + 2) * sizeof(*key) });
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	struct ts_error *err =
		number == groups->all.size ? add_group(groups, crash, signature) : NULL;
	if (err)
		return err;
	struct ts_crash_group *group = &groups->all.data[number];
	uint32_t input = groups->inputs.size - 1;
	ts_vector_last(&groups->inputs)->has_crash = true;
	group->count++;
	bool is_listed = group->inputs.size && *ts_vector_last(&group->inputs) == input;
	return (is_listed || ts_u32_vector_append(&group->inputs, input)) &&
			       add_build(group, crash->frames.data[signature->first].build)
		       ? NULL
		       : &ts_enomem;
}

static struct ts_text without_scope(const struct ts_signer *signer, uint32_t function)
{
	return ts_without_scope(ts_signer_text(signer, function));
}

/* GCC gives no scope to a function that is inlined and has internal linkage. */
static bool is_called(const struct ts_signer *signer, uint32_t function, uint32_t name)
{
	return function == name ||
	       ts_text_equal(without_scope(signer, function), ts_signer_text(signer, name));
}

/* What a sanitizer has a word for, a plain build dies of by one of these signals. valgrind's
 * words are between the two. */
static bool explains(const struct ts_signer *signer, uint32_t cause, uint32_t other)
{
	static const char *const symptoms[] = { "SIGSEGV", "SIGBUS", "SIGABRT", NULL };
	static const char *const vague[] = { "invalid-read", "invalid-write", "invalid-free",
					     "unknown-crash", NULL };
	struct ts_text text = ts_signer_text(signer, cause);
	struct ts_text symptom = ts_signer_text(signer, other);
	if (cause == other || !symptom.size)
		return true;
	if (ts_text_equal(text, TS_TEXT("SIGSEGV")))
		return ts_text_equal(symptom, TS_TEXT("SIGBUS"));
	return text.size && !ts_text_starts_with(text, TS_TEXT("SIG")) &&
	       (ts_text_any(symptom, ts_text_equal, symptoms) ||
		(ts_text_any(symptom, ts_text_equal, vague) &&
		 !ts_text_any(text, ts_text_equal, vague)));
}

/* In one build, a fault that has two causes still has one line. */
static bool are_two_faults(const struct ts_signer *signer, const struct ts_crash_group *a,
			   const struct ts_crash_group *b)
{
	const struct ts_crash_frame *one = &a->frames.data[a->signature.first - a->signature.fault];
	const struct ts_crash_frame *other =
		&b->frames.data[b->signature.first - b->signature.fault];
	return a->cause != b->cause && ts_signer_text(signer, b->cause).size &&
	       !a->signature.is_cycle && one->build == other->build &&
	       ts_signer_text(signer, one->build).size && one->line && other->line &&
	       one->line != other->line;
}

static bool share_a_build(const struct ts_crash_group *a, const struct ts_crash_group *b)
{
	ts_vector_for_each (build, &a->builds)
		if (holds(&b->builds, *build))
			return true;
	return false;
}

/* A stack may be cut short in any build. But one with gaps is only the same stack if it is of
 * another build, which made tail calls. */
static enum fit fit_of(const struct ts_signer *signer, const struct ts_crash_group *fuller,
		       const struct ts_crash_group *group)
{
	const struct ts_signature *full = &fuller->signature, *wanted = &group->signature;
	if (full->is_cycle != wanted->is_cycle || !explains(signer, fuller->cause, group->cause) ||
	    !is_called(signer, *full->functions, *wanted->functions) ||
	    are_two_faults(signer, fuller, group))
		return NO_FIT;
	size_t found = 0, passed = 0;
	while (found < wanted->size && passed < full->size_with_callers)
		found += is_called(signer, full->functions[passed++], wanted->functions[found]);
	if (found < wanted->size || (passed > found && share_a_build(fuller, group)))
		return NO_FIT;
	return passed == found && found == full->size ? FITS : FITS_WITH_MORE_FRAMES;
}

static struct ts_crash_group *root_of(struct ts_crash_group *group)
{
	while (group->joined)
		group = group->joined;
	return group;
}

/* Join @p group to the one that fits it best, unless two do. */
static bool join_only_match(const struct ts_signer *signer, struct ts_crash_group *peers,
			    size_t count, struct ts_crash_group *group)
{
	struct ts_crash_group *best = NULL;
	enum fit best_fit = NO_FIT;
	for (size_t i = 0; i < count; i++) {
		struct ts_crash_group *root = root_of(&peers[i]);
		enum fit fit = root == group ? NO_FIT : fit_of(signer, &peers[i], group);
		if (fit > best_fit) {
			best = root;
			best_fit = fit;
		} else if (fit == best_fit && root != best) {
			best = NULL;
		}
	}
	return (group->joined = best);
}

static bool have_same_functions(const struct ts_signature *a, const struct ts_signature *b)
{
	return a->size == b->size && a->is_cycle == b->is_cycle &&
	       memcmp(a->functions, b->functions, a->size * sizeof(*a->functions)) == 0;
}

/* A join can leave another group with only one match. */
static void join_peers(const struct ts_signer *signer, struct ts_crash_group *peers, size_t count)
{
	for (size_t round = 0, joins = count <= MAX_COMPARED; joins && round < 4; round++) {
		joins = 0;
		for (size_t i = 0; i < count; i++)
			joins += !peers[i].joined &&
				 join_only_match(signer, peers, count, &peers[i]);
	}
}

static int compare_functions(const struct ts_signer *signer, const struct ts_signature *a,
			     const struct ts_signature *b)
{
	int order = ts_text_compare(without_scope(signer, *a->functions),
				    without_scope(signer, *b->functions));
	for (size_t i = 0; !order && i < a->size && i < b->size; i++)
		order = ts_text_compare(ts_signer_text(signer, a->functions[i]),
					ts_signer_text(signer, b->functions[i]));
	if (!order)
		order = TS_COMPARE(a->size, b->size);
	return order ? order : TS_COMPARE(a->is_cycle, b->is_cycle);
}

static int by_functions(const void *left, const void *right, void *signer)
{
	const struct ts_crash_group *a = left, *b = right;
	int order = compare_functions(signer, &a->signature, &b->signature);
	return order ? order
		     : ts_text_compare(ts_signer_text(signer, a->cause),
				       ts_signer_text(signer, b->cause));
}

static int largest_first(const void *left, const void *right, void *signer)
{
	const struct ts_crash_group *a = left, *b = right;
	return a->count != b->count ? TS_COMPARE(b->count, a->count) : by_functions(a, b, signer);
}

static int ascending(const void *left, const void *right)
{
	return TS_COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static void sort_distinct(struct ts_u32_vector *numbers)
{
	ts_vector_sort(numbers, ascending);
	size_t kept = 0;
	for (size_t i = 0; i < numbers->size; i++)
		if (!kept || numbers->data[kept - 1] != numbers->data[i])
			numbers->data[kept++] = numbers->data[i];
	numbers->size = kept;
}

static bool absorb(struct ts_crash_group *root, const struct ts_crash_group *group)
{
	root->count += group->count;
	ts_vector_for_each (input, &group->inputs)
		if (!ts_u32_vector_append(&root->inputs, *input))
			return false;
	ts_vector_for_each (build, &group->builds)
		if (!add_build(root, *build))
			return false;
	return true;
}

static struct ts_error *drop_joined(struct ts_crash_group_vector *all)
{
	ts_vector_for_each (group, all)
		if (group->joined && !absorb(root_of(group), group))
			return &ts_enomem;
	size_t kept = 0;
	for (size_t i = 0; i < all->size; i++) {
		struct ts_crash_group *group = &all->data[i];
		if (group->joined) {
			group_deinit(group);
			continue;
		}
		sort_distinct(&group->inputs);
		if (kept && have_same_functions(&all->data[kept - 1].signature, &group->signature))
			all->data[kept - 1].has_namesake = group->has_namesake = true;
		all->data[kept++] = *group;
	}
	all->size = kept;
	return NULL;
}

struct ts_error *ts_crash_groups_settle(struct ts_crash_groups *groups)
{
	struct ts_signer *signer = &groups->signer;
	struct ts_crash_group *all = groups->all.data;
	if (!groups->all.size)
		return NULL;
	qsort_r(all, groups->all.size, sizeof(*all), by_functions, signer);
	struct ts_error *err = NULL;
	for (size_t start = 0, end = 0; start < groups->all.size && !err; start = end) {
		struct ts_text name = without_scope(signer, *all[start].signature.functions);
		while (end < groups->all.size &&
		       ts_text_equal(without_scope(signer, *all[end].signature.functions), name))
			end++;
		join_peers(signer, all + start, end - start);
		err = ts_cancel_check();
	}
	if (!err && !(err = drop_joined(&groups->all)))
		qsort_r(all, groups->all.size, sizeof(*all), largest_first, signer);
	return err;
}
