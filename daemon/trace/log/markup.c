#include "daemon/trace/log/markup.h"

#include <inttypes.h>
#include <limits.h>

#include "common/scan.h"
#include "daemon/trace/log/frames.h"

enum {
	MAX_FIELDS = 8,
};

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
	markup->modules.size = markup->mappings.size = 0;
	markup->has_changed = true;
}

void ts_markup_deinit(struct ts_markup *markup)
{
	forget(markup);
	ts_markup_module_vector_deinit(&markup->modules);
	ts_markup_mapping_vector_deinit(&markup->mappings);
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

static struct ts_markup_module *find_module(const struct ts_markup *markup, uint64_t id)
{
	for (size_t i = markup->modules.size; i--;)
		if (markup->modules.data[i].id == id)
			return &markup->modules.data[i];
	return NULL;
}

/* A path may hold the colons that a field may not, so the name is all between id and type. */
static struct ts_error *add_module(struct ts_markup *markup, const struct element *element)
{
	struct ts_markup_module module = { 0 };
	if (element->count < 4 || !parse_number(element->fields[0], &module.id))
		return NULL;
	struct ts_markup_module *earlier = find_module(markup, module.id);
	if (earlier)
		earlier->is_replaced = markup->has_changed = true;
	size_t type = element->count - 2;
	while (type > 1 && !ts_text_equal(element->fields[type], TS_TEXT("elf")))
		type--;
	struct ts_text id = element->fields[type + 1];
	if (type == 1)
		return NULL;
	struct ts_text name =
		ts_text_between(element->fields[1].data, element->fields[type].data - 1);
	if (name.size > PATH_MAX || id.size > PATH_MAX)
		return NULL;
	if (markup->modules.size == TS_MAX_MARKUP_ENTRIES)
		forget(markup);
	module.name = strndup(name.data, name.size);
	module.build_id = strndup(id.data, id.size);
	markup->has_changed = true;
	if (module.name && module.build_id &&
	    ts_markup_module_vector_append(&markup->modules, module))
		return NULL;
	free(module.name);
	free(module.build_id);
	return &ts_enomem;
}

static struct ts_error *add_mapping(struct ts_markup *markup, const struct element *element)
{
	const struct ts_text *fields = element->fields;
	struct ts_markup_mapping mapping;
	uint64_t id;
	if (element->count < 6 || !parse_number(fields[0], &mapping.start) ||
	    !parse_number(fields[1], &mapping.size) || !ts_text_equal(fields[2], TS_TEXT("load")) ||
	    !parse_number(fields[3], &id) || !parse_number(fields[5], &mapping.address))
		return NULL;
	if (markup->mappings.size == TS_MAX_MARKUP_ENTRIES)
		forget(markup);
	const struct ts_markup_module *module = find_module(markup, id);
	if (!module)
		return NULL;
	mapping.module = module - markup->modules.data;
	markup->has_changed = true;
	return ts_markup_mapping_vector_append(&markup->mappings, mapping) ? NULL : &ts_enomem;
}

/* A later mapping hides an earlier one. A return address may lie just past its mapping. */
static void place(const struct ts_markup *markup, struct ts_log_frame *frame)
{
	frame->address = frame->runtime_address;
	for (size_t i = markup->mappings.size; i--;) {
		const struct ts_markup_mapping *mapping = &markup->mappings.data[i];
		const struct ts_markup_module *module = &markup->modules.data[mapping->module];
		if (frame->runtime_address - frame->is_return_address - mapping->start >=
			    mapping->size ||
		    module->is_replaced)
			continue;
		frame->address += mapping->address - mapping->start;
		frame->build_id = ts_text_of(module->build_id);
		frame->path = *module->name ? ts_text_of(module->name) : frame->build_id;
		return;
	}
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
	place(markup, frame);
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

static struct ts_error *change_context(struct ts_markup *markup, const struct element *element)
{
	if (ts_text_equal(element->tag, TS_TEXT("module")))
		return add_module(markup, element);
	if (ts_text_equal(element->tag, TS_TEXT("mmap")))
		return add_mapping(markup, element);
	forget(markup);
	set_writer(markup, markup->is_in_report, false);
	return NULL;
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
	struct ts_error *err = NULL;
	struct ts_log_frame frame;
	for (struct element element; !err && next_element(&line, &element);) {
		if (changes_context(&element)) {
			err = change_context(markup, &element);
		} else if (parse_frame(markup, &element, &frame)) {
			if (is_summary && frame.style == TS_LOG_MARKUP)
				frame.style = TS_LOG_SUMMARY;
			*has_frames_ret = true;
			err = consume(context, &frame);
		}
	}
	return err;
}

void ts_markup_write(const struct ts_markup *markup, struct ts_buffer *out)
{
	ts_vector_for_each (module, &markup->modules)
		if (!module->is_replaced)
			ts_buffer_format(out, "{{{module:%" PRIu64 ":%s:elf:%s}}}", module->id,
					 module->name, module->build_id);
	ts_vector_for_each (mapping, &markup->mappings) {
		const struct ts_markup_module *module = &markup->modules.data[mapping->module];
		if (!module->is_replaced)
			ts_buffer_format(out,
					 "{{{mmap:0x%" PRIx64 ":0x%" PRIx64 ":load:%" PRIu64
					 ":r:0x%" PRIx64 "}}}",
					 mapping->start, mapping->size, module->id,
					 mapping->address);
	}
}
