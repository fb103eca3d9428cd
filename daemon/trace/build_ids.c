#include "daemon/trace/build_ids.h"

#include "common/digest.h"
#include "common/scan.h"

void ts_build_ids_deinit(struct ts_build_ids *build_ids)
{
	ts_string_set_deinit(&build_ids->modules);
	ts_u32_vector_deinit(&build_ids->numbers);
	ts_string_set_deinit(&build_ids->ids);
	ts_string_set_deinit(&build_ids->modules_of_entries);
	ts_string_set_deinit(&build_ids->modules_of_breakpoints);
}

struct ts_text ts_unwrap_module_name(struct ts_text text)
{
	text = ts_text_trim(text);
	if (text.size >= 2 && text.data[0] == '(' && text.data[text.size - 1] == ')')
		return ts_text_trim((struct ts_text){ text.data + 1, text.size - 2 });
	return text;
}

static struct ts_error *add(struct ts_build_ids *build_ids, struct ts_text hex, struct ts_text name)
{
	struct ts_id id;
	ts_cleanup_error struct ts_error *err = ts_id_parse(hex, &id);
	if (err || ts_id_is_digest(id.text) || !name.size)
		return ts_error_format(TS_ERROR_BAD_TRACE, "write '# build-id HEX (MODULE)'");
	uint32_t module = ts_string_set_add(&build_ids->modules, name);
	uint32_t number = ts_string_set_add(&build_ids->ids, ts_text_of(id.text));
	if (number == TS_NOT_FOUND || !ts_u32_vector_ensure(&build_ids->numbers, module, number))
		return &ts_enomem;
	if (module >= TS_MAX_TRACE_MODULES)
		return ts_error_format(TS_ERROR_TOO_LARGE, "the trace has more than %d build-ids",
				       TS_MAX_TRACE_MODULES);
	if (build_ids->numbers.data[module] == number)
		return NULL;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "%.*s had another build-id before; keep each build's calls in a "
			       "trace of its own",
			       TS_TEXT_ARGS(name));
}

static struct ts_error *add_module(struct ts_string_set *modules, struct ts_text word,
				   struct ts_text name)
{
	uint32_t module = ts_string_set_add(modules, name);
	if (module == TS_NOT_FOUND)
		return &ts_enomem;
	if (module >= TS_MAX_TRACE_MODULES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the trace has '# %.*s' for more than %d modules",
				       TS_TEXT_ARGS(word), TS_MAX_TRACE_MODULES);
	return NULL;
}

struct ts_error *ts_build_ids_note(struct ts_build_ids *build_ids, struct ts_text line)
{
	line = ts_text_trim(line);
	if (!ts_scan(&line, TS_TEXT("#")))
		return NULL;
	struct ts_text word = ts_text_next_word(&line);
	if (ts_text_equal(word, TS_TEXT("entries")) && ts_text_starts_with(line, TS_TEXT(" (")))
		return add_module(&build_ids->modules_of_entries, word,
				  ts_unwrap_module_name(line));
	if (ts_text_equal(word, TS_TEXT("breakpoints")) && ts_text_starts_with(line, TS_TEXT(" (")))
		return add_module(&build_ids->modules_of_breakpoints, word,
				  ts_unwrap_module_name(line));
	if (!ts_text_equal(word, TS_TEXT("build-id")))
		return NULL;
	struct ts_text hex = ts_text_next_word(&line);
	return add(build_ids, hex, ts_unwrap_module_name(line));
}

struct ts_error *ts_build_ids_apply(const struct ts_build_ids *build_ids, struct ts_trace *trace)
{
	for (uint32_t i = 0; i < trace->modules.size; i++) {
		struct ts_text name = ts_string_set_get(&trace->module_names, i);
		trace->modules.data[i].has_only_entries =
			ts_string_set_find(&build_ids->modules_of_entries, name) != TS_NOT_FOUND;
		trace->modules.data[i].has_breakpoints =
			ts_string_set_find(&build_ids->modules_of_breakpoints, name) !=
			TS_NOT_FOUND;
		uint32_t module = ts_string_set_find(&build_ids->modules, name);
		if (module >= build_ids->numbers.size)
			continue;
		struct ts_text id =
			ts_string_set_get(&build_ids->ids, build_ids->numbers.data[module]);
		if (!(trace->modules.data[i].build_id = strdup(id.data)))
			return &ts_enomem;
	}
	return NULL;
}
