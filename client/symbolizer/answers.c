#include "client/symbolizer/answers.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "client/console.h"
#include "client/http/timeouts.h"
#include "client/jobs/lookup.h"
#include "client/service/health.h"
#include "client/symbolizer/source_lines.h"
#include "common/clock.h"
#include "common/elf_identity.h"
#include "common/hash.h"

enum {
	MAX_BATCH = 16384
};

struct module {
	char *name; /* A path, or a build-id in upper case. */
	bool is_build_id;
	bool is_open, is_said, is_reported; /* On stderr, and in a reply. */
	bool is_slow; /* The daemon could not answer in time, so nobody waits again. */
	struct ts_lookup lookup;
	int64_t rest_until;
};

TS_DEFINE_VECTOR(module_vector, struct module)

struct ts_answers {
	struct ts_replies *replies;
	struct ts_client *client;
	int64_t timeout;
	struct ts_string_set keys;
	struct module_vector modules; /* By the numbers of their keys. */
	struct ts_buffer key;
	struct ts_health health;

	/* The questions that wait. They differ only in their addresses. */
	struct ts_question question;
	uint32_t module;
	char *symbol;
	struct ts_u64_vector addresses;
};

struct ts_error *ts_answers_create(struct ts_replies *replies, int64_t timeout,
				   struct ts_answers **ret)
{
	struct ts_answers *answers = malloc(sizeof(*answers));
	if (!answers)
		return &ts_enomem;
	*answers = (struct ts_answers){ replies, replies->client, .timeout = timeout,
					.health.server = replies->client->server };
	*ret = answers;
	return NULL;
}

void ts_answers_destroy(struct ts_answers *answers)
{
	if (!answers)
		return;
	ts_vector_for_each (module, &answers->modules) {
		ts_lookup_deinit(&module->lookup);
		free(module->name);
	}
	module_vector_deinit(&answers->modules);
	ts_string_set_deinit(&answers->keys);
	ts_buffer_deinit(&answers->key);
	ts_u64_vector_deinit(&answers->addresses);
	free(answers->symbol);
	free(answers);
}

const char *ts_unreadable_reason(const char *path)
{
	struct stat status;
	if (access(path, R_OK) < 0 || stat(path, &status) < 0)
		return strerror(errno);
	if (S_ISDIR(status.st_mode))
		return strerror(EISDIR);
	struct ts_local_file file = { 0 };
	ts_cleanup_error struct ts_error *err = ts_local_file_open(path, &file);
	if (!err)
		err = ts_check_elf(file.fd, path);
	ts_local_file_close(&file);
	return err ? "The file was not recognized as a valid object file" : NULL;
}

static struct ts_error *request(struct ts_answers *answers, struct module *module, int64_t total)
{
	static const char *const kinds[] = { [TS_ASK_DATA] = "data", [TS_ASK_FRAME] = "frame" };
	struct ts_error *err;
	struct ts_client *client = answers->client;
	ts_timeouts_lower(answers->timeout, total);
	if (!module->is_open &&
	    (err = module->is_build_id
			   ? ts_lookup_init_id(&module->lookup, client, module->name)
			   : ts_lookup_init_file(&module->lookup, client, module->name)))
		return err;
	module->is_open = true;

	char wait[sizeof("-2147483648ms")];
	snprintf(wait, sizeof(wait), "%dms", ts_timeouts_wait_option());
	ts_cleanup(ts_buffer_deinit) struct ts_buffer addresses = { 0 };
	ts_vector_for_each (address, &answers->addresses) {
		ts_buffer_hex(&addresses, *address);
		ts_buffer_char(&addresses, '\n');
	}
	struct ts_lookup_extras extras = {
		.module_name = module->name,
		.symbol = answers->symbol,
		.kind = kinds[answers->question.kind],
		.wait = wait,
	};
	ts_cleanup(ts_buffer_deinit) struct ts_buffer replies = { 0 };
	if ((err = ts_buffer_check(&addresses)) ||
	    (err = ts_lookup_fetch(&module->lookup, ts_buffer_view(&addresses), &extras,
				   &replies)) ||
	    (err = ts_buffer_check(&replies)))
		return err;
	if (extras.kind)
		ts_buffer_text(&answers->replies->text, ts_buffer_view(&replies));
	else
		ts_append_with_source_lines(&client->arguments, ts_buffer_view(&replies),
					    &answers->replies->text);
	return NULL;
}

static struct ts_error *request_with_retries(struct ts_answers *answers, struct module *module)
{
	int64_t deadline = ts_now() + (module->is_slow ? 0 : answers->timeout);
	for (int attempt = 1;; attempt++) {
		int64_t left = deadline - ts_now();
		struct ts_error *err = request(answers, module, left > 0 ? left : 0);
		if (!ts_health_may_retry(&answers->health, err, attempt) || ts_now() > deadline)
			return err;
		ts_error_destroy(err);
	}
}

static void say_unreadable(struct module *module, const char *reason)
{
	if (!module->is_said)
		ts_say("error: '%s': %s", module->name, reason);
	module->is_said = true;
}

/* Say what is wrong with the module itself, and return that for a reply in JSON. */
static const char *report(struct module *module, const struct ts_error *err)
{
	const char *reason = NULL;
	if (module->is_build_id && err->code == TS_ERROR_MISSING)
		reason = "could not find build ID";
	else if (!module->is_build_id && !module->is_open)
		reason = ts_unreadable_reason(module->name);
	if (!reason) {
		ts_say_warning("%s", err->message);
		return NULL;
	}
	if (module->is_reported)
		return NULL;
	module->is_reported = true;
	say_unreadable(module, reason);
	return reason;
}

/* False if the waiting questions get misses. */
static bool fetch(struct ts_answers *answers, struct module *module, const char **error_ret)
{
	int64_t start = ts_now();
	if (!answers->client->server || start < module->rest_until ||
	    (answers->health.is_down && start < answers->health.rest_until))
		return false;
	ts_cleanup_error struct ts_error *err = ts_health_admit(&answers->health);
	if (!err && !(err = request_with_retries(answers, module))) {
		module->is_slow = false;
		return true;
	}
	bool was_slow = module->is_slow;
	module->is_slow = !answers->health.is_down &&
			  (err->code == TS_ERROR_INTERNAL || err->code == TS_ERROR_OVERLOADED ||
			   err->code == TS_ERROR_BUSY);
	if (!answers->health.is_down && (was_slow || !module->is_slow) &&
	    ts_now() - start > TS_SECOND / 10)
		module->rest_until = ts_rest_after(start);
	*error_ret = report(module, err);
	return false;
}

struct ts_error *ts_answers_collect(struct ts_answers *answers)
{
	const char *error = NULL;
	if (answers->addresses.size &&
	    !fetch(answers, &answers->modules.data[answers->module], &error)) {
		const struct module *module = &answers->modules.data[answers->module];
		answers->question.is_unreadable = module->is_reported && !module->is_open;
		ts_vector_for_each (address, &answers->addresses) {
			answers->question.address = *address;
			ts_replies_add_miss(answers->replies, &answers->question, ts_steal(error));
		}
	}
	answers->addresses.size = 0;
	free(ts_steal(answers->symbol));
	return ts_buffer_check(&answers->replies->text);
}

/* TS_NOT_FOUND if memory runs out. */
static uint32_t find_module(struct ts_answers *answers, const struct ts_question *question)
{
	struct ts_buffer *key = &answers->key;
	key->size = 0;
	ts_buffer_char(key, question->is_build_id ? 'B' : 'F');
	ts_buffer_text(key, question->module);
	if (!ts_buffer_c_string(key) || !module_vector_reserve(&answers->modules, 1))
		return TS_NOT_FOUND;
	for (size_t i = 0; question->is_build_id && i < key->size; i++)
		key->data[i] = (char)toupper((unsigned char)key->data[i]);
	uint32_t number = ts_string_set_add(&answers->keys, ts_buffer_view(key));
	if (number != answers->modules.size)
		return number;
	struct module module = { strdup(key->data + 1), .is_build_id = question->is_build_id };
	answers->modules.data[answers->modules.size++] = module;
	return module.name ? number : TS_NOT_FOUND;
}

struct ts_error *ts_answers_report(struct ts_answers *answers, const struct ts_question *question,
				   const char *reason)
{
	uint32_t module = find_module(answers, question);
	if (module == TS_NOT_FOUND)
		return &ts_enomem;
	say_unreadable(&answers->modules.data[module], reason);
	return NULL;
}

struct ts_error *ts_answers_ask(struct ts_answers *answers, const struct ts_question *question)
{
	struct ts_error *err;
	struct ts_question own = *question;
	uint32_t module = find_module(answers, question);
	if (module == TS_NOT_FOUND)
		return &ts_enomem;
	own.module = ts_text_of(answers->modules.data[module].name);
	bool needs_daemon =
		own.kind == TS_ASK_CODE || (own.kind != TS_ASK_NOTHING && !own.symbol.size);
	bool joins = needs_daemon && module == answers->module &&
		     own.kind == answers->question.kind &&
		     ts_text_equal(own.symbol, ts_text_of(answers->symbol)) &&
		     answers->addresses.size < MAX_BATCH;
	if (!joins && (err = ts_answers_collect(answers)))
		return err;
	if (!needs_daemon) {
		bool names_file = own.kind != TS_ASK_NOTHING && !own.is_build_id;
		ts_replies_add_miss(answers->replies, &own,
				    names_file ? ts_unreadable_reason(own.module.data) : NULL);
		return NULL;
	}
	if (own.symbol.size && !answers->symbol &&
	    !(answers->symbol = strndup(own.symbol.data, own.symbol.size)))
		return &ts_enomem;
	own.symbol = ts_text_of(answers->symbol);
	answers->question = own;
	answers->module = module;
	return ts_u64_vector_append(&answers->addresses, own.address) ? NULL : &ts_enomem;
}
