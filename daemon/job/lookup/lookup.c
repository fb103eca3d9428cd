/* Addresses to frames. */
#include <stdio.h>

#include "daemon/job/attempts.h"
#include "daemon/job/jobs.h"
#include "daemon/job/lookup/address_lists.h"
#include "daemon/job/lookup/slices.h"
#include "daemon/job/lookup/symbol_addresses.h"
#include "daemon/job/module.h"
#include "daemon/job/wants.h"
#include "daemon/report/symbolizer.h"

enum {
	MAX_MODULES = 10000
};

enum adjustment {
	ADJUST_NONE,
	ADJUST_ALL,
	ADJUST_ALL_BUT_FIRST
};

/* The addresses of one module. */
struct query {
	const struct lookup *lookup;
	struct ts_id id; /* As it was given, if it is no id. */
	enum adjustment adjustment;
	size_t first, end; /* In the lookup's addresses. */
	struct ts_module module;
};
TS_DEFINE_VECTOR(query_vector, struct query)

struct lookup {
	struct ts_request *request;
	struct ts_reply *reply;
	struct ts_address_lists lists;
	struct query_vector queries;
	struct ts_symbolizer_options shape;
	bool as_text;
	unsigned flags;
	int64_t deadline;
	struct ts_early_index early; /* For a lent binary. */
};

static void lookup_deinit(struct lookup *lookup)
{
	ts_vector_for_each (query, &lookup->queries)
		ts_module_close(&query->module);
	query_vector_deinit(&lookup->queries);
	ts_address_lists_deinit(&lookup->lists);
	ts_early_index_deinit(&lookup->early);
}

static void read_addressing(struct ts_options *options, struct ts_addressing *addressing)
{
	static const char *const kinds[] = {
		[TS_LOCATION_ADDRESS] = "virtual", [TS_LOCATION_FILE_OFFSET] = "file_offset", NULL
	};
	addressing->kind = ts_options_choice(options, "address_kind", kinds, TS_LOCATION_ADDRESS);
	bool has_bias = ts_options_address(options, "load_bias", &addressing->base);
	bool has_start = ts_options_address(options, "mapping_start", &addressing->base);
	bool has_offset = ts_options_address(options, "mapping_offset", &addressing->offset);
	if (has_start != has_offset)
		ts_options_refuse(options,
				  "a mapping needs its start and its offset, as in /proc/PID/maps");
	if (has_bias + has_start + (addressing->kind == TS_LOCATION_FILE_OFFSET) > 1)
		ts_options_refuse(
			options,
			"give only one of load_bias, mapping and address_kind=file_offset");
	if (has_start)
		addressing->kind = TS_LOCATION_FILE_OFFSET;
}

static struct ts_error *add_query(struct lookup *lookup, struct ts_options *options)
{
	static const char *const adjustments[] = { "none", "all", "all_but_first", NULL };
	size_t number = lookup->queries.size;
	struct query query = { .lookup = lookup,
			       .first = number ? lookup->lists.ends.data[number - 1] : 0,
			       .end = lookup->lists.ends.data[number] };
	const char *id = ts_options_string(options, "id", NULL);
	const char *build_id = ts_options_string(options, "build_id", NULL);
	if (!!id + !!build_id + !!lookup->request->lent_files.size != 1)
		ts_options_refuse(options,
				  "name the binary once, with build_id (a build-id or a digest)");
	if (!id)
		id = build_id ? build_id : "";
	if (snprintf(query.id.text, sizeof(query.id.text), "%s", id) >= (int)sizeof(query.id.text))
		ts_options_refuse(options, "the id is longer than any build-id; check it");
	read_addressing(options, &query.module.addressing);
	query.adjustment = ts_options_choice(options, "adjust", adjustments, ADJUST_NONE);
	return query_vector_append(&lookup->queries, query) ? NULL : &ts_enomem;
}

static struct ts_error *read_module(struct lookup *lookup, json_t *module)
{
	if (!json_is_array(json_object_get(module, "addresses")) ||
	    lookup->queries.size == lookup->lists.ends.size)
		return ts_error_format(TS_ERROR_BAD_JSON,
				       "it must be an object with an array \"addresses\"");
	ts_cleanup(ts_options_deinit) struct ts_options options = { 0 };
	const char *key;
	const json_t *value;
	json_object_foreach (module, key, value)
		ts_options_add_json(&options, key, value);
	struct ts_error *err = add_query(lookup, &options);
	return err ? err : ts_options_finish(&options);
}

static struct ts_error *read_json(struct lookup *lookup)
{
	struct ts_request *request = lookup->request;
	ts_cleanup_json json_t *root = NULL;
	struct ts_error *err = ts_address_lists_read_json(&lookup->lists, request, &root);
	if (err)
		return err;
	const json_t *modules = json_object_get(root, "modules");
	if (json_array_size(modules) > MAX_MODULES)
		return ts_error_format(TS_ERROR_TOO_LARGE,
				       "the request has more than %d modules; split it",
				       MAX_MODULES);
	size_t i;
	json_t *value;
	json_array_foreach (modules, i, value)
		if ((err = read_module(lookup, value)))
			return ts_error_prefix(err, "modules[%zu]", i);
	/* A stray list would pair every later one with the wrong module. */
	if (!json_is_array(modules) || lookup->queries.size != lookup->lists.ends.size)
		return ts_error_format(TS_ERROR_BAD_JSON,
				       "the body must be {\"modules\": [{\"build_id\": ID, "
				       "\"addresses\": [\"0x1139\"]}]}, and options");
	const char *key;
	json_object_foreach (root, key, value)
		if (value != modules)
			ts_options_add_json(&request->options, key, value);
	return NULL;
}

static struct ts_error *read_text(struct lookup *lookup)
{
	struct ts_request *request = lookup->request;
	struct ts_error *err =
		ts_address_lists_read_text(&lookup->lists, ts_buffer_view(&request->text));
	return err ? err : add_query(lookup, &request->options);
}

static void read_text_options(struct ts_options *options, struct ts_symbolizer_options *shape)
{
	static const char *const styles[] = { "llvm", "gnu", "json", "addr2line", NULL };
	static const char *const kinds[] = { "code", "data", "frame", NULL };
	shape->style = ts_options_choice(options, "style", styles, TS_STYLE_LLVM);
	shape->text.gnu = shape->style == TS_STYLE_GNU;
	shape->text.print_address = ts_options_bool(options, "print_address", false);
	shape->text.pretty = ts_options_bool(options, "pretty", false);
	shape->text.basenames = ts_options_bool(options, "basenames", false);
	shape->text.functions = ts_options_bool(options, "functions", true);
	shape->verbose = ts_options_bool(options, "verbose", false);
	shape->relative_names = ts_options_bool(options, "relative_names", false);
	shape->short_names = ts_options_bool(options, "short_names", false);
	shape->skip_line_zero = ts_options_bool(options, "skip_line_zero", false);
	shape->kind = ts_options_choice(options, "kind", kinds, TS_ABOUT_CODE);
	shape->keeps_tags = !ts_options_bool(options, "untag", true);
	shape->module_name = ts_options_string(options, "module_name", "");
	shape->symbol = ts_options_string(options, "symbol", NULL);
	shape->section = ts_options_string(options, "section", NULL);
	bool is_about_code = shape->kind == TS_ABOUT_CODE;
	if (!is_about_code + !!shape->symbol + !!shape->section > 1)
		ts_options_refuse(options,
				  "give only one of kind=data or frame, symbol and section");
	if (!is_about_code && shape->style == TS_STYLE_ADDR2LINE)
		ts_options_refuse(options, "style=addr2line has no reply for kind=data or frame; "
					   "choose another style");
	if (shape->skip_line_zero && shape->style == TS_STYLE_ADDR2LINE)
		ts_options_refuse(options,
				  "style=addr2line has no skip_line_zero; choose another style");
}

/* Whether the addresses are those of code, and not offsets or variables. */
static bool counts_misses(const struct lookup *lookup)
{
	const struct ts_symbolizer_options *shape = &lookup->shape;
	return lookup->as_text && shape->kind == TS_ABOUT_CODE && !shape->symbol && !shape->section;
}

static struct ts_error *read_options(struct lookup *lookup)
{
	static const char *const formats[] = { "json", "text", NULL };
	struct ts_options *options = &lookup->request->options;
	lookup->as_text = ts_options_choice(options, "format", formats, 0);
	lookup->deadline = ts_request_deadline(lookup->request);
	lookup->shape.text.inlines = ts_options_bool(options, "inlines", true);
	if (!(lookup->shape.demangle = ts_options_bool(options, "demangle", true)))
		lookup->flags = TS_LOOKUP_NO_DEMANGLED;
	else if (lookup->as_text)
		lookup->flags = TS_LOOKUP_NO_LINKAGE;
	if (lookup->as_text)
		read_text_options(options, &lookup->shape);
	else
		lookup->flags |= TS_LOOKUP_SYMBOL | TS_LOOKUP_ALIASES;
	return ts_options_finish(options);
}

static bool is_return_address(const struct query *query, size_t i)
{
	return query->adjustment == ADJUST_ALL ||
	       (query->adjustment == ADJUST_ALL_BUT_FIRST && i > query->first);
}

static struct ts_error *locate(const struct query *query, size_t i, struct ts_link_address *ret)
{
	const struct ts_address_lists *lists = &query->lookup->lists;
	const struct ts_named_address *named = ts_address_lists_named(lists, i);
	if (!named || query->module.failure)
		return ts_module_locate(&query->module, lists->addresses.data[i],
					is_return_address(query, i), ret);
	*ret = (struct ts_link_address){ lists->addresses.data[i] - is_return_address(query, i),
					 named->reason };
	return NULL;
}

/* The count goes out before the reply's first byte. */
static struct ts_error *count_misses(const struct lookup *lookup, const struct query *query)
{
	for (size_t i = query->first; i < query->end; i++) {
		struct ts_link_address address;
		struct ts_error *err = locate(query, i, &address);
		if (err ||
		    (!address.reason && (err = ts_index_probe(query->module.binary.index,
							      address.value, &address.reason))))
			return err;
		lookup->reply->head.misses[address.reason]++;
	}
	return NULL;
}

static struct ts_error *open_module(struct lookup *lookup, struct query *query)
{
	struct ts_module *module = &query->module;
	if (lookup->shape.kind == TS_ABOUT_FRAME)
		module->index_kind = TS_INDEX_WITH_LOCALS;
	if (!(module->failure = ts_id_parse(ts_text_of(query->id.text), &query->id)))
		ts_module_open(module, lookup->request, query->id.text, lookup->deadline);
	const char *label =
		module->binary.plan ? ts_plan_label(module->binary.plan) : query->id.text;
	if (lookup->as_text && module->failure)
		return module->binary.plan ? ts_error_prefix(ts_steal(module->failure), "%s", label)
					   : ts_steal(module->failure);
	ts_module_warn(module, label, &lookup->reply->warnings);
	struct ts_error *err = module->failure
				       ? NULL
				       : ts_add_symbol_addresses(&lookup->lists, query->first,
								 query->end, module->binary.index);
	return !err && counts_misses(lookup) ? count_misses(lookup, query) : err;
}

/* An early index has only code, by its link-time addresses. */
static bool may_answer_early(const struct lookup *lookup)
{
	return counts_misses(lookup) && lookup->queries.size == 1 && !lookup->lists.named.size &&
	       lookup->queries.data->module.addressing.kind == TS_LOCATION_ADDRESS &&
	       lookup->lists.addresses.size <= TS_MAX_EARLY_ADDRESSES;
}

static struct ts_error *open_lent_module(struct lookup *lookup, struct ts_early_question question)
{
	struct query *query = lookup->queries.data;
	struct ts_early_index *early = &lookup->early;
	uint64_t addresses[TS_MAX_EARLY_ADDRESSES];
	for (size_t i = 0; i < query->end; i++)
		addresses[i] = lookup->lists.addresses.data[i] - is_return_address(query, i) -
			       query->module.addressing.base;
	question.addresses = addresses;
	question.count = query->end;
	struct ts_error *err =
		ts_early_index_init(early, lookup->request->service->resolver, &question);
	if (err || !early->index)
		return err;
	query->module.binary = (struct ts_binary){ .plan = ts_plan_retain(early->plan),
						   .index = early->index,
						   .index_warnings = &early->warnings };
	ts_module_warn(&query->module, ts_plan_label(early->plan), &lookup->reply->warnings);
	return count_misses(lookup, query);
}

static struct ts_error *write_batch(const struct query *query, size_t first, size_t count,
				    struct ts_answer *answer, struct ts_json *json)
{
	const struct lookup *lookup = query->lookup;
	struct ts_link_address located[TS_PREFETCH_COUNT];
	uint64_t addresses[TS_PREFETCH_COUNT] = { 0 };
	struct ts_error *err;
	for (size_t i = 0; i < count; i++) {
		if ((err = locate(query, first + i, &located[i])))
			return err;
		addresses[i] = located[i].value;
	}
	if (!query->module.failure)
		ts_index_prefetch(query->module.binary.index, addresses, count, lookup->flags);
	for (size_t i = 0; i < count; i++) {
		if ((err = ts_module_name(&query->module, located[i], lookup->flags, answer)))
			return err;
		uint64_t given = lookup->lists.addresses.data[first + i];
		if (lookup->as_text)
			ts_write_answer_text(json->out, given, answer, &lookup->shape.text);
		else
			ts_write_answer_json(json, given,
					     addresses[i] + is_return_address(query, first + i),
					     answer, &lookup->shape.text);
	}
	return NULL;
}

static struct ts_error *write_slice(void *context, size_t first, size_t end, struct ts_buffer *out)
{
	const struct query *query = context;
	struct ts_json json = { out, first > 0 };
	ts_cleanup(ts_answer_deinit) struct ts_answer answer = { 0 };
	struct ts_error *err = NULL;
	for (size_t i = first; i < end && !err; i += TS_PREFETCH_COUNT)
		err = write_batch(query, query->first + i,
				  end - i < TS_PREFETCH_COUNT ? end - i : TS_PREFETCH_COUNT,
				  &answer, &json);
	return err;
}

static struct ts_error *write_detailed_slice(void *context, size_t first, size_t end,
					     struct ts_buffer *out)
{
	const struct query *query = context;
	const struct lookup *lookup = query->lookup;
	ts_cleanup(ts_symbolizer_deinit) struct ts_symbolizer symbolizer = {
		&lookup->shape, query->module.binary.index, .out = out
	};
	for (size_t i = query->first + first; i < query->first + end; i++) {
		struct ts_link_address address;
		struct ts_error *err = locate(query, i, &address);
		if (err || (err = ts_symbolizer_reply(&symbolizer, lookup->lists.addresses.data[i],
						      address.value, !address.reason)))
			return err;
	}
	return NULL;
}

static struct ts_error *write_answers(const struct lookup *lookup, struct query *query)
{
	bool is_plain = !lookup->as_text || ts_symbolizer_is_plain(&lookup->shape);
	return ts_write_slices(&lookup->reply->out, query->end - query->first,
			       is_plain ? write_slice : write_detailed_slice, query);
}

static struct ts_error *write_json(struct lookup *lookup)
{
	struct ts_json json = ts_reply_begin_json(lookup->reply);
	ts_json_begin_array(&json, "modules");
	ts_vector_for_each (query, &lookup->queries) {
		ts_json_begin_object(&json, NULL);
		ts_json_string(&json, "build_id", query->id.text);
		ts_json_string(&json, "status", ts_module_status(&query->module));
		ts_module_write_builds(&query->module, &json);
		if (query->module.failure)
			ts_json_string(&json, "detail", query->module.failure->message);
		ts_json_begin_array(&json, "results");
		struct ts_error *err = write_answers(lookup, query);
		if (err)
			return err;
		ts_json_end_array(&json);
		ts_json_end_object(&json);
	}
	ts_json_end_array(&json);
	ts_warnings_write_json(&lookup->reply->warnings, &json);
	return ts_reply_end_json(lookup->reply, &json);
}

static struct ts_error *write_text(struct lookup *lookup)
{
	struct ts_error *err = NULL;
	lookup->reply->head.media_type = TS_MEDIA_TEXT;
	lookup->reply->head.counts_misses = counts_misses(lookup);
	for (size_t i = 0; i < lookup->queries.size && !err; i++)
		err = write_answers(lookup, &lookup->queries.data[i]);
	return err;
}

static struct ts_error *answer_early(struct lookup *lookup, struct ts_early_question question)
{
	struct ts_error *err = may_answer_early(lookup) ? open_lent_module(lookup, question) : NULL;
	if (err || lookup->early.index)
		return err ? err : write_text(lookup);
	lookup->reply->head.outcome = TS_OUTCOME_ACCEPTED;
	struct ts_json json = ts_reply_begin_json(lookup->reply);
	ts_write_wants(&json, "wants", &lookup->early.wants);
	return ts_reply_end_json(lookup->reply, &json);
}

static struct ts_early_question read_early_options(struct ts_request *request)
{
	struct ts_early_question question = { request->caller.space,
					      .files = &request->lent_files };
	if (!question.files->size)
		return question;
	question.name = ts_options_string(&request->options, "name", "the binary");
	question.unit_files = ts_options_integer(&request->options, "unit_files", 0, 0,
						 (int64_t)question.files->size - 1);
	return question;
}

struct ts_error *ts_lookup(struct ts_request *request, struct ts_reply *reply)
{
	ts_cleanup(lookup_deinit) struct lookup lookup = { .request = request, .reply = reply };
	/* No list of addresses begins with a brace, and `curl -d` claims to send a form. */
	bool is_json =
		request->is_json ||
		ts_text_starts_with(ts_text_trim(ts_buffer_view(&request->text)), TS_TEXT("{"));
	struct ts_early_question question = read_early_options(request);
	struct ts_error *err;
	if ((err = is_json ? read_json(&lookup) : read_text(&lookup)) ||
	    (err = read_options(&lookup)))
		return err;
	if (request->lent_files.size)
		return answer_early(&lookup, question);
	if (request->text.size > TS_MAX_REPEATED_TEXT_SIZE)
		ts_buffer_deinit(&request->text);
	ts_vector_for_each (query, &lookup.queries)
		if ((err = open_module(&lookup, query)))
			return err;
	return lookup.as_text ? write_text(&lookup) : write_json(&lookup);
}
