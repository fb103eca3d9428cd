#include "client/jobs/order.h"

#include "client/files/binary.h"
#include "client/jobs/job.h"

const struct ts_flag ts_order_flags[] = {
	{ .name = "target", .value = "FILE", .help = "the release build, if another was traced" },
	{ .name = "order-module",
	  .value = "NAME",
	  .help = "which module of the traces is meant",
	  .traits = TS_FLAG_JOB },
	{ .name = "page-size", .value = "SIZE", .help = "4K unless given", .traits = TS_FLAG_JOB },
	{ 0 },
};

static struct ts_error *add_digest(struct ts_client *client, const char *path,
				   struct ts_buffer *query, const char *name)
{
	struct ts_digest digest;
	struct ts_error *err = ts_binary_send_indexed(client, path, &digest);
	if (!err)
		ts_query_add(query, name, digest.text);
	return err;
}

static const char *sole_exe(const struct ts_arguments *arguments)
{
	size_t position = 0;
	const char *path = ts_arguments_next(arguments, "exe", &position);
	return path && !ts_arguments_next(arguments, "exe", &position) ? path : NULL;
}

struct ts_error *ts_order_add_target(struct ts_client *client, struct ts_buffer *query)
{
	const char *target = ts_arguments_get(&client->arguments, "target", NULL);
	return target ? add_digest(client, target, query, "target") : NULL;
}

struct ts_error *ts_order_add_module(struct ts_client *client, struct ts_buffer *query)
{
	const char *exe = sole_exe(&client->arguments);
	return exe ? add_digest(client, exe, query, "order_module") : NULL;
}

static struct ts_error *add_binaries(struct ts_client *client, struct ts_buffer *query)
{
	struct ts_error *err = ts_order_add_target(client, query);
	if (err || ts_arguments_get(&client->arguments, "order-module", NULL))
		return err;
	return ts_order_add_module(client, query);
}

struct ts_error *ts_order_run(struct ts_client *client, const char *route,
			      const char *default_format, struct ts_local_file *trace)
{
	struct ts_error *err =
		ts_arguments_set_default(&client->arguments, "format", default_format);
	return err ? err
		   : ts_job_run(client, &(struct ts_job){ route, trace, .extend = add_binaries });
}
