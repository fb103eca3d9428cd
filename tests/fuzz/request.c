/* What the daemon reads of a request, and its own files. An input's first line names the parser. */
#include <stdio.h>

#include "daemon/http/inflater.h"
#include "daemon/http/multipart.h"
#include "daemon/job/address_lists.h"
#include "daemon/job/request.h"
#include "daemon/settings.h"
#include "tests/fuzz/fuzz.h"

enum {
	MAX_INFLATED_SIZE = 1 << 20
};

static struct ts_error *keep_bytes(void *context, const char *bytes, size_t size)
{
	struct ts_buffer *out = context;
	ts_buffer_append(out, bytes, size);
	return out->size > MAX_INFLATED_SIZE ? ts_error_format(TS_ERROR_TOO_LARGE, "a bomb") : NULL;
}

static struct ts_error *keep_part(void *context, const char *name, const char *file_name)
{
	ts_buffer_format(context, "<%s|%s>", name, file_name ? file_name : "-");
	return NULL;
}

/* Feed @p body to a parser in pieces of @p step bytes, and say whether it was accepted. */
typedef bool stream_parser(const char *type, struct ts_text body, size_t step,
			   struct ts_buffer *out);

static bool split_form(const char *type, struct ts_text body, size_t step, struct ts_buffer *out)
{
	static const struct ts_multipart_handler handler = { keep_part, keep_bytes };
	ts_cleanup(ts_multipart_deinit) struct ts_multipart parser = { 0 };
	struct ts_error *err = ts_multipart_init(&parser, type, &handler, out);
	for (size_t i = 0; !err && i < body.size; i += step)
		err = ts_multipart_write(&parser, body.data + i,
					 body.size - i < step ? body.size - i : step);
	return !ts_fuzz_refused(err ? err : ts_multipart_finish(&parser));
}

static bool inflate_body(const char *type, struct ts_text body, size_t step, struct ts_buffer *out)
{
	(void)type;
	struct ts_inflater *inflater = NULL;
	struct ts_error *err = ts_inflater_create(keep_bytes, out, &inflater);
	for (size_t i = 0; !err && i < body.size; i += step)
		err = ts_inflater_write(inflater, body.data + i,
					body.size - i < step ? body.size - i : step);
	bool accepted = !ts_fuzz_refused(err ? err : ts_inflater_finish(inflater));
	ts_inflater_destroy(inflater);
	return accepted;
}

/* How the network cuts a body up must make no difference. */
static void read_whole_and_in_pieces(stream_parser *parse, const char *type, struct ts_text body)
{
	ts_cleanup(ts_buffer_deinit) struct ts_buffer whole = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer pieces = { 0 };
	bool accepted = parse(type, body, body.size, &whole);
	TS_REQUIRE(parse(type, body, 1 + body.size % 7 + body.size / 64, &pieces) == accepted);
	TS_REQUIRE(!accepted || ts_text_equal(ts_buffer_view(&whole), ts_buffer_view(&pieces)));
}

static void read_addresses(struct ts_text body)
{
	ts_cleanup(ts_address_lists_deinit) struct ts_address_lists lists = { 0 };
	if (!ts_fuzz_refused(ts_address_lists_read_text(&lists, body)))
		TS_REQUIRE(lists.ends.size == 1 && lists.ends.data[0] == lists.addresses.size);
}

/* The quick reader may only accept what jansson accepts too. */
static void read_lookup(struct ts_text body)
{
	ts_cleanup(ts_address_lists_deinit) struct ts_address_lists lists = { 0 };
	ts_cleanup_json json_t *rest = NULL;
	ts_cleanup_json json_t *whole = NULL;
	if (ts_fuzz_refused(ts_address_lists_read_json(&lists, body, &rest)))
		return;
	ts_fuzz_succeeds(ts_parse_json_object(body, &whole));
	TS_REQUIRE(json_object_size(whole) == json_object_size(rest));
	TS_REQUIRE((lists.ends.size ? *ts_vector_last(&lists.ends) : 0) == lists.addresses.size);
}

static void read_options(struct ts_text body)
{
	static const char *const formats[] = { "json", "text", NULL };
	ts_cleanup_json json_t *object = NULL;
	if (ts_fuzz_refused(ts_parse_json_object(body, &object)))
		return;
	ts_cleanup(ts_options_deinit) struct ts_options options = { 0 };
	const char *name;
	json_t *value;
	json_object_foreach (object, name, value)
		ts_options_add_json(&options, name, value);
	int64_t depth = ts_options_integer(&options, "depth", 1, -5, 100);
	TS_REQUIRE(depth >= -5 && depth <= 100);
	TS_REQUIRE(ts_options_duration(&options, "wait", 0) >= 0);
	TS_REQUIRE(ts_options_choice(&options, "format", formats, 0) < 2);
	ts_options_bool(&options, "lines", false);
	uint64_t address;
	ts_options_address(&options, "mapping_start", &address);
	struct ts_id id;
	if (ts_options_id(&options, "build_id", &id) && !options.error)
		TS_REQUIRE(ts_id_is_digest(id.text) ||
			   !id.text[strspn(id.text, "0123456789abcdef")]);
	for (size_t position = 0; ts_options_next(&options, "exclude_symbol", &position);)
		TS_REQUIRE(position <= options.all.size);
	if (!ts_fuzz_refused(ts_options_finish(&options)))
		ts_vector_for_each (option, &options.all)
			TS_REQUIRE(option->asked_for);
}

static void read_configuration(struct ts_text body)
{
	ts_cleanup_close int fd = ts_fuzz_file(body);
	char flag[48];
	snprintf(flag, sizeof(flag), "--config=/proc/self/fd/%d", fd);
	char *arguments[] = { "tracesymd", flag, "--state-dir=given", NULL };
	struct ts_settings settings;
	if (!ts_fuzz_refused(ts_settings_init(&settings, 3, arguments)))
		TS_REQUIRE(strcmp(settings.state_dir, "given") == 0 && settings.idle_exit >= 0);
	ts_settings_deinit(&settings);
}

void ts_fuzz(struct ts_text input)
{
	static const struct {
		const char *name;
		void (*read)(struct ts_text body);
	} parsers[] = {
		{ "addresses", read_addresses },
		{ "config", read_configuration },
		{ "lookup", read_lookup },
		{ "options", read_options },
	};
	struct ts_text line = ts_fuzz_take(&input, TS_TEXT("\n"));
	ts_cleanup_free char *name = strndup(line.data, line.size);
	for (size_t i = 0; i < TS_ARRAY_SIZE(parsers); i++)
		if (strcmp(name, parsers[i].name) == 0)
			parsers[i].read(input);
	if (strcmp(name, "packed") == 0)
		read_whole_and_in_pieces(inflate_body, name, input);
	if (ts_text_starts_with(line, TS_TEXT("multipart/")))
		read_whole_and_in_pieces(split_form, name, input);
}
