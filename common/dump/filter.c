#include "common/dump/filter.h"

#include "common/compression.h"

void ts_dump_filter_deinit(struct ts_dump_filter *filter)
{
	ts_sieve_destroy(ts_steal(filter->sieve));
	ts_error_destroy(ts_steal(filter->refusal));
}

static struct ts_error *pass_on(struct ts_dump_filter *filter, struct ts_text bytes)
{
	if (filter->state == TS_FILTER_PLAIN && bytes.size)
		return filter->consume(filter->context, bytes.data, bytes.size);
	if (filter->sieve && (filter->refusal = ts_sieve_write(filter->sieve, bytes)))
		ts_sieve_destroy(ts_steal(filter->sieve));
	return NULL;
}

static struct ts_error *decide(struct ts_dump_filter *filter)
{
	const struct ts_text head = { filter->head, filter->head_size };
	const enum ts_dump_kind kind = ts_dump_kind_of(head);
	filter->state = ts_compression_of(head) ? TS_FILTER_COMPRESSED : TS_FILTER_PLAIN;
	if (kind)
		filter->state = TS_FILTER_DUMP;
	struct ts_error *err = kind ? ts_sieve_create(kind, &filter->sieve) : NULL;
	return err ? err : pass_on(filter, head);
}

struct ts_error *ts_dump_filter_write(void *context, const char *bytes, size_t size)
{
	struct ts_dump_filter *filter = context;
	struct ts_text rest = { bytes, size };
	struct ts_error *err = NULL;
	for (; filter->state == TS_FILTER_UNDECIDED && rest.size; rest = ts_text_skip(rest, 1)) {
		filter->head[filter->head_size++] = *rest.data;
		if (filter->head_size == sizeof(filter->head))
			err = decide(filter);
	}
	return err ? err : pass_on(filter, rest);
}

struct ts_error *ts_dump_filter_finish(struct ts_dump_filter *filter)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer extract = { 0 };
	struct ts_error *err = filter->state == TS_FILTER_UNDECIDED ? decide(filter) : NULL;
	if (err || filter->state == TS_FILTER_PLAIN)
		return err;
	if (filter->sieve && !(filter->refusal = ts_sieve_finish(filter->sieve, &extract)))
		return filter->consume(filter->context, extract.data, extract.size);
	return filter->consume(filter->context, filter->head, filter->head_size);
}

struct ts_error *ts_dump_filter_end_inflater(const struct ts_dump_filter *filter,
					     struct ts_inflater *inflater)
{
	struct ts_error *err = ts_inflater_finish(inflater);
	return filter->state == TS_FILTER_DUMP ? ts_error_unless(err, TS_ERROR_BAD_REQUEST) : err;
}
