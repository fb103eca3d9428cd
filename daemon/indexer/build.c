#include "daemon/indexer/build.h"

#include "common/json_writer.h"
#include "daemon/indexer/demangle.h"
#include "daemon/indexer/go_lines.h"
#include "daemon/indexer/inspect.h"
#include "daemon/indexer/layout.h"
#include "daemon/indexer/overlays.h"
#include "daemon/indexer/units.h"

enum {
	/* Below this many bytes of symbols and DWARF, threads cost more than they save. */
	SMALL_INPUT_SIZE = 512 << 10,
	NAMES_PER_TASK = 2048,
};

enum {
	OWN_DWARF,
	SHARED_DWARF,
	DWARF_FILE_COUNT
};

struct build {
	struct ts_builder builder;
	const struct ts_inputs *inputs;
	const struct ts_elf *program; /* The file that holds the code, if either does. */
	struct ts_damage damage;
	struct ts_span_vector code;
	struct ts_span_vector sections_with_code; /* A sequence of lines may run on into data. */
	struct ts_symbols symbols;
	struct ts_dwarf_file dwarf[DWARF_FILE_COUNT];
	struct ts_elf_vector split_sources; /* Borrowed. */
	struct ts_split_file *split_files;
	struct ts_dwarf_unit_vector units;
	struct ts_unit_context context;
	struct ts_focus focus;
	struct ts_unit_indexer *indexers[TS_MAX_THREADS];
	struct ts_format_footer footer;
};

static void build_deinit(struct build *build)
{
	for (size_t i = 0; i < TS_MAX_THREADS; i++)
		ts_unit_indexer_destroy(build->indexers[i]);
	ts_pair_set_deinit(&build->context.split_ids);
	ts_split_unit_pointers_deinit(&build->context.split_units);
	free(build->context.owners);
	ts_focus_deinit(&build->focus);
	ts_dwarf_unit_vector_deinit(&build->units);
	for (size_t i = 0; build->split_files && i < build->split_sources.size; i++)
		ts_split_file_deinit(&build->split_files[i]);
	free(build->split_files);
	ts_elf_vector_deinit(&build->split_sources);
	for (size_t i = 0; i < DWARF_FILE_COUNT; i++)
		ts_dwarf_file_deinit(&build->dwarf[i]);
	ts_symbols_deinit(&build->symbols);
	ts_span_vector_deinit(&build->code);
	ts_span_vector_deinit(&build->sections_with_code);
	ts_builder_deinit(&build->builder);
}

/* An object made with `-gsplit-dwarf=single` holds its own split unit. */
static bool list_split_sources(struct build *build)
{
	const struct ts_inputs *inputs = build->inputs;
	ts_vector_for_each (dwo, &inputs->dwos)
		if (!ts_elf_vector_append(&build->split_sources, *dwo))
			return false;
	return !ts_split_file_is(inputs->program) ||
	       ts_elf_vector_append(&build->split_sources, inputs->program);
}

/* BOLT copies the link to its input's debug file, and may move code without changing the size of a
 * section or a symbol. A debug file that was made from its output has its note too. */
static bool predates_bolt(const struct ts_elf *debug, const struct ts_elf *program)
{
	const char *name = ".note.bolt_info";
	struct ts_cursor note = ts_elf_cursor(program, ts_elf_section_named(program, name));
	struct ts_cursor copy = ts_elf_cursor(debug, ts_elf_section_named(debug, name));
	return note.size &&
	       (copy.size != note.size || memcmp(copy.data, note.data, note.size) != 0);
}

/* Take each kind of information from the file that has the most of it. */
static struct ts_error *choose_sources(struct build *build, int fd)
{
	const struct ts_inputs *inputs = build->inputs;
	if (!ts_overlays_separate(inputs->program) || !ts_overlays_separate(inputs->debug))
		return &ts_enomem;
	const struct ts_elf *debug = inputs->debug ? inputs->debug : inputs->program;
	bool swapped = !ts_elf_holds_code(inputs->program) && ts_elf_holds_code(debug);
	build->program = swapped ? debug : inputs->program;
	if (swapped)
		debug = inputs->program;
	if (predates_bolt(debug, build->program)) {
		ts_damage_note(&build->damage,
			       "its debug file describes the code before BOLT moved it, and is not "
			       "used; run llvm-bolt with --update-debug-sections on the unstripped "
			       "program, and make the debug file from the result");
		debug = build->program;
	}

	struct ts_dwarf_file *dwarf = &build->dwarf[OWN_DWARF], other;
	ts_dwarf_file_init(dwarf, build->program, false);
	ts_dwarf_file_init(&other, debug, false);
	if (ts_dwarf_file_size(&other, TS_DEBUG_INFO) > ts_dwarf_file_size(dwarf, TS_DEBUG_INFO))
		*dwarf = other;
	if (inputs->dwz)
		ts_dwarf_file_init(&build->dwarf[SHARED_DWARF], inputs->dwz, false);

	struct ts_error *err;
	if ((err = ts_symbols_load(&build->symbols, build->program, debug, &build->damage)) ||
	    (err = ts_symbols_code_spans(&build->symbols, false, &build->code)) ||
	    (err = ts_symbols_code_spans(&build->symbols, true, &build->sections_with_code)))
		return err;
	uint64_t size = ts_dwarf_file_size(dwarf, TS_DEBUG_INFO) +
			ts_dwarf_file_size(dwarf, TS_DEBUG_LINE) +
			build->symbols.all.size * sizeof(struct ts_binary_symbol);
	ts_builder_init(&build->builder, fd, size < SMALL_INPUT_SIZE);
	if (!list_split_sources(build))
		return &ts_enomem;
	build->split_files = calloc(build->split_sources.size + 1, sizeof(*build->split_files));
	build->context.owners = calloc(build->symbols.all.size + 1, sizeof(*build->context.owners));
	return build->split_files && build->context.owners ? NULL : &ts_enomem;
}

static void write_symbol_names(struct build *build, struct ts_thread_writer *writer, size_t first)
{
	struct ts_binary_symbol_vector *all = &build->symbols.all;
	for (size_t i = first; i < all->size && i < first + NAMES_PER_TASK; i++)
		all->data[i].name = ts_builder_name(writer, all->data[i].elf.name);
}

static bool is_early(const struct build *build)
{
	return build->inputs->addresses.size;
}

/* One section inflates on one thread, so all else that needs no DWARF is done beside it. */
static size_t preparation_count(const struct build *build)
{
	size_t names = is_early(build) ? 0 : build->symbols.all.size;
	return DWARF_FILE_COUNT * TS_DEBUG_COUNT + build->split_sources.size + 1 +
	       (names + NAMES_PER_TASK - 1) / NAMES_PER_TASK;
}

static struct ts_error *prepare(void *context, size_t thread, size_t task)
{
	struct build *build = context;
	const struct ts_elf_vector *dwos = &build->split_sources;
	const bool wants_locals = build->inputs->wants_locals;
	if (task < DWARF_FILE_COUNT * TS_DEBUG_COUNT) {
		enum ts_dwarf_section id = task / DWARF_FILE_COUNT;
		if (ts_dwarf_is_for_locals(id) && !wants_locals)
			return NULL;
		return ts_damage_absorb(
			&build->damage,
			ts_dwarf_file_load(&build->dwarf[task % DWARF_FILE_COUNT], id));
	}
	task -= DWARF_FILE_COUNT * TS_DEBUG_COUNT;
	if (task < dwos->size) {
		struct ts_error *err =
			ts_split_file_load(&build->split_files[task], dwos->data[task],
					   wants_locals ? TS_SPLIT_FOR_LOCALS : TS_SPLIT_FOR_CODE);
		return ts_damage_absorb(&build->damage, ts_error_prefix(err, "in a .dwo file"));
	}
	task -= dwos->size;
	if (!task)
		return ts_symbols_place(&build->symbols);
	write_symbol_names(build, &build->builder.writers[thread], (task - 1) * NAMES_PER_TASK);
	return NULL;
}

static struct ts_error *list_split_units(struct build *build)
{
	struct ts_unit_context *context = &build->context;
	for (size_t i = 0; i < build->split_sources.size; i++) {
		ts_vector_for_each (unit, &build->split_files[i].units) {
			unit->is_in_program =
				build->split_sources.data[i] == build->inputs->program;
			uint32_t number = ts_pair_set_add(&context->split_ids, 0, unit->id);
			if (!ts_split_unit_pointers_ensure(&context->split_units, number, unit))
				return &ts_enomem;
			struct ts_split_unit *first = context->split_units.data[number];
			first->has_rival |= first != unit && !ts_split_units_agree(first, unit);
		}
	}
	return NULL;
}

static struct ts_error *list_units(struct build *build)
{
	struct ts_dwarf_file *own = &build->dwarf[OWN_DWARF], *shared = &build->dwarf[SHARED_DWARF];
	build->context.sections = &own->sections;
	build->context.shared = shared->elf ? &shared->sections : NULL;
	build->context.code = &build->sections_with_code;
	build->context.symbols = &build->symbols;
	build->context.damage = &build->damage;
	build->context.wants_locals = build->inputs->wants_locals;
	struct ts_error *err;
	if ((err = ts_damage_absorb(&build->damage, ts_dwarf_file_finish(own))) ||
	    (err = ts_damage_absorb(&build->damage, ts_dwarf_file_finish(shared))) ||
	    (err = ts_dwarf_list_units(&own->sections, &build->units)) ||
	    (err = ts_damage_note_gaps(&build->damage, &own->sections, &build->units)))
		return err;
	return list_split_units(build);
}

static struct ts_error *write_layout(struct build *build, struct ts_thread_writer *writer)
{
	return ts_layout_write(writer, build->program, &build->symbols, &build->damage,
			       &build->footer);
}

static struct ts_error *index_unit(void *context, size_t thread, size_t number)
{
	struct build *build = context;
	if (build->focus.seeks_twins && build->focus.fates[number] != TS_UNIT_SKIPPED)
		return NULL;
	struct ts_unit_indexer **indexer = &build->indexers[thread];
	struct ts_error *err =
		*indexer ? NULL
			 : ts_unit_indexer_create(&build->context, &build->builder.writers[thread],
						  indexer);
	return err ? err : ts_unit_indexer_run(*indexer, &build->units.data[number], number);
}

/* The first task writes the tables that are ready; each of the others is a unit. */
static struct ts_error *index_part(void *context, size_t thread, size_t task)
{
	struct build *build = context;
	return task ? index_unit(build, thread, task - 1)
		    : write_layout(build, &build->builder.writers[thread]);
}

static bool lacks_twins(const struct build *build)
{
	for (size_t i = 0; i < TS_MAX_THREADS; i++)
		if (build->indexers[i] &&
		    ts_focus_lacks_twins(&build->focus, &build->symbols,
					 ts_unit_indexer_fragments(build->indexers[i])))
			return true;
	return false;
}

/* A task, since it demangles. */
static struct ts_error *write_focused_symbols(void *context, size_t thread, size_t task)
{
	(void)task;
	struct build *build = context;
	struct ts_thread_writer *writer = &build->builder.writers[thread];
	struct ts_error *err = ts_focus_prune(&build->focus, &build->symbols);
	for (size_t i = 0; i < build->symbols.all.size && !err; i += NAMES_PER_TASK)
		write_symbol_names(build, writer, i);
	return err ? err : write_layout(build, writer);
}

static struct ts_error *no_early_index(void)
{
	return ts_error_format(TS_ERROR_BAD_REQUEST, "this binary can only be indexed whole");
}

static struct ts_error *index_focus(struct build *build, struct ts_threads threads)
{
	if (!build->symbols.names_code)
		return no_early_index();
	build->context.focus = &build->focus;
	struct ts_error *err;
	if ((err = ts_focus_init(&build->focus, ts_buffer_view(&build->inputs->addresses),
				 &build->symbols, build->units.size)) ||
	    (err = ts_run_tasks(threads, build->units.size, index_unit, build)) ||
	    ((build->focus.seeks_twins = lacks_twins(build)) &&
	     (err = ts_run_tasks(threads, build->units.size, index_unit, build))))
		return err;
	return ts_run_tasks(threads, 1, write_focused_symbols, build);
}

/* A task only for the sake of its stack: it may demangle. */
static struct ts_error *merge_units(void *context, size_t thread, size_t task)
{
	(void)task;
	struct build *build = context;
	struct ts_thread_writer *writer = &build->builder.writers[thread];
	ts_cleanup(ts_fragment_vector_deinit) struct ts_fragment_vector fragments = { 0 };
	ts_cleanup(ts_variable_vector_deinit) struct ts_variable_vector variables = { 0 };
	ts_cleanup(ts_format_frame_vector_deinit) struct ts_format_frame_vector frames = { 0 };
	for (size_t i = 0; i < TS_MAX_THREADS; i++)
		if (build->indexers[i] &&
		    !ts_unit_indexer_collect(build->indexers[i], &fragments, &variables, &frames))
			return &ts_enomem;
	struct ts_error *err;
	if ((err = ts_go_add_fragments(writer, build->program, &build->damage, &fragments)) ||
	    (err = ts_ranges_write(writer, &build->code, &build->symbols, &fragments,
				   &build->footer)))
		return err;
	ts_frames_write(writer->declarations, &frames, &build->footer);
	return ts_variables_write(writer->declarations, &variables, &build->footer);
}

static struct ts_error *write_missing_units(const struct build *build, struct ts_json *json)
{
	ts_cleanup(ts_dwarf_reader_destroyp) struct ts_dwarf_reader *names = NULL;
	ts_cleanup(ts_dwarf_walk_deinit) struct ts_dwarf_walk walk = { 0 };
	struct ts_error *err = NULL;
	ts_json_begin_array(json, "needs_dwo");
	for (size_t i = 0; i < build->units.size && !err; i++)
		if (build->focus.fates[i] == TS_UNIT_LACKS_SPLIT_UNIT &&
		    (names ||
		     !(err = ts_dwarf_reader_create(build->context.sections, NULL, &names))))
			err = ts_inspect_skeleton(json, names, &walk, &build->units.data[i]);
	ts_json_end_array(json);
	return err;
}

static struct ts_error *write_summary(struct build *build, uint64_t size)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer text = { 0 };
	struct ts_json json = { .out = &text };
	ts_json_begin_object(&json, NULL);
	ts_json_number(&json, "size", size);
	ts_json_begin_array(&json, "warnings");
	for (size_t i = 0; i < build->damage.count; i++)
		ts_json_string(&json, NULL, build->damage.sentences[i]);
	ts_json_end_array(&json);
	struct ts_error *err = is_early(build) ? write_missing_units(build, &json) : NULL;
	ts_json_end_object(&json);
	return err || (err = ts_buffer_check(&text))
		       ? err
		       : ts_index_put_summary(&build->builder.output, ts_buffer_view(&text));
}

struct ts_error *ts_build_index(const struct ts_inputs *inputs, int fd)
{
	ts_cleanup(build_deinit) struct build build = { .inputs = inputs };
	struct ts_error *err = choose_sources(&build, fd);
	struct ts_threads threads = { build.builder.writer_count, TS_THREAD_STACK_SIZE };
	if (!err && is_early(&build) &&
	    !ts_focus_is_possible(&build.symbols, &build.sections_with_code))
		return no_early_index();
	uint64_t size;
	if (err || (err = ts_run_tasks(threads, preparation_count(&build), prepare, &build)) ||
	    (err = list_units(&build)) ||
	    (err = is_early(&build)
			   ? index_focus(&build, threads)
			   : ts_run_tasks(threads, build.units.size + 1, index_part, &build)) ||
	    (err = ts_run_tasks(threads, 1, merge_units, &build)) ||
	    (err = ts_builder_finish(&build.builder, build.footer, &size)))
		return err;
	return write_summary(&build, size);
}
