#include "client/jobs/crashes.h"

#include <elf.h>
#include <errno.h>
#include <fts.h>

#include "client/console.h"
#include "client/files/binary.h"
#include "client/files/dumps.h"
#include "client/http/multipart.h"
#include "client/jobs/hold.h"
#include "client/jobs/job.h"
#include "client/path.h"
#include "common/elf_identity.h"

TS_DEFINE_CLEANUP(FTS *, fts_close)

struct collector {
	struct ts_client *client;
	struct ts_multipart body;
	struct ts_bindings bindings;
	struct ts_string_set files;   /* Identities, so that a file with two names counts once. */
	struct ts_string_set modules; /* Those that have been looked for: see module_key(). */
	struct ts_buffer key;
	struct ts_error *first_fault;
	size_t count;
};

static void collector_deinit(struct collector *collector)
{
	ts_multipart_deinit(&collector->body);
	ts_bindings_deinit(&collector->bindings);
	ts_string_set_deinit(&collector->files);
	ts_string_set_deinit(&collector->modules);
	ts_buffer_deinit(&collector->key);
	ts_error_destroy(collector->first_fault);
}

static struct ts_text module_key(struct collector *collector, const json_t *module,
				 const char *folder)
{
	const char *parts[] = { ts_json_member(module, "build_id"), ts_json_member(module, "name"),
				folder };
	collector->key.size = 0;
	for (size_t i = 0; i < TS_ARRAY_SIZE(parts); i++) {
		ts_buffer_text(&collector->key, ts_text_of(parts[i]));
		ts_buffer_char(&collector->key, '\0');
	}
	return ts_buffer_view(&collector->key);
}

static bool was_sought(struct collector *collector, const json_t *module, const char *folder)
{
	return ts_string_set_find(&collector->modules, module_key(collector, module, folder)) !=
	       TS_NOT_FOUND;
}

/* A trace's folder may hold the file of a relative path, or of a build-id that is still missing. */
static bool depends_on_folder(const struct collector *collector, const json_t *module)
{
	const char *name = ts_json_member(module, "name"), *id = ts_json_member(module, "build_id");
	return id ? !json_object_get(collector->bindings.digests, id) : name && *name != '/';
}

/* Hundreds of crashes name the same few modules, which are looked for once. */
static struct ts_error *bind_new_modules(struct collector *collector, struct ts_local_trace *trace)
{
	ts_cleanup_free char *folder = ts_path_folder(trace->file.name);
	const json_t *modules = json_object_get(trace->description, "modules"), *module;
	bool has_new = false;
	size_t i;
	json_array_foreach (modules, i, module)
		has_new |= !was_sought(collector, module, NULL) &&
			   !was_sought(collector, module, folder);
	if (!has_new)
		return NULL;
	struct ts_local_trace_vector traces = { .data = trace, .size = 1 };
	struct ts_error *err = ts_modules_bind(collector->client, &traces, &collector->bindings);
	json_array_foreach (modules, i, module) {
		struct ts_text key = module_key(
			collector, module, depends_on_folder(collector, module) ? folder : NULL);
		if (!err && (collector->key.failed ||
			     ts_string_set_add(&collector->modules, key) == TS_NOT_FOUND))
			err = &ts_enomem;
	}
	return err;
}

static bool may_have_crash(const json_t *description)
{
	size_t i;
	const json_t *format;
	json_array_foreach (json_object_get(description, "formats"), i, format)
		if (ts_text_equal(ts_text_of(ts_json_member(format, "route")), TS_TEXT("crashes")))
			return true;
	return false;
}

/* Takes @p fault over. The daemon counts the file with the rest. */
static struct ts_error *note_fault(struct collector *collector, const char *path,
				   struct ts_error *fault)
{
	ts_cleanup_free char *option = ts_path_format("%s\n%s", path, fault->message);
	if (collector->first_fault)
		ts_error_destroy(fault);
	else
		collector->first_fault = fault;
	if (option)
		ts_multipart_add_option(&collector->body, "unreadable", option);
	return option ? NULL : &ts_enomem;
}

static void local_trace_deinit(struct ts_local_trace *trace)
{
	ts_local_file_close(&trace->file);
	json_decref(trace->description);
}

static struct ts_error *check_found(const char *path)
{
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	struct ts_error *err = ts_local_file_open(path, &file);
	return err ? err : ts_check_dump_or_text(&file);
}

static struct ts_error *add_file(struct collector *collector, const char *path, bool was_found)
{
	ts_cleanup(local_trace_deinit) struct ts_local_trace trace = { 0 };
	struct ts_error *err = was_found ? check_found(path) : NULL;
	if (!err)
		err = ts_job_send_trace(collector->client, path, &trace);
	if (err && (err->code == TS_ERROR_NOT_FOUND
			    ? was_found
			    : ts_error_is_about_a_file(err) || err->code == TS_ERROR_BAD_REQUEST ||
				      err->code == TS_ERROR_BAD_ENCODING)) {
		if (!was_found)
			collector->client->exit_status = EXIT_FAILURE;
		return note_fault(collector, path, err);
	}
	if (err)
		return err;
	collector->count++;
	ts_multipart_add_option(&collector->body, "trace",
				ts_json_member(trace.description, "trace_id"));
	ts_multipart_add_option(&collector->body, "name", trace.file.name ? trace.file.name : path);
	return may_have_crash(trace.description) ? bind_new_modules(collector, &trace) : NULL;
}

static struct ts_error *add_once(struct collector *collector, const char *path,
				 const struct stat *status, bool was_found)
{
	struct ts_file_identity identity = { status->st_dev, status->st_ino, status->st_size };
	size_t known = ts_string_set_size(&collector->files);
	uint32_t number = ts_string_set_add(&collector->files, ts_file_identity_key(&identity));
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	return number == known ? add_file(collector, path, was_found) : NULL;
}

/* Programs often lie among their crashes. */
static bool is_binary(const char *path)
{
	ts_cleanup(ts_local_file_close) struct ts_local_file file = { 0 };
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	ts_cleanup_error struct ts_error *err = ts_local_file_open(path, &file);
	return !err && !(err = ts_elf_identity_init(&elf, file.fd, path)) && elf.type != ET_CORE;
}

static struct ts_error *add_entry(struct collector *collector, FTS *walk, FTSENT *entry)
{
	const char *path = entry->fts_path;
	struct stat status;
	if (entry->fts_level && *entry->fts_name == '.')
		fts_set(walk, entry, FTS_SKIP);
	else if (entry->fts_errno && entry->fts_errno != ENOENT)
		return note_fault(collector, path,
				  ts_error_errno(entry->fts_errno, "cannot read %s", path));
	else if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && !is_binary(path))
		return add_once(collector, path, &status, true);
	return NULL;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static struct ts_error *add_operand(struct collector *collector, char *path)
{
	struct stat status;
	if (strcmp(path, "-") == 0 || stat(path, &status) < 0)
		return add_file(collector, path, false);
	if (!S_ISDIR(status.st_mode))
		return S_ISREG(status.st_mode) && is_binary(path) &&
				       collector->client->arguments.operand_count > 1
			       ? NULL
			       : add_once(collector, path, &status, false);
	ts_cleanup(fts_closep) FTS *walk =
		fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			 compare_names);
	for (FTSENT *entry; walk && (entry = fts_read(walk));) {
		struct ts_error *err = add_entry(collector, walk, entry);
		if (err)
			return err;
	}
	return !walk || errno ? ts_error_errno(errno, "cannot read the folder %s", path) : NULL;
}

static struct ts_error *run_job(struct collector *collector)
{
	struct ts_client *client = collector->client;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer target = { 0 };
	ts_buffer_string(&target, "/v1/crashes");
	ts_arguments_append_query(&client->arguments, &target);
	struct ts_http_request request = { .method = "POST",
					   .target = ts_buffer_c_string(&target),
					   .output = &client->output,
					   .verb = "grouping",
					   .subject = "the crashes" };
	ts_multipart_add_modules(&collector->body, collector->bindings.digests);
	ts_cleanup(ts_response_deinit) struct ts_response response = { 0 };
	struct ts_error *err;
	if (!(err = ts_multipart_attach(&collector->body, &request)) &&
	    !(err = ts_server_send(client->server, &request, &response)))
		ts_job_report(client, &collector->bindings, &response);
	return err;
}

struct ts_error *ts_crashes_run(struct ts_client *client)
{
	const struct ts_arguments *arguments = &client->arguments;
	ts_cleanup(collector_deinit) struct collector collector = { .client = client,
								    .bindings.accumulates = true };
	ts_cleanup(ts_job_hold_release) struct ts_job_hold hold = { .server = client->server };
	struct ts_error *err = ts_modules_check_flags(arguments);
	if (!err)
		ts_job_hold_take(&hold);
	for (size_t i = 0; i < arguments->operand_count && !err; i++)
		err = add_operand(&collector, arguments->operands[i]);
	if (err)
		return err;
	if (collector.first_fault && !collector.count)
		return ts_steal(collector.first_fault);
	if (!collector.count)
		return ts_error_format(TS_ERROR_NOT_FOUND,
				       "there is no log, core or minidump in %s; give a folder "
				       "that holds some",
				       arguments->operands[0]);
	ts_modules_warn_of_unused(arguments, &collector.bindings);
	return run_job(&collector);
}
