#include "common/dump/filter.h"

#include "common/compression.h"
#include "common/perf_file.h"
#include "common/tar.h"

static struct ts_error *refuse(const char *what)
{
	return ts_error_format(TS_ERROR_BAD_TRACE, "it is %s", what);
}

struct ts_error *ts_check_no_container(struct ts_text head)
{
	struct ts_tar_header header;
	uint64_t size;
	if (ts_text_starts_with(head, TS_TEXT("ProblemType: Crash")))
		return refuse("a report of Apport's; run `apport-unpack FILE FOLDER`, and give "
			      "FOLDER/CoreDump");
	if (ts_text_starts_with(head, TS_TEXT("KDUMP   ")) ||
	    ts_text_starts_with(head, (struct ts_text){ "makedumpfile", sizeof("makedumpfile") }))
		return refuse("a dump of the kernel; give the log that `makedumpfile --dump-dmesg` "
			      "takes from it");
	if (head.size < sizeof(header) || ts_is_perf_file(head))
		return NULL;
	memcpy(&header, head.data, sizeof(header));
	return ts_tar_parse_entry(&header, &size)
		       ? refuse("a tar archive; take its files out with `tar xf FILE`")
		       : NULL;
}

void ts_dump_filter_deinit(struct ts_dump_filter *filter)
{
	ts_sieve_destroy(ts_steal(filter->sieve));
	ts_error_destroy(ts_steal(filter->refusal));
	ts_buffer_deinit(&filter->head);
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
	const struct ts_text head = ts_buffer_view(&filter->head);
	const enum ts_dump_kind kind = ts_dump_kind_of(head);
	filter->state = ts_compression_of(head) ? TS_FILTER_COMPRESSED : TS_FILTER_PLAIN;
	if (kind || (filter->refusal = ts_check_no_container(head)))
		filter->state = TS_FILTER_DUMP;
	struct ts_error *err = kind ? ts_sieve_create(kind, &filter->sieve) : NULL;
	return err ? err : pass_on(filter, head);
}

struct ts_error *ts_dump_filter_write(void *context, const char *bytes, size_t size)
{
	struct ts_dump_filter *filter = context;
	if (filter->state != TS_FILTER_UNDECIDED)
		return pass_on(filter, (struct ts_text){ bytes, size });
	const size_t room = TS_FILTER_HEAD_SIZE - filter->head.size;
	ts_buffer_append(&filter->head, bytes, size < room ? size : room);
	struct ts_error *err = ts_buffer_check(&filter->head);
	if (err || size < room || (err = decide(filter)))
		return err;
	return pass_on(filter, (struct ts_text){ bytes + room, size - room });
}

struct ts_error *ts_dump_filter_finish(struct ts_dump_filter *filter)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer extract = { 0 };
	const struct ts_buffer *head = &filter->head;
	struct ts_error *err = filter->state == TS_FILTER_UNDECIDED ? decide(filter) : NULL;
	if (err || filter->state == TS_FILTER_PLAIN)
		return err;
	if (filter->sieve && !(filter->refusal = ts_sieve_finish(filter->sieve, &extract)))
		return filter->consume(filter->context, extract.data, extract.size);
	return filter->consume(filter->context, head->data,
			       head->size < TS_DUMP_HEAD_SIZE ? head->size : TS_DUMP_HEAD_SIZE);
}

struct ts_error *ts_dump_filter_end_inflater(const struct ts_dump_filter *filter,
					     struct ts_inflater *inflater)
{
	struct ts_error *err = ts_inflater_finish(inflater);
	return ts_dump_kind_of(ts_buffer_view(&filter->head))
		       ? ts_error_unless(err, TS_ERROR_BAD_REQUEST)
		       : err;
}
