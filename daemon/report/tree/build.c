#include "daemon/report/tree/build.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/report/calls.h"
#include "daemon/report/xray/figures.h"

struct builder {
	struct ts_tree *tree;
	struct ts_tree_shape shape;
	uint32_t *roots; /* By thread: the node above its outermost calls. */

	const struct ts_sites *sites;
	struct ts_u32_vector frames; /* Those of each site in turn, outermost first. */
	struct ts_u32_vector starts; /* By site, and then the end: a position in `frames`. */

	struct ts_timings *timings;
};

static void builder_deinit(struct builder *builder)
{
	free(builder->roots);
	ts_u32_vector_deinit(&builder->frames);
	ts_u32_vector_deinit(&builder->starts);
}

static struct ts_error *add_frame(const struct builder *builder, struct ts_frame frame,
				  struct ts_text module, struct ts_tree_frame traits, uint32_t *ret)
{
	if (!builder->shape.lines)
		frame = (struct ts_frame){ .function = frame.function };
	return ts_tree_add_frame(builder->tree, &frame, module, traits, ret);
}

static struct ts_error *add_site(struct builder *builder, const struct ts_trace *trace,
				 const struct ts_site *site)
{
	size_t count;
	const struct ts_frame *frames = ts_site_frames(builder->sites, site, &count);
	struct ts_text module = ts_string_set_get(&trace->module_names, site->module);
	if (!ts_u32_vector_reserve(&builder->frames, count))
		return &ts_enomem;
	struct ts_error *err = NULL;
	for (size_t i = count; i-- && !err;) {
		/* Unknown functions must not merge, so their addresses keep them apart. */
		bool is_unknown = !frames[i].function.demangled.size;
		struct ts_tree_frame traits = {
			.address = is_unknown ? site->address : 0,
			.role = i + 1 < count ? TS_TREE_INLINED : TS_TREE_CALL,
			.reason = site->reason,
		};
		err = add_frame(builder, frames[i], module, traits,
				&builder->frames.data[builder->frames.size++]);
	}
	if (!err && !ts_u32_vector_append(&builder->starts, builder->frames.size))
		return &ts_enomem;
	return err;
}

static struct ts_error *add_call(void *context, struct ts_call *call)
{
	struct builder *builder = context;
	const uint32_t *start = &builder->starts.data[call->site - builder->sites->all.data];
	call->mark = call->parent_mark == TS_NOT_FOUND ? builder->roots[call->event->thread]
						       : call->parent_mark;
	for (uint32_t i = start[0]; i < start[1]; i++) {
		struct ts_error *err = ts_tree_push(builder->tree, call->mark,
						    builder->frames.data[i], &call->mark);
		if (err)
			return err;
	}
	builder->tree->nodes.data[call->mark].self++;
	return NULL;
}

struct ts_error *ts_tree_add_calls(struct ts_tree *tree, const struct ts_trace *trace,
				   const struct ts_sites *sites, struct ts_tree_shape shape)
{
	size_t thread_count = ts_string_set_size(&trace->threads);
	ts_cleanup(builder_deinit) struct builder builder = {
		.tree = tree,
		.shape = shape,
		.roots = calloc(thread_count + 1, sizeof(*builder.roots)),
		.sites = sites,
	};
	ts_cleanup_free bool *excluded = calloc(sites->all.size + 1, sizeof(*excluded));
	if (!builder.roots || !excluded || !ts_u32_vector_append(&builder.starts, 0))
		return &ts_enomem;
	struct ts_error *err = NULL;
	for (size_t i = 0; shape.per_thread && i < thread_count && !err; i++)
		err = ts_tree_push_thread(tree, ts_string_set_get(&trace->threads, i),
					  &builder.roots[i]);
	for (size_t i = 0; i < sites->all.size && !err; i++)
		err = add_site(&builder, trace, &sites->all.data[i]);
	struct ts_calls calls = { .trace = trace, .sites = sites, .excluded = excluded };
	return err ? err : ts_calls_walk(&calls, add_call, &builder);
}

static struct ts_error *enter_call(void *context, const struct ts_xray_call *call)
{
	const struct builder *builder = context;
	struct ts_xray_frame *frame = &call->stack[call->depth - 1];
	uint32_t parent = call->depth > 1 ? frame[-1].mark : builder->roots[call->thread];
	return ts_tree_push(builder->tree, parent,
			    builder->timings->functions[frame->function].frame, &frame->mark);
}

static struct ts_error *exit_call(void *context, const struct ts_xray_call *call)
{
	const struct builder *builder = context;
	uint32_t node = call->stack[call->depth - 1].mark;
	struct ts_error *err =
		ts_xray_add_ticks(&builder->tree->nodes.data[node].self, call->self_ticks);
	return err ? err : ts_timings_add(builder->timings, builder->tree, call);
}

static struct ts_error *add_xray_thread(struct ts_tree *tree, struct ts_xray_thread thread,
					uint32_t *ret)
{
	char label[sizeof("4294967295:4294967295")];
	snprintf(label, sizeof(label), "%" PRIu32 ":%" PRIu32, thread.pid, thread.tid);
	return ts_tree_push_thread(tree, ts_text_of(label), ret);
}

struct ts_error *ts_tree_add_xray(struct ts_tree *tree, const struct ts_xray_source *source,
				  struct ts_tree_shape shape, struct ts_timings *timings)
{
	const struct ts_xray_log *log = source->log;
	ts_cleanup(builder_deinit) struct builder builder = {
		.tree = tree,
		.shape = shape,
		.roots = calloc(log->threads.size + 1, sizeof(*builder.roots)),
		.timings = timings,
	};
	struct ts_error *err = builder.roots ? ts_timings_begin(timings, tree, source) : &ts_enomem;
	for (size_t i = 0; shape.per_thread && i < log->threads.size && !err; i++)
		err = add_xray_thread(tree, log->threads.data[i], &builder.roots[i]);
	for (size_t i = 0; i < log->functions.size && !err; i++)
		err = add_frame(&builder, source->functions[i], TS_TEXT(""),
				(struct ts_tree_frame){ 0 }, &timings->functions[i].frame);
	static const struct ts_xray_visitor visitor = { .enter = enter_call, .exit = exit_call };
	return err ? err
		   : ts_xray_walk_and_measure(source, &visitor, &builder, &timings->latencies);
}
