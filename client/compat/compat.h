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

#define TS_DROP_INS(X)

#define X(name) extern const struct ts_command ts_##name##_drop_in;
TS_DROP_INS(X)
#undef X

/** `--help` alone. It ends a drop-in's tables of flags. */
extern const struct ts_flag ts_compat_flags[];

#endif
