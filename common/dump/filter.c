#include "common/dump/filter.h"

void ts_dump_filter_deinit(struct ts_dump_filter *filter)
{
	ts_sieve_destroy(ts_steal(filter->sieve));
}

static struct ts_error *pass_on(const struct ts_dump_filter *filter, struct ts_text bytes)
{
	if (!bytes.size)
		return NULL;
	return filter->sieve ? ts_sieve_write(filter->sieve, bytes)
			     : filter->consume(filter->context, bytes.data, bytes.size);
}

static struct ts_error *decide(struct ts_dump_filter *filter, struct ts_text head)
{
	const enum ts_dump_kind kind = ts_dump_kind_of(head);
	filter->is_decided = true;
	struct ts_error *err = kind ? ts_sieve_create(kind, &filter->sieve) : NULL;
	return err ? err : pass_on(filter, head);
}

struct ts_error *ts_dump_filter_write(void *context, const char *bytes, size_t size)
{
	struct ts_dump_filter *filter = context;
	struct ts_text rest = { bytes, size };
	if (!filter->is_decided && !filter->head_size && size >= sizeof(filter->head))
		return decide(filter, rest);
	while (!filter->is_decided && rest.size) {
		filter->head[filter->head_size++] = *rest.data;
		rest = ts_text_skip(rest, 1);
		struct ts_error *err =
			filter->head_size < sizeof(filter->head)
				? NULL
				: decide(filter, (struct ts_text){ filter->head, filter->head_size });
		if (err)
			return err;
	}
	return pass_on(filter, rest);
}

struct ts_error *ts_dump_filter_finish(struct ts_dump_filter *filter)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer extract = { 0 };
	struct ts_error *err =
		filter->is_decided
			? NULL
			: decide(filter, (struct ts_text){ filter->head, filter->head_size });
	if (err || !filter->sieve || (err = ts_sieve_finish(filter->sieve, &extract)))
		return err;
	return filter->consume(filter->context, extract.data, extract.size);
}
