#include "daemon/report/symbolizer.h"

#include <elf.h>
#include <inttypes.h>

#include "daemon/index/tags.h"

bool ts_symbolizer_is_plain(const struct ts_symbolizer_options *options)
{
	return options->style <= TS_STYLE_GNU && !options->verbose && !options->relative_names &&
	       !options->short_names && !options->skip_line_zero &&
	       options->kind == TS_ABOUT_CODE && !options->symbol && !options->section;
}

void ts_symbolizer_deinit(struct ts_symbolizer *symbolizer)
{
	ts_stretch_vector_deinit(&symbolizer->bases);
	ts_answer_deinit(&symbolizer->answer);
	ts_declaration_vector_deinit(&symbolizer->declarations);
	ts_local_vector_deinit(&symbolizer->locals);
}

static struct ts_error *look_up(struct ts_symbolizer *symbolizer, uint64_t address, unsigned flags)
{
	flags |= TS_LOOKUP_SYMBOL | (symbolizer->options->demangle ? 0 : TS_LOOKUP_NO_DEMANGLED);
	struct ts_answer *answer = &symbolizer->answer;
	struct ts_error *err = ts_index_lookup(symbolizer->index, address, flags, answer);
	/* A line is right if it is shown under no name. */
	if (!err && !symbolizer->options->text.functions &&
	    answer->omission == TS_OMISSION_DWO_MISSING)
		answer->frames.data[0] = answer->location;
	return err;
}

static void forget(struct ts_symbolizer *symbolizer)
{
	symbolizer->answer = (struct ts_answer){ .frames = symbolizer->answer.frames,
						 .aliases = symbolizer->answer.aliases };
	symbolizer->answer.frames.size = symbolizer->declarations.size = 0;
	symbolizer->is_approximate = false;
}

/* addr2line calls a clone by the name of its function. */
static struct ts_text without_clone(struct ts_name symbol, struct ts_text defined)
{
	if (symbol.demangled.data == symbol.linkage.data)
		return defined;
	if (defined.size < symbol.linkage.size && ts_text_starts_with(symbol.linkage, defined)) {
		const char *suffix = memmem(symbol.demangled.data, symbol.demangled.size,
					    " [clone ", strlen(" [clone "));
		if (suffix)
			symbol.demangled.size = suffix - symbol.demangled.data;
	}
	return symbol.demangled;
}

static struct ts_error *find_as_addr2line(struct ts_symbolizer *symbolizer, uint64_t address)
{
	struct ts_answer *answer = &symbolizer->answer;
	struct ts_error *err = look_up(symbolizer, address, TS_LOOKUP_DEFINED_NAME);
	if (!err && answer->frames.size && answer->symbol.linkage.size) {
		struct ts_name *name = &ts_vector_last(&answer->frames)->function;
		name->demangled = without_clone(answer->symbol, name->linkage);
	}
	return err;
}

static void write_addr2line_frame(struct ts_buffer *out, const struct ts_frame *frame,
				  const struct ts_answer_style *style)
{
	if (style->functions) {
		ts_buffer_text(out, ts_or_unknown(frame->function.demangled));
		ts_buffer_string(out, style->pretty ? " at " : "\n");
	}
	ts_buffer_text(out, ts_or_unknown(style->basenames ? ts_text_base_name(frame->file)
							   : frame->file));
	ts_write_addr2line_line(out, frame);
	ts_buffer_char(out, '\n');
}

static void write_addr2line(const struct ts_symbolizer *symbolizer, uint64_t shown)
{
	const struct ts_answer_style *style = &symbolizer->options->text;
	const struct ts_frame_vector *frames = &symbolizer->answer.frames;
	struct ts_buffer *out = symbolizer->out;
	bool is_narrow = ts_index_info(symbolizer->index)->address_size == 4;
	if (style->print_address)
		ts_buffer_format(out, "0x%0*" PRIx64 "%s", is_narrow ? 8 : 16,
				 is_narrow ? (uint32_t)shown : shown, style->pretty ? ": " : "\n");
	if (!frames->size && style->functions)
		ts_buffer_string(out, style->pretty ? "?? " : "??\n");
	if (!frames->size)
		ts_buffer_string(out, "??:0\n");
	for (size_t i = 0; i < frames->size && (!i || style->inlines); i++) {
		if (i && style->pretty)
			ts_buffer_string(out, " (inlined by) ");
		write_addr2line_frame(out, &frames->data[i], style);
	}
}

static struct ts_text shown_path(const struct ts_symbolizer_options *options, struct ts_text path,
				 uint32_t folder_size)
{
	if (options->text.basenames)
		return ts_text_base_name(path);
	return options->relative_names && folder_size < path.size ? ts_text_skip(path, folder_size)
								  : path;
}

static struct ts_error *find_frames(struct ts_symbolizer *symbolizer, uint64_t address)
{
	struct ts_error *err = look_up(symbolizer, address, 0);
	return err ? err
		   : ts_index_declarations(symbolizer->index, address, &symbolizer->declarations);
}

/* The functions stay those of the address. Only the first frame's place is borrowed. */
static struct ts_error *find_skipping_line_zero(struct ts_symbolizer *symbolizer, uint64_t address)
{
	struct ts_frame_vector *frames = &symbolizer->answer.frames;
	uint64_t earlier;
	struct ts_error *err;
	if ((err = ts_index_earlier_line(symbolizer->index, address, &earlier)) ||
	    (err = find_frames(symbolizer, earlier)) || earlier == address)
		return err;
	if (!frames->size)
		return find_frames(symbolizer, address);
	struct ts_frame place = frames->data[0];
	uint32_t folder_size = symbolizer->declarations.data[0].frame_folder_size;
	if ((err = find_frames(symbolizer, address)) || !frames->size)
		return err;
	place.function = frames->data[0].function;
	frames->data[0] = place;
	symbolizer->declarations.data[0].frame_folder_size = folder_size;
	symbolizer->is_approximate = true;
	return NULL;
}

/* Leave the frames and their declarations as llvm-symbolizer shows them. */
static struct ts_error *find_as_llvm(struct ts_symbolizer *symbolizer, uint64_t address)
{
	const struct ts_symbolizer_options *options = symbolizer->options;
	struct ts_frame_vector *frames = &symbolizer->answer.frames;
	struct ts_declaration_vector *declarations = &symbolizer->declarations;
	struct ts_error *err = options->skip_line_zero && !options->symbol
				       ? find_skipping_line_zero(symbolizer, address)
				       : find_frames(symbolizer, address);
	if (err || !frames->size)
		return err;
	/* Only for the linker's names does it ask the symbol table, which overrides the last frame.
	 */
	bool uses_symbols = options->text.functions && !options->short_names;
	for (size_t i = 0; i < frames->size; i++) {
		struct ts_frame *frame = &frames->data[i];
		struct ts_declaration *declaration = &declarations->data[i];
		if (!uses_symbols && !frame->line && !declaration->short_name.size)
			frame->file.size = 0;
		if (!uses_symbols)
			frame->function.demangled = options->text.functions
							    ? declaration->short_name
							    : (struct ts_text){ 0 };
		frame->file = shown_path(options, frame->file, declaration->frame_folder_size);
		declaration->file =
			shown_path(options, declaration->file, declaration->folder_size);
	}
	bool is_joined =
		options->symbol || (!options->text.inlines && options->style != TS_STYLE_GNU);
	if (uses_symbols && is_joined)
		frames->data[0].function = ts_vector_last(frames)->function;
	if (uses_symbols && symbolizer->answer.symbol.linkage.size) {
		struct ts_declaration *declaration =
			is_joined ? declarations->data : ts_vector_last(declarations);
		declaration->has_start = true;
		declaration->start = symbolizer->answer.symbol_start;
	}
	if (is_joined || !options->text.inlines)
		frames->size = 1;
	return NULL;
}

static void write_verbose_frame(struct ts_buffer *out, const struct ts_frame *frame,
				const struct ts_declaration *declaration, bool is_gnu)
{
	ts_buffer_format(out, "  Filename: %.*s\n", TS_TEXT_ARGS(ts_or_unknown(frame->file)));
	if (declaration->line)
		ts_buffer_format(out,
				 "  Function start filename: %.*s\n  Function start line: %u\n",
				 TS_TEXT_ARGS(ts_or_unknown(declaration->file)), declaration->line);
	if (declaration->has_start && !is_gnu)
		ts_buffer_format(out, "  Function start address: 0x%" PRIx64 "\n",
				 declaration->start);
	ts_buffer_format(out, "  Line: %u\n  Column: %u\n", frame->line, frame->column);
	if (frame->discriminator)
		ts_buffer_format(out, "  Discriminator: %u\n", frame->discriminator);
}

static void write_json_number(struct ts_json *json, const char *key, bool is_known, uint64_t value)
{
	if (is_known)
		ts_json_hex(json, key, value);
	else
		ts_json_string(json, key, "");
}

static void write_json_frame(struct ts_json *json, const struct ts_frame *frame,
			     const struct ts_declaration *declaration, bool is_approximate)
{
	ts_json_begin_object(json, NULL);
	if (is_approximate)
		ts_json_bool(json, "Approximate", true);
	ts_json_number(json, "Column", frame->column);
	ts_json_number(json, "Discriminator", frame->discriminator);
	ts_json_text(json, "FileName", frame->file);
	ts_json_text(json, "FunctionName", frame->function.demangled);
	ts_json_number(json, "Line", frame->line);
	write_json_number(json, "StartAddress", declaration->has_start, declaration->start);
	ts_json_text(json, "StartFileName", declaration->file);
	ts_json_number(json, "StartLine", declaration->line);
	ts_json_end_object(json);
}

static void write_approximate_frame(struct ts_buffer *out, struct ts_frame frame,
				    const struct ts_answer_style *style)
{
	uint32_t discriminator = style->gnu ? frame.discriminator : 0;
	frame.discriminator = 0;
	ts_write_frame_text(out, frame, false, style);
	out->size -= !out->failed; /* The line goes on. */
	ts_buffer_string(out, " (approximate)");
	if (discriminator)
		ts_buffer_format(out, " (discriminator %u)", discriminator);
	ts_buffer_char(out, '\n');
}

/* The frames that were found, or one of unknowns. */
static void write_frames(const struct ts_symbolizer *symbolizer, struct ts_json *json)
{
	static const struct ts_frame no_frame;
	static const struct ts_declaration no_declaration;
	const struct ts_symbolizer_options *options = symbolizer->options;
	size_t count = symbolizer->answer.frames.size;
	for (size_t i = 0; i < count || !i; i++) {
		const struct ts_frame *frame =
			count ? &symbolizer->answer.frames.data[i] : &no_frame;
		const struct ts_declaration *declaration =
			count ? &symbolizer->declarations.data[i] : &no_declaration;
		bool is_approximate = !i && symbolizer->is_approximate;
		if (options->style == TS_STYLE_JSON) {
			write_json_frame(json, frame, declaration, is_approximate);
		} else if (options->verbose) {
			ts_write_function_text(json->out, frame, i > 0, &options->text);
			write_verbose_frame(json->out, frame, declaration, options->text.gnu);
			if (is_approximate)
				ts_buffer_string(json->out, "  Approximate: true\n");
		} else if (is_approximate) {
			write_approximate_frame(json->out, *frame, &options->text);
		} else {
			ts_write_frame_text(json->out, *frame, i > 0, &options->text);
		}
	}
}

static struct ts_json begin_reply(const struct ts_symbolizer *symbolizer, uint64_t given)
{
	const struct ts_symbolizer_options *options = symbolizer->options;
	struct ts_json json = { .out = symbolizer->out };
	if (options->style == TS_STYLE_JSON)
		ts_json_begin_object(&json, NULL);
	if (options->symbol)
		return json;
	if (options->style == TS_STYLE_JSON)
		ts_json_hex(&json, "Address", given);
	else
		ts_write_address_text(json.out, given, &options->text);
	return json;
}

static void end_reply(const struct ts_symbolizer *symbolizer, struct ts_json *json)
{
	if (symbolizer->options->style == TS_STYLE_JSON)
		ts_json_end_object(json);
	if (symbolizer->options->style != TS_STYLE_GNU)
		ts_buffer_char(json->out, '\n');
}

static void write_code(const struct ts_symbolizer *symbolizer, struct ts_json *json)
{
	bool is_json = symbolizer->options->style == TS_STYLE_JSON;
	if (is_json) {
		ts_json_string(json, "ModuleName", symbolizer->options->module_name);
		ts_json_begin_array(json, "Symbol");
	}
	write_frames(symbolizer, json);
	if (is_json)
		ts_json_end_array(json);
}

static struct ts_error *find_variable(struct ts_symbolizer *symbolizer, uint64_t address,
				      struct ts_variable_declaration *ret)
{
	const bool keeps_tags = symbolizer->options->keeps_tags;
	const uint64_t plain = keeps_tags ? ts_untagged(address) : address;
	struct ts_error *err;
	if ((err = look_up(symbolizer, plain, 0)) ||
	    (err = ts_index_variable(symbolizer->index, plain, ret)) || !keeps_tags)
		return err;
	symbolizer->answer.symbol_start ^= ret->tag;
	if ((plain ^ ret->tag) != address) {
		forget(symbolizer);
		*ret = (struct ts_variable_declaration){ 0 };
	}
	return NULL;
}

static struct ts_error *write_data(struct ts_symbolizer *symbolizer, uint64_t address,
				   bool is_placed, struct ts_json *json)
{
	struct ts_error *err;
	const struct ts_answer *answer = &symbolizer->answer;
	struct ts_variable_declaration variable = { 0 };
	if (is_placed && (err = find_variable(symbolizer, address, &variable)))
		return err;
	if (symbolizer->options->style == TS_STYLE_JSON) {
		ts_json_begin_object(json, "Data");
		ts_json_text(json, "Name", answer->symbol.demangled);
		ts_json_hex(json, "Size", answer->symbol_size);
		ts_json_hex(json, "Start", answer->symbol_start);
		ts_json_end_object(json);
		ts_json_string(json, "ModuleName", symbolizer->options->module_name);
		return NULL;
	}
	ts_buffer_format(json->out, "%.*s\n%" PRIu64 " %" PRIu64 "\n",
			 TS_TEXT_ARGS(ts_or_unknown(answer->symbol.demangled)),
			 answer->symbol_start, answer->symbol_size);
	if (variable.file.size)
		ts_buffer_format(json->out, "%.*s:%u\n", TS_TEXT_ARGS(variable.file),
				 variable.line);
	else
		ts_buffer_string(json->out, "??:?\n");
	return NULL;
}

static void write_json_local(struct ts_json *json, const struct ts_local *local)
{
	ts_json_begin_object(json, NULL);
	ts_json_text(json, "DeclFile", local->file);
	ts_json_number(json, "DeclLine", local->line);
	if (local->has_offset) {
		ts_json_key(json, "FrameOffset");
		ts_buffer_format(json->out, "%" PRId64, local->offset);
	}
	ts_json_text(json, "FunctionName", local->function);
	ts_json_text(json, "Name", local->name);
	write_json_number(json, "Size", local->has_size, local->size);
	write_json_number(json, "TagOffset", local->has_tag_offset, local->tag_offset);
	ts_json_end_object(json);
}

static void write_number(struct ts_buffer *out, bool is_known, uint64_t value, char end)
{
	if (is_known)
		ts_buffer_format(out, "%" PRId64 "%c", (int64_t)value, end);
	else
		ts_buffer_format(out, "??%c", end);
}

static void write_local(struct ts_buffer *out, const struct ts_local *local)
{
	ts_buffer_format(out, "%.*s\n%.*s\n%.*s:%u\n", TS_TEXT_ARGS(ts_or_unknown(local->function)),
			 TS_TEXT_ARGS(ts_or_unknown(local->name)),
			 TS_TEXT_ARGS(ts_or_unknown(local->file)), local->line);
	write_number(out, local->has_offset, local->offset, ' ');
	write_number(out, local->has_size, local->size, ' ');
	write_number(out, local->has_tag_offset, local->tag_offset, '\n');
}

static struct ts_error *write_locals(struct ts_symbolizer *symbolizer, uint64_t address,
				     bool is_placed, struct ts_json *json)
{
	struct ts_local_vector *locals = &symbolizer->locals;
	locals->size = 0;
	struct ts_error *err =
		is_placed ? ts_index_locals(symbolizer->index, address, locals) : NULL;
	if (err)
		return err;
	if (symbolizer->options->style == TS_STYLE_JSON) {
		ts_json_begin_array(json, "Frame");
		ts_vector_for_each (local, locals)
			write_json_local(json, local);
		ts_json_end_array(json);
		ts_json_string(json, "ModuleName", symbolizer->options->module_name);
		return NULL;
	}
	ts_vector_for_each (local, locals)
		write_local(json->out, local);
	if (!locals->size)
		ts_buffer_string(json->out, "??\n");
	return NULL;
}

/* One frame for each symbol of that name that has a place in the source. */
static struct ts_error *write_symbols(struct ts_symbolizer *symbolizer, uint64_t offset,
				      struct ts_json *json)
{
	const struct ts_symbolizer_options *options = symbolizer->options;
	bool is_json = options->style == TS_STYLE_JSON, is_found = false;
	if (is_json)
		ts_json_begin_array(json, "Loc");
	ts_vector_for_each (symbol, &symbolizer->bases) {
		struct ts_error *err = find_as_llvm(
			symbolizer, symbol->start + (offset < symbol->size ? offset : 0));
		if (err)
			return err;
		if (!symbolizer->answer.frames.size || !symbolizer->answer.frames.data[0].file.size)
			continue;
		write_frames(symbolizer, json);
		is_found = true;
	}
	forget(symbolizer);
	if (is_json) {
		ts_json_end_array(json);
		ts_json_string(json, "ModuleName", options->module_name);
		ts_json_string(json, "SymName", options->symbol);
	} else if (!is_found) {
		write_frames(symbolizer, json);
	}
	return NULL;
}

static int by_start(const void *left, const void *right)
{
	const struct ts_stretch *a = left, *b = right;
	return TS_COMPARE(a->start, b->start);
}

/* addr2line also knows a symbol by its demangled name, and takes the first in the table. */
static struct ts_error *find_symbols(struct ts_symbolizer *symbolizer, struct ts_text name)
{
	struct ts_stretch_vector *bases = &symbolizer->bases;
	bool is_addr2line = symbolizer->options->style == TS_STYLE_ADDR2LINE;
	for (size_t i = 0; i < ts_index_info(symbolizer->index)->symbol_count; i++) {
		struct ts_symbol symbol;
		struct ts_error *err = ts_index_symbol(symbolizer->index, i, &symbol);
		if (err)
			return err;
		bool matches = ts_text_equal(symbol.name.linkage, name) ||
			       (is_addr2line && ts_text_equal(symbol.name.demangled, name));
		if (matches && name.size && symbol.type != STT_FILE && symbol.type != STT_TLS &&
		    !ts_stretch_vector_append(bases,
					      (struct ts_stretch){ symbol.address, symbol.size }))
			return &ts_enomem;
	}
	if (!is_addr2line)
		ts_vector_sort(bases, by_start);
	return NULL;
}

static struct ts_error *find_section(struct ts_symbolizer *symbolizer, struct ts_text name)
{
	for (size_t i = 1; i < ts_index_info(symbolizer->index)->section_count; i++) {
		struct ts_section section;
		struct ts_error *err = ts_index_section(symbolizer->index, i, &section);
		if (err)
			return err;
		if (!ts_text_equal(section.name, name))
			continue;
		struct ts_stretch base = { section.address,
					   section.flags & SHF_ALLOC ? section.size : 0 };
		return ts_stretch_vector_append(&symbolizer->bases, base) ? NULL : &ts_enomem;
	}
	return ts_error_format(TS_ERROR_BAD_OPTION, "cannot find section %.*s",
			       TS_TEXT_EXCERPT(name));
}

static struct ts_error *find_bases(struct ts_symbolizer *symbolizer)
{
	const struct ts_symbolizer_options *options = symbolizer->options;
	if (symbolizer->has_bases)
		return NULL;
	symbolizer->has_bases = true;
	return options->symbol	  ? find_symbols(symbolizer, ts_text_of(options->symbol))
	       : options->section ? find_section(symbolizer, ts_text_of(options->section))
				  : NULL;
}

struct ts_error *ts_symbolizer_reply(struct ts_symbolizer *symbolizer, uint64_t given,
				     uint64_t address, bool is_placed)
{
	const struct ts_symbolizer_options *options = symbolizer->options;
	struct ts_error *err = find_bases(symbolizer);
	if (err)
		return err;
	forget(symbolizer);
	const struct ts_stretch *base = symbolizer->bases.size ? symbolizer->bases.data : NULL;
	if (options->symbol || options->section) {
		is_placed = base && (options->symbol || given < base->size);
		address = is_placed ? base->start + given : 0;
	}
	if (options->style == TS_STYLE_ADDR2LINE) {
		if (!is_placed || !(err = find_as_addr2line(symbolizer, address)))
			write_addr2line(symbolizer, options->symbol ? address : given);
		return err;
	}
	struct ts_json json = begin_reply(symbolizer, given);
	if (options->symbol)
		err = write_symbols(symbolizer, given, &json);
	else if (options->kind == TS_ABOUT_DATA)
		err = write_data(symbolizer, address, is_placed, &json);
	else if (options->kind == TS_ABOUT_FRAME)
		err = write_locals(symbolizer, address, is_placed, &json);
	else if (!is_placed || !(err = find_as_llvm(symbolizer, address)))
		write_code(symbolizer, &json);
	end_reply(symbolizer, &json);
	return err;
}
