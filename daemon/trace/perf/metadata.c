/* All that a recording says beside its samples. */
#include <inttypes.h>

#include "daemon/trace/perf/recording.h"
#include "daemon/trace/tally.h"

enum {
	FEATURE_BUILD_IDS = 2,
	FEATURE_MACHINE = 6,
	FEATURE_EVENTS = 12,
	FEATURE_FOLDER = 24,
	ENTRY_HEADER_SIZE = 8,
};

struct survey {
	struct ts_perf_recording *recording;
	uint64_t position;
	bool has_samples;
	uint64_t lost, lost_in_all; /* Newer perfs count each loss in both ways. */
	struct ts_tally damaged;
};

static struct ts_error *read_build_ids(struct ts_perf_files *files, struct ts_cursor *table)
{
	struct ts_error *err = NULL;
	while (!err && ts_cursor_left(table)) {
		ts_cursor_u32(table);
		uint16_t misc = ts_cursor_u16(table);
		uint64_t size = (uint64_t)ts_cursor_u16(table) - ENTRY_HEADER_SIZE;
		const unsigned char *entry = ts_cursor_take(table, size);
		if (entry)
			err = ts_perf_files_identify(files, misc,
						     (struct ts_cursor){ entry, .size = size });
	}
	return err;
}

static struct ts_error *read_feature(struct ts_perf_recording *recording, uint64_t number,
				     struct ts_cursor *feature)
{
	if (number == FEATURE_BUILD_IDS)
		return read_build_ids(&recording->files, feature);
	if (number == FEATURE_EVENTS)
		return ts_perf_events_name(&recording->events, *feature);
	if (number == FEATURE_MACHINE && feature->size) {
		struct ts_text name = ts_perf_take_string(feature);
		recording->is_other_machine = name.size &&
					      !ts_text_equal(name, TS_TEXT("x86_64")) &&
					      !ts_text_equal(name, TS_TEXT("aarch64"));
	}
	return NULL;
}

static struct ts_error *read_features(struct ts_perf_recording *recording,
				      struct ts_warnings *warnings)
{
	static const unsigned wanted[] = { FEATURE_BUILD_IDS, FEATURE_MACHINE, FEATURE_EVENTS };
	const struct ts_perf_file *file = &recording->file;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer bytes = { 0 };
	for (size_t i = 0; i < TS_ARRAY_SIZE(wanted); i++) {
		struct ts_cursor feature;
		struct ts_error *err;
		if ((err = ts_perf_file_feature(file, wanted[i], &bytes, &feature)) ||
		    (err = read_feature(recording, wanted[i], &feature)))
			return err;
		if (feature.failed)
			ts_warn(warnings,
				"offset %" PRIu64
				": the tables that follow the samples are cut short "
				"or damaged, so build-ids may be missing; copy the file again",
				file->whole.offset + file->feature_table);
	}
	return NULL;
}

static struct ts_error *dispatch(struct survey *survey, struct ts_perf_record *record)
{
	struct ts_perf_recording *recording = survey->recording;
	struct ts_cursor *body = &record->body;
	switch (record->type) {
	case TS_PERF_SAMPLE:
		survey->has_samples = true;
		return NULL;
	case TS_PERF_LOST:
		ts_cursor_u64(body);
		survey->lost += ts_cursor_u64(body);
		return NULL;
	case TS_PERF_LOST_SAMPLES:
		survey->lost_in_all += ts_cursor_u64(body);
		return NULL;
	case TS_PERF_ATTR:
	case TS_PERF_EVENT_UPDATE:
		return ts_perf_events_update(&recording->events, record);
	case TS_PERF_BUILD_ID:
		return ts_perf_files_identify(&recording->files, record->misc, *body);
	case TS_PERF_FEATURE:
		return read_feature(recording, ts_cursor_u64(body), body);
	default:
		return ts_perf_processes_add(recording->processes, &recording->files, record,
					     ts_perf_record_time(&recording->events, record),
					     survey->position);
	}
}

static struct ts_error *survey_record(void *context, struct ts_perf_record *record)
{
	struct survey *survey = context;
	survey->position++;
	struct ts_error *err = dispatch(survey, record);
	if (record->body.failed)
		ts_tally_add(&survey->damaged, record->offset);
	return err;
}

static void warn_of_losses(const struct survey *survey, struct ts_trace *trace)
{
	const struct ts_perf_file *file = &survey->recording->file;
	uint64_t lost = survey->lost > survey->lost_in_all ? survey->lost : survey->lost_in_all;
	if (file->is_unfinished)
		ts_warn(&trace->warnings,
			"perf did not finish this recording, so it lacks the table of build-ids; "
			"end perf with SIGINT, or record with --buildid-mmap");
	if (file->is_cut)
		ts_warn(&trace->warnings,
			"offset %" PRIu64 ": the recording is cut short, so samples and build-ids "
			"may be missing; copy it again",
			trace->size);
	ts_tally_warn(survey->damaged, "offset", "a damaged record is left out", &trace->warnings);
	if (lost)
		ts_warn(&trace->warnings,
			"perf lost %" PRIu64 " records, so the shares may be skewed; record with a "
			"lower -F or a larger -m",
			lost);
}

struct ts_error *ts_perf_read_metadata(struct ts_perf_recording *recording, struct ts_trace *trace)
{
	struct ts_perf_file *file = &recording->file;
	struct survey survey = { .recording = recording };
	struct ts_error *err;
	if ((err = ts_perf_file_init(file, trace->fd, trace->size)) ||
	    (err = ts_perf_events_load(&recording->events, file)) ||
	    (err = ts_perf_processes_create(&recording->processes)) ||
	    (err = ts_perf_file_walk(file, survey_record, &survey, &trace->warnings)) ||
	    (err = read_features(recording, &trace->warnings)))
		return err;
	if (!survey.has_samples && (file->features >> FEATURE_FOLDER & 1) && !file->is_archive)
		return ts_error_format(
			TS_ERROR_BAD_TRACE,
			"the samples of a recording made with --threads are in the "
			"files beside this one; give the folder, or a tar archive of it");
	warn_of_losses(&survey, trace);
	recording->has_times = ts_perf_events_have_times(&recording->events);
	return ts_perf_processes_finish(recording->processes, recording->has_times);
}
