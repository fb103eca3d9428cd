/** @file
 * The daemon's settings, from its flags and its configuration file. */
#ifndef TS_SETTINGS_H
#define TS_SETTINGS_H

#include "daemon/http/server.h"
#include "daemon/machine.h"

struct ts_settings {
	struct ts_server_settings server;
	struct ts_resolver_settings resolver;
	struct ts_store_settings store;
	int64_t idle_exit; /* 0: never. */
	/* These take the place of serving. */
	const char *backup, *restore, *repair;
	bool check, check_config, migrate, set_limits, help, version;
	bool prune;

	struct ts_machine machine;
	const char *file;
	struct ts_buffer file_text; /* Holds the strings that came from the file. */
	char *managed_folder;
};

/** A flag wins over the file, and that over the service manager. Call ts_settings_deinit() even
 * after an error. */
ts_must_check struct ts_error *ts_settings_init(struct ts_settings *settings, int argc,
						char **argv);
void ts_settings_deinit(struct ts_settings *settings);

void ts_settings_print_help(void);

#endif
