#include "daemon/trace/log/markup.h"

#include <inttypes.h>
#include <limits.h>

#include "common/scan.h"

enum {
	MAX_FIELDS = 8,
	/* Of those before the last `reset`, whose processes may still be writing. */
	MAX_EARLIER_CONTEXTS = 16,
	MAX_EARLIER_SIZE = 1 << 20,
	MAX_INTERLEAVED_CONTEXTS = 1000000,
};

#define RESET "{{{reset}}}"

struct element {
	struct ts_text whole, tag;
	struct ts_text fields[MAX_FIELDS];
	size_t count;
};

static void forget(struct ts_markup *markup)
{
	ts_vector_for_each (module, &markup->modules) {
		free(module->name);
		free(module->build_id);
	}
	markup->modules.size = markup->mappings.size = markup->elements.size = 0;
	markup->first_module = markup->first_mapping = markup->earlier_contexts = 0;
	markup->next_frame = 0;
	markup->is_interleaved = markup->awaits_mapping = false;
	markup->has_changed = true;
}

void ts_markup_deinit(struct ts_markup *markup)
{
	forget(markup);
	ts_markup_module_vector_deinit(&markup->modules);
	ts_markup_mapping_vector_deinit(&markup->mappings);
	ts_buffer_deinit(&markup->elements);
}

/* Take the next "{{{TAG:FIELD:...}}}" off @p rest. */
static bool next_element(struct ts_text *rest, struct element *ret)
{
	const char *start = ts_text_find(*rest, TS_TEXT("{{{"));
	if (!start)
		return false;
	const char *end = ts_text_find(ts_text_between(start, ts_text_end(*rest)), TS_TEXT("}}}"));
	start = end ? ts_text_find_last(ts_text_between(start, end), TS_TEXT("{{{")) : NULL;
	if (!start)
		return false;
	*ret = (struct element){ .whole = ts_text_between(start, end + 3) };
	struct ts_text inside = ts_text_between(start + 3, end);
	ret->tag = ts_scan_all(&inside, islower);
	while (ret->count < MAX_FIELDS && ts_scan(&inside, TS_TEXT(":"))) {
		const char *colon = memchr(inside.data, ':', inside.size);
		ret->fields[ret->count] = ts_text_between(inside.data, colon ? colon : end);
		inside = ts_text_skip(inside, ret->fields[ret->count++].size);
	}
	*rest = ts_text_between(end + 3, ts_text_end(*rest));
	return true;
}

static bool parse_number(struct ts_text field, uint64_t *ret)
{
	struct ts_text rest = field;
	return ts_scan_hex(&rest, ret) ? !rest.size : ts_parse_decimal(field, ret);
}

static bool is_same_build(const struct ts_markup_module *a, const struct ts_markup_module *b)
{
	return !strcmp(a->build_id, b->build_id) && (*a->build_id || !strcmp(a->name, b->name));
}

/* A path may hold the colons that a field may not, so the name is all between id and type. */
static struct ts_error *add_module(struct ts_markup *markup, const struct element *element)
{
	struct ts_markup_module module = { 0 };
	if (element->count < 4 || !parse_number(element->fields[0], &module.id))
		return NULL;
	size_t type = element->count - 2;
	while (type > 1 && !ts_text_equal(element->fields[type], TS_TEXT("elf")))
		type--;
	struct ts_text id = element->fields[type + 1];
	struct ts_text name =
		ts_text_between(element->fields[1].data, element->fields[type].data - (type > 1));
	/* It still takes its id, so that its mappings go to no other module. */
	if (type == 1 || name.size > PATH_MAX || id.size > PATH_MAX)
		name.size = id.size = 0;
	if (markup->modules.size - markup->first_module == TS_MAX_MARKUP_ENTRIES)
		forget(markup);
	for (size_t i = markup->first_module; i < markup->modules.size; i++)
		markup->is_interleaved |= markup->modules.data[i].id == module.id;
	module.name = strndup(name.data, name.size);
	module.build_id = strndup(id.data, id.size);
	markup->has_changed = markup->awaits_mapping = true;
	if (!module.name || !module.build_id ||
	    !ts_markup_module_vector_append(&markup->modules, module)) {
		free(module.name);
		free(module.build_id);
		return &ts_enomem;
	}
	ts_buffer_format(&markup->elements, "{{{module:%" PRIu64 ":%s:elf:%s}}}", module.id,
			 module.name, module.build_id);
	return ts_buffer_check(&markup->elements);
}

/* Count the modules with @p id that @p mapping may belong to. Segments are listed in ascending
 * order, so if @p in_order, those that have got further are passed over. */
static size_t find_owners(const struct ts_markup *markup, uint64_t id, bool in_order,
			  struct ts_markup_mapping *mapping)
{
	const struct ts_markup_module *modules = markup->modules.data;
	size_t count = 0;
	for (size_t i = markup->first_module; i < markup->modules.size; i++) {
		if (modules[i].id != id || (in_order && mapping->address < modules[i].next_address))
			continue;
		if (count++ && !is_same_build(&modules[i], &modules[mapping->module]))
			mapping->is_ambiguous = true;
		mapping->module = i;
	}
	return count;
}

static struct ts_error *add_mapping(struct ts_markup *markup, const struct element *element)
{
	const struct ts_text *fields = element->fields;
	struct ts_markup_mapping mapping = { 0 };
	uint64_t id;
	if (element->count < 6 || !parse_number(fields[0], &mapping.start) ||
	    !parse_number(fields[1], &mapping.size) || !ts_text_equal(fields[2], TS_TEXT("load")) ||
	    !parse_number(fields[3], &id) || !parse_number(fields[5], &mapping.address))
		return NULL;
	if (markup->mappings.size - markup->first_mapping == TS_MAX_MARKUP_ENTRIES)
		forget(markup);
	size_t owners = find_owners(markup, id, true, &mapping);
	if (owners == 1)
		markup->modules.data[mapping.module].next_address = mapping.address + 1;
	else if (!owners && !find_owners(markup, id, false, &mapping))
		return NULL;
	markup->has_changed = true;
	markup->awaits_mapping = false;
	if (!ts_markup_mapping_vector_append(&markup->mappings, mapping))
		return &ts_enomem;
	ts_buffer_format(&markup->elements,
			 "{{{mmap:0x%" PRIx64 ":0x%" PRIx64 ":load:%" PRIu64 ":r:0x%" PRIx64 "}}}",
			 mapping.start, mapping.size, id, mapping.address);
	return ts_buffer_check(&markup->elements);
}

/* A later mapping hides an earlier one, unless they may be of two processes: then all must agree.
 * A return address may lie just past its mapping. */
static void place(const struct ts_markup *markup, struct ts_log_frame *frame)
{
	const struct ts_markup_module *modules = markup->modules.data;
	const struct ts_markup_mapping *found = NULL;
	bool has_rivals = markup->is_interleaved ||
			  (markup->foreseen &&
			   ts_pair_set_find(markup->foreseen, 0, markup->resets) != TS_NOT_FOUND);
	size_t first = markup->is_interleaved ? 0 : markup->first_mapping;
	for (size_t end = markup->mappings.size; end && (found ? has_rivals : end > first); end--) {
		const struct ts_markup_mapping *mapping = &markup->mappings.data[end - 1];
		if (frame->runtime_address - frame->is_return_address - mapping->start >=
		    mapping->size)
			continue;
		found = found ? found : mapping;
		frame->is_ambiguous |=
			mapping->is_ambiguous ||
			mapping->address - mapping->start != found->address - found->start ||
			!is_same_build(&modules[mapping->module], &modules[found->module]);
	}
	frame->address = frame->runtime_address;
	if (!found || frame->is_ambiguous)
		return;
	const struct ts_markup_module *module = &modules[found->module];
	frame->address += found->address - found->start;
	frame->build_id = ts_text_of(module->build_id);
	frame->path = *module->name ? ts_text_of(module->name) : frame->build_id;
}

/* One process numbers each backtrace from 0, without gaps. */
static void note_frame_number(struct ts_markup *markup, uint64_t number)
{
	if (!markup->modules.size)
		return;
	markup->is_interleaved |= number && number != markup->next_frame;
	markup->next_frame = number + 1;
	markup->has_changed = true;
}

/* A `bt` that an earlier run has named, as "#3    0x...", still takes its turn. */
static void note_named_frame(struct ts_markup *markup, struct ts_text line)
{
	const char *end = ts_text_find(line, TS_TEXT("    0x")), *start = end;
	if (!end)
		return;
	while (start > line.data && isdigit((unsigned char)start[-1]))
		start--;
	uint64_t number;
	if (start > line.data && start[-1] == '#' &&
	    ts_parse_decimal(ts_text_between(start, end), &number))
		note_frame_number(markup, number);
}

/* Sanitizers pad to 12 digits, or 8 in a 32-bit program. LLVM's own crash handler pads to 14. */
static bool has_sanitizer_width(struct ts_text address)
{
	return address.size == strlen("0x") + 12 || address.size == strlen("0x") + 8;
}

static bool parse_frame(const struct ts_markup *markup, const struct element *element,
			struct ts_log_frame *frame)
{
	const struct ts_text *field = element->fields;
	*frame = (struct ts_log_frame){ .span = element->whole };
	if (ts_text_equal(element->tag, TS_TEXT("symbol"))) {
		frame->style = TS_LOG_SYMBOL;
		frame->function = *field;
		return element->count == 1 && field->size;
	}
	if (ts_text_equal(element->tag, TS_TEXT("bt")) && parse_number(*field++, &frame->number))
		frame->style = TS_LOG_MARKUP;
	else if (ts_text_equal(element->tag, TS_TEXT("pc")))
		frame->style = TS_LOG_PC;
	else if (ts_text_equal(element->tag, TS_TEXT("data")))
		frame->style = TS_LOG_DATA;
	else
		return false;
	if (!parse_number(*field++, &frame->runtime_address) || !frame->runtime_address)
		return false;
	if (ts_text_equal(*field, TS_TEXT("ra")))
		frame->is_return_address = frame->style != TS_LOG_DATA;
	else if (!field->size)
		frame->is_return_address = frame->style == TS_LOG_MARKUP && !markup->is_adjusted;
	else if (!ts_text_equal(*field, TS_TEXT("pc")))
		return false;
	frame->may_be_adjusted =
		frame->is_return_address && !field->size && has_sanitizer_width(field[-1]);
	return true;
}

static void set_writer(struct ts_markup *markup, bool is_adjusted, bool is_in_report)
{
	markup->has_changed |=
		is_adjusted != markup->is_adjusted || is_in_report != markup->is_in_report;
	markup->is_adjusted = is_adjusted;
	markup->is_in_report = is_in_report;
}

/* Every sanitizer adjusts its frames, except in ThreadSanitizer's warnings. */
static void note_title(struct ts_markup *markup, struct ts_text line)
{
	const char *undefined = ts_text_find(line, TS_TEXT(": runtime error: "));
	bool follows_place =
		undefined && undefined > line.data && !isalpha((unsigned char)undefined[-1]);
	if (ts_text_find(line, TS_TEXT("WARNING: ThreadSanitizer")))
		set_writer(markup, false, false);
	else if (follows_place || (ts_text_find(line, TS_TEXT("Sanitizer:")) &&
				   (ts_text_find(line, TS_TEXT("ERROR: ")) ||
				    ts_text_find(line, TS_TEXT("WARNING: ")))))
		set_writer(markup, true, true);
}

static bool changes_context(const struct element *element)
{
	return ts_text_equal(element->tag, TS_TEXT("reset")) ||
	       ts_text_equal(element->tag, TS_TEXT("module")) ||
	       ts_text_equal(element->tag, TS_TEXT("mmap"));
}

/* Make the contexts again from @p text, which is a part of a markup's `elements`. */
static struct ts_error *replay(struct ts_markup *markup, struct ts_text text)
{
	struct ts_error *err = NULL;
	for (struct element element; !err && next_element(&text, &element);) {
		if (ts_text_equal(element.tag, TS_TEXT("module"))) {
			err = add_module(markup, &element);
		} else if (ts_text_equal(element.tag, TS_TEXT("mmap"))) {
			err = add_mapping(markup, &element);
		} else if (markup->modules.size > markup->first_module &&
			   markup->earlier_contexts <= MAX_EARLIER_CONTEXTS) {
			markup->first_module = markup->modules.size;
			markup->first_mapping = markup->mappings.size;
			markup->earlier_contexts++;
			ts_buffer_string(&markup->elements, RESET);
			err = ts_buffer_check(&markup->elements);
		}
	}
	return err;
}

/* Half at a time, since the rest is parsed again. */
static struct ts_error *drop_oldest_contexts(struct ts_markup *markup)
{
	size_t count = (markup->earlier_contexts + 1) / 2;
	ts_cleanup(ts_buffer_deinit) struct ts_buffer elements = markup->elements;
	markup->elements = (struct ts_buffer){ 0 };
	forget(markup);
	struct ts_text rest = ts_buffer_view(&elements);
	bool has_rest = count;
	while (has_rest && count--)
		has_rest = ts_scan_past(&rest, TS_TEXT(RESET));
	return has_rest ? replay(markup, rest) : NULL;
}

/* A module is followed by its mappings, and a sanitizer's context by a backtrace. A `reset` before
 * those is another process's, and the two then define one context together. */
static struct ts_error *reset(struct ts_markup *markup)
{
	bool interrupts = markup->modules.size > markup->first_module &&
			  (markup->awaits_mapping || (markup->is_adjusted && !markup->next_frame));
	struct ts_error *err = interrupts ? NULL : replay(markup, TS_TEXT(RESET));
	while (!err && !interrupts &&
	       (markup->earlier_contexts > MAX_EARLIER_CONTEXTS ||
		markup->elements.size > MAX_EARLIER_SIZE))
		err = drop_oldest_contexts(markup);
	markup->is_interleaved = interrupts;
	markup->resets++;
	markup->next_frame = 0;
	markup->has_changed = true;
	set_writer(markup, markup->is_in_report, false);
	return err;
}

static struct ts_error *change_context(struct ts_markup *markup, const struct element *element)
{
	if (ts_text_equal(element->tag, TS_TEXT("module")))
		return add_module(markup, element);
	if (ts_text_equal(element->tag, TS_TEXT("mmap")))
		return add_mapping(markup, element);
	return reset(markup);
}

static struct ts_error *note_interleaving(const struct ts_markup *markup)
{
	if (!markup->is_interleaved || !markup->noted ||
	    markup->noted->size == MAX_INTERLEAVED_CONTEXTS)
		return NULL;
	return ts_pair_set_add(markup->noted, 0, markup->resets) == TS_NOT_FOUND ? &ts_enomem
										 : NULL;
}

struct ts_error *ts_markup_read_line(struct ts_markup *markup, struct ts_text line,
				     ts_markup_consumer *consume, void *context,
				     bool *has_frames_ret)
{
	*has_frames_ret = false;
	bool is_summary = ts_log_is_summary(line);
	if (is_summary)
		set_writer(markup, markup->is_adjusted, false);
	else
		note_title(markup, line);
	note_named_frame(markup, line);
	struct ts_error *err = NULL;
	struct ts_log_frame frame;
	for (struct element element; !err && next_element(&line, &element);) {
		if (changes_context(&element)) {
			err = change_context(markup, &element);
		} else if (parse_frame(markup, &element, &frame)) {
			if (is_summary && frame.style == TS_LOG_MARKUP)
				frame.style = TS_LOG_SUMMARY;
			if (frame.style == TS_LOG_MARKUP)
				note_frame_number(markup, frame.number);
			if (frame.style != TS_LOG_SYMBOL)
				place(markup, &frame);
			*has_frames_ret = true;
			err = consume(context, &frame);
		}
	}
	return err ? err : note_interleaving(markup);
}

void ts_markup_write(const struct ts_markup *markup, struct ts_buffer *out)
{
	if (!markup->modules.size)
		return;
	ts_buffer_format(out, "%" PRIu64 " %d ", markup->next_frame, markup->is_interleaved);
	ts_buffer_text(out, ts_buffer_view(&markup->elements));
}

struct ts_error *ts_markup_restore(struct ts_markup *markup, struct ts_text text,
				   bool *is_valid_ret)
{
	uint64_t next_frame = 0, is_interleaved = 0;
	*is_valid_ret = !ts_text_trim(text).size ||
			(ts_parse_decimal(ts_text_next_word(&text), &next_frame) &&
			 ts_parse_decimal(ts_text_next_word(&text), &is_interleaved));
	struct ts_error *err = *is_valid_ret ? replay(markup, text) : NULL;
	markup->next_frame = next_frame;
	markup->is_interleaved = is_interleaved;
	return err;
}
