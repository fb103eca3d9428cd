/** @file
 * The code that detects or reports a crash, or that every program has. Many bugs end in it, so it
 * says nothing about which bug this is. */
#ifndef TS_CRASH_RUNTIME_H
#define TS_CRASH_RUNTIME_H

#include "common/text.h"

enum ts_runtime_role {
	TS_NOT_RUNTIME,
	TS_RUNTIME,
	TS_RUNTIME_SIGNALS,  /* A handler that is in it is ending the process. */
	TS_RUNTIME_GIVES_UP, /* A program's own assert(), which calls on to end it. */
	TS_RUNTIME_FATAL,    /* It is called once a fault is found, as abort() is. */
};

/** @p function is a plain name (plain_name.h). */
enum ts_runtime_role ts_runtime_role_of(struct ts_text function);
bool ts_is_runtime_module(struct ts_text path);
bool ts_is_runtime_source(struct ts_text path);

#endif
