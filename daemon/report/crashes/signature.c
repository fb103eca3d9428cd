#include "daemon/report/crashes/signature.h"

#include "common/scan.h"
#include "daemon/report/crashes/plain_name.h"
#include "daemon/report/crashes/runtime.h"
#include "daemon/trace/dump.h"

enum {
	MAX_STRING_BYTES = 256 << 20,
	/* A function that a stack holds this often recurses. Handlers print 32 frames or more. */
	MIN_REPEATS = 8,
};

void ts_signer_deinit(struct ts_signer *signer)
{
	ts_string_set_deinit(&signer->strings);
	ts_known_text_vector_deinit(&signer->known);
	ts_buffer_deinit(&signer->scratch);
	ts_u32_vector_deinit(&signer->labels);
}

struct ts_error *ts_signer_add(struct ts_signer *signer, struct ts_text text, uint32_t *ret)
{
	*ret = ts_string_set_add(&signer->strings, text);
	if (!ts_known_text_vector_ensure(&signer->known, *ret, (struct ts_known_text){ 0 }))
		return &ts_enomem;
	if (signer->strings.bytes.size + (signer->known.size * 64) <= MAX_STRING_BYTES)
		return NULL;
	return ts_error_format(TS_ERROR_TOO_LARGE,
			       "the distinct names in these crashes take more than %d MiB; group "
			       "fewer at a time",
			       MAX_STRING_BYTES >> 20);
}

static struct ts_error *add_scratch(struct ts_signer *signer, uint32_t *ret)
{
	return signer->scratch.failed
		       ? &ts_enomem
		       : ts_signer_add(signer, ts_buffer_view(&signer->scratch), ret);
}

static struct ts_error *judge_function(struct ts_signer *signer, uint32_t function)
{
	bool is_excluded = false;
	struct ts_text name = ts_signer_text(signer, function);
	struct ts_error *err = ts_patterns_match(signer->excluded_symbols, name, &is_excluded);
	ts_plain_name(&signer->scratch, name);
	uint32_t plain;
	if (err || (err = add_scratch(signer, &plain)))
		return err;
	name = ts_signer_text(signer, plain);
	if (!is_excluded && (err = ts_patterns_match(signer->excluded_symbols, name, &is_excluded)))
		return err;
	struct ts_known_text *known = &signer->known.data[function];
	known->plain_name = plain + 1;
	known->role = ts_runtime_role_of(name);
	if (is_excluded && !known->role)
		known->role = TS_RUNTIME;
	return NULL;
}

static struct ts_error *judge_path(struct ts_text path, bool (*is_runtime)(struct ts_text),
				   struct ts_patterns *excluded, uint8_t *verdict)
{
	bool is_excluded = false;
	if (*verdict)
		return NULL;
	struct ts_error *err = path.size ? ts_patterns_match(excluded, path, &is_excluded) : NULL;
	*verdict = 1 + (is_excluded || is_runtime(path));
	return err;
}

/* Each distinct text is judged once. */
static struct ts_error *judge(struct ts_signer *signer, const struct ts_crash_frame *frame)
{
	struct ts_known_text *known = signer->known.data;
	struct ts_error *err;
	if ((err = judge_path(ts_signer_text(signer, frame->module), ts_is_runtime_module,
			      signer->excluded_modules, &known[frame->module].as_module)) ||
	    (err = judge_path(ts_signer_text(signer, frame->file), ts_is_runtime_source,
			      signer->excluded_symbols, &known[frame->file].as_source)))
		return err;
	return known[frame->function].plain_name || !ts_signer_text(signer, frame->function).size
		       ? NULL
		       : judge_function(signer, frame->function);
}

/* An address in no module, such as that of a call through a bad pointer, changes from run to run.
 */
static bool is_passed_over(const struct ts_signer *signer, const struct ts_crash_frame *frame)
{
	const struct ts_known_text *known = signer->known.data;
	return known[frame->function].role || known[frame->module].as_module > 1 ||
	       known[frame->file].as_source > 1 || frame->is_signal_return ||
	       (!known[frame->function].plain_name && !frame->has_module);
}

/* The position of a call through a bad pointer that a handler caught, or 0. backtrace() faults
 * again on it. */
static size_t find_bad_call(const struct ts_signer *signer, const struct ts_crash_stack *crash)
{
	for (size_t i = crash->frames.size; --i;)
		if (crash->frames.data[i - 1].is_signal_return &&
		    ts_text_equal(ts_signer_text(signer, crash->frames.data[i].module),
				  TS_TEXT(TS_UNMAPPED_CODE)))
			return i;
	return 0;
}

/* A signal handler is passed over if it printed the stack or ended the process. Any other is
 * where the fault is. */
static void pass_handlers(const struct ts_signer *signer, const struct ts_crash_stack *crash,
			  struct ts_signature *signature)
{
	const struct ts_known_text *known = signer->known.data;
	bool is_reporting = crash->is_self_printed ||
			    known[crash->frames.data->function].role == TS_RUNTIME_SIGNALS;
	size_t bad_call = find_bad_call(signer, crash);
	for (size_t i = 0; i < crash->frames.size; i++) {
		const struct ts_crash_frame *frame = &crash->frames.data[i];
		if (frame->is_signal_return && !is_reporting && i >= bad_call)
			break;
		if (frame->is_signal_return)
			signature->fault = signature->first = i + 1;
		bool is_fatal = known[frame->function].role == TS_RUNTIME_FATAL;
		if (is_fatal ||
		    (is_reporting && known[frame->function].role == TS_RUNTIME_GIVES_UP))
			signature->first = i + 1;
		signature->is_fatal |= is_fatal;
		is_reporting = is_fatal || (is_reporting && !frame->is_signal_return);
	}
	/* backtrace() gets no further after a call through a bad pointer. The handler is not to
	 * blame. */
	if (signature->fault == crash->frames.size)
		signature->fault--;
}

static struct ts_error *label(struct ts_signer *signer, const struct ts_crash_frame *frame,
			      uint32_t *ret)
{
	if (signer->known.data[frame->function].plain_name) {
		*ret = signer->known.data[frame->function].plain_name - 1;
		return NULL;
	}
	struct ts_text module = ts_text_base_name(ts_signer_text(signer, frame->module));
	signer->scratch.size = 0;
	ts_buffer_text(&signer->scratch, module);
	ts_buffer_string(&signer->scratch, module.size ? "+" : "");
	ts_buffer_hex(&signer->scratch, frame->address);
	return add_scratch(signer, ret);
}

/* Fill `labels`, and count them. The caller clears the counts. */
static struct ts_error *collect(struct ts_signer *signer, const struct ts_crash_stack *crash,
				bool takes_runtime, struct ts_signature *signature)
{
	size_t distinct = 0;
	signature->is_named = true;
	for (size_t i = signature->first; i < crash->frames.size; i++) {
		const struct ts_crash_frame *frame = &crash->frames.data[i];
		if (!takes_runtime && is_passed_over(signer, frame))
			continue;
		uint32_t number;
		struct ts_error *err = label(signer, frame, &number);
		if (err || !ts_u32_vector_append(&signer->labels, number))
			return err ? err : &ts_enomem;
		if (signer->labels.size == 1)
			signature->first = i;
		if (!signer->known.data[number].count++ && distinct++ < signer->depth)
			signature->is_named &= signer->known.data[frame->function].plain_name > 0;
	}
	return NULL;
}

/* The stack runs out anywhere in the cycle, or in something that the cycle calls. */
static bool has_overflowed(const struct ts_signer *signer, const struct ts_crash_stack *crash)
{
	const struct ts_known_text *known = signer->known.data;
	const struct ts_u32_vector *labels = &signer->labels;
	bool is_sure =
		crash->frames.size == TS_MAX_CRASH_DEPTH ||
		ts_text_equal(ts_signer_text(signer, crash->cause), TS_TEXT("stack-overflow"));
	for (size_t i = 0; is_sure && i < labels->size; i++)
		if (known[labels->data[i]].count >= MIN_REPEATS)
			return true;
	/* A handler prints only so many frames. */
	return known[*ts_vector_last(labels)].count >= MIN_REPEATS &&
	       (known[*labels->data].count >= MIN_REPEATS || crash->is_self_printed);
}

static int by_text(const void *left, const void *right, void *signer)
{
	return ts_text_compare(ts_signer_text(signer, *(const uint32_t *)left),
			       ts_signer_text(signer, *(const uint32_t *)right));
}

/* A function counts once, so the depth of a recursion does not matter. */
static void choose(struct ts_signer *signer, const struct ts_crash_stack *crash,
		   struct ts_signature *signature)
{
	struct ts_u32_vector *labels = &signer->labels;
	signature->is_cycle = has_overflowed(signer, crash);
	size_t kept = 0;
	for (size_t i = 0; i < labels->size; i++) {
		uint32_t *count = &signer->known.data[labels->data[i]].count;
		if (*count >= (signature->is_cycle ? MIN_REPEATS : 1))
			labels->data[kept++] = labels->data[i];
		*count = 0;
	}
	if (signature->is_cycle)
		qsort_r(labels->data, kept, sizeof(*labels->data), by_text, signer);
	size_t room = TS_ARRAY_SIZE(signature->functions);
	signature->size = kept < signer->depth ? kept : signer->depth;
	signature->size_with_callers = kept < room ? kept : room;
	memcpy(signature->functions, labels->data,
	       signature->size_with_callers * sizeof(*labels->data));
}

struct ts_error *ts_sign(struct ts_signer *signer, const struct ts_crash_stack *crash,
			 struct ts_signature *ret)
{
	struct ts_error *err;
	ts_vector_for_each (frame, &crash->frames)
		if ((err = judge(signer, frame)))
			return err;
	*ret = (struct ts_signature){ 0 };
	pass_handlers(signer, crash, ret);
	signer->labels.size = 0;
	if (!(err = collect(signer, crash, false, ret)) && !signer->labels.size) {
		ret->first = ret->fault;
		err = collect(signer, crash, true, ret);
	}
	if (!err)
		choose(signer, crash, ret);
	return err;
}
