/** @file
 * The drop-ins for the scripts that tracesym replaces. A launcher, made from launcher.py.in, runs
 * tracesym-compat under the script's name. A new drop-in is a file here that defines its command,
 * a row below, and its launcher's name in local.mk.
 *
 * A drop-in has the original's flags and no others, since a new one could make a prefix that works
 * today ambiguous. As in argparse, `--flag=value` and unambiguous prefixes are read. */
#ifndef TS_COMPAT_H
#define TS_COMPAT_H

#include "client/command.h"

#define TS_DROP_INS(X) X(ftrace) X(symbolize) X(link_fdata)

#define X(name) extern const struct ts_command ts_##name##_drop_in;
TS_DROP_INS(X)
#undef X

/** `--help` alone. It ends a drop-in's tables of flags. */
extern const struct ts_flag ts_compat_flags[];

/** Run the symbolize job on the file @p trace in the dialect of @p script, in place of the client's
 * operands. */
ts_must_check struct ts_error *ts_compat_symbolize(struct ts_client *client, const char *script,
						   const char *trace);

#endif
