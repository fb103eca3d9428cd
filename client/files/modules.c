#include "client/files/modules.h"

#include "client/console.h"
#include "client/files/binary.h"
#include "client/files/companion_paths.h"
#include "client/files/mentions.h"
#include "client/path.h"
#include "common/elf_identity.h"

/* What tells one local ELF file from another. */
struct program {
	const char *path;
	struct ts_id build_id;
	struct stat status;
	bool used;
};

struct module {
	const char *name;
	const char *build_id;	      /* NULL if no trace has it. */
	const struct ts_trace *trace; /* The oldest that names it. */
	bool is_excluded;
	struct program *program; /* From the command line. */
};

TS_DEFINE_VECTOR(program_vector, struct program)
TS_DEFINE_VECTOR(module_vector, struct module)

struct binder {
	struct ts_client *client;
	struct ts_bindings *bindings;
	struct program_vector programs; /* Those of --exe, then those of --module. */
	size_t exe_count;
	struct module_vector modules;
	struct ts_string_set names; /* Numbered as the modules are. Not kept for a log. */
	bool is_log, is_partial;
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
}

static void binder_deinit(struct binder *binder)
{
	program_vector_deinit(&binder->programs);
	module_vector_deinit(&binder->modules);
	ts_string_set_deinit(&binder->names);
}

bool ts_describes_log(const json_t *description)
{
	return ts_text_equal(ts_text_of(ts_json_member(description, "kind")), TS_TEXT("crashlog"));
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

static struct ts_error *identify(const char *path, struct program *ret)
{
	struct ts_error *err;
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	if ((err = ts_local_file_open(path, &file)) ||
	    (err = ts_elf_identity_init(&elf, file.fd, path)))
		return err;
	*ret = (struct program){ .path = path, .build_id = elf.build_id, .status = file.status };
	return NULL;
}

/* There must be room, since modules point at programs. */
static struct ts_error *add_program(struct binder *binder, const char *path)
{
	struct ts_error *err = identify(path, &binder->programs.data[binder->programs.size]);
	binder->programs.size += !err;
	return err;
}

static bool is_newer(const struct stat *a, const struct stat *b)
{
	return a->st_mtim.tv_sec != b->st_mtim.tv_sec ? a->st_mtim.tv_sec > b->st_mtim.tv_sec
						      : a->st_mtim.tv_nsec > b->st_mtim.tv_nsec;
}

static struct ts_error *list_modules(struct binder *binder, const struct ts_trace *trace)
{
	const json_t *list = json_object_get(trace->description, "modules");
	binder->is_log = ts_describes_log(trace->description);
	binder->is_partial = trace->is_partial;
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *name = ts_json_member(json_array_get(list, i), "name");
		if (!name)
			return ts_server_confused(binder->client->server);
		uint32_t number = binder->is_log
					  ? binder->modules.size
					  : ts_string_set_add(&binder->names, ts_text_of(name));
		if (number == TS_NOT_FOUND ||
		    (number == binder->modules.size &&
		     !module_vector_append(&binder->modules,
					   (struct module){ .name = name, .trace = trace })))
			return &ts_enomem;
		struct module *module = &binder->modules.data[number];
		module->is_excluded =
			json_is_true(json_object_get(json_array_get(list, i), "excluded"));
		if (!module->build_id)
			module->build_id = ts_json_member(json_array_get(list, i), "build_id");
		if (is_newer(&module->trace->file.status, &trace->file.status))
			module->trace = trace;
	}
	return NULL;
}

/* Android writes a library in an archive as ARCHIVE!LIBRARY. */
static struct ts_text base_name_of(const struct module *module)
{
	const char *name = ts_path_base(module->name), *member = strstr(name, ".apk!");
	return ts_text_of(member ? member + strlen(".apk!") : name);
}

/* Whether the modules with the base name @p name are one file. In a log, a program may be named by
 * its absolute path and by how it was started. */
static bool is_sole_base_name(const struct binder *binder, struct ts_text name)
{
	const char *found = NULL;
	ts_vector_for_each (module, &binder->modules) {
		if (!ts_text_equal(base_name_of(module), name) ||
		    (binder->is_log && module->name[0] != '/'))
			continue;
		if (found && strcmp(found, module->name) != 0)
			return false;
		found = module->name;
	}
	return true;
}

/* Give the file at @p path to the modules that are called @p name. */
static struct ts_error *give_file(struct binder *binder, struct ts_text name, bool is_base_name,
				  const char *path, bool *is_given)
{
	ts_vector_for_each (module, &binder->modules) {
		if (!ts_text_equal(is_base_name ? base_name_of(module) : ts_text_of(module->name),
				   name))
			continue;
		struct ts_error *err = *is_given ? NULL : add_program(binder, path);
		if (err)
			return err;
		module->program = ts_vector_last(&binder->programs);
		*is_given = true;
	}
	return NULL;
}

/* Either side of NAME=FILE may hold '=', so the split is the one that names a module. */
static struct ts_error *apply_module_flag(struct binder *binder, const char *pair)
{
	for (const char *split = strchr(pair, '='); split; split = strchr(split + 1, '=')) {
		struct ts_text name = { pair, split - pair };
		bool is_given = false;
		struct ts_error *err = give_file(binder, name, false, split + 1, &is_given);
		if (!err && !is_given && is_sole_base_name(binder, name))
			err = give_file(binder, name, true, split + 1, &is_given);
		if (err || is_given)
			return err;
	}
	if (!binder->is_partial)
		ts_say_warning("--module %s names no module of the trace; spell NAME as the trace "
			       "does",
			       pair);
	return NULL;
}

static bool has_build_id(const struct program *program, const char *build_id)
{
	return build_id && *build_id && strcmp(program->build_id.text, build_id) == 0;
}

static bool has_other_build_id(const struct program *program, const struct module *module)
{
	return module->build_id && !has_build_id(program, module->build_id);
}

/* The ways in which an --exe can stand for a module, the surest first. */
enum match {
	BY_BUILD_ID,
	BY_NAME,
	BY_BASE_NAME,
	AS_THE_ONLY_ONE,
};

static bool matches(const struct binder *binder, enum match way, const struct program *program,
		    const struct module *module)
{
	struct ts_text base_name = ts_text_of(ts_path_base(program->path));
	struct stat status;
	switch (way) {
	case BY_BUILD_ID:
		return has_build_id(program, module->build_id);
	case BY_NAME:
		return stat(module->name, &status) == 0 && ts_same_file(&status, &program->status);
	case BY_BASE_NAME:
		return (!program->used || binder->is_log) &&
		       ts_text_equal(base_name, base_name_of(module)) &&
		       is_sole_base_name(binder, base_name);
	default:
		/* All the frames of a log may be in a library that nobody meant. */
		return binder->modules.size == 1 && binder->exe_count == 1 && !binder->is_partial &&
		       (!binder->is_log || stat(module->name, &status) < 0);
	}
}

/* Between different files that match alike, only a build-id or --module may decide. */
static struct ts_error *match_exe(struct binder *binder, enum match way, struct module *module)
{
	for (size_t i = 0; i < binder->exe_count; i++) {
		struct program *program = &binder->programs.data[i];
		if (!matches(binder, way, program, module))
			continue;
		if (!module->program)
			module->program = program;
		else if (way == BY_BASE_NAME &&
			 !ts_same_file(&program->status, &module->program->status))
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "both %s and %s could be the module %s; choose with "
					       "--module NAME=FILE",
					       module->program->path, program->path, module->name);
		program->used = true;
	}
	return NULL;
}

static struct ts_error *apply_flags(struct binder *binder)
{
	struct ts_error *err = NULL;
	const struct ts_arguments *arguments = &binder->client->arguments;
	const char *value;
	if (!program_vector_reserve(&binder->programs, arguments->settings.size))
		return &ts_enomem;
	for (size_t at = 0; !err && (value = ts_arguments_next(arguments, "exe", &at));)
		err = add_program(binder, value);
	binder->exe_count = binder->programs.size;
	for (size_t at = 0; !err && (value = ts_arguments_next(arguments, "module", &at));)
		err = apply_module_flag(binder, value);
	for (enum match way = BY_BUILD_ID; way <= AS_THE_ONLY_ONE; way++)
		ts_vector_for_each (module, &binder->modules)
			if (!err && !module->program)
				err = match_exe(binder, way, module);
	return err;
}

static struct ts_error *bind_to(struct binder *binder, const struct module *module,
				const struct program *program)
{
	const struct ts_local_file *trace = &module->trace->file;
	if (has_other_build_id(program, module))
		return ts_error_format(TS_ERROR_MISMATCH,
				       "%s is not the build that %s was recorded from, which has "
				       "the build-id %s; give that build%s",
				       program->path, trace->name, module->build_id,
				       binder->client->is_drop_in ? "" : " with -e");
	struct ts_digest digest;
	struct ts_error *err = ts_binary_share_indexed(binder->client, program->path, &digest);
	if (err)
		return err;
	const char *key = binder->is_log && module->build_id ? module->build_id : module->name;
	return json_object_set_new(binder->bindings->digests, key, json_string(digest.text)) < 0
		       ? &ts_enomem
		       : NULL;
}

/* Without a build-id to check, a guess must be safe: under --sysroot an absolute path is never the
 * host's, and a file of the same base name is not enough. */
static void guess_paths(const struct binder *binder, const struct module *module,
			struct ts_path_list *list)
{
	const char *name = module->name;
	const char *sysroot = ts_arguments_get(&binder->client->arguments, "sysroot", NULL);
	bool is_absolute = name[0] == '/';
	if (!is_absolute || !sysroot || module->build_id)
		ts_path_list_add(list, "%s", name);
	ts_cleanup_free char *in_root = sysroot ? ts_path_in_root(sysroot, name) : NULL;
	if (in_root)
		ts_path_list_add(list, "%s", in_root);
	const struct ts_local_file *trace = &module->trace->file;
	ts_cleanup_free char *folder =
		trace->is_copy || binder->client->is_drop_in ? NULL : ts_path_folder(trace->name);
	if (folder && !is_absolute)
		ts_path_list_add(list, "%s/%s", folder, name);
	if (folder && module->build_id)
		ts_path_list_add(list, "%s/%s", folder, ts_path_base(name));
	if (!binder->is_log || !module->build_id)
		return;
	/* A log may name a module by a mere label. */
	struct ts_companion_paths paths;
	ts_companion_paths_init(&paths, &binder->client->arguments, name);
	ts_guess_by_build_id(&paths, module->build_id, list);
	ts_companion_paths_deinit(&paths);
}

static struct ts_error *check_mention(const struct module *module)
{
	const struct ts_trace *trace = module->trace;
	bool is_mentioned =
		trace->mentioned &&
		ts_string_set_find(trace->mentioned, ts_text_of(module->name)) != TS_NOT_FOUND;
	struct ts_error *err = trace->mentioned ? NULL
						: ts_local_file_mentions(&trace->file, module->name,
									 &is_mentioned);
	if (err || is_mentioned)
		return err;
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the server names it but the bytes of %s do not, so it is not sent; "
			       "give it with -e FILE",
			       trace->file.name);
}

/* An --exe with the build-id of the file at the trace's path is that build, with more to say. */
static const struct program *prefer_exe(struct binder *binder, const struct program *found)
{
	for (size_t i = 0; i < binder->exe_count; i++) {
		struct program *program = &binder->programs.data[i];
		if (has_build_id(program, found->build_id.text)) {
			program->used = true;
			return program;
		}
	}
	return found;
}

/* Returns the first telling reason if no guess serves, and TS_ERROR_NOT_FOUND for want of one. */
static struct ts_error *bind_to_first(struct binder *binder, const struct module *module,
				      const struct ts_path_list *guesses)
{
	ts_cleanup_error struct ts_error *reason = NULL;
	const char *path;
	ts_path_list_for_each (path, guesses) {
		struct program found;
		ts_cleanup_error struct ts_error *err = identify(path, &found);
		if (!err && (err = check_mention(module)))
			return ts_steal(err);
		if (!err && !(err = bind_to(binder, module, prefer_exe(binder, &found))))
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

static struct ts_error *bind_by_path(struct binder *binder, const struct module *module)
{
	ts_cleanup(ts_path_list_deinit) struct ts_path_list guesses = { 0 };
	guess_paths(binder, module, &guesses);
	if (guesses.failed)
		return &ts_enomem;
	ts_cleanup_error struct ts_error *err = bind_to_first(binder, module, &guesses);
	if (!err || !ts_error_is_about_a_file(err))
		return ts_steal(err);
	/* The daemon may have that build without us, and says so if it has not. */
	if (module->build_id && (err->code == TS_ERROR_NOT_FOUND || err->code == TS_ERROR_MISMATCH))
		return NULL;
	ts_say_warning("module %s: %s", module->name, err->message);
	return ts_string_set_add(&binder->bindings->reported, ts_text_of(module->name)) ==
			       TS_NOT_FOUND
		       ? &ts_enomem
		       : NULL;
}

/* A log is worth reading even if a file is of another build, and the daemon may have the right one.
 */
static struct ts_error *bind_module(struct binder *binder, const struct module *module)
{
	if (module->is_excluded)
		return NULL;
	if (!module->program)
		return bind_by_path(binder, module);
	if (!binder->is_log || !has_other_build_id(module->program, module))
		return bind_to(binder, module, module->program);
	ts_say_warning("%s is not used for %s: the log's build has the build-id %s",
		       module->program->path, module->name, module->build_id);
	return bind_by_path(binder, module);
}

struct ts_error *ts_modules_bind(struct ts_client *client, const struct ts_trace_vector *traces,
				 struct ts_bindings *bindings)
{
	struct ts_error *err;
	ts_cleanup(binder_deinit) struct binder binder = { .client = client, .bindings = bindings };
	if (!(bindings->digests = json_object()))
		return &ts_enomem;
	ts_vector_for_each (trace, traces)
		if ((err = list_modules(&binder, trace)))
			return err;
	if ((err = apply_flags(&binder)))
		return err;
	if (!binder.modules.size && binder.exe_count == 1 && !binder.is_log)
		return ts_binary_share_indexed(client, binder.programs.data[0].path,
					       &bindings->sole);
	ts_vector_for_each (module, &binder.modules)
		if ((err = bind_module(&binder, module)))
			return err;
	for (size_t i = 0; i < binder.exe_count && !binder.is_partial; i++)
		if (!binder.programs.data[i].used)
			ts_say_warning("%s matches no module of the trace; bind it with --module "
				       "NAME=FILE",
				       binder.programs.data[i].path);
	return NULL;
}
