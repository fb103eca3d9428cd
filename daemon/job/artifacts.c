/* What debuginfod's clients ask for: a binary's debug file, its program, or a section of either. */
#include <inttypes.h>

#include "common/elf_identity.h"
#include "daemon/job/jobs.h"
#include "daemon/job/publishing.h"
#include "daemon/trace/trace.h"

/* A client keeps what it gets, so a program that has no DWARF must not pass for a debug file. */
static const struct ts_file *debug_file_of(const struct ts_plan *plan)
{
	const struct ts_file *file = plan->debug ? plan->debug : plan->program;
	return file->info->kind != TS_KIND_PROGRAM || file->info->has[TS_HAS_LINES] ? file : NULL;
}

static const struct ts_file *program_of(const struct ts_plan *plan)
{
	return plan->program->info->kind == TS_KIND_PROGRAM ? plan->program : NULL;
}

struct artifact_request {
	struct ts_request *request;
	struct ts_reply *reply;
	struct ts_plan *plan;
	uint64_t max_size; /* 0: any. */
	int64_t deadline;
};

static void download_deinit(struct artifact_request *download)
{
	ts_plan_release(download->plan);
}

static struct ts_error *make_plan(struct artifact_request *download)
{
	const struct ts_request *request = download->request;
	ts_plan_release(ts_steal(download->plan));
	return ts_resolver_plan_locally(request->service->resolver,
					ts_personal_space(&request->caller), request->id.text,
					download->deadline, &download->plan);
}

static struct ts_error *begin(struct artifact_request *download)
{
	struct ts_request *request = download->request;
	download->max_size = ts_options_integer(&request->options, "max_size", 0, 0, INT64_MAX);
	download->deadline = ts_request_deadline(request);
	struct ts_error *err = ts_options_finish(&request->options);
	return err ? err : make_plan(download);
}

/* Takes @p fd over on success. */
static struct ts_error *send_part(const struct artifact_request *download,
				  const struct ts_file *file, int *fd, uint64_t offset,
				  uint64_t size)
{
	if (download->max_size && size > download->max_size)
		return ts_error_format(TS_ERROR_OVER_MAX_SIZE,
				       "it has %" PRIu64 " bytes; raise DEBUGINFOD_MAXSIZE", size);
	char *name = strdup(*file->name ? file->name : file->digest.text);
	if (!name)
		return &ts_enomem;
	download->reply->file =
		(struct ts_reply_file){ name, ts_steal_fd(fd), offset, size,
					.stored_at = file->uploaded_at / TS_MICROSECONDS_A_SECOND };
	return NULL;
}

static struct ts_error *send_whole(struct ts_request *request, struct ts_reply *reply,
				   const struct ts_file *(*choose)(const struct ts_plan *),
				   const char *what)
{
	ts_cleanup(download_deinit) struct artifact_request download = { .request = request,
									 .reply = reply };
	struct ts_error *err = begin(&download);
	/* Clients remember a miss for minutes, so it must not be out of date. */
	if (!err && !choose(download.plan) && !(err = ts_catalog_sync(request->service->store, 0)))
		err = make_plan(&download);
	if (err)
		return err;
	const struct ts_file *file = choose(download.plan);
	if (!file)
		return ts_error_format(TS_ERROR_MISSING, "no %s is stored for %s; upload it", what,
				       request->id.text);
	ts_cleanup_close int fd = -1;
	err = ts_catalog_open(request->service->store, file, &fd);
	return err ? err : send_part(&download, file, &fd, 0, file->size);
}

struct ts_error *ts_send_debug_file(struct ts_request *request, struct ts_reply *reply)
{
	return send_whole(request, reply, debug_file_of, "debug information");
}

struct ts_error *ts_send_program(struct ts_request *request, struct ts_reply *reply)
{
	return send_whole(request, reply, program_of, "executable");
}

/* Leaves the reply as it was if the file lacks the section. */
static struct ts_error *send_section_of(const struct artifact_request *download,
					const struct ts_file *file, const char *name)
{
	ts_cleanup_close int fd = -1;
	ts_cleanup(ts_elf_identity_deinit) struct ts_elf_identity elf = { 0 };
	struct ts_error *err;
	if ((err = ts_catalog_open(download->request->service->store, file, &fd)) ||
	    (err = ts_elf_identity_init(&elf, fd, download->request->id.text)))
		return err;
	struct ts_elf_extent section;
	if (!*name || !ts_elf_identity_find(&elf, name, &section) ||
	    section.offset > elf.file_size || section.size > elf.file_size - section.offset)
		return NULL;
	return send_part(download, file, &fd, section.offset, section.size);
}

struct ts_error *ts_send_section(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(download_deinit) struct artifact_request download = { .request = request,
									 .reply = reply };
	const char *name = ts_options_string(&request->options, "section", "");
	struct ts_error *err = begin(&download);
	if (!err && download.plan->debug)
		err = send_section_of(&download, download.plan->debug, name);
	if (!err && !reply->file.name)
		err = send_section_of(&download, download.plan->program, name);
	if (err || reply->file.name)
		return err;
	return ts_error_format(TS_ERROR_NOT_FOUND, "no stored file of %s holds a section '%.60s'",
			       request->id.text, name);
}
