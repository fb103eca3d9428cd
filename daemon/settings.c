#include "daemon/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>

#include "common/decoder.h"
#include "common/file.h"
#include "daemon/defaults.h"
#include "daemon/systemd.h"

enum {
	MAX_FILE_SIZE = 1 << 20
};

enum type {
	SWITCH,
	STRING,
	LIST,
	COUNT,
	SIZE,
	DURATION
};

#define AT(member) offsetof(struct ts_settings, member)

static const struct flag {
	const char *name, *argument;
	enum type type;
	size_t offset;
	const char *fallback, *help;
} flags[] = {
	{ "listen", "unix:PATH|HOST:PORT", LIST, AT(server.addresses), "unix:/run/tracesym/socket",
	  "where to serve; repeatable" },
	{ "state-dir", "DIR", STRING, AT(store.folder), "/var/lib/tracesym",
	  "where uploads and indexes are kept" },
	{ "config", "FILE", STRING, AT(file), NULL,
	  "read flags from FILE, as lines of NAME = VALUE" },
	{ "token-file", "FILE", STRING, AT(server.token_file), NULL,
	  "the callers, as lines of NAME user|upload|publish|admin SECRET" },
	{ "tls-cert", "FILE", STRING, AT(server.tls_cert), NULL,
	  "serve TCP over TLS, with this certificate chain in PEM" },
	{ "tls-key", "FILE", STRING, AT(server.tls_key), NULL, "the certificate's private key" },
	{ "allow-plain-http", NULL, SWITCH, AT(server.allows_plain_http), NULL,
	  "take tokens from other machines without TLS, as behind a TLS proxy" },
	{ "anonymous", NULL, SWITCH, AT(server.anonymous), NULL,
	  "let anyone on TCP read the shared space and add to it" },
	{ "allow-host", "NAME[:PORT]", LIST, AT(server.allowed_hosts), NULL,
	  "a further name that callers may use, such as a proxy's; repeatable" },
	{ "allow-origin", "ORIGIN", LIST, AT(server.allowed_origins), NULL,
	  "let pages from ORIGIN call /symbolicate/v5; repeatable" },
	{ "links", NULL, SWITCH, AT(server.links), NULL,
	  "let `tracesymc open` start a port on 127.0.0.1 for the browser" },
	{ "symbol-path", "DIR", LIST, AT(resolver.symbol_paths), NULL,
	  "find binaries under DIR by build-id; repeatable" },
	{ "debuginfod", "URL", LIST, AT(resolver.debuginfod_urls), NULL,
	  "download binaries from this server; repeatable" },
	{ "debuginfod-timeout", "DURATION", DURATION, AT(resolver.download_timeout), "90s",
	  "give up on a server that stalls for this long" },
	{ "memory-limit", "SIZE", SIZE, AT(resolver.memory_limit), "1G",
	  "for indexes in memory; unless given, at most 1/8 of the memory" },
	{ "cache-limit", "SIZE", SIZE, AT(store.cache_limit), "10G",
	  "for indexes, results and files that are not kept; unless given, at most 1/4 of the "
	  "disk" },
	{ "data-limit", "SIZE", SIZE, AT(store.limits.data_limit), "100G",
	  "for the uploads of one space; unless given, at most 3/4 of the disk" },
	{ "total-data-limit", "SIZE", SIZE, AT(store.limits.total_data_limit), "500G",
	  "for the uploads of all spaces; unless given, at most 3/4 of the disk" },
	{ "retention", "DURATION", DURATION, AT(store.limits.retention), NULL,
	  "remove data this long after its last upload" },
	{ "database", "CONNINFO", STRING, AT(store.database), NULL,
	  "be a replica, with the catalog in this PostgreSQL database; reads the PG variables" },
	{ "database-timeout", "DURATION", DURATION, AT(store.database_timeout), "5s",
	  "how long the database may take to answer" },
	{ "object-store", "s3://BUCKET/PREFIX", STRING, AT(store.object_store), NULL,
	  "the bucket for a replica's files and indexes; reads the AWS_ variables" },
	{ "object-store-timeout", "DURATION", DURATION, AT(store.object_store_timeout), "5s",
	  "how long a read from the bucket may stall; a write gets three times that" },
	{ "object-store-cache-age", "DURATION", DURATION, AT(store.limits.cache_age), "2d",
	  "how long the bucket holds files that are not kept" },
	{ "object-store-cache-limit", "SIZE", SIZE, AT(store.limits.cache_limit), "100G",
	  "for the files in the bucket that are not kept" },
	{ "set-limits", NULL, SWITCH, AT(set_limits), NULL,
	  "write the given quotas, retention and limits of the bucket to --database, and exit" },
	{ "migrate", NULL, SWITCH, AT(migrate), NULL,
	  "take a bucket of 0.1.0, or the state folder's data, into --database and --object-store, "
	  "and exit" },
	{ "max-upload", "SIZE", SIZE, AT(server.max_upload), "16G",
	  "the largest body or download, once inflated" },
	{ "index-timeout", "DURATION", DURATION, AT(resolver.index_timeout), "10m",
	  "for one run of the indexer" },
	{ "index-memory-limit", "SIZE", SIZE, AT(resolver.index_memory_limit), "32G",
	  "for one run of the indexer; unless given, at most 2/3 of the memory" },
	{ "allow-unconfined", NULL, SWITCH, AT(resolver.allows_unconfined), NULL,
	  "index binaries even where the sandbox does not work" },
	{ "max-indexers", "COUNT", COUNT, AT(resolver.max_indexers), "3",
	  "binaries indexed at once; unless given, at most one more than there are processors" },
	{ "max-index-queue", "COUNT", COUNT, AT(resolver.max_index_queue), "256",
	  "binaries that one caller may have waiting or in work" },
	{ "max-connections", "COUNT", COUNT, AT(server.limits[TS_CONNECTIONS]), "2048",
	  "in all; unless given, at most 1/8 of `ulimit -Hn`, and one for each MiB of memory" },
	{ "max-jobs", "COUNT", COUNT, AT(server.limits[TS_LONG_JOBS]), "16",
	  "jobs on large input at once; unless given, at most one for each 128 MiB of memory" },
	{ "body-memory-limit", "SIZE", SIZE, AT(server.limits[TS_BODY_BYTES]), "1G",
	  "for large request bodies; unless given, at most 1/8 of the memory" },
	{ "client-timeout", "DURATION", DURATION, AT(server.client_timeout), "60s",
	  "close a connection that sends too little for this long" },
	{ "quiet", NULL, SWITCH, AT(server.quiet), NULL,
	  "log no requests but those that the daemon fails" },
	{ "log-limit", "SIZE", SIZE, AT(server.log_limit), NULL,
	  "if stderr is a file, empty it whenever it passes this size" },
	{ "idle-exit", "DURATION", DURATION, AT(idle_exit), NULL,
	  "exit after this long without a request" },
	{ "backup", "DIR", STRING, AT(backup), NULL,
	  "copy the state folder's data to DIR and exit; a daemon may be running" },
	{ "prune", NULL, SWITCH, AT(prune), NULL,
	  "with --backup: drop all that the store lacks, even if no deletion is on record" },
	{ "repair", "DIR", STRING, AT(repair), NULL,
	  "put lost and damaged files back from the backup in DIR and exit" },
	{ "restore", "DIR", STRING, AT(restore), NULL,
	  "fill an empty state folder from the backup in DIR and exit" },
	{ "check", NULL, SWITCH, AT(check), NULL,
	  "read all of the state folder, or compare --database with its bucket; report any damage "
	  "and exit" },
	{ "check-config", NULL, SWITCH, AT(check_config), NULL,
	  "read the flags, the token file and the certificate, report any fault and exit" },
	{ "help", NULL, SWITCH, AT(help), NULL, "print this and exit" },
	{ "version", NULL, SWITCH, AT(version), NULL, "print the version and exit" },
};

/* Where each flag's value came from. A later source leaves an earlier one's value alone. */
enum flag_source {
	UNSET,
	COMMAND_LINE,
	CONFIGURATION,
	SERVICE_MANAGER,
	FALLBACK
};

struct parser {
	struct ts_settings *settings;
	enum flag_source source, sources[TS_ARRAY_SIZE(flags)];
};

void ts_settings_print_help(void)
{
	puts("Usage: tracesymd [FLAG]...\n"
	     "Index binaries once, and symbolize addresses and traces over HTTP.\n"
	     "Memory and processors are the machine's, or its cgroup's if those are less.\n"
	     "The disk is that of the state folder. The log shows the limits in force.\n");
	for (const struct flag *flag = flags; flag < flags + TS_ARRAY_SIZE(flags); flag++) {
		printf("  --%s%s%s\n        %s", flag->name, flag->argument ? " " : "",
		       flag->argument ? flag->argument : "", flag->help);
		if (flag->fallback)
			printf(" (default %s)", flag->fallback);
		putchar('\n');
	}
	puts("\nSizes read 512M, durations 30s. Examples:\n"
	     "  tracesymd --listen unix:/tmp/tracesym.sock --state-dir ~/tracesym\n"
	     "  tracesymd --listen 127.0.0.1:8080 --token-file tokens --symbol-path "
	     "/usr/lib/debug");
}

static struct ts_error *find_flag(struct ts_text name, const struct flag **ret)
{
	for (*ret = flags; *ret < flags + TS_ARRAY_SIZE(flags); ++*ret)
		if (ts_text_equal(name, ts_text_of((*ret)->name)))
			return NULL;
	*ret = flags;
	return ts_error_format(TS_ERROR_BAD_OPTION, "'%.*s' is no flag; see tracesymd --help",
			       TS_TEXT_EXCERPT(name));
}

static struct ts_error *reject(const struct flag *flag, const char *value, const char *expected)
{
	return ts_error_format(TS_ERROR_BAD_OPTION, "--%s cannot be '%s'; give %s", flag->name,
			       value, expected);
}

static struct ts_error *set(struct parser *parser, const struct flag *flag, const char *value)
{
	enum flag_source *source = &parser->sources[flag - flags];
	if (*source != UNSET && *source != parser->source)
		return NULL;
	*source = parser->source;
	void *member = (char *)parser->settings + flag->offset;
	if (flag->type != SWITCH && !*value)
		return reject(flag, value, flag->argument);
	switch (flag->type) {
	case SWITCH:
		*(bool *)member = strcmp(value, "false") != 0;
		if (*value && strcmp(value, "true") != 0 && strcmp(value, "false") != 0)
			return reject(flag, value, "true or false");
		return NULL;
	case STRING:
		*(const char **)member = value;
		return NULL;
	case LIST:
		return ts_string_vector_append(member, value) ? NULL : &ts_enomem;
	case COUNT:
		return ts_parse_decimal(ts_text_of(value), member) && *(uint64_t *)member
			       ? NULL
			       : reject(flag, value, "a number from 1 up");
	case SIZE:
		return ts_parse_size(ts_text_of(value), member)
			       ? NULL
			       : reject(flag, value, "a size such as 512M");
	default:
		/* A bare 90 is as likely to mean days as seconds. */
		return ts_parse_duration(ts_text_of(value), member) &&
				       (value[strspn(value, "0123456789.")] || !*(int64_t *)member)
			       ? NULL
			       : reject(flag, value,
					"a duration with its unit, such as 30s, 10m (minutes) or "
					"90d");
	}
}

static struct ts_error *read_arguments(struct parser *parser, int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const char *name = strcmp(argv[i], "-h") == 0 ? "--help" : argv[i];
		if (strncmp(name, "--", 2) != 0)
			/* What follows = may be the password of an unquoted --database. */
			return ts_error_format(TS_ERROR_BAD_OPTION,
					       "'%.*s' is no flag; see tracesymd --help",
					       (int)strcspn(name, "=:"), name);
		name += 2;
		const char *end = strchrnul(name, '='), *value = *end ? end + 1 : "";
		const struct flag *flag;
		struct ts_error *err = find_flag((struct ts_text){ name, end - name }, &flag);
		if (!err && !*end && flag->argument && i + 1 < argc)
			value = argv[++i];
		if (err || (err = set(parser, flag, value)))
			return err;
	}
	return NULL;
}

/* "NAME", "NAME VALUE" or "NAME = VALUE", with or without the dashes of a flag. */
static struct ts_error *read_line(struct parser *parser, char *line)
{
	struct ts_text text = ts_text_trim(ts_text_of(line));
	if (!text.size || text.data[0] == '#')
		return NULL;
	line[text.data + text.size - line] = '\0';
	const char *name = text.data + strspn(text.data, "-"), *end = name + strcspn(name, "= \t");
	const char *value = end + strspn(end, " \t");
	if (*value == '=')
		value += 1 + strspn(value + 1, " \t");
	const struct flag *flag;
	struct ts_error *err = find_flag((struct ts_text){ name, end - name }, &flag);
	/* Each would otherwise become a part of a path. */
	if (!err &&
	    (*value == '"' || *value == '\'' || strstr(value, " #") || strstr(value, "\t#") ||
	     ts_text_starts_with(ts_text_of(value), TS_TEXT("\xc2\xa0"))))
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "--%s cannot be '%.60s'; write the value without quotes or "
				       "a no-break space, and a comment on a line of its own",
				       flag->name,
				       flag->offset == AT(store.database) ? "..." : value);
	return err ? err : set(parser, flag, value);
}

static struct ts_error *read_file(struct parser *parser, const char *path)
{
	struct ts_buffer *text = &parser->settings->file_text;
	ts_cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct ts_error *err = fd < 0 ? ts_error_errno(errno, "cannot open --config %s", path)
				      : ts_read_all(fd, MAX_FILE_SIZE, path, text);
	if (err || (err = ts_error_prefix(ts_decode_file(text), "%s", path)) ||
	    !ts_buffer_c_string(text))
		return err ? err : &ts_enomem;
	struct ts_text rest = ts_buffer_view(text);
	for (unsigned number = 1; rest.size; number++) {
		struct ts_text line = ts_text_next_line(&rest);
		char *start = text->data + (line.data - text->data);
		start[line.size] = '\0';
		if ((err = read_line(parser, start)))
			return ts_error_prefix(err, "%s: line %u", path, number);
	}
	return NULL;
}

static struct ts_error *ask_service_manager(struct parser *parser)
{
	struct ts_settings *settings = parser->settings;
	const struct flag *listen, *state;
	struct ts_error *err;
	if ((err = find_flag(TS_TEXT("listen"), &listen)) ||
	    (err = find_flag(TS_TEXT("state-dir"), &state)))
		return err;
	settings->server.passed_socket_count =
		ts_systemd_sockets(&settings->server.first_passed_socket);
	if (settings->server.passed_socket_count)
		parser->sources[listen - flags] = SERVICE_MANAGER;
	settings->managed_folder = ts_systemd_state_folder();
	return settings->managed_folder ? set(parser, state, settings->managed_folder) : NULL;
}

static void fit_defaults(const struct parser *parser)
{
	struct ts_settings *settings = parser->settings;
	settings->machine = ts_machine_measure(settings->store.folder);
	for (size_t i = 0; i < TS_ARRAY_SIZE(flags); i++) {
		size_t in_limits = flags[i].offset - AT(store.limits);
		if (parser->sources[i] == FALLBACK)
			ts_default_fit(settings, (char *)settings + flags[i].offset);
		else if (parser->sources[i] != UNSET && in_limits < sizeof(struct ts_limits))
			settings->store.given_limits |= 1U << (in_limits / sizeof(int64_t));
	}
}

static struct ts_error *check_replica(const struct ts_settings *settings)
{
	const struct ts_store_settings *store = &settings->store;
	const char *fault = NULL;
	if (store->object_store && !store->database)
		fault = "--object-store needs --database, since replicas keep their catalog in "
			"PostgreSQL; to upgrade, stop all replicas, create a database, and run "
			"`tracesymd --object-store URL --database CONNINFO --migrate` once";
	else if (store->database && !store->object_store && !settings->set_limits)
		fault = "--database needs --object-store s3://BUCKET/PREFIX";
	else if (settings->migrate && !store->database)
		fault = "--migrate needs --object-store s3://BUCKET/PREFIX and --database CONNINFO";
	else if (settings->set_limits && !store->database)
		fault = "--set-limits needs --database; a single daemon takes its limits from its "
			"flags";
	else if (store->database && store->object_store_timeout <= 0)
		fault = "--object-store-timeout cannot be 0; give one such as 5s";
	else if (store->database && store->database_timeout <= 0)
		fault = "--database-timeout cannot be 0; give one such as 5s";
	return fault ? ts_error_format(TS_ERROR_BAD_OPTION, "%s", fault) : NULL;
}

static int count_commands(const struct ts_settings *settings)
{
	return !!settings->backup + !!settings->restore + !!settings->repair + settings->check +
	       settings->check_config + settings->migrate + settings->set_limits;
}

struct ts_error *ts_settings_init(struct ts_settings *settings, int argc, char **argv)
{
	*settings = (struct ts_settings){ 0 };
	struct parser parser = { .settings = settings, .source = COMMAND_LINE };
	struct ts_error *err = read_arguments(&parser, argc, argv);
	int commands = count_commands(settings);
	if (!err && commands > 1)
		return ts_error_format(TS_ERROR_BAD_OPTION,
				       "give only one of --backup, --restore, --repair, --check, "
				       "--check-config, --migrate and --set-limits");
	bool prunes = settings->prune;
	if (!err && prunes && !settings->backup)
		return ts_error_format(TS_ERROR_BAD_OPTION, "--prune needs --backup DIR");
	parser.source = CONFIGURATION;
	if (!err && settings->file)
		err = read_file(&parser, settings->file);
	if (!err && (count_commands(settings) != commands || settings->prune != prunes))
		return ts_error_format(
			TS_ERROR_BAD_OPTION,
			"%s: backup, prune, restore, repair, check, check-config, migrate and "
			"set-limits belong on the command line",
			settings->file);
	parser.source = SERVICE_MANAGER;
	if (!err)
		err = ask_service_manager(&parser);
	parser.source = FALLBACK;
	for (size_t i = 0; i < TS_ARRAY_SIZE(flags) && !err; i++)
		if (flags[i].fallback)
			err = set(&parser, &flags[i], flags[i].fallback);
	if (!err && !(err = check_replica(settings)))
		fit_defaults(&parser);
	settings->resolver.max_file_size = settings->server.max_upload;
	return err ? err : ts_server_check_settings(&settings->server);
}

void ts_settings_deinit(struct ts_settings *settings)
{
	for (size_t i = 0; i < TS_ARRAY_SIZE(flags); i++)
		if (flags[i].type == LIST)
			ts_string_vector_deinit((void *)((char *)settings + flags[i].offset));
	ts_buffer_deinit(&settings->file_text);
	free(settings->managed_folder);
}
