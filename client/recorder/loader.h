/** @file
 * Asks the dynamic loader which file holds an address. */
#ifndef TS_RECORDER_LOADER_H
#define TS_RECORDER_LOADER_H

#include "client/recorder/shared.h"

struct ts_loaded_object {
	const void *map_start, *map_end;
	uintptr_t load_bias;
	const char *name; /* The loader's; empty for the program itself. */
};

/** Before glibc 2.35 it has to take the loader's lock, and is much slower. */
bool ts_find_object(void *address, struct ts_loaded_object *ret);

#endif
