/* What the daemon reads of a request, of its own files and of a bucket. An input's first line
 * names the parser. */
#include <stdio.h>

#include "common/inflater.h"
#include "daemon/http/multipart.h"
#include "daemon/http/origin.h"
#include "daemon/http/routes.h"
#include "daemon/http/tokens.h"
#include "daemon/job/json_body.h"
#include "daemon/job/lookup/address_lists.h"
#include "daemon/job/lookup/mozilla_request.h"
#include "daemon/s3/xml.h"
#include "daemon/settings.h"
#include "daemon/store/replica/format1_names.h"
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
	ts_cleanup(ts_multipart_parser_deinit) struct ts_multipart_parser parser = { 0 };
	struct ts_error *err = ts_multipart_parser_init(&parser, type, &handler, out);
	for (size_t i = 0; !err && i < body.size; i += step)
		err = ts_multipart_parser_write(&parser, body.data + i,
						body.size - i < step ? body.size - i : step);
	return !ts_fuzz_refused(err ? err : ts_multipart_parser_finish(&parser));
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

static struct ts_request request_with(struct ts_text body)
{
	static const uint64_t limits[TS_RESOURCE_COUNT] = { [TS_BODY_BYTES] = 1 << 30 };
	static struct ts_limiter *limiter;
	static struct ts_account *account;
	if (!account) {
		ts_fuzz_succeeds(ts_limiter_create(limits, &limiter));
		account = ts_account_open(limiter, "fuzzer");
	}
	struct ts_request request = { .account = account };
	ts_buffer_text(&request.text, body);
	return request;
}

/* The quick reader may only accept what jansson accepts too. */
static void read_lookup(struct ts_text body)
{
	ts_cleanup(ts_request_deinit) struct ts_request request = request_with(body);
	ts_cleanup(ts_address_lists_deinit) struct ts_address_lists lists = { 0 };
	ts_cleanup_json json_t *rest = NULL;
	ts_cleanup_json json_t *whole = NULL;
	if (ts_fuzz_refused(ts_address_lists_read_json(&lists, &request, &rest)))
		return;
	ts_fuzz_succeeds(ts_parse_json_body(&request, NULL, &whole));
	TS_REQUIRE(json_object_size(whole) == json_object_size(rest));
	TS_REQUIRE((lists.ends.size ? *ts_vector_last(&lists.ends) : 0) == lists.addresses.size);
}

static void read_options(struct ts_text body)
{
	ts_cleanup(ts_request_deinit) struct ts_request request = request_with(body);
	static const char *const formats[] = { "json", "text", NULL };
	ts_cleanup_json json_t *object = NULL;
	if (ts_fuzz_refused(ts_parse_json_body(&request, NULL, &object)))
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
		TS_REQUIRE(strcmp(settings.store.folder, "given") == 0 && settings.idle_exit >= 0);
	ts_settings_deinit(&settings);
}

static char *take_line(struct ts_text *rest)
{
	struct ts_text line = ts_fuzz_take(rest, TS_TEXT("\n"));
	return strndup(line.data, line.size);
}

/* A path, a Host and an Origin, on a line each. */
static void read_head(struct ts_text body)
{
	ts_cleanup_free char *path = take_line(&body);
	ts_cleanup_free char *host = take_line(&body);
	ts_cleanup_free char *origin = take_line(&body);
	ts_cleanup(ts_request_deinit) struct ts_request request = { 0 };
	ts_cleanup(ts_buffer_deinit) struct ts_buffer allowed = { 0 };
	const struct ts_route *route;
	if (!ts_fuzz_refused(ts_route_find(&ts_routes, "GET", path, &allowed, &request, &route)))
		TS_REQUIRE(strncmp(path, route->pattern, strcspn(route->pattern, "{")) == 0);
	if (!ts_fuzz_refused(ts_check_origin(host, origin, &(struct ts_listener){ 0 },
					     &(struct ts_string_vector){ 0 })))
		TS_REQUIRE(strcasecmp(strstr(origin, "://") + strlen("://"), host) == 0);
}

/* The job takes these positions on trust. */
static void read_mozilla_jobs(struct ts_text body)
{
	ts_cleanup(ts_request_deinit) struct ts_request request = request_with(body);
	ts_cleanup_json json_t *jobs = NULL;
	ts_cleanup(ts_mozilla_frame_vector_deinit) struct ts_mozilla_frame_vector frames = { 0 };
	if (ts_fuzz_refused(ts_mozilla_read_jobs(&request, &frames, &jobs)))
		return;
	TS_REQUIRE(json_array_size(jobs) <= TS_MOZILLA_MAX_JOBS);
	size_t i, j, k, count = 0;
	const json_t *job, *stack, *frame;
	json_array_foreach (jobs, i, job) {
		const json_t *map = json_object_get(job, "memoryMap");
		json_array_foreach (json_object_get(job, "stacks"), j, stack) {
			json_array_foreach (stack, k, frame) {
				json_int_t position = json_integer_value(json_array_get(frame, 0));
				const json_t *module = json_array_get(map, position);
				TS_REQUIRE(position == -1 ||
					   json_is_string(json_array_get(module, 1)));
				TS_REQUIRE(count < frames.size &&
					   frames.data[count].module == position);
				count++;
			}
		}
	}
	TS_REQUIRE(count == frames.size);
}

static void read_tokens(struct ts_text body)
{
	ts_cleanup(ts_tokens_deinit) struct ts_tokens tokens = { 0 };
	if (ts_fuzz_refused(ts_tokens_parse(body, &tokens)))
		return;
	struct ts_digest empty = ts_digest_of(TS_TEXT(""));
	TS_REQUIRE(!ts_tokens_find(&tokens, &empty));
	ts_vector_for_each (token, &tokens) {
		TS_REQUIRE(ts_tokens_find(&tokens, &token->digest) == token);
		TS_REQUIRE(ts_fuzz_is_one_line(ts_text_of(token->caller.name)));
		TS_REQUIRE(strcmp(token->caller.space, token->caller.name) == 0 ||
			   strcmp(token->caller.space, TS_SHARED_SPACE) == 0);
	}
}

static void read_xml(struct ts_text body)
{
	ts_cleanup_json json_t *tree = ts_xml_parse(body);
	TS_REQUIRE(!tree || json_object_size(tree) == 1);
}

/* A name in a bucket of format 1 is of one kind at most, and its digest is one. */
static void read_object_name(struct ts_text body)
{
	ts_cleanup_free char *name = take_line(&body);
	struct ts_old_name parsed = ts_old_name_parse(name);
	TS_REQUIRE(parsed.kind == TS_OLD_FOREIGN ||
		   strspn(ts_digest_hex(&parsed.digest), "0123456789abcdef") ==
			   2 * SHA256_DIGEST_SIZE);
}

void ts_fuzz(struct ts_text input)
{
	static const struct {
		const char *name;
		void (*read)(struct ts_text body);
	} parsers[] = {
		{ "addresses", read_addresses },
		{ "config", read_configuration },
		{ "head", read_head },
		{ "lookup", read_lookup },
		{ "mozilla", read_mozilla_jobs },
		{ "object", read_object_name },
		{ "options", read_options },
		{ "tokens", read_tokens },
		{ "xml", read_xml },
	};
	ts_cleanup_free char *name = take_line(&input);
	for (size_t i = 0; i < TS_ARRAY_SIZE(parsers); i++)
		if (strcmp(name, parsers[i].name) == 0)
			parsers[i].read(input);
	if (strcmp(name, "packed") == 0)
		read_whole_and_in_pieces(inflate_body, name, input);
	if (ts_text_starts_with(ts_text_of(name), TS_TEXT("multipart/")))
		read_whole_and_in_pieces(split_form, name, input);
}
