/* The stacks of any trace as a pprof profile, with all of its values.
 *
 * A stack table has one value, and a node for each frame. A sample has all values, and a location
 * for a frame and those inlined in it. So the table is filled for each value, and merged here. */
#include <math.h>

#include "daemon/report/pprof/output.h"
#include "daemon/report/stack_table.h"

/* A module whose run-time addresses are not known is put here. */
#define ASSUMED_PLACEMENT ((struct ts_placement){ UINT64_C(1) << 40, UINT64_C(1) << 41, 0 })
/* pprof takes the addresses in such a mapping for those of link time. */
#define LINK_TIME_PLACEMENT ((struct ts_placement){ 0, UINT64_MAX, 0 })

#define THREAD_MARK (UINT64_C(1) << 32)

struct mapping {
	struct ts_placement placement;
	int64_t path, build_id;
	bool has_functions, is_library;
};
TS_DEFINE_VECTOR(mapping_vector, struct mapping)

/* A location on top of a stack with a lower number. */
struct stack {
	uint32_t parent;
	uint32_t is_thread : 1, location : 31; /* Its id, or the thread's number. */
};
TS_DEFINE_VECTOR(stack_vector, struct stack)

struct converter {
	const struct ts_report *report;
	const struct ts_trace *trace;
	size_t value_count;
	struct ts_pprof_output output;
	struct ts_pair_set mapping_numbers, stack_numbers;
	struct mapping_vector mappings;
	struct ts_string_set locations; /* A mapping's id, an address, and the lines' fields. */
	struct stack_vector stacks;
	struct ts_u64_vector weights; /* Each stack's values. */

	struct ts_buffer key;
	struct ts_frame_vector frames;
	struct ts_u64_vector ids;
};

static void converter_deinit(struct converter *converter)
{
	ts_pprof_output_deinit(&converter->output);
	ts_pair_set_deinit(&converter->mapping_numbers);
	ts_pair_set_deinit(&converter->stack_numbers);
	mapping_vector_deinit(&converter->mappings);
	ts_string_set_deinit(&converter->locations);
	stack_vector_deinit(&converter->stacks);
	ts_u64_vector_deinit(&converter->weights);
	ts_buffer_deinit(&converter->key);
	ts_frame_vector_deinit(&converter->frames);
	ts_u64_vector_deinit(&converter->ids);
}

/* A frame without a name can be named later, so an address must mean what its mapping says, or be
 * left out. Only a binary turns a location into an address of link time. */
static uint64_t place_address(const struct converter *converter, const struct ts_stack_frame *frame,
			      struct ts_placement *ret)
{
	*ret = LINK_TIME_PLACEMENT;
	if (frame->module_number == TS_NO_MODULE)
		return 0;
	if (!frame->reason || frame->reason == TS_REASON_NOT_COVERED ||
	    frame->reason == TS_REASON_NO_SYMBOLS)
		return frame->address;
	const struct ts_trace_module *module =
		&converter->trace->modules.data[frame->module_number];
	bool is_as_given = frame->reason == TS_REASON_NO_PROGRAM ||
			   (frame->reason >= TS_REASON_MODULE_MISSING &&
			    frame->reason <= TS_REASON_MODULE_MISMATCH);
	if (!is_as_given || ts_trace_yields(converter->trace, TS_FORM_LOG))
		return 0;
	if (module->locations != TS_LOCATION_FILE_OFFSET)
		return module->locations == TS_LOCATION_ADDRESS ? frame->address : 0;
	*ret = module->placement.end ? module->placement : ASSUMED_PLACEMENT;
	uint64_t distance = frame->address - ret->offset;
	return distance < ret->end - ret->start ? ret->start + distance : 0;
}

static struct ts_error *add_mapping(struct converter *converter, struct ts_text path,
				    const struct ts_stack_frame *frame,
				    Ts__Pprof__Location *location)
{
	struct mapping mapping = { .path = ts_pprof_add_string(&converter->output, path) };
	location->address = place_address(converter, frame, &mapping.placement);
	if (!path.size)
		return NULL;
	uint32_t number = ts_pair_set_add(&converter->mapping_numbers, frame->module_number,
					  (2 * mapping.path) + !mapping.placement.start);
	if (number == converter->mappings.size) {
		bool is_module = frame->module_number != TS_NO_MODULE;
		const char *build_id =
			is_module ? converter->trace->modules.data[frame->module_number].build_id
				  : NULL;
		mapping.build_id = ts_pprof_add_string(&converter->output, ts_text_of(build_id));
		mapping.has_functions = !is_module;
		mapping.is_library = *path.data == '[' || strstr(path.data, ".so");
		if (!mapping_vector_append(&converter->mappings, mapping))
			return &ts_enomem;
	}
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	converter->mappings.data[number].has_functions |= converter->frames.size > 0;
	location->mapping = number + 1;
	return NULL;
}

/* From @p node to the one that its frame is inlined in, or to that one's caller if it is not. */
static struct ts_error *collect_frames(struct converter *converter,
				       const struct ts_stack_table *table, uint32_t *node)
{
	const struct ts_string_set *strings = &table->strings;
	converter->frames.size = converter->key.size = 0;
	for (bool is_inlined = true; is_inlined && *node != TS_STACK_ROOT;
	     *node = table->nodes.data[*node].parent) {
		const struct ts_stack_frame *kept =
			&table->frames.data[table->nodes.data[*node].frame];
		struct ts_frame frame = { { ts_string_set_get(strings, kept->linkage),
					    ts_string_set_get(strings, kept->function) },
					  ts_string_set_get(strings, kept->file),
					  kept->line,
					  .column = kept->column };
		is_inlined = kept->role == TS_ROLE_INLINED;
		if (!frame.function.linkage.size && !is_inlined && !converter->frames.size &&
		    !frame.line)
			continue;
		const int64_t fields[] = { ts_pprof_add_string(&converter->output,
							       frame.function.linkage),
					   ts_pprof_add_string(&converter->output, frame.file),
					   frame.line, frame.column };
		ts_buffer_text(&converter->key,
			       (struct ts_text){ (const char *)fields, sizeof(fields) });
		if (!ts_frame_vector_append(&converter->frames, frame))
			return &ts_enomem;
	}
	return NULL;
}

/* Of the frames that collect_frames() has found, which begin with @p innermost. */
static struct ts_error *add_location(struct converter *converter,
				     const struct ts_stack_table *table,
				     const struct ts_stack_frame *innermost, uint32_t *id_ret)
{
	Ts__Pprof__Location location = TS__PPROF__LOCATION__INIT;
	struct ts_error *err =
		add_mapping(converter, ts_string_set_get(&table->strings, innermost->module),
			    innermost, &location);
	const uint64_t fields[] = { location.mapping, location.address };
	ts_buffer_text(&converter->key, (struct ts_text){ (const char *)fields, sizeof(fields) });
	if (err || (err = ts_buffer_check(&converter->key)))
		return err;
	size_t count = ts_string_set_size(&converter->locations);
	uint32_t number = ts_string_set_add(&converter->locations, ts_buffer_view(&converter->key));
	location.id = *id_ret = number + 1;
	if (number == count)
		ts_pprof_put_location(&converter->output, location, converter->frames.data,
				      converter->frames.size);
	return number == TS_NOT_FOUND ? &ts_enomem : NULL;
}

static struct ts_error *add_stack(struct converter *converter, struct stack stack, uint32_t *ret)
{
	struct ts_u64_vector *weights = &converter->weights;
	*ret = ts_pair_set_add(&converter->stack_numbers, stack.parent,
			       (stack.is_thread ? THREAD_MARK : 0) + stack.location);
	if (*ret < converter->stacks.size)
		return NULL;
	if (*ret == TS_NOT_FOUND || !stack_vector_append(&converter->stacks, stack) ||
	    !ts_u64_vector_reserve(weights, converter->value_count))
		return &ts_enomem;
	for (size_t i = 0; i < converter->value_count; i++)
		weights->data[weights->size++] = 0;
	return *ret < TS_MAX_STACKS
		       ? NULL
		       : ts_error_format(
				 TS_ERROR_TOO_LARGE,
				 "the trace has more than %d distinct stacks; cut or split it",
				 TS_MAX_STACKS);
}

static bool has_clock_rate(const struct converter *converter, size_t value)
{
	return strcmp(converter->trace->values[value].unit, "ticks") == 0 &&
	       converter->report->input->timed.ticks_per_second;
}

/* Timed calls fill a table with their time, whatever the value, but are counted too. */
static uint64_t weight_of(const struct converter *converter, const struct ts_stack_table *table,
			  size_t value, uint32_t node)
{
	bool is_count = converter->report->input->timed.functions &&
			strcmp(converter->trace->values[value].unit, "ticks") != 0;
	bool is_call = table->frames.data[table->nodes.data[node].frame].role == TS_ROLE_CALL;
	return is_count ? is_call * table->calls.data[node] : table->nodes.data[node].self;
}

struct merged_node {
	uint32_t stack;
	bool has_callee; /* Without one or a weight, it is only the start of a location. */
};

static struct ts_error *merge_node(struct converter *converter, const struct ts_stack_table *table,
				   struct merged_node *merged, uint32_t *locations, uint32_t node)
{
	uint32_t frame_number = table->nodes.data[node].frame, caller = node;
	const struct ts_stack_frame *frame = &table->frames.data[frame_number];
	struct stack stack = { .is_thread = frame->role == TS_ROLE_THREAD };
	uint32_t *location = &locations[frame_number];
	struct ts_error *err = NULL;
	if (stack.is_thread) {
		/* The threads are the table's first nodes. */
		*location = node - 1;
		caller = TS_STACK_ROOT;
	} else if (*location && frame->role != TS_ROLE_INLINED) {
		caller = table->nodes.data[node].parent;
	} else if (!(err = collect_frames(converter, table, &caller))) {
		err = add_location(converter, table, frame, location);
	}
	stack.parent = merged[caller].stack;
	stack.location = *location;
	return err ? err : add_stack(converter, stack, &merged[node].stack);
}

static struct ts_error *merge_value(struct converter *converter, size_t value)
{
	struct ts_report report = *converter->report;
	report.value = value;
	ts_cleanup(ts_stack_table_deinit) struct ts_stack_table table = { .identity =
										  TS_BY_ADDRESS };
	struct ts_error *err = ts_stack_table_fill(&table, &report);
	if (err)
		return err;
	if (table.total > INT64_MAX)
		return ts_error_format(
			TS_ERROR_TOO_LARGE,
			"the stacks weigh more than 2^63 together, which pprof cannot "
			"hold; choose another format");
	const struct ts_stack_node *nodes = table.nodes.data;
	ts_cleanup_free struct merged_node *merged = calloc(table.nodes.size, sizeof(*merged));
	ts_cleanup_free uint32_t *locations = calloc(table.frames.size + 1, sizeof(*locations));
	if (!merged || !locations)
		return &ts_enomem;
	for (uint32_t node = 1; node < table.nodes.size; node++)
		merged[nodes[node].parent].has_callee |=
			table.frames.data[nodes[node].frame].role != TS_ROLE_INLINED;
	for (uint32_t node = 1; node < table.nodes.size && !err; node++) {
		uint64_t weight = weight_of(converter, &table, value, node);
		if ((weight || merged[node].has_callee) &&
		    !(err = merge_node(converter, &table, merged, locations, node)))
			converter->weights
				.data[(merged[node].stack * converter->value_count) + value] +=
				weight;
	}
	return err;
}

static Ts__Pprof__Label make_label(struct converter *converter, const char *key,
				   struct ts_text text, int64_t number)
{
	Ts__Pprof__Label label = TS__PPROF__LABEL__INIT;
	label.key = ts_pprof_add_string(&converter->output, ts_text_of(key));
	label.text = ts_pprof_add_string(&converter->output, text);
	label.number = number;
	return label;
}

static void put_thread_sample(struct converter *converter, Ts__Pprof__Sample sample,
			      uint32_t thread)
{
	const struct ts_trace *trace = converter->trace;
	Ts__Pprof__Label labels[4], *pointers[TS_ARRAY_SIZE(labels)];
	size_t count = 0;
	struct ts_text name = ts_string_set_get(&trace->threads, thread);
	if (thread < trace->profile.tasks.size) {
		const struct ts_task *task = &trace->profile.tasks.data[thread];
		name = ts_string_set_get(&trace->names, task->name);
		labels[count++] = make_label(converter, "pid", TS_TEXT(""), task->pid);
		labels[count++] = make_label(converter, "tid", TS_TEXT(""), task->tid);
		labels[count++] = make_label(converter, "comm",
					     ts_string_set_get(&trace->names, task->process), 0);
	}
	labels[count++] = make_label(converter, "thread", name, 0);
	sample.labels = pointers;
	for (size_t i = 0; i < count; i++)
		if (labels[i].text || labels[i].number)
			pointers[sample.n_labels++] = &labels[i];
	ts_pprof_put_one(&converter->output, samples, &sample);
}

static struct ts_error *put_sample(struct converter *converter, uint32_t number)
{
	uint64_t *weights = &converter->weights.data[number * converter->value_count];
	bool has_weight = false;
	for (size_t i = 0; i < converter->value_count; i++) {
		has_weight |= weights[i] != 0;
		if (has_clock_rate(converter, i))
			weights[i] = llroundl(
				fminl(weights[i] * 1e9L /
					      converter->report->input->timed.ticks_per_second,
				      0x1p62L));
	}
	if (!has_weight)
		return NULL;
	const struct stack *stack = &converter->stacks.data[number];
	struct ts_u64_vector *ids = &converter->ids;
	for (ids->size = 0; stack != converter->stacks.data && !stack->is_thread;
	     stack = &converter->stacks.data[stack->parent])
		if (!ts_u64_vector_append(ids, stack->location))
			return &ts_enomem;
	Ts__Pprof__Sample sample = TS__PPROF__SAMPLE__INIT;
	sample.n_locations = ids->size;
	sample.locations = ids->data;
	sample.n_values = converter->value_count;
	sample.values = (int64_t *)weights;
	if (stack->is_thread)
		put_thread_sample(converter, sample, stack->location);
	else
		ts_pprof_put_one(&converter->output, samples, &sample);
	return ts_steal(converter->output.err);
}

static void put_mappings(struct converter *converter, bool of_libraries)
{
	ts_vector_for_each (kept, &converter->mappings) {
		Ts__Pprof__Mapping mapping = TS__PPROF__MAPPING__INIT;
		mapping.id = kept - converter->mappings.data + 1;
		mapping.start = kept->placement.start;
		mapping.end = kept->placement.end;
		mapping.offset = kept->placement.offset;
		mapping.path = kept->path;
		mapping.build_id = kept->build_id;
		mapping.has_functions = mapping.has_inlines = kept->has_functions;
		mapping.has_files = mapping.has_lines =
			kept->has_functions && converter->report->lines;
		if (kept->is_library == of_libraries)
			ts_pprof_put_one(&converter->output, mappings, &mapping);
	}
}

static void put_header(struct converter *converter)
{
	struct ts_pprof_output *output = &converter->output;
	Ts__Pprof__Profile header = TS__PPROF__PROFILE__INIT;
	for (size_t i = 0; i < converter->value_count; i++) {
		const struct ts_value *value = &converter->trace->values[i];
		const char *unit = has_clock_rate(converter, i) ? "nanoseconds" : value->unit;
		bool is_measure = strstr(unit, "seconds") || strcmp(unit, "bytes") == 0 ||
				  strcmp(unit, "ticks") == 0;
		Ts__Pprof__Quantity quantity = TS__PPROF__QUANTITY__INIT;
		quantity.name = ts_pprof_add_string(output, ts_text_of(value->name));
		quantity.unit =
			ts_pprof_add_string(output, ts_text_of(is_measure ? unit : "count"));
		ts_pprof_put_one(output, quantities, &quantity);
		if (i == converter->report->value)
			header.main_quantity = quantity.name;
	}
	const struct ts_profile *profile = &converter->trace->profile;
	const struct ts_sample_cut *cut = &profile->cut;
	uint64_t end = cut->has_end && cut->to < profile->duration ? cut->to : profile->duration;
	header.duration = end > cut->from ? end - cut->from : 0;
	Ts__Pprof__Quantity space = TS__PPROF__QUANTITY__INIT;
	if ((header.period = profile->bytes_per_sample)) {
		space.name = ts_pprof_add_string(output, TS_TEXT("space"));
		space.unit = ts_pprof_add_string(output, TS_TEXT("bytes"));
		header.period_quantity = &space;
	}
	ts_pprof_put(output, &header);
}

struct ts_error *ts_write_pprof(const struct ts_report *report)
{
	ts_cleanup(converter_deinit) struct converter converter = { report,
								    .trace = report->input->trace };
	while (converter.trace->values[converter.value_count].name)
		converter.value_count++;
	ts_pprof_output_begin(&converter.output, report->out, NULL);
	put_header(&converter);
	struct ts_error *err =
		add_stack(&converter, (struct stack){ .parent = TS_NOT_FOUND }, &(uint32_t){ 0 });
	for (size_t i = 0; i < converter.value_count && !err; i++)
		err = merge_value(&converter, i);
	for (uint32_t i = 0; i < converter.stacks.size && !err; i++)
		err = put_sample(&converter, i);
	if (err)
		return err;
	/* pprof takes the first for the program. */
	put_mappings(&converter, false);
	put_mappings(&converter, true);
	return ts_pprof_output_finish(&converter.output);
}
