#include "client/files/modules.h"

#include <stdio.h>

#include "client/console.h"
#include "client/files/binary.h"
#include "client/files/companion_paths.h"
#include "client/files/dumps.h"
#include "client/files/path_search.h"
#include "client/files/perf_files.h"
#include "client/files/stored.h"
#include "client/path.h"
#include "common/elf_identity.h"
#include "common/module_match.h"
#include "common/symbol_map.h"

/* What the traces say of a module, beside its name and build-id. */
struct module_source {
	const struct ts_local_trace *trace; /* The oldest that names it. */
	bool is_excluded;
};

TS_DEFINE_VECTOR(module_source_vector, struct module_source)

struct local_binder {
	struct ts_client *client;
	struct ts_bindings *bindings;
	struct ts_matcher matcher;
	struct module_source_vector modules; /* Numbered as the matcher's are. */
	struct ts_string_set names;	     /* Likewise. Not kept for a log. */
	struct ts_perf_mappings mappings;
	json_t *stored;	 /* The descriptions of the binaries that were given by their ids. */
	bool is_profile; /* It is matched as a log is, and its `names` have their build-ids. */
};

const struct ts_flag ts_module_flags[] = {
	{ .name = "exe",
	  .letter = 'e',
	  .value = "FILE",
	  .help = "a binary of the trace",
	  .traits = TS_FLAG_REPEATS },
	{ .name = "module",
	  .value = "NAME=FILE",
	  .help = "the binary of the module NAME",
	  .traits = TS_FLAG_REPEATS },
	{ 0 },
};

void ts_bindings_deinit(struct ts_bindings *bindings)
{
	json_decref(bindings->digests);
	ts_string_set_deinit(&bindings->reported);
	ts_string_set_deinit(&bindings->used);
}

static void binder_deinit(struct local_binder *binder)
{
	ts_matcher_deinit(&binder->matcher);
	module_source_vector_deinit(&binder->modules);
	ts_string_set_deinit(&binder->names);
	ts_perf_mappings_deinit(&binder->mappings);
	json_decref(binder->stored);
}

bool ts_describes_log(const json_t *description)
{
	return json_is_true(json_object_get(description, "is_log"));
}

void ts_query_add_excluded_modules(struct ts_buffer *target, const struct ts_arguments *arguments)
{
	const char *pattern;
	for (size_t at = 0; (pattern = ts_arguments_next(arguments, "exclude-module", &at));)
		ts_query_add(target, "exclude_module", pattern);
}

struct ts_error *ts_modules_check_flags(const struct ts_arguments *arguments)
{
	size_t position = 0;
	for (const char *pair; (pair = ts_arguments_next(arguments, "module", &position));)
		if (!strchr(pair, '=') || !strchr(pair, '=')[1])
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "--module takes NAME=FILE, not '%s'", pair);
	const char *sysroot = ts_arguments_get(arguments, "sysroot", NULL);
	struct stat status;
	if (sysroot && (stat(sysroot, &status) < 0 || !S_ISDIR(status.st_mode)))
		return ts_error_format(TS_ERROR_NOT_FOUND,
				       "there is no folder %s; correct --sysroot", sysroot);
	return NULL;
}

/* Empty if there is no such file. */
static struct ts_id id_of_file(const char *path)
{
	struct ts_id id = { "" };
	struct stat status;
	if (stat(path, &status) == 0)
		snprintf(id.text, sizeof(id.text), "%ju:%ju", (uintmax_t)status.st_dev,
			 (uintmax_t)status.st_ino);
	else if (!ts_names_stored_binary(path, &id))
		*id.text = '\0';
	return id;
}

/* A symbol map has none. @p is_map_ret may be NULL. */
static struct ts_error *read_build_id(const char *path, struct ts_id *ret, bool *is_map_ret)
{
	struct ts_error *err;
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	bool is_map = !(err = ts_local_file_open(path, &file)) && ts_is_symbol_map(file.fd);
	if (!err && !is_map)
		err = ts_elf_identity_init(&elf, file.fd, path);
	*ret = elf.build_id;
	if (is_map_ret)
		*is_map_ret = is_map;
	return err;
}

/* The same for what a flag gives, which may be a stored binary. Its name is borrowed. */
static struct ts_error *identify_given(struct local_binder *binder, const char *word,
				       const char **name_ret, struct ts_id *ret, bool *is_map_ret)
{
	struct ts_id id;
	*name_ret = word;
	if (binder->client->is_drop_in || !ts_names_stored_binary(word, &id))
		return read_build_id(word, ret, is_map_ret);
	if (!binder->stored)
		binder->stored = json_object();
	json_t *description = json_object_get(binder->stored, word);
	if (!description) {
		struct ts_error *err =
			ts_describe_stored_binary(binder->client, id.text, &description);
		if (json_object_set_new(binder->stored, word, description) < 0 || err)
			return err ? err : &ts_enomem;
	}
	const char *name = ts_json_member(description, "name");
	*name_ret = name && *name ? name : word;
	snprintf(ret->text, sizeof(ret->text), "%.*s",
		 TS_TEXT_ARGS(ts_text_of(ts_json_member(description, "build_id"))));
	*is_map_ret = !*ret->text && ts_text_equal(ts_text_of(ts_json_member(description, "kind")),
						   TS_TEXT("debug"));
	return NULL;
}

/* kallsyms cannot say which build it is of. */
static struct ts_error *check_build(const struct ts_module_match *module, const struct ts_id *found,
				    bool is_map)
{
	return is_map && strcmp(module->name, TS_KERNEL_MODULE) == 0
		       ? NULL
		       : ts_check_build_id(module->build_id, found->text);
}

static uint32_t number_module(struct local_binder *binder, const char *name, const char *build_id)
{
	if (!binder->is_profile && !binder->bindings->keeps_builds_apart)
		return binder->matcher.is_log ? binder->modules.size
					      : ts_string_set_add(&binder->names, ts_text_of(name));
	ts_cleanup_free char *key = ts_path_format("%s %s", build_id ? build_id : "", name);
	return key ? ts_string_set_add(&binder->names, ts_text_of(key)) : TS_NOT_FOUND;
}

static struct ts_error *list_modules(struct local_binder *binder,
				     const struct ts_local_trace *trace)
{
	struct ts_matcher *matcher = &binder->matcher;
	binder->is_profile |= json_is_true(json_object_get(trace->description, "is_profile"));
	matcher->is_log = binder->is_profile || ts_describes_log(trace->description);
	matcher->is_profile = binder->is_profile;
	matcher->is_partial = trace->is_partial;
	size_t i;
	const json_t *item;
	json_array_foreach (json_object_get(trace->description, "modules"), i, item) {
		const char *name = ts_json_member(item, "name");
		if (!name)
			return ts_server_confused(binder->client->server);
		uint32_t number = number_module(binder, name, ts_json_member(item, "build_id"));
		if (number == TS_NOT_FOUND)
			return &ts_enomem;
		if (number == binder->modules.size) {
			struct ts_module_match match = { name, .own_file = id_of_file(name) };
			if (!ts_module_match_vector_append(&matcher->modules, match) ||
			    !module_source_vector_append(&binder->modules,
							 (struct module_source){ .trace = trace }))
				return &ts_enomem;
		}
		if (!matcher->modules.data[number].build_id)
			matcher->modules.data[number].build_id = ts_json_member(item, "build_id");
		struct module_source *module = &binder->modules.data[number];
		module->is_excluded = json_is_true(json_object_get(item, "excluded"));
		if (ts_is_newer(&module->trace->file.status, &trace->file.status))
			module->trace = trace;
	}
	return NULL;
}

/* Either side of NAME=FILE may hold '=', so the split is the first that leaves a file. */
static struct ts_offer split_module_flag(const char *pair)
{
	const char *split = strchr(pair, '=');
	while (access(split + 1, F_OK) < 0 && strchr(split + 1, '='))
		split = strchr(split + 1, '=');
	return (struct ts_offer){ { pair, split - pair },
				  id_of_file(split + 1),
				  .path = split + 1 };
}

/* A library's debug file may have any name. */
static bool is_of_a_library(const struct ts_matcher *matcher, const struct ts_offer *exe)
{
	ts_vector_for_each (module, &matcher->modules) {
		if (!*exe->build_id.text || module->build_id || ts_may_be_program(module->name))
			continue;
		struct ts_id found;
		ts_cleanup_error struct ts_error *err = read_build_id(module->name, &found, NULL);
		if (!err && strcmp(found.text, exe->build_id.text) == 0)
			return true;
	}
	return false;
}

static struct ts_error *match_flags(struct local_binder *binder)
{
	const struct ts_arguments *arguments = &binder->client->arguments;
	struct ts_matcher *matcher = &binder->matcher;
	const char *value;
	for (size_t at = 0; (value = ts_arguments_next(arguments, "module", &at));)
		if (!ts_offer_vector_append(&matcher->options, split_module_flag(value)))
			return &ts_enomem;
	for (size_t at = 0; (value = ts_arguments_next(arguments, "exe", &at));) {
		struct ts_offer exe = { .id = id_of_file(value), .path = value };
		const char *name;
		bool is_map = false;
		struct ts_error *err = identify_given(binder, value, &name, &exe.build_id, &is_map);
		exe.name = ts_text_of(name);
		exe.may_be_program = binder->is_profile && !is_map && ts_may_be_program(name) &&
				     !is_of_a_library(matcher, &exe);
		if (err || !ts_offer_vector_append(&matcher->files, exe))
			return err ? err : &ts_enomem;
	}
	ts_match_modules(matcher);
	if (binder->bindings->accumulates)
		return NULL;
	ts_vector_for_each (match, &matcher->modules)
		if (match->rivals[0])
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "both %s and %s could be the module %s; choose with "
					       "one --module NAME=FILE",
					       match->rivals[0]->path, match->rivals[1]->path,
					       match->name);
	ts_vector_for_each (option, &matcher->options)
		if (!option->is_used && !matcher->is_partial)
			ts_say_warning(
				"--module %.*s=%s names no module of the trace; spell NAME as "
				"the trace does",
				TS_TEXT_ARGS(option->name), option->path);
	return NULL;
}

static const struct ts_local_trace *trace_of(const struct local_binder *binder,
					     const struct ts_module_match *module)
{
	return binder->modules.data[module - binder->matcher.modules.data].trace;
}

static struct ts_error *add_binding(struct local_binder *binder,
				    const struct ts_module_match *module, struct ts_digest digest)
{
	bool has_namesakes = binder->matcher.is_log || binder->bindings->keeps_builds_apart;
	const char *key = has_namesakes && module->build_id ? module->build_id : module->name;
	json_t *digests = binder->bindings->digests;
	if (!binder->bindings->accumulates)
		return json_object_set_new(digests, key, json_string(digest.text)) < 0 ? &ts_enomem
										       : NULL;
	if (!json_object_get(digests, key))
		json_object_set_new(digests, key, json_object());
	return json_object_set_new(json_object_get(digests, key), digest.text, json_true()) < 0
		       ? &ts_enomem
		       : NULL;
}

static struct ts_error *bind_to(struct local_binder *binder, const struct ts_module_match *module,
				const char *path, bool is_map)
{
	struct ts_digest digest;
	struct ts_error *err = (is_map ? ts_symbol_map_send_indexed
				       : ts_binary_send_indexed)(binder->client, path, &digest);
	return err ? err : add_binding(binder, module, digest);
}

static void guess_by_build_id(const struct local_binder *binder,
			      const struct ts_module_match *module, struct ts_path_list *list)
{
	const char *name = module->name;
	if (!binder->matcher.is_log || !module->build_id)
		return;
	/* A program has unwind tables that its debug file lacks; the kernel's has all that it
	 * needs. */
	bool is_kernel = strcmp(name, TS_KERNEL_MODULE) == 0;
	if (binder->is_profile && !is_kernel)
		ts_guess_in_perf_cache(module->build_id, list);
	/* A log may name a module by a mere label. */
	struct ts_companion_paths paths;
	ts_companion_paths_init(&paths, &binder->client->arguments, name);
	ts_guess_by_build_id(&paths, module->build_id, list);
	ts_companion_paths_deinit(&paths);
	if (is_kernel)
		ts_guess_in_perf_cache(module->build_id, list);
}

/* Of the same trace. In a minidump, that is the program. */
static const struct ts_module_match *first_module_of(const struct local_binder *binder,
						     const struct ts_module_match *module)
{
	const struct ts_module_match *first = binder->matcher.modules.data;
	while (trace_of(binder, first) != trace_of(binder, module))
		first++;
	return first;
}

/* Without a build-id to check, a guess must be safe: under --sysroot an absolute path is never the
 * host's, and a file of the same base name is not enough. */
static void guess_paths(const struct local_binder *binder, const struct ts_module_match *module,
			struct ts_path_list *list)
{
	const char *name = module->name;
	const char *sysroot = ts_arguments_get(&binder->client->arguments, "sysroot", NULL);
	bool is_absolute = name[0] == '/';
	if (binder->is_profile && strcmp(name, TS_KERNEL_MODULE) == 0) {
		guess_by_build_id(binder, module, list);
		return;
	}
	if (strcmp(name, TS_PROGRAM_MODULE) == 0) {
		guess_by_build_id(binder, module, list);
		return;
	}
	struct ts_text first, last;
	if (binder->matcher.is_log && !sysroot && ts_split_title(ts_text_of(name), &first, &last)) {
		ts_path_list_add(list, "%.*s", TS_TEXT_ARGS(first));
		ts_path_list_add(list, "%.*s", TS_TEXT_ARGS(last));
	}
	if (!is_absolute || !sysroot || module->build_id)
		ts_path_list_add(list, "%s", name);
	ts_cleanup_free char *in_root = sysroot ? ts_path_in_root(sysroot, name) : NULL;
	if (in_root)
		ts_path_list_add(list, "%s", in_root);
	const struct ts_local_file *trace = &trace_of(binder, module)->file;
	ts_cleanup_free char *folder =
		trace->is_copy || binder->client->is_drop_in ? NULL : ts_path_folder(trace->name);
	if (folder && !is_absolute)
		ts_path_list_add(list, "%s/%s", folder, name);
	if (folder && module->build_id)
		ts_path_list_add(list, "%s/%s", folder, ts_path_base(name));
	if (module->build_id && !strchr(name, '/') && ts_is_extract(trace))
		ts_guess_library(name, first_module_of(binder, module)->name, sysroot, list);
	guess_by_build_id(binder, module, list);
}

/* The server gives the names, and must not be able to ask for any file that it likes. */
static struct ts_error *check_named_in(struct local_binder *binder,
				       const struct ts_local_trace *trace, const char *name)
{
	if (strcmp(name, TS_PROGRAM_MODULE) == 0) /* Only a debug file is sought for that. */
		return NULL;
	bool is_named = trace->known_paths &&
			ts_string_set_find(trace->known_paths, ts_text_of(name)) != TS_NOT_FOUND;
	struct ts_error *err = NULL;
	if (ts_is_perf_recording(&trace->file))
		is_named = ts_perf_recording_maps(&binder->mappings, &trace->file, name);
	else if (!trace->known_paths)
		err = ts_file_has_path(&trace->file, name, &is_named);
	if (err || is_named)
		return err;
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the server names it but the bytes of %s do not, so it is not sent; "
			       "give it with -e FILE",
			       trace->file.name);
}

/* An --exe with the build-id of the file at the trace's path is that build, with more to say. */
static const char *prefer_exe(struct local_binder *binder, const char *path, const char *build_id)
{
	ts_vector_for_each (exe, &binder->matcher.files) {
		if (*build_id && strcmp(exe->build_id.text, build_id) == 0) {
			exe->is_used = true;
			return exe->path;
		}
	}
	return path;
}

/* A trace must not be able to have any text file sent that it names. */
static bool may_be_map(const struct local_binder *binder, const struct ts_module_match *module)
{
	return binder->is_profile && (strcmp(module->name, TS_KERNEL_MODULE) == 0 ||
				      (ts_is_jit_map_path(module->name) &&
				       ts_is_perf_recording(&trace_of(binder, module)->file)));
}

static struct ts_error *check_against_recording(struct local_binder *binder,
						const struct ts_module_match *module,
						const char *path)
{
	const struct ts_local_file *recording = &trace_of(binder, module)->file;
	struct stat status;
	if (!module->build_id && ts_is_extract(recording) && strcmp(path, module->name) == 0 &&
	    stat(path, &status) == 0 && ts_is_newer(&status, &recording->status))
		return ts_error_format(TS_ERROR_MISMATCH,
				       "the file is newer than the dump, which has no build-id for "
				       "it; give the build that ran with -e");
	if (!ts_is_perf_recording(recording))
		return NULL;
	if (ts_is_jit_map_path(module->name))
		return ts_check_jit_map(recording, path, strcmp(path, module->name) != 0);
	return strcmp(path, module->name) == 0
		       ? ts_check_not_replaced(&binder->mappings, recording, path,
					       module->build_id != NULL)
		       : NULL;
}

/* Returns the first telling reason if no guess serves, and TS_ERROR_NOT_FOUND for want of one. */
static struct ts_error *bind_to_first(struct local_binder *binder,
				      const struct ts_module_match *module,
				      const struct ts_path_list *guesses)
{
	ts_cleanup_error struct ts_error *reason = NULL;
	const char *path;
	ts_path_list_for_each (path, guesses) {
		struct ts_id found;
		bool is_map;
		ts_cleanup_error struct ts_error *err = read_build_id(path, &found, &is_map);
		if (!err && (err = check_named_in(binder, trace_of(binder, module), module->name)))
			return ts_steal(err);
		if (!err && !(err = check_build(module, &found, is_map)) &&
		    !(err = check_against_recording(binder, module, path)) &&
		    !(err = bind_to(binder, module, prefer_exe(binder, path, found.text),
				    is_map && may_be_map(binder, module))))
			return NULL;
		if (!ts_error_is_about_a_file(err))
			return ts_steal(err);
		if (!reason && err->code != TS_ERROR_NOT_FOUND)
			reason = ts_steal(err);
	}
	if (reason)
		return ts_steal(reason);
	if (binder->client->is_drop_in)
		return ts_error_format(TS_ERROR_NOT_FOUND,
				       "there is no such file; run from the folder that holds it");
	return ts_error_format(TS_ERROR_NOT_FOUND, "there is no such file; give it with -e FILE or "
						   "--module NAME=FILE, or use --sysroot");
}

/* What no file holds, the running kernel may provide, if it is the one that was recorded. */
static struct ts_error *bind_to_kernel(struct local_binder *binder,
				       const struct ts_module_match *module,
				       struct ts_error *reason)
{
	const struct ts_local_trace *trace = trace_of(binder, module);
	ts_cleanup(ts_local_file_close) struct ts_local_file copy = { 0 };
	const char *kernel_id = NULL;
	ts_vector_for_each (other, &binder->matcher.modules)
		if (trace_of(binder, other) == trace && strcmp(other->name, TS_KERNEL_MODULE) == 0)
			kernel_id = other->build_id;
	ts_cleanup_error struct ts_error *err =
		ts_copy_from_kernel(&trace->file, kernel_id, module->name,
				    module->build_id && ts_is_extract(&trace->file), &copy);
	if (err || !copy.name)
		return reason;
	struct ts_id found;
	struct ts_digest digest;
	bool is_map;
	if ((err = read_build_id(ts_path_of_fd(copy.fd).text, &found, &is_map)) ||
	    (err = check_named_in(binder, trace, module->name)) ||
	    (err = check_build(module, &found, is_map)))
		return reason;
	const char *exe = prefer_exe(binder, NULL, found.text);
	if (exe)
		err = bind_to(binder, module, exe, false);
	else if (!(err = ts_kernel_copy_send_indexed(binder->client, &copy, &digest)))
		err = add_binding(binder, module, digest);
	if (err)
		return reason;
	ts_error_destroy(reason);
	return NULL;
}

static struct ts_error *bind_by_path(struct local_binder *binder,
				     const struct ts_module_match *module)
{
	/* Its paths are of another time, and perhaps of another machine. */
	if (trace_of(binder, module)->file.is_stored)
		return NULL;
	/* A trace with numbered libraries has no paths. */
	if (!binder->matcher.is_log && ts_count_numbered_libraries(&binder->matcher))
		return NULL;
	ts_cleanup(ts_path_list_deinit) struct ts_path_list guesses = { 0 };
	guess_paths(binder, module, &guesses);
	if (guesses.failed)
		return &ts_enomem;
	ts_cleanup_error struct ts_error *err = bind_to_first(binder, module, &guesses);
	if (err && err->code == TS_ERROR_NOT_FOUND && binder->is_profile)
		err = bind_to_kernel(binder, module, err);
	if (!err || !ts_error_is_about_a_file(err))
		return ts_steal(err);
	/* The daemon may have that build without us, and says so if it has not. */
	if (module->build_id && (err->code == TS_ERROR_NOT_FOUND || err->code == TS_ERROR_MISMATCH))
		return NULL;
	/* Of a profile's, it also says how much they weigh. Of bare addresses, it knows more. */
	if ((binder->is_profile || strcmp(module->name, TS_PROGRAM_MODULE) == 0) &&
	    err->code == TS_ERROR_NOT_FOUND)
		return NULL;
	ts_say_warning("module %s: %s", module->name, err->message);
	return ts_string_set_add(&binder->bindings->reported, ts_text_of(module->name)) ==
			       TS_NOT_FOUND
		       ? &ts_enomem
		       : NULL;
}

static struct ts_error *bind_module(struct local_binder *binder,
				    const struct ts_module_match *module)
{
	if (!module->offer)
		return bind_by_path(binder, module);
	const char *path = module->offer->path, *name;
	struct ts_id found;
	bool is_map;
	struct ts_error *err = identify_given(binder, path, &name, &found, &is_map);
	if (err)
		return err;
	if (!(err = check_build(module, &found, is_map)))
		return bind_to(binder, module, path, is_map && binder->is_profile);
	if (!binder->matcher.is_log)
		return ts_error_prefix(err, "%s", path);
	/* A log is still worth reading, and the daemon may have the right build. */
	ts_error_destroy(err);
	if (!binder->is_profile || !(module->offer->ways & 1U << TS_MATCH_BUILD_ID))
		ts_say_warning("%s is not used for %s: the %s's build has the build-id %s", path,
			       module->name, binder->is_profile ? "profile" : "log",
			       module->build_id);
	return bind_by_path(binder, module);
}

/* Bind the module @p number to each of the files that match it alike. */
static struct ts_error *bind_rivals(struct local_binder *binder, size_t number)
{
	struct ts_matcher *matcher = &binder->matcher;
	struct ts_module_match *module = &matcher->modules.data[number];
	struct ts_error *err = NULL;
	for (module->choice = 1; module->choice <= module->rival_count && !err; module->choice++) {
		ts_vector_for_each (other, &matcher->modules)
			other->offer = NULL;
		ts_match_modules(matcher);
		err = bind_module(binder, module);
	}
	return err;
}

static struct ts_error *note_used(struct ts_string_set *used, const struct ts_offer_vector *offers)
{
	ts_vector_for_each (offer, offers)
		if (offer->is_used &&
		    ts_string_set_add(used, ts_text_of(offer->path)) == TS_NOT_FOUND)
			return &ts_enomem;
	return NULL;
}

void ts_modules_warn_of_unused(const struct ts_arguments *arguments,
			       const struct ts_bindings *bindings)
{
	const char *value;
	for (size_t at = 0; (value = ts_arguments_next(arguments, "exe", &at));)
		if (ts_string_set_find(&bindings->used, ts_text_of(value)) == TS_NOT_FOUND)
			ts_say_warning("%s matches no module of any file; bind it with --module "
				       "NAME=FILE",
				       value);
	for (size_t at = 0; (value = ts_arguments_next(arguments, "module", &at));)
		if (ts_string_set_find(&bindings->used,
				       ts_text_of(split_module_flag(value).path)) == TS_NOT_FOUND)
			ts_say_warning("--module %s names no module of any file; spell NAME as the "
				       "files do",
				       value);
}

struct ts_error *ts_modules_bind(struct ts_client *client,
				 const struct ts_local_trace_vector *traces,
				 struct ts_bindings *bindings)
{
	struct ts_error *err;
	ts_cleanup(binder_deinit) struct local_binder binder = { .client = client,
								 .bindings = bindings };
	if (!bindings->digests && !(bindings->digests = json_object()))
		return &ts_enomem;
	ts_vector_for_each (trace, traces)
		if ((err = list_modules(&binder, trace)))
			return err;
	if ((err = match_flags(&binder)))
		return err;
	const struct ts_matcher *matcher = &binder.matcher;
	if (!matcher->modules.size && matcher->files.size == 1 && !matcher->is_log)
		return ts_binary_send_indexed(client, matcher->files.data->path, &bindings->sole);
	for (size_t i = 0; i < matcher->modules.size && !err; i++) {
		const struct ts_module_match *module = &matcher->modules.data[i];
		if (!binder.modules.data[i].is_excluded)
			err = bindings->accumulates && module->rival_count && !module->build_id
				      ? bind_rivals(&binder, i)
				      : bind_module(&binder, module);
	}
	if (!err && bindings->accumulates && !(err = note_used(&bindings->used, &matcher->files)))
		return note_used(&bindings->used, &matcher->options);
	if (err)
		return err;
	ts_vector_for_each (exe, &matcher->files)
		if (!exe->is_used && !matcher->is_partial)
			ts_say_warning("%s matches no module of the trace; bind it with --module "
				       "NAME=FILE",
				       exe->path);
	return NULL;
}
