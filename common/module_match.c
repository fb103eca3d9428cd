#include "common/module_match.h"

#include "common/scan.h"

void ts_matcher_deinit(struct ts_matcher *matcher)
{
	ts_offer_vector_deinit(&matcher->options);
	ts_offer_vector_deinit(&matcher->files);
	ts_module_match_vector_deinit(&matcher->modules);
}

/* Android writes a library in an archive as ARCHIVE!LIBRARY. */
static struct ts_text base_name_of(struct ts_text path)
{
	struct ts_text name = ts_text_base_name(path);
	ts_scan_past(&name, TS_TEXT(".apk!"));
	return name;
}

/* Whether the modules with this base name are one file. A log may name one program by its absolute
 * path, by how it was started, and bare. */
static bool is_one_file(const struct ts_matcher *matcher, struct ts_text base_name)
{
	struct ts_text paths[2] = { 0 };
	ts_vector_for_each (module, &matcher->modules) {
		struct ts_text name = ts_text_of(module->name);
		if (!ts_text_equal(base_name_of(name), base_name) ||
		    (matcher->is_log && name.size == base_name.size))
			continue;
		struct ts_text *path = &paths[matcher->is_log && module->name[0] != '/'];
		if (path->size && !ts_text_equal(*path, name))
			return false;
		*path = name;
	}
	return true;
}

bool ts_may_be_program(const char *path)
{
	static const char *const endings[] = { ".so", ".ko", ".node", ".map", ".dump" };
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	for (size_t i = 0; i < TS_ARRAY_SIZE(endings); i++) {
		size_t size = strlen(endings[i]);
		for (const char *at = name; (at = strstr(at, endings[i])); at++)
			if (!at[size] || at[size] == '.')
				return false;
	}
	return *name != '[' && !ts_is_numbered_library(name);
}

size_t ts_count_numbered_libraries(const struct ts_matcher *matcher)
{
	size_t count = 0;
	ts_vector_for_each (module, &matcher->modules)
		count += ts_is_numbered_library(module->name);
	return count;
}

/* Beside numbered libraries there is one program. Of several libraries, none can be told. */
static bool is_of_its_sort(const struct ts_matcher *matcher, const struct ts_offer *offer,
			   const struct ts_module_match *module)
{
	bool is_library = ts_is_numbered_library(module->name);
	return is_library != ts_may_be_program(offer->name.data) && !offer->ways &&
	       (!is_library || ts_count_numbered_libraries(matcher) == 1);
}

/* A profile also lists every library. A program with a build-id is matched by that alone. */
static bool is_for_only_program(const struct ts_matcher *matcher, const struct ts_offer *offer,
				const struct ts_module_match *module)
{
	if (!offer->may_be_program || offer->ways || matcher->files.size != 1 || module->build_id ||
	    !ts_may_be_program(module->name))
		return false;
	ts_vector_for_each (other, &matcher->modules)
		if (other != module && ts_may_be_program(other->name))
			return false;
	return true;
}

bool ts_split_title(struct ts_text name, struct ts_text *first_ret, struct ts_text *last_ret)
{
	struct ts_text rest = name;
	*first_ret = ts_text_next_word(&rest);
	if (!rest.size || !ts_text_cut_suffix(first_ret, TS_TEXT(":")))
		return false;
	do
		*last_ret = ts_text_next_word(&rest);
	while (rest.size);
	return true;
}

/* The kernel writes the dashes of a module's file name as underscores. */
static bool is_kernel_module(struct ts_text file, struct ts_text module)
{
	ts_text_cut_suffix(&file, TS_TEXT(".debug"));
	if (file.size != module.size || !ts_text_cut_suffix(&module, TS_TEXT(".ko")))
		return false;
	for (size_t i = 0; i < file.size; i++)
		if ((file.data[i] == '-' ? '_' : file.data[i]) != module.data[i])
			return false;
	return true;
}

static bool has_base_name(const struct ts_matcher *matcher, struct ts_text module,
			  struct ts_text base_name)
{
	struct ts_text first, last;
	if (matcher->is_log && ts_split_title(module, &first, &last))
		return ts_text_equal(base_name_of(first), base_name) ||
		       ts_text_equal(last, base_name);
	return ts_text_equal(base_name_of(module), base_name) ||
	       (matcher->is_log && is_kernel_module(base_name, module));
}

static bool is_unnamed(const struct ts_module_match *module)
{
	return strcmp(module->name, TS_PROGRAM_MODULE) == 0;
}

/* Frames that name no module may be of any file that is not known for a library's. */
static bool is_for_unnamed(const struct ts_matcher *matcher, const struct ts_offer *offer,
			   const struct ts_module_match *module)
{
	bool is_taken = offer->ways & ~(1U << TS_MATCH_SOLE);
	bool may_be_program = ts_may_be_program(offer->name.data);
	if (is_unnamed(module))
		return may_be_program || (matcher->files.size == 1 && !is_taken);
	return strcmp(module->name, TS_KERNEL_IMAGE) == 0 && may_be_program && !is_taken;
}

static bool is_only_module(const struct ts_matcher *matcher, const struct ts_module_match *module)
{
	ts_vector_for_each (other, &matcher->modules)
		if (other != module && !is_unnamed(other))
			return false;
	return true;
}

static bool matches(const struct ts_matcher *matcher, enum ts_match way,
		    const struct ts_offer *offer, const struct ts_module_match *module,
		    struct ts_text name)
{
	switch (way) {
	case TS_MATCH_OPTION_BUILD_ID:
		return module->build_id && ts_text_equal(offer->name, ts_text_of(module->build_id));
	case TS_MATCH_OPTION_NAME:
		return ts_text_equal(offer->name, name);
	case TS_MATCH_BUILD_ID:
		return module->build_id && *module->build_id &&
		       strcmp(offer->build_id.text, module->build_id) == 0;
	case TS_MATCH_NAME:
		return ts_text_equal(offer->name, name) ||
		       strcmp(offer->id.text, module->own_file.text) == 0;
	case TS_MATCH_OPTION_BASE_NAME:
	case TS_MATCH_BASE_NAME:
		/* What is surely one module's is no other's, but for a file of a log. */
		return (!(offer->ways & ~(1U << way)) ||
			(matcher->is_log && way == TS_MATCH_BASE_NAME)) &&
		       has_base_name(matcher, name, base_name_of(offer->name));
	default:
		if (matcher->is_profile && is_for_only_program(matcher, offer, module))
			return true;
		if (matcher->is_log && is_for_unnamed(matcher, offer, module))
			return true;
		if (!matcher->is_log && ts_count_numbered_libraries(matcher))
			return is_of_its_sort(matcher, offer, module);
		/* All the frames of a log may be in a library that nobody meant. */
		return is_only_module(matcher, module) && !matcher->is_partial &&
		       !(matcher->is_log && *module->own_file.text);
	}
}

/* Count the different binaries that match as well as @p best, and return the chosen one. */
static struct ts_offer *choose_rival(struct ts_matcher *matcher, enum ts_match way,
				     struct ts_module_match *module, const struct ts_offer *best)
{
	struct ts_offer *rivals[TS_MAX_RIVALS];
	unsigned count = 0;
	ts_vector_for_each (offer, way < TS_MATCH_BUILD_ID ? &matcher->options : &matcher->files) {
		bool is_new = count < TS_MAX_RIVALS &&
			      offer->is_debug_file == best->is_debug_file &&
			      matches(matcher, way, offer, module, ts_text_of(module->name));
		for (unsigned i = 0; i < count && is_new; i++)
			is_new = strcmp(rivals[i]->id.text, offer->id.text) != 0;
		if (is_new)
			rivals[count++] = offer;
	}
	module->rival_count = count;
	return module->choice && module->choice <= count ? rivals[module->choice - 1] : NULL;
}

static void match(struct ts_matcher *matcher, enum ts_match way, struct ts_module_match *module)
{
	struct ts_offer *best = NULL, *rival = NULL;
	struct ts_text name = ts_text_of(module->name);
	ts_vector_for_each (offer, way < TS_MATCH_BUILD_ID ? &matcher->options : &matcher->files) {
		if (!matches(matcher, way, offer, module, name))
			continue;
		if (!best || (best->is_debug_file && !offer->is_debug_file)) {
			best = offer;
			rival = NULL;
		} else if (way == TS_MATCH_BUILD_ID || strcmp(offer->id.text, best->id.text) == 0) {
			offer->is_used = true; /* It is the same build. */
		} else if (offer->is_debug_file == best->is_debug_file) {
			rival = offer;
		}
	}
	if (!best || ((way == TS_MATCH_OPTION_BASE_NAME || way == TS_MATCH_BASE_NAME) &&
		      !is_one_file(matcher, base_name_of(best->name))))
		return;
	struct ts_offer *chosen = rival ? choose_rival(matcher, way, module, best) : best;
	if (chosen) {
		chosen->is_used = true;
		chosen->ways |= 1U << way;
		module->offer = chosen;
		module->way = way;
	} else if (way != TS_MATCH_SOLE) {
		module->rivals[0] = best;
		module->rivals[1] = rival;
	}
}

void ts_match_modules(struct ts_matcher *matcher)
{
	ts_vector_for_each (option, &matcher->options)
		option->ways = 0;
	ts_vector_for_each (file, &matcher->files)
		file->ways = 0;
	for (enum ts_match way = TS_MATCH_OPTION_BUILD_ID; way <= TS_MATCH_SOLE; way++)
		ts_vector_for_each (module, &matcher->modules)
			if (!module->offer)
				match(matcher, way, module);
}

struct ts_error *ts_check_build_id(const char *traced, const char *of_binary)
{
	if (!traced || (of_binary && *of_binary && strcmp(traced, of_binary) == 0))
		return NULL;
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the binary is not the build that was traced, since its build-id is "
			       "%s and the trace's is %s; give that build",
			       of_binary && *of_binary ? of_binary : "missing", traced);
}
