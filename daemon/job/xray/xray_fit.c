#include "daemon/job/xray/xray_fit.h"

#include <inttypes.h>

#include "daemon/index/origins.h"

/* As in the section xray_instr_map. */
enum {
	SLED_ENTER = 1 << 0,
	SLED_EXIT = 1 << 1,
	SLED_TAIL_EXIT = 1 << 2,
	SLED_ENTER_WITH_ARGUMENT = 1 << 3,
	SLED_KIND_COUNT = 6
};

enum {
	FIRST_LIBRARY_ID = 1 << 24, /* The high bits number the shared library. */
	FEW_IDS = 3
};

static struct ts_error *find_in_index(const struct ts_index *index, struct ts_xray_map_entry *entry)
{
	size_t count = ts_index_info(index)->sled_count, low = 0;
	struct ts_sled sled;
	struct ts_error *err;
	for (size_t high = count; low < high;) {
		size_t middle = low + ((high - low) / 2);
		if ((err = ts_index_sled(index, middle, &sled)))
			return err;
		if ((int64_t)sled.id < entry->id)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count; low++) {
		if ((err = ts_index_sled(index, low, &sled)) || (int64_t)sled.id != entry->id)
			return err;
		entry->function = sled.function;
		entry->sled_kinds |= 1U
				     << (sled.kind < SLED_KIND_COUNT ? sled.kind : SLED_KIND_COUNT);
	}
	return NULL;
}

struct ts_error *ts_xray_find_entry(struct ts_xray_names names, int32_t id,
				    struct ts_xray_map_entry *ret)
{
	const struct ts_xray_map_entry *found = names.map ? ts_xray_map_find(names.map, id) : NULL;
	*ret = found ? *found : (struct ts_xray_map_entry){ .id = id, .name = TS_NOT_FOUND };
	return !names.map && names.binary->index ? find_in_index(names.binary->index, ret) : NULL;
}

struct ts_error *ts_xray_mismatch(int32_t id, const char *fault)
{
	return ts_error_format(TS_ERROR_MISMATCH,
			       "the map does not fit the log: function %" PRId32
			       " %s; give the build that was traced",
			       id, fault);
}

/* A runtime may log the richer kinds of sled as plain entries and exits, but never the reverse. */
static struct ts_error *check_kinds(const struct ts_xray_function *function, unsigned sled_kinds)
{
	static const struct {
		unsigned sleds;
		const char *fault;
	} needs[] = {
		[TS_XRAY_ENTER] = { SLED_ENTER | SLED_ENTER_WITH_ARGUMENT,
				    "is entered, but has no sled for that" },
		[TS_XRAY_EXIT] = { SLED_EXIT | SLED_TAIL_EXIT,
				   "returns, but has no sled for that" },
		[TS_XRAY_TAIL_EXIT] = { SLED_TAIL_EXIT,
					"makes a tail call, but has no sled for that" },
		[TS_XRAY_ENTER_WITH_ARGUMENT] = { SLED_ENTER_WITH_ARGUMENT,
						  "logs an argument, but has no sled for that" },
	};
	for (size_t kind = 0; kind < TS_ARRAY_SIZE(needs); kind++)
		if ((function->kinds & (1U << kind)) && !(sled_kinds & needs[kind].sleds))
			return ts_xray_mismatch(function->id, needs[kind].fault);
	return NULL;
}

static struct ts_error *check_has_map(const struct ts_binary *binary)
{
	const struct ts_index_info *info = ts_index_info(binary->index);
	if (info->sled_count)
		return NULL;
	return ts_error_format(TS_ERROR_MISMATCH,
			       info->has_program
				       ? "%s has no XRay map; give the program that was traced, "
					 "which was built with -fxray-instrument"
				       : "%s is a debug file, which lacks the XRay map; give the "
					 "program too, or its map in YAML",
			       ts_plan_label(binary->plan));
}

struct ts_error *ts_xray_check_map(const struct ts_xray_log *log, struct ts_xray_names names,
				   struct ts_warnings *warnings)
{
	if (!names.map && !names.binary->index)
		return NULL;
	struct ts_error *err = names.map ? NULL : check_has_map(names.binary);
	size_t count = log->functions.size, unknown_count = 0, library_count = 0;
	int32_t first_unknown = 0;
	for (size_t i = 0; i < count && !err; i++) {
		const struct ts_xray_function *function = &log->functions.data[i];
		struct ts_xray_map_entry entry;
		if (!(err = ts_xray_find_entry(names, function->id, &entry)) && entry.sled_kinds)
			err = check_kinds(function, entry.sled_kinds);
		else if (!unknown_count++)
			first_unknown = function->id;
		library_count += !entry.sled_kinds && function->id >= FIRST_LIBRARY_ID;
	}
	if (err || !unknown_count)
		return err;
	size_t lacking = unknown_count - library_count;
	if (lacking > (count - library_count) / (lacking > FEW_IDS ? 4 : 2))
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"the map does not fit the log: it lacks %zu of the log's %zu "
			"functions; give the build that was traced",
			unknown_count, count);
	ts_warn(warnings,
		"the map lacks %zu of the log's %zu functions, such as #%" PRId32
		"; unless they are a shared library's, this is another build and the names are "
		"wrong",
		unknown_count, count, first_unknown);
	return NULL;
}

struct ts_error *ts_xray_place(const struct ts_index *index, uint64_t address,
			       struct ts_frame *frame)
{
	ts_cleanup(ts_origin_vector_deinit) struct ts_origin_vector origins = { 0 };
	struct ts_error *err = frame->line ? NULL : ts_index_origins(index, address, &origins);
	if (err || !origins.size)
		return err;
	const struct ts_origin *origin = ts_vector_last(&origins);
	if (origin->line && origin->file.size)
		*frame = (struct ts_frame){ .function = frame->function,
					    .file = origin->file,
					    .line = origin->line };
	return NULL;
}

struct ts_error *ts_check_xray_fit(const struct ts_job_trace *input, struct ts_warnings *warnings)
{
	const struct ts_xray_log *log = ts_xray_log_of(input->trace);
	struct ts_xray_names names = { .binary = &input->bindings[0].module.binary };
	return log ? ts_xray_check_map(log, names, warnings) : NULL;
}

struct ts_error *ts_translate_xray_id(const struct ts_index *index, struct ts_site *site)
{
	struct ts_xray_map_entry entry = { .id = (int32_t)site->location };
	struct ts_error *err = find_in_index(index, &entry);
	site->address = entry.function;
	site->reason = entry.sled_kinds ? TS_REASON_NONE : TS_REASON_UNKNOWN_ID;
	return err;
}
