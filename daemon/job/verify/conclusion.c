#include "daemon/job/verify/conclusion.h"

#include <elf.h>
#include <stdarg.h>
#include <stdio.h>

struct ts_error *ts_mismatch(const char *format, ...)
{
	char cause[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the binary is not the build that was traced, since %s; give that "
			       "build",
			       cause);
}

const struct ts_index *ts_bound_index(const struct ts_job_trace *input, uint32_t module)
{
	const struct ts_binding *binding = &input->bindings[module];
	return binding->excluded ? NULL : binding->module.binary.index;
}

static bool is_library_name(const char *path)
{
	struct ts_text name = ts_text_base_name(ts_text_of(path));
	return memmem(name.data, name.size, ".so.", strlen(".so.")) ||
	       ts_text_cut_suffix(&name, TS_TEXT(".so")) ||
	       ts_text_cut_suffix(&name, TS_TEXT(".node")) ||
	       ts_text_equal(name, TS_TEXT("[vdso]"));
}

/* The ELF type does not tell a position-independent program from a library, and some libraries have
 * an interpreter, an entry point or a `main`. */
struct ts_error *ts_is_program(const struct ts_index *index, bool *ret)
{
	if ((*ret = ts_index_info(index)->type == ET_EXEC))
		return NULL;
	struct ts_error *err = ts_find_symbol(index, "_start", ret, NULL);
	return err || !*ret ? err : ts_find_symbol(index, "main", ret, NULL);
}

/* Built for Android, or static. */
static struct ts_error *may_run_on_android(const struct ts_index *index, bool *ret)
{
	bool has_note = false, has_interpreter = false;
	for (size_t i = 1; i < ts_index_info(index)->section_count; i++) {
		struct ts_section section;
		struct ts_error *err = ts_index_section(index, i, &section);
		if (err)
			return err;
		has_note |= ts_text_equal(section.name, TS_TEXT(".note.android.ident"));
		has_interpreter |= ts_text_equal(section.name, TS_TEXT(".interp"));
	}
	*ret = has_note || !has_interpreter;
	return NULL;
}

static struct ts_error *check_file_type(const char *module, const struct ts_binary *binary)
{
	if (!binary->index || !is_library_name(module) ||
	    is_library_name(ts_plan_label(binary->plan)))
		return NULL;
	bool found = false, is_excused = false;
	struct ts_error *err = ts_is_program(binary->index, &found);
	/* An Android app has to name its programs as libraries. */
	if (!err && found && ts_text_starts_with(ts_text_of(module), TS_TEXT("/data/app/")))
		err = may_run_on_android(binary->index, &is_excused);
	return err || !found || is_excused
		       ? err
		       : ts_mismatch("it is a program, and this module is a library");
}

struct ts_error *ts_conclude(const struct ts_trace_job *job, const struct ts_job_trace *input,
			     uint32_t module, struct ts_conclusion conclusion)
{
	const char *name = input->trace->modules.data[module].name;
	struct ts_binding *binding = &input->bindings[module];
	struct ts_error *err = conclusion.mismatch;
	if (!err && !conclusion.is_verified)
		err = check_file_type(name, &binding->module.binary);
	if (err) {
		binding->verification = TS_MISMATCH;
		return ts_error_prefix(err, "%s", name);
	}
	binding->verification = conclusion.is_verified ? TS_VERIFIED : TS_UNVERIFIED;
	if (!conclusion.is_verified && conclusion.gives_names)
		ts_warn(&job->reply->warnings,
			"%s: unverified: the trace has no build-id, and too little else to tell "
			"builds apart; the names are right only if this is the build that ran",
			name);
	return NULL;
}

struct ts_error *ts_conclude_or_warn(const struct ts_trace_job *job,
				     const struct ts_job_trace *input, uint32_t module,
				     struct ts_conclusion conclusion)
{
	struct ts_error *err = ts_conclude(job, input, module, conclusion);
	if (!err || err->code != TS_ERROR_MISMATCH || job->fails_on_missing)
		return err;
	ts_warn(&job->reply->warnings, "%s", err->message);
	ts_error_destroy(err);
	return NULL;
}
