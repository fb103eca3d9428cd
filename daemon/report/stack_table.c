#include "daemon/report/stack_table.h"

#include "daemon/report/calls.h"
#include "daemon/report/frames.h"
#include "daemon/report/log/backtraces.h"
#include "daemon/report/order/functions.h"
#include "daemon/trace/samples.h"

enum {
	CLAIM_STEP = 64 << 10
};

void ts_stack_table_end(struct ts_stack_table *table)
{
	ts_pair_set_deinit(&table->node_numbers);
	ts_string_set_deinit(&table->frame_numbers);
	ts_u32_vector_deinit(&table->roots);
	ts_u32_vector_deinit(&table->input_frames);
	ts_u32_vector_deinit(&table->site_starts);
	ts_buffer_deinit(&table->label);
}

void ts_stack_table_deinit(struct ts_stack_table *table)
{
	ts_stack_table_end(table);
	ts_stack_node_vector_deinit(&table->nodes);
	ts_u64_vector_deinit(&table->calls);
	ts_stack_frame_vector_deinit(&table->frames);
	ts_string_set_deinit(&table->strings);
}

struct ts_error *ts_stack_table_spend(struct ts_stack_table *table, uint64_t bytes)
{
	if (!table->claim || (table->spent += bytes) <= table->claimed)
		return NULL;
	table->claimed = table->spent + CLAIM_STEP;
	return table->claim(table->claim_context, table->claimed);
}

/* Of a frame or a node that has just been looked up. */
static struct ts_error *check_number(uint32_t number)
{
	if (number < TS_MAX_STACKS)
		return NULL;
	if (number == TS_NOT_FOUND)
		return &ts_enomem;
	return ts_error_format(TS_ERROR_TOO_LARGE,
			       "the trace has more than %d distinct stacks; cut or split it",
			       TS_MAX_STACKS);
}

static bool is_of_profile(const struct ts_stack_table *table)
{
	return ts_trace_yields(table->report->input->trace, TS_FORM_SAMPLES);
}

/* `f.isra.0` is demangled as `f() (.isra.0)`. */
static struct ts_text without_clone_suffix(struct ts_text name)
{
	const char *suffix = memmem(name.data, name.size, " (.", strlen(" (."));
	size_t rest = suffix ? name.data + name.size - suffix - 1 : 0;
	if (rest > strlen("(.)") && suffix[strlen(" (.")] != '.' && !memchr(suffix + 1, ' ', rest))
		return (struct ts_text){ name.data, suffix - name.data };
	/* The dots of a symbol's version are no suffix. */
	if (memchr(name.data, ' ', name.size) || memchr(name.data, '@', name.size))
		return name;
	return ts_function_key_of(name, TS_TEXT("")).stem;
}

static struct ts_error *add_label(struct ts_stack_table *table, const struct ts_frame *frame,
				  struct ts_text module, enum ts_frame_role role, uint32_t *ret)
{
	struct ts_buffer *label = &table->label;
	label->size = 0;
	ts_buffer_string(label, role == TS_ROLE_THREAD ? "thread_" : "");
	bool is_profile = is_of_profile(table);
	struct ts_text name = ts_or_unknown(frame->function.demangled);
	ts_buffer_text(label,
		       is_profile && table->merges_clones ? without_clone_suffix(name) : name);
	if (is_profile && ts_text_base_name(module).size)
		module = ts_text_base_name(module);
	if ((is_profile || table->identity != TS_BY_FOLDED_LABEL) &&
	    !frame->function.demangled.size && module.size) {
		ts_buffer_format(label, " (%.*s)", TS_TEXT_ARGS(module));
	} else if (table->report->lines && is_profile) {
		if (frame->file.size)
			ts_buffer_format(label, " (%.*s:%u)", TS_TEXT_ARGS(frame->file),
					 frame->line);
	} else if (table->report->lines && role <= TS_ROLE_INLINED) {
		ts_buffer_string(label, " (");
		ts_write_place(label, frame);
		ts_buffer_char(label, ')');
	}
	if (table->identity == TS_BY_LABEL_AND_MODULE) {
		ts_buffer_char(label, '\0');
		ts_buffer_text(label, module);
	}
	for (size_t i = 0; table->identity == TS_BY_FOLDED_LABEL && i < label->size; i++) {
		if (label->data[i] == ';')
			label->data[i] = ':';
		if (label->data[i] == ':' && role == TS_ROLE_THREAD)
			label->data[i] = '_';
	}
	*ret = ts_string_set_add(&table->strings, ts_buffer_view(label));
	return label->failed ? &ts_enomem : check_number(*ret);
}

static size_t peak_bytes(const struct ts_string_set *set)
{
	return set->bytes.size +
	       (ts_string_set_size(set) * (TS_PAIR_PEAK_BYTES + sizeof(uint64_t)));
}

static bool has_fields(const struct ts_stack_table *table)
{
	return table->identity <= TS_BY_NAME;
}

/* @p fields gives the frame's address, module number, role and reason. */
static struct ts_error *add_frame(struct ts_stack_table *table, const struct ts_frame *frame,
				  struct ts_text module, struct ts_stack_frame fields,
				  uint32_t *ret)
{
	if (!has_fields(table))
		return add_label(table, frame, module, fields.role, ret);
	size_t before = peak_bytes(&table->strings) + peak_bytes(&table->frame_numbers);
	bool lines = table->report->lines;
	struct ts_text function = ts_or_unknown(frame->function.demangled);
	if (table->identity == TS_BY_NAME) {
		function = is_of_profile(table) ? without_clone_suffix(function) : function;
		module = frame->function.demangled.size ? TS_TEXT("") : ts_text_base_name(module);
		fields = (struct ts_stack_frame){ .role = fields.role == TS_ROLE_INLINED
								  ? TS_ROLE_CALL
								  : fields.role };
	}
	fields.function = ts_string_set_add(&table->strings, function);
	fields.file = ts_string_set_add(&table->strings, lines ? frame->file : TS_TEXT(""));
	fields.module = ts_string_set_add(&table->strings, module);
	fields.line = lines ? frame->line : 0;
	if (table->identity == TS_BY_ADDRESS) {
		struct ts_name name = frame->function;
		fields.linkage = ts_string_set_add(
			&table->strings, name.linkage.size ? name.linkage : name.demangled);
		fields.column = lines ? frame->column : 0;
	}
	if (fields.function == TS_NOT_FOUND || fields.linkage == TS_NOT_FOUND ||
	    fields.file == TS_NOT_FOUND || fields.module == TS_NOT_FOUND)
		return &ts_enomem;
	*ret = ts_string_set_add(&table->frame_numbers,
				 (struct ts_text){ (const char *)&fields, sizeof(fields) });
	struct ts_error *err = check_number(*ret);
	if (err || *ret < table->frames.size)
		return err;
	if (!ts_stack_frame_vector_append(&table->frames, fields))
		return &ts_enomem;
	size_t after = peak_bytes(&table->strings) + peak_bytes(&table->frame_numbers);
	return ts_stack_table_spend(table, sizeof(fields) + after - before);
}

static struct ts_error *add_text_frame(struct ts_stack_table *table, struct ts_text text,
				       enum ts_frame_role role, uint32_t *ret)
{
	return add_frame(table, &(struct ts_frame){ .function = { text, text } }, TS_TEXT(""),
			 (struct ts_stack_frame){ .module_number = TS_NO_MODULE, .role = role },
			 ret);
}

/* Append to `input_frames` the one at @p position of the @p count at a site, innermost first. */
static struct ts_error *add_site_frame(struct ts_stack_table *table, const struct ts_site *site,
				       const struct ts_frame *frames, size_t position, size_t count)
{
	struct ts_text module =
		ts_module_label(table->report->input->trace, site->module, site->location);
	struct ts_stack_frame fields = { .role = position + 1 < count ? TS_ROLE_INLINED
								      : TS_ROLE_CALL };
	/* Unknown functions must not merge, so their addresses keep them apart. But samples are
	 * all over a function, and would shred a tree. */
	if (!frames[position].function.demangled.size) {
		bool merges = table->identity == TS_BY_FIELDS && is_of_profile(table);
		fields.address = merges ? 0 : site->address;
		fields.reason = site->reason;
	}
	if (table->identity == TS_BY_ADDRESS) {
		fields.address = site->address;
		fields.module_number = site->module;
	}
	uint32_t frame;
	struct ts_error *err = add_frame(table, &frames[position], module, fields, &frame);
	return err || ts_u32_vector_append(&table->input_frames, frame) ? err : &ts_enomem;
}

static struct ts_error *add_node(struct ts_stack_table *table, uint32_t parent, uint32_t frame,
				 uint32_t *node)
{
	bool counts_calls = has_fields(table);
	if ((*node = ts_pair_set_add(&table->node_numbers, parent, frame)) < table->nodes.size) {
		if (counts_calls)
			table->calls.data[*node]++;
		return NULL;
	}
	struct ts_error *err = check_number(*node);
	if (err)
		return err;
	struct ts_stack_node added = { 0, parent, frame, table->nodes.data[parent].depth + 1 };
	if (!ts_stack_node_vector_append(&table->nodes, added) ||
	    (counts_calls && !ts_u64_vector_append(&table->calls, 1)))
		return &ts_enomem;
	/* A tree's totals and children are made once the numbers have gone, and take less. */
	return ts_stack_table_spend(table, sizeof(added) + sizeof(uint64_t) + TS_PAIR_PEAK_BYTES);
}

struct ts_error *ts_stack_table_push(struct ts_stack_table *table, uint32_t frame, uint64_t calls,
				     uint32_t *node)
{
	struct ts_error *err = add_node(table, *node, frame, node);
	if (!err)
		table->calls.data[*node] += calls - 1;
	return err;
}

/* From a node at the greatest depth or beyond it, to the `...` that follows that depth. */
static struct ts_error *skip_callers(struct ts_stack_table *table, uint32_t *node)
{
	if (table->nodes.data[*node].depth > table->max_depth) {
		*node = table->nodes.data[*node].parent;
		return NULL;
	}
	struct ts_error *err = NULL;
	if (table->ellipsis == TS_NOT_FOUND) {
		ts_warn(table->report->warnings,
			"stacks deeper than %d frames keep those, then ..., and then their "
			"innermost",
			TS_MAX_STACK_DEPTH);
		err = add_text_frame(table, TS_TEXT("..."), TS_ROLE_ELLIPSIS, &table->ellipsis);
	}
	return err ? err : add_node(table, *node, table->ellipsis, node);
}

/* Go from @p node to the stack that has @p frame on top of it. */
static inline struct ts_error *push(struct ts_stack_table *table, uint32_t frame, uint32_t *node)
{
	struct ts_error *err = table->nodes.data[*node].depth < table->max_depth
				       ? NULL
				       : skip_callers(table, node);
	return err ? err : add_node(table, *node, frame, node);
}

static struct ts_error *weigh(struct ts_stack_table *table, uint32_t node, uint64_t weight)
{
	table->nodes.data[node].self += weight;
	if (!__builtin_add_overflow(table->total, weight, &table->total))
		return NULL;
	return ts_error_format(TS_ERROR_BAD_TRACE,
			       "the stacks weigh more than 2^64 together, so the trace is damaged; "
			       "record it again");
}

struct ts_error *ts_stack_table_add_root(struct ts_stack_table *table)
{
	if (ts_pair_set_add(&table->node_numbers, TS_NOT_FOUND, 0) == TS_NOT_FOUND ||
	    !ts_stack_node_vector_append(&table->nodes, (struct ts_stack_node){ 0 }) ||
	    !ts_u64_vector_append(&table->calls, 0))
		return &ts_enomem;
	return NULL;
}

struct ts_error *ts_stack_table_begin(struct ts_stack_table *table, const struct ts_report *report)
{
	const struct ts_string_set *threads = &report->input->trace->threads;
	const struct ts_timed_source *timed = &report->input->timed;
	size_t thread_count = ts_string_set_size(threads);
	table->report = report;
	table->ellipsis = TS_NOT_FOUND;
	table->max_depth = TS_MAX_STACK_DEPTH + (report->per_thread && thread_count);
	table->roots.size = table->input_frames.size = 0;
	struct ts_error *err = table->nodes.size ? NULL : ts_stack_table_add_root(table);
	for (size_t i = 0; i <= thread_count && !err; i++) {
		uint32_t root = TS_STACK_ROOT, frame;
		if (report->per_thread && i < thread_count &&
		    !(err = add_text_frame(table, ts_string_set_get(threads, i), TS_ROLE_THREAD,
					   &frame)))
			err = push(table, frame, &root);
		if (!err && !ts_u32_vector_append(&table->roots, root))
			err = &ts_enomem;
	}
	const struct ts_site nowhere = { .module = TS_NO_MODULE };
	for (size_t i = 0; timed->functions && i < timed->log->functions.size && !err; i++)
		err = add_site_frame(table, &nowhere, &timed->functions[i], 0, 1);
	return err;
}

struct ts_error *ts_stack_table_enter(void *context, const struct ts_timed_call *call)
{
	struct ts_stack_table *table = context;
	struct ts_timed_frame *frame = &call->stack[call->depth - 1];
	frame->mark = call->depth > 1 ? frame[-1].mark : table->roots.data[call->thread];
	return push(table, table->input_frames.data[frame->function], &frame->mark);
}

struct ts_error *ts_stack_table_exit(void *context, const struct ts_timed_call *call)
{
	return weigh(context, call->stack[call->depth - 1].mark, call->self_ticks);
}

static struct ts_error *add_call(void *context, struct ts_call *call)
{
	struct ts_stack_table *table = context;
	if (call->mark == TS_STACK_ROOT)
		call->mark = table->roots.data[call->event->thread];
	if (call->site) {
		const uint32_t *start =
			&table->site_starts.data[call->site - table->report->input->sites.all.data];
		for (uint32_t i = start[0]; i < start[1]; i++) {
			struct ts_error *err =
				push(table, table->input_frames.data[i], &call->mark);
			if (err)
				return err;
		}
	}
	return weigh(table, call->mark, call->event->weight);
}

static struct ts_error *add_events(struct ts_stack_table *table)
{
	const struct ts_sites *sites = &table->report->input->sites;
	if (!ts_u32_vector_reserve(&table->site_starts, sites->all.size + 1))
		return &ts_enomem;
	struct ts_error *err = NULL;
	table->site_starts.data[0] = 0;
	for (size_t i = 0; i < sites->all.size && !err; i++) {
		size_t count;
		const struct ts_frame *frames = ts_site_frames(sites, &sites->all.data[i], &count);
		for (size_t position = count; position-- && !err;)
			err = add_site_frame(table, &sites->all.data[i], frames, position, count);
		table->site_starts.data[i + 1] = table->input_frames.size;
	}
	return err ? err : ts_walk_calls(table->report, add_call, table);
}

/* A log gives the innermost frame first. */
static struct ts_error *end_backtrace(struct ts_stack_table *table)
{
	struct ts_u32_vector *frames = &table->input_frames;
	uint32_t node = TS_STACK_ROOT;
	struct ts_error *err = NULL;
	while (frames->size && !err)
		err = push(table, frames->data[--frames->size], &node);
	return err || node == TS_STACK_ROOT ? err : weigh(table, node, 1);
}

static struct ts_error *add_log_entry(void *context, const struct ts_log_entry *entry)
{
	struct ts_stack_table *table = context;
	const struct ts_log_answer *answer = &entry->answer;
	const struct ts_site site = { .address = answer->address,
				      .module = entry->frame->module,
				      .reason = answer->reason };
	const struct ts_frame as_logged = { .function.demangled = entry->frame->function };
	size_t count = answer->count ? answer->count : 1;
	struct ts_error *err = entry->begins_backtrace ? end_backtrace(table) : NULL;
	for (size_t i = 0; i < count && !err; i++) {
		/* Past the frames that can be kept, only the innermost matters. */
		if (table->input_frames.size == 2 * (size_t)TS_MAX_STACK_DEPTH + 1) {
			uint32_t *frames = table->input_frames.data;
			memcpy(frames + 1, frames + 1 + TS_MAX_STACK_DEPTH,
			       TS_MAX_STACK_DEPTH * sizeof(*frames));
			table->input_frames.size -= TS_MAX_STACK_DEPTH;
		}
		err = add_site_frame(table, &site, answer->count ? answer->frames : &as_logged, i,
				     count);
	}
	return err;
}

struct ts_error *ts_stack_table_add(struct ts_stack_table *table, const struct ts_report *report)
{
	static const struct ts_timed_visitor visitor = { .enter = ts_stack_table_enter,
							 .exit = ts_stack_table_exit };
	const struct ts_named_trace *input = report->input;
	struct ts_error *err = ts_stack_table_begin(table, report);
	if (err)
		return err;
	if (input->timed.functions)
		err = ts_timed_walk(input->trace, input->timed.cut, &visitor, table);
	else if (!input->answer)
		err = add_events(table);
	else if (!(err = ts_walk_backtraces(input, add_log_entry, table)))
		err = end_backtrace(table);
	return err;
}

struct ts_error *ts_stack_table_fill(struct ts_stack_table *table, const struct ts_report *report)
{
	struct ts_error *err = ts_stack_table_add(table, report);
	ts_stack_table_end(table);
	return err;
}
