/** @file
 * The ways in which dynamic linking hides calls from the hooks. */
#ifndef TS_RECORDER_LINKING_H
#define TS_RECORDER_LINKING_H

#include <link.h>
#include <time.h>

#include "client/recorder/shared.h"

extern ts_internal struct ts_linking {
	/* The stretch of the program's PLT that stands for the addresses of functions. */
	uintptr_t stubs_start, stubs_size;
	/* The dynamic linker raises the version of `_r_debug` when it makes a second namespace. */
	int plain_version;
	/* The C library's, since the program may have one of its own, with hooks. */
	int (*clock_gettime)(clockid_t clock, struct timespec *time);
} ts_linking;

/** Once, before the first call is recorded. For a thread that has stepped aside. */
void ts_linking_init(void);
/** The slow half of ts_real_function(). */
void *ts_function_of_stub(void *function);

/** If a program that is not position-independent takes the address of a library's function, its PLT
 * entry becomes that address for all, and so for the hooks. */
static inline void *ts_real_function(void *function)
{
	return (uintptr_t)function - ts_linking.stubs_start < ts_linking.stubs_size
		       ? ts_function_of_stub(function)
		       : function;
}

/** A namespace of dlmopen() has a C library of its own, whose empty hooks its libraries call. No
 * preloaded library gets there, and to put one in would change how their symbols are bound. */
static inline void ts_note_other_namespaces(void)
{
	if (_r_debug.r_version > ts_linking.plain_version)
		ts_shared_note_loss(TS_LOSS_NAMESPACE);
}

#endif
