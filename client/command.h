/** @file
 * The commands of tracesymc. A new one is a file in client/commands/ and a row here. */
#ifndef TS_COMMAND_H
#define TS_COMMAND_H

#include "client/client.h"

#define TS_COMMANDS(X)                                                                             \
	X(lookup)                                                                                  \
	X(symbolize)                                                                               \
	X(crashes)                                                                                 \
	X(open)                                                                                    \
	X(orderfile)                                                                               \
	X(check)                                                                                   \
	X(symbols)                                                                                 \
	X(xray)                                                                                    \
	X(fdata)                                                                                   \
	X(record)                                                                                  \
	X(upload)                                                                                  \
	X(keep)                                                                                    \
	X(share)                                                                                   \
	X(download)                                                                                \
	X(list)                                                                                    \
	X(delete)                                                                                  \
	X(exempt)                                                                                  \
	X(status)                                                                                  \
	X(stop)

struct ts_command {
	const char *name;
	const char *usage;   /* What follows the name. */
	const char *summary; /* One line. */
	const char *description, *examples;
	ts_flag_tables flags; /* The last is ts_client_flags. */
	const char *operand;  /* What one operand is called; NULL if it takes none. */
	size_t min_operands, max_operands;
	bool runs_a_program; /* Whose options follow its name. */
	/** Adjusts the settings before tracesymc opens the output. May be NULL. */
	struct ts_error *(*prepare)(struct ts_arguments *arguments);
	struct ts_error *(*run)(struct ts_client *client);
};

#define X(name) extern const struct ts_command ts_##name##_command;
TS_COMMANDS(X)
#undef X

/** Too few or too many operands are TS_ERROR_BAD_OPTION. */
ts_must_check struct ts_error *ts_command_check_operands(const struct ts_command *command,
							 const struct ts_arguments *arguments);

#endif
