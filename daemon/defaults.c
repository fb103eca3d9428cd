#include "daemon/defaults.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/log.h"
#include "common/processors.h"

#define MIB (UINT64_C(1) << 20)

enum {
	/* Its socket, a file or two, and those of the databases. */
	DESCRIPTORS_A_CONNECTION = 8,
	MEMORY_A_CONNECTION = 1 << 20,
	MEMORY_A_JOB = 128 << 20,
	/* The limit counts what an indexer has mapped, such as stacks that it never touches. */
	MIN_INDEXER_MEMORY = 512 << 20,
};

/* In whole MiB, so that it reads well. */
static uint64_t part_of(uint64_t size, unsigned numerator, unsigned denominator)
{
	return MAX(size / denominator * numerator / MIB, 1) * MIB;
}

void ts_default_fit(struct ts_settings *settings, const void *member)
{
	const struct ts_machine *machine = &settings->machine;
	struct ts_store_settings *store = &settings->store;
	uint64_t memory = machine->memory, *limits = settings->server.limits;
	/* A replica's data is in its bucket. */
	uint64_t data = store->database ? UINT64_MAX : part_of(machine->disk, 3, 4);
	/* With trees, which take half as much as indexes, the parts of memory come to under 1. */
	const struct {
		uint64_t *limit, most;
	} rules[] = {
		{ &settings->resolver.memory_limit, part_of(memory, 1, 8) },
		{ &limits[TS_BODY_BYTES], part_of(memory, 1, 8) },
		{ &settings->resolver.index_memory_limit,
		  MAX(part_of(memory, 2, 3), MIN_INDEXER_MEMORY) },
		{ &settings->resolver.max_indexers, machine->processors + 1 },
		{ &limits[TS_LONG_JOBS], MAX(memory / MEMORY_A_JOB, 2) },
		{ &limits[TS_CONNECTIONS], MAX(MIN(machine->descriptors / DESCRIPTORS_A_CONNECTION,
						   memory / MEMORY_A_CONNECTION),
					       2) },
		{ &store->cache_limit, part_of(machine->disk, 1, 4) },
		{ &store->limits.data_limit, data },
		{ &store->limits.total_data_limit, data },
	};
	for (size_t i = 0; i < TS_ARRAY_SIZE(rules); i++)
		if (rules[i].limit == member)
			*rules[i].limit = MIN(*rules[i].limit, rules[i].most);
	/* A cache that nobody has limited takes, for the moment, any file that the disk can. */
	if (member == &store->cache_limit)
		store->work_limit = settings->server.max_upload;
}

void ts_limit_threads(const struct ts_machine *machine)
{
	uint64_t most = MIN(machine->processors, MAX(machine->memory / MEMORY_A_JOB, 1));
	if (most >= ts_processor_count(CPU_SETSIZE))
		return;
	char text[24];
	snprintf(text, sizeof(text), "%" PRIu64, most);
	setenv(TS_PROCESSORS_VARIABLE, text, 1);
}

static void append_size(struct ts_buffer *line, const char *flag, uint64_t size)
{
	const char *unit = " KMGT";
	for (; size && size % 1024 == 0 && unit[1]; unit++)
		size /= 1024;
	ts_buffer_format(line, " %s=%" PRIu64 "%.*s", flag, size, *unit != ' ', unit);
}

void ts_log_limits(const struct ts_settings *settings)
{
	const uint64_t *limits = settings->server.limits;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer sizes = { 0 };
	append_size(&sizes, "memory-limit", settings->resolver.memory_limit);
	append_size(&sizes, "body-memory-limit", limits[TS_BODY_BYTES]);
	append_size(&sizes, "index-memory-limit", settings->resolver.index_memory_limit);
	append_size(&sizes, "cache-limit", settings->store.cache_limit);
	/* A replica has its database's. */
	if (!settings->store.database) {
		append_size(&sizes, "data-limit", settings->store.limits.data_limit);
		append_size(&sizes, "total-data-limit", settings->store.limits.total_data_limit);
	}
	ts_log("limits:%.*s max-indexers=%" PRIu64 " max-jobs=%" PRIu64 " max-connections=%" PRIu64,
	       TS_TEXT_ARGS(ts_buffer_view(&sizes)), settings->resolver.max_indexers,
	       limits[TS_LONG_JOBS], limits[TS_CONNECTIONS]);
}
