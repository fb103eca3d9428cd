/* The symbols of a stored binary, or the names in LLVM bitcode. */
#include <elf.h>

#include "daemon/report/symbols.h"

#include "daemon/job/jobs.h"

enum {
	MAX_NAMED_REPEATS = 5
};

struct symbol_listing {
	struct ts_binary binary;
	struct ts_symbol_list list;
	bool is_text, only_repeated, fallback;
};

static void listing_deinit(struct symbol_listing *listing)
{
	ts_symbol_list_deinit(&listing->list);
	ts_binary_close(&listing->binary);
}

static void read_options(struct symbol_listing *listing, struct ts_options *options)
{
	static const char *const formats[] = { "json", "text", NULL };
	static const char *const selections[] = { "text", "code", "defined", NULL };
	static const char *const groupings[] = { "none", "address", "name", NULL };
	listing->is_text = ts_options_choice(options, "format", formats, 0);
	listing->list.selection = ts_options_choice(options, "select", selections, TS_SELECT_TEXT);
	listing->list.grouping = ts_options_choice(options, "group", groupings, TS_GROUP_NONE);
	listing->list.demangle = ts_options_bool(options, "demangle", false);
	listing->only_repeated = ts_options_bool(options, "repeated", false);
	listing->fallback = ts_options_bool(options, "fallback", false);
}

static bool is_stripped(const struct ts_file *file)
{
	return file->info->symbol_table != TS_TABLE_FULL;
}

static void explain_gaps(const struct symbol_listing *listing, struct ts_warnings *warnings)
{
	const struct ts_symbol_list *list = &listing->list;
	if (list->is_gcc_bytecode)
		ts_warn(warnings,
			"it holds GCC's LTO bytecode and no machine code; list the linked "
			"program, or compile with -ffat-lto-objects");
	else if (list->in_text_subsections)
		ts_warn(warnings,
			"the sections named .text.* are left out, with %zu of the symbols; select "
			"'code' to list them",
			list->in_text_subsections);
	else if (ts_index_info(listing->binary.index)->is_stripped && !list->is_bitcode)
		ts_warn(warnings, "it is stripped, so only what it needs at run time is listed; "
				  "supply its debug file");
	else if (!list->all.size)
		ts_warn(warnings, "it defines no such symbols");
}

static struct ts_error *read_list(struct symbol_listing *listing, struct ts_warnings *warnings)
{
	struct ts_symbol_list *list = &listing->list;
	const struct ts_file *file = listing->binary.plan->named;
	list->is_bitcode = file->info->kind == TS_KIND_BITCODE;
	if (list->is_bitcode && list->grouping != TS_GROUP_NONE)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "bitcode has one symbol a name and no addresses; leave out "
				       "group");
	/* What a file lists should not depend on which other files happen to be stored. */
	if (is_stripped(file) && !listing->fallback) {
		ts_warn(warnings,
			"it is stripped of its symbol table; give the unstripped file, or "
			"ask for 'fallback' to read its debug file or its exports");
		return NULL;
	}
	struct ts_error *err = ts_symbol_list_read(list, listing->binary.index);
	if (err)
		return err;
	explain_gaps(listing, warnings);
	if (listing->only_repeated)
		ts_symbol_list_keep_repeated(list);
	return NULL;
}

static void warn_of_repeats(const struct ts_symbol_list *list, struct ts_warnings *warnings)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer names = { 0 };
	size_t count = 0;
	ts_vector_for_each (symbol, &list->repeated)
		if (symbol->first_namesake == symbol->position && count++ < MAX_NAMED_REPEATS)
			ts_buffer_format(&names, "%s%.*s", names.size ? ", " : "",
					 TS_TEXT_ARGS(symbol->name.linkage));
	if (count)
		ts_warn(warnings, "%zu %s repeated (%.*s%s); ask for 'repeated' to see where",
			count, count == 1 ? "name is" : "names are",
			TS_TEXT_ARGS(ts_buffer_view(&names)),
			count > MAX_NAMED_REPEATS ? ", ..." : "");
}

static struct ts_error *write_json(const struct symbol_listing *listing, struct ts_reply *reply)
{
	const struct ts_plan *plan = listing->binary.plan;
	struct ts_json json = ts_reply_begin_json(reply);
	ts_json_string(&json, "build_id", plan->build_id);
	ts_json_string(&json, "digest", plan->named->digest.text);
	ts_json_string(&json, "kind", plan->named->info->kind_name);
	ts_json_bool(&json, "stripped",
		     listing->fallback ? ts_index_info(listing->binary.index)->is_stripped
				       : is_stripped(plan->named));
	ts_warnings_write_json(&reply->warnings, &json);
	struct ts_error *err = ts_symbol_list_write_json(&listing->list, &json, &reply->out);
	return err ? err : ts_reply_end_json(reply, &json);
}

struct ts_error *ts_list_symbols(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(listing_deinit) struct symbol_listing listing = { 0 };
	read_options(&listing, &request->options);
	int64_t deadline = ts_request_deadline(request);
	struct ts_error *err;
	if ((err = ts_options_finish(&request->options)) ||
	    (err = ts_binary_open(&listing.binary, request->service->resolver,
				  request->caller.space, request->id.text, deadline)) ||
	    (err = ts_request_add_input(request, ts_index_info(listing.binary.index)->symbol_count *
							 sizeof(Elf64_Sym))) ||
	    (err = read_list(&listing, &reply->warnings)))
		return err;
	if (!listing.is_text)
		return write_json(&listing, reply);
	if (!listing.only_repeated)
		warn_of_repeats(&listing.list, &reply->warnings);
	reply->head.media_type = TS_MEDIA_TEXT;
	return ts_symbol_list_write_text(&listing.list, &reply->out);
}
