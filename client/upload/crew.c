#include "client/upload/crew.h"

#include <pthread.h>
#include <stdatomic.h>

struct crew {
	const struct ts_client *client;
	struct ts_survey *survey;
	ts_upload_step *step;
	/* A list of items for each family, ended by TS_NOT_FOUND. */
	uint32_t *first_of_family, *next_of_item;
	atomic_size_t next_family;
	struct ts_error *_Atomic err;
};

static struct ts_error *work_on_family(struct crew *crew, struct ts_client *client, size_t family)
{
	for (uint32_t i = crew->first_of_family[family]; i != TS_NOT_FOUND && !crew->err;
	     i = crew->next_of_item[i]) {
		struct ts_upload_item *item = &crew->survey->items.data[i];
		struct ts_error *err = crew->step(client, crew->survey, item);
		if (err && !ts_error_is_about_a_file(err))
			return err;
		item->failure = err;
	}
	return NULL;
}

static void *work(void *argument)
{
	struct crew *crew = argument;
	struct ts_client client = { .arguments = crew->client->arguments };
	size_t count = ts_string_set_size(&crew->survey->families);
	struct ts_error *err = ts_server_copy(crew->client->server, &client.server), *none = NULL;
	for (size_t family; !err && (family = crew->next_family++) < count;)
		err = work_on_family(crew, &client, family);
	if (err && !atomic_compare_exchange_strong(&crew->err, &none, err))
		ts_error_destroy(err);
	ts_server_destroy(client.server);
	return NULL;
}

struct ts_error *ts_crew_run(const struct ts_client *client, size_t size, struct ts_survey *survey,
			     ts_upload_step *step)
{
	size_t families = ts_string_set_size(&survey->families);
	ts_cleanup_free uint32_t *links = calloc(families + survey->items.size + 1, sizeof(*links));
	if (!links)
		return &ts_enomem;
	struct crew crew = { .client = client,
			     .survey = survey,
			     .step = step,
			     .first_of_family = links,
			     .next_of_item = links + families };
	for (size_t family = 0; family < families; family++)
		crew.first_of_family[family] = TS_NOT_FOUND;
	for (size_t i = survey->items.size; i--;) {
		const struct ts_upload_item *item = &survey->items.data[i];
		if (item->failure)
			continue;
		crew.next_of_item[i] = crew.first_of_family[item->family];
		crew.first_of_family[item->family] = i;
	}

	pthread_t threads[TS_MAX_CREW_SIZE];
	size_t started = 0;
	while (started + 1 < size && started + 1 < families &&
	       !pthread_create(&threads[started], NULL, work, &crew))
		started++;
	work(&crew);
	while (started)
		pthread_join(threads[--started], NULL);
	return crew.err;
}
