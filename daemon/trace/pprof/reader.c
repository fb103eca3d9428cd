/* pprof profiles. A location that has lines is a place, which needs no binary. Any other is an
 * address in its mapping's module. See docs/pprof.md. */
#include <ctype.h>
#include <stdio.h>

#include "common/digest.h"
#include "daemon/trace/mappings.h"
#include "daemon/trace/pprof/tables.h"

enum {
	MIN_FIELDS_TO_DETECT = 2,
	LAST_FIELD_NUMBER = 31, /* The format has 15, and may gain some. */
	MAX_VALUE_NAME_SIZE = 64,
	MAX_PATTERN_SIZE = 16 << 10,
};

struct pprof {
	struct ts_pprof_tables tables;
	struct ts_value values[TS_PPROF_MAX_VALUES + 1];
	char value_names[TS_PPROF_MAX_VALUES][MAX_VALUE_NAME_SIZE];
	struct ts_sample_frame unknown;
	/* Each distinct struct thread_labels, and its thread. Empty if no sample has such a label.
	 */
	struct ts_string_set thread_labels;
	struct ts_u32_vector threads;
};

struct thread_labels {
	uint64_t pid, tid, process, name;
};

/* One walk over the samples. The first has no sink, and adds to the trace what they use. */
struct sample_walk {
	struct ts_trace *trace;
	struct pprof *pprof;
	struct ts_event_sink *sink;
	struct ts_window window;
	struct ts_pprof_field field;
	struct ts_sample_frame_vector frames;
	struct ts_frame_vector lines;
	struct ts_tally damaged, lost, negative;
};

static void close_pprof(void *state)
{
	struct pprof *pprof = state;
	if (!pprof)
		return;
	ts_pprof_tables_deinit(&pprof->tables);
	ts_string_set_deinit(&pprof->thread_labels);
	ts_u32_vector_deinit(&pprof->threads);
	free(pprof);
}

static void walk_deinit(struct sample_walk *walk)
{
	ts_window_deinit(&walk->window);
	ts_sample_frame_vector_deinit(&walk->frames);
	ts_frame_vector_deinit(&walk->lines);
}

const struct ts_pprof_tables *ts_pprof_tables_of(const struct ts_trace *trace)
{
	return &((const struct pprof *)trace->state)->tables;
}

/* Text does not decode so, since the tags inside these messages are control characters. */
static bool is_telling(const Ts__Pprof__Profile *field)
{
	if (field->n_quantities)
		return !(*field->quantities)->base.n_unknown_fields && (*field->quantities)->name;
	if (field->n_samples)
		return !(*field->samples)->base.n_unknown_fields && (*field->samples)->n_values;
	if (field->n_locations)
		return !(*field->locations)->base.n_unknown_fields && (*field->locations)->id;
	return field->n_strings && !field->strings->len;
}

/* The format has no magic number. */
static bool detect_pprof(struct ts_text head)
{
	size_t fields = 0;
	bool has_sign = false;
	for (uint64_t size, number; (size = ts_pprof_field_size(head, &number)) &&
				    size <= head.size && number <= LAST_FIELD_NUMBER;
	     head = ts_text_skip(head, size)) {
		ts_cleanup(ts_pprof_freep) Ts__Pprof__Profile *field =
			ts_pprof_decode((struct ts_text){ head.data, size });
		if (!field)
			break;
		has_sign |= is_telling(field);
		if (++fields >= MIN_FIELDS_TO_DETECT && has_sign)
			return true;
	}
	return false;
}

/* Go gives what it cannot name one line, whose function has no name. */
static struct ts_error *collect_lines(struct sample_walk *walk,
				      const struct ts_pprof_location *location)
{
	const struct ts_pprof_tables *tables = &walk->pprof->tables;
	bool has_name = false;
	walk->lines.size = 0;
	for (size_t i = 0; i < location->line_count; i++) {
		const struct ts_pprof_line *line = &tables->lines.data[location->first_line + i];
		const struct ts_pprof_function *function =
			ts_pprof_find(tables, function, line->function);
		struct ts_frame frame = { .line = line->line, .column = line->column };
		if (function) {
			frame.function.linkage = ts_pprof_string(tables, function->linkage_name);
			frame.function.demangled = ts_pprof_string(tables, function->name);
			frame.file = ts_pprof_string(tables, function->file);
		} else if (line->function) {
			ts_tally_add(&walk->lost, walk->field.offset);
		}
		has_name |= frame.function.linkage.size || frame.function.demangled.size;
		if (!ts_frame_vector_append(&walk->lines, frame))
			return &ts_enomem;
	}
	if (!has_name)
		walk->lines.size = 0;
	return NULL;
}

/* A Go program without a GNU build-id gives its own kind, which is not hexadecimal. */
static struct ts_id build_id_of(const struct ts_pprof_tables *tables,
				const struct ts_pprof_mapping *mapping)
{
	struct ts_id id;
	ts_cleanup_error struct ts_error *err =
		ts_id_parse(ts_pprof_string(tables, mapping->build_id), &id);
	return err || ts_id_is_digest(id.text) ? (struct ts_id){ "" } : id;
}

static struct ts_error *use_location(struct sample_walk *walk, struct ts_pprof_location *location)
{
	const struct ts_pprof_tables *tables = &walk->pprof->tables;
	const struct ts_pprof_mapping *mapping = ts_pprof_find(tables, mapping, location->mapping);
	struct ts_text path = mapping ? ts_pprof_string(tables, mapping->path) : TS_TEXT("");
	ts_text_cut_suffix(&path, TS_TEXT(" (deleted)"));
	location->is_used = true;
	if (location->mapping && !mapping)
		ts_tally_add(&walk->lost, walk->field.offset);
	struct ts_error *err = collect_lines(walk, location);
	if (err || walk->lines.size)
		return err ? err
			   : ts_trace_add_place(walk->trace, path, walk->lines.data,
						walk->lines.size, &location->frame);
	if (!mapping || !location->address)
		return ts_trace_add_unknown(walk->trace, path, &location->frame);
	return ts_trace_add_address(walk->trace, path,
				    ts_text_of(build_id_of(tables, mapping).text),
				    mapping->placement, location->address, &location->frame);
}

static struct ts_error *find_frames(struct sample_walk *walk, const Ts__Pprof__Sample *sample)
{
	if (!ts_sample_frame_vector_reserve(&walk->frames, sample->n_locations))
		return &ts_enomem;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < sample->n_locations && !err; i++) {
		struct ts_pprof_location *location =
			ts_pprof_find(&walk->pprof->tables, location, sample->locations[i]);
		if (!location)
			ts_tally_add(&walk->lost, walk->field.offset);
		else if (!location->is_used)
			err = use_location(walk, location);
		struct ts_sample_frame frame = location ? location->frame : walk->pprof->unknown;
		walk->frames.data[i] = i ? ts_pprof_as_caller(frame) : frame;
	}
	return err;
}

/* The format does not fix these keys. They are those of perf's converter, and our own. */
static struct thread_labels thread_labels_of(const struct ts_pprof_tables *tables,
					     const Ts__Pprof__Sample *sample)
{
	struct thread_labels found = { 0 };
	for (size_t i = 0; i < sample->n_labels; i++) {
		const Ts__Pprof__Label *label = sample->labels[i];
		struct ts_text key = ts_pprof_string(tables, label->key);
		if (ts_text_equal(key, TS_TEXT("pid")))
			found.pid = label->number;
		else if (ts_text_equal(key, TS_TEXT("tid")))
			found.tid = label->number;
		else if (ts_text_equal(key, TS_TEXT("comm")))
			found.process = label->text;
		else if (ts_text_equal(key, TS_TEXT("thread")) ||
			 ts_text_equal(key, TS_TEXT("thread_comm")))
			found.name = label->text;
	}
	return found;
}

static struct ts_error *add_thread(struct sample_walk *walk, struct thread_labels labels,
				   uint32_t *ret)
{
	struct pprof *pprof = walk->pprof;
	uint32_t number = ts_string_set_add(
		&pprof->thread_labels, (struct ts_text){ (const char *)&labels, sizeof(labels) });
	if (number < pprof->threads.size) {
		*ret = pprof->threads.data[number];
		return NULL;
	}
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	if (number == TS_MAX_TRACE_THREADS)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the profile has more than %d threads; split it",
				       TS_MAX_TRACE_THREADS);
	struct ts_error *err = ts_trace_add_task(walk->trace, labels.pid, labels.tid,
						 ts_pprof_string(&pprof->tables, labels.process),
						 ts_pprof_string(&pprof->tables, labels.name), ret);
	return err || ts_u32_vector_append(&pprof->threads, *ret) ? err : &ts_enomem;
}

static struct ts_error *read_sample(struct sample_walk *walk, bool *has_unlabelled)
{
	const struct ts_pprof_tables *tables = &walk->pprof->tables;
	ts_cleanup(ts_pprof_freep) Ts__Pprof__Profile *field = ts_pprof_decode(walk->field.bytes);
	if (!field || !field->n_samples || (*field->samples)->n_values != tables->quantity_count) {
		ts_tally_add(&walk->damaged, walk->field.offset);
		return NULL;
	}
	const Ts__Pprof__Sample *given = *field->samples;
	/* The difference of two profiles has negative values, whose stacks need names too. */
	bool keeps_negative = walk->sink && walk->sink->value == TS_EVERY_VALUE,
	     is_negative = false;
	uint64_t weights[TS_PPROF_MAX_VALUES];
	for (size_t i = 0; i < given->n_values; i++) {
		is_negative |= given->values[i] < 0;
		weights[i] = given->values[i] < 0 ? keeps_negative : (uint64_t)given->values[i];
	}
	if (is_negative)
		ts_tally_add(&walk->negative, walk->field.offset);
	struct ts_error *err = find_frames(walk, given);
	struct ts_sample sample = { walk->frames.data, given->n_locations, .weights = weights };
	struct thread_labels labels = thread_labels_of(tables, given);
	bool is_labelled = labels.pid || labels.tid || labels.process || labels.name;
	*has_unlabelled |= !is_labelled;
	if (!err && (is_labelled || walk->pprof->threads.size))
		err = add_thread(walk, labels, &sample.thread);
	return err || !walk->sink ? err : ts_put_sample(walk->trace, walk->sink, &sample);
}

static struct ts_error *walk_samples(struct sample_walk *walk)
{
	walk->pprof = walk->trace->state;
	walk->window = (struct ts_window){ .fd = walk->trace->fd, .end = walk->pprof->tables.end };
	bool has_unlabelled = false;
	struct ts_error *err = NULL;
	while (!err && ts_pprof_next_field(&walk->window, &walk->field))
		if (walk->field.number == TS_PPROF_SAMPLE)
			err = read_sample(walk, &has_unlabelled);
	if (!err && has_unlabelled && walk->pprof->threads.size)
		err = add_thread(walk, (struct thread_labels){ 0 }, &(uint32_t){ 0 });
	return err ? err : ts_steal(walk->window.error);
}

static struct ts_error *read_pprof(const struct ts_trace *trace, struct ts_event_sink *sink)
{
	/* It finds all that it would add. */
	ts_cleanup(walk_deinit) struct sample_walk walk = { .trace = (struct ts_trace *)trace,
							    .sink = sink };
	return walk_samples(&walk);
}

/* pprof has one unit for all that is counted. */
static const char *unit_of(struct ts_text unit, struct ts_text name)
{
	static const char *const kept[] = { "nanoseconds", "microseconds", "milliseconds",
					    "seconds", "bytes" };
	for (size_t i = 0; i < TS_ARRAY_SIZE(kept); i++)
		if (ts_text_equal(unit, ts_text_of(kept[i])))
			return kept[i];
	if (ts_text_equal(name, TS_TEXT("objects")) ||
	    ts_text_cut_suffix(&name, TS_TEXT("_objects")))
		return "objects";
	if (ts_text_equal(name, TS_TEXT("calls")))
		return "calls";
	return ts_text_equal(name, TS_TEXT("samples")) ? "samples" : "events";
}

static void set_values(struct ts_trace *trace, struct pprof *pprof)
{
	const struct ts_pprof_tables *tables = &pprof->tables;
	trace->values = pprof->values;
	trace->main_value = tables->quantity_count - 1;
	for (size_t i = tables->quantity_count; i--;) {
		struct ts_text name = ts_pprof_string(tables, tables->quantities[i].name);
		char *copy = pprof->value_names[i];
		if (name.size && *name.data)
			snprintf(copy, MAX_VALUE_NAME_SIZE, "%s", name.data);
		else
			snprintf(copy, MAX_VALUE_NAME_SIZE, "value%zu", i + 1);
		for (char *c = copy; *c; c++)
			*c = iscntrl((unsigned char)*c) ? '?' : *c;
		pprof->values[i] = (struct ts_value){
			copy, unit_of(ts_pprof_string(tables, tables->quantities[i].unit), name)
		};
		if (name.size &&
		    ts_text_equal(name, ts_pprof_string(tables, tables->main_quantity)))
			trace->main_value = i;
	}
}

/* pprof matches them against a whole name, less its parameters. */
static struct ts_error *set_dropped_functions(struct ts_trace *trace,
					      const struct ts_pprof_tables *tables)
{
	struct ts_text drop = ts_pprof_string(tables, tables->drop_pattern);
	struct ts_text keep = ts_pprof_string(tables, tables->keep_pattern);
	if (drop.size + keep.size > MAX_PATTERN_SIZE)
		ts_warn(&trace->warnings, "its drop_frames is longer than %d KiB, and is not used",
			MAX_PATTERN_SIZE >> 10);
	if (!drop.size || drop.size + keep.size > MAX_PATTERN_SIZE)
		return NULL;
	char *pattern;
	if (asprintf(&pattern, "(?!(?:%s)(?:\\(|$))(?:%s)(?:\\(|$)", keep.size ? keep.data : "(?!)",
		     drop.data) < 0)
		return &ts_enomem;
	trace->profile.dropped_functions = pattern;
	return NULL;
}

static struct ts_error *open_pprof(struct ts_trace *trace)
{
	struct pprof *pprof = trace->state = calloc(1, sizeof(*pprof));
	struct ts_error *err = pprof ? ts_pprof_tables_read(&pprof->tables, trace) : &ts_enomem;
	if (err)
		return err;
	struct ts_pprof_tables *tables = &pprof->tables;
	if (!tables->quantity_count)
		return ts_error_at_offset(TS_ERROR_BAD_TRACE, tables->end,
					  "up to here there is no sample type, so this is no pprof "
					  "profile, or it is cut or damaged; check the file");
	set_values(trace, pprof);
	trace->profile.duration = tables->duration;
	if (tables->period > 1 &&
	    ts_text_equal(ts_pprof_string(tables, tables->period_unit), TS_TEXT("bytes")))
		trace->profile.bytes_per_sample = tables->period;
	ts_cleanup(walk_deinit) struct sample_walk walk = { .trace = trace };
	if ((err = set_dropped_functions(trace, tables)) ||
	    (err = ts_trace_add_unknown(trace, TS_TEXT(""), &pprof->unknown)) ||
	    (err = walk_samples(&walk)))
		return err;
	tables->is_damaged |= walk.damaged.count || walk.lost.count;
	ts_tally_warn(walk.damaged, "offset",
		      "a damaged sample, or one of over 256 KiB, is left out", &trace->warnings);
	ts_tally_warn(walk.lost, "offset",
		      "a sample has a frame that the profile lacks, so it is cut or damaged",
		      &trace->warnings);
	ts_tally_warn(walk.negative, "offset",
		      "a sample has a negative value, which counts as 0 in all formats but pprof",
		      &trace->warnings);
	return NULL;
}

const struct ts_reader ts_pprof_reader = {
	.kind = "pprof",
	.title = "pprof profile",
	.yields = TS_FORM_STACKS | TS_FORM_SAMPLES | TS_FORM_PPROF,
	.mixes_builds = true,
	.detect = detect_pprof,
	.open = open_pprof,
	.read = read_pprof,
	.close = close_pprof,
};
