#include "client/tracer/daemon_symbols.h"

#include "client/files/binary.h"
#include "client/path.h"

static struct ts_error *no_symbols(void)
{
	return ts_error_format(TS_ERROR_NO_SYMBOLS,
			       "it is stripped, and the daemon lacks its symbols; give the "
			       "unstripped file or its debug file to 'tracesymc upload'");
}

/* A trace of only the exports would look whole, and give a poor order. Go keeps a table of all its
 * functions. */
static bool is_whole(const json_t *reply)
{
	size_t i;
	const json_t *symbol;
	json_array_foreach (json_object_get(reply, "symbols"), i, symbol) {
		const char *name = ts_json_member(symbol, "name");
		if (name && strcmp(name, "runtime.goexit") == 0)
			return true;
	}
	return json_is_false(json_object_get(reply, "stripped"));
}

static struct ts_error *add_functions(struct ts_code_file *file, const json_t *symbols)
{
	size_t i;
	const json_t *symbol;
	json_array_foreach (symbols, i, symbol) {
		const char *type = ts_json_member(symbol, "type"),
			   *name = ts_json_member(symbol, "name");
		const char *value = ts_json_member(symbol, "address");
		uint64_t address, size = json_integer_value(json_object_get(symbol, "size"));
		if (!type || !name || !value || !ts_parse_hex(ts_text_of(value), &address) ||
		    (strcmp(type, "function") != 0 && strcmp(type, "ifunc") != 0))
			continue;
		if (!ts_code_file_add_function(file, name, address, size)) {
			file->sites.size = 0;
			return &ts_enomem;
		}
	}
	return file->sites.size ? NULL : no_symbols();
}

static struct ts_error *ask(struct ts_client *client, struct ts_code_file *file, const char *id)
{
	ts_cleanup_free char *target =
		ts_path_format("/v1/binaries/%s/symbols?select=code&fallback=true", id);
	ts_cleanup_json json_t *reply = NULL;
	struct ts_error *err = ts_server_call(client->server, "GET", target, &reply);
	if (err && err->code != TS_ERROR_MISSING && err->code != TS_ERROR_NO_SYMBOLS)
		return ts_error_prefix(err,
				       "it is stripped, and the daemon did not give its symbols");
	ts_error_destroy(err);
	return is_whole(reply) ? add_functions(file, json_object_get(reply, "symbols"))
			       : no_symbols();
}

struct ts_error *ts_read_daemon_symbols(struct ts_client *client, struct ts_code_file *file,
					bool may_send)
{
	struct ts_error *err =
		*file->build_id.text ? ask(client, file, file->build_id.text) : no_symbols();
	struct stat status;
	/* The process may see another file under that path than we do. */
	if (!err || err->code != TS_ERROR_NO_SYMBOLS || !may_send ||
	    stat(file->path, &status) < 0 || !ts_same_file(&status, &file->status))
		return err;
	ts_error_destroy(err);
	ts_cleanup(ts_sent_binary_deinit) struct ts_sent_binary binary = { 0 };
	if ((err = ts_binary_send(client, file->path, 0, &binary)))
		return ts_error_prefix(err, "it is stripped, and the daemon did not take it");
	return ask(client, file, binary.digest.text);
}
