/* XRay logs in basic, FDR and YAML form, timed traces, and instrumentation maps in YAML. */
#include "daemon/trace/timed.h"
#include "daemon/trace/xray/map.h"
#include "tests/fuzz/fuzz.h"

struct tally {
	const struct ts_timed_trace *log;
	uint64_t records, entries, exits;
};

static struct ts_error *on_record(void *context, const struct ts_timed_record *record)
{
	struct tally *tally = context;
	const struct ts_timed_trace *log = tally->log;
	tally->records++;
	TS_REQUIRE(record->kind <= TS_RECORD_TYPED_EVENT && record->thread < log->threads.size);
	TS_REQUIRE(log->first_ticks <= record->ticks && record->ticks <= log->last_ticks);
	if (record->kind < TS_RECORD_CUSTOM_EVENT)
		TS_REQUIRE(record->function < log->functions.size &&
			   (log->functions.data[record->function].kinds & 1U << record->kind));
	ts_fuzz_is_one_line(record->payload);
	ts_fuzz_is_one_line((struct ts_text){ (const char *)record->arguments,
					      record->argument_count * sizeof(uint64_t) });
	return NULL;
}

static struct ts_error *on_enter(void *context, const struct ts_timed_call *call)
{
	struct tally *tally = context;
	tally->entries++;
	TS_REQUIRE(call->depth &&
		   call->stack[call->depth - 1].function < tally->log->functions.size);
	return NULL;
}

static struct ts_error *on_exit_of_call(void *context, const struct ts_timed_call *call)
{
	struct tally *tally = context;
	TS_REQUIRE(++tally->exits <= tally->entries && call->depth);
	TS_REQUIRE(call->self_ticks <= call->ticks);
	TS_REQUIRE(call->ticks <= tally->log->last_ticks - tally->log->first_ticks);
	return NULL;
}

static struct tally walk(const struct ts_trace *trace, struct ts_timed_cut cut)
{
	static const struct ts_timed_visitor visitor = { on_record, on_enter, on_exit_of_call };
	struct tally tally = { .log = trace->timed };
	ts_fuzz_succeeds(ts_timed_walk(trace, cut, &visitor, &tally));
	return tally;
}

static struct ts_error *count_entries(void *context, const struct ts_event *events, size_t count)
{
	for (size_t i = 0; i < count; i++)
		*(uint64_t *)context += events[i].weight;
	return NULL;
}

static void read_log(struct ts_text input)
{
	ts_cleanup(ts_trace_closep) struct ts_trace *trace = NULL;
	if (ts_fuzz_refused(ts_trace_open(ts_fuzz_file(input), "xray", &trace)))
		return;
	struct tally all = walk(trace, TS_UNCUT);
	TS_REQUIRE(all.records == all.log->record_count);
	uint64_t entries = 0;
	ts_fuzz_succeeds(ts_trace_read(trace, 0, count_entries, &entries));
	TS_REQUIRE(entries == all.entries);

	uint64_t third = (all.log->last_ticks - all.log->first_ticks) / 3;
	struct tally some = walk(trace, (struct ts_timed_cut){ .from = all.log->first_ticks + third,
							       .to = all.log->last_ticks - third,
							       .min_ticks = input.size % 2 });
	TS_REQUIRE(some.records <= all.records && some.entries <= all.entries);

	/* Any code may have any calls. */
	for (uint32_t i = 0; i < all.log->functions.size; i++)
		TS_REQUIRE(ts_pair_set_add(&trace->timed->callers.direct_calls, i,
					   (i + input.size) % all.log->functions.size) !=
			   TS_NOT_FOUND);
	ts_fuzz_succeeds(ts_timed_use_callers(trace));
	struct tally placed = walk(trace, TS_UNCUT);
	TS_REQUIRE(placed.records == all.records && placed.entries >= all.entries);
}

static void read_map(struct ts_text input)
{
	ts_cleanup(ts_xray_map_deinit) struct ts_xray_map map = { 0 };
	ts_cleanup_close int fd = ts_fuzz_file(input);
	if (ts_fuzz_refused(ts_xray_map_read(&map, fd)))
		return;
	ts_vector_for_each (entry, &map.entries) {
		TS_REQUIRE(ts_xray_map_find(&map, entry->id) == entry);
		TS_REQUIRE(entry->name == TS_NOT_FOUND ||
			   ts_fuzz_is_one_line(ts_string_set_get(&map.names, entry->name)));
	}
}

void ts_fuzz(struct ts_text input)
{
	read_log(input);
	read_map(input);
}
