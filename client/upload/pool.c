#include "client/upload/pool.h"

struct pool {
	const struct ts_client *client;
	struct ts_file_list *list;
	ts_upload_step *step;
	struct ts_server_handle *servers[TS_MAX_THREADS]; /* A connection for each thread. */
};

static struct ts_error *work_on_group(void *context, size_t thread, size_t group)
{
	struct pool *pool = context;
	struct ts_server_handle **server = &pool->servers[thread];
	struct ts_error *err = *server ? NULL : ts_server_copy(pool->client->server, server);
	if (err)
		return err;
	struct ts_client client = { .arguments = pool->client->arguments, .server = *server };
	struct ts_upload_item *items = pool->list->items.data;
	for (uint32_t i = pool->list->groups.data[group].first; i != TS_NOT_FOUND;
	     i = items[i].next_in_group) {
		if (items[i].failure)
			continue;
		if ((err = pool->step(&client, pool->list, &items[i])) &&
		    !ts_error_is_about_a_file(err))
			return err;
		items[i].failure = err;
	}
	return NULL;
}

struct ts_error *ts_upload_pool_run(const struct ts_client *client, size_t size,
				    struct ts_file_list *list, ts_upload_step *step)
{
	struct pool pool = { .client = client, .list = list, .step = step };
	struct ts_error *err = ts_run_tasks((struct ts_threads){ .count = size }, list->groups.size,
					    work_on_group, &pool);
	for (size_t i = 0; i < size; i++)
		ts_server_destroy(pool.servers[i]);
	return err;
}
