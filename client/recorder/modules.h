/** @file
 * The ELF files whose functions the process calls. A module is put in the recording at the first
 * call into it, and is never freed. */
#ifndef TS_RECORDER_MODULES_H
#define TS_RECORDER_MODULES_H

#include <limits.h>

#include "client/recorder/shared.h"

struct ts_loaded_module {
	uintptr_t code_start, code_size; /* At run time. */
	uintptr_t load_bias;
	uint32_t block; /* As a call refers to it. */

	/* What tells it from a library that is loaded in its place after a dlclose(). */
	const void *map_start, *map_end;
	const void *build_id; /* In the first page; NULL if there is none to compare. */
	uint64_t build_id_start;
	struct ts_loaded_module *next;
	char loader_name[PATH_MAX];

	/** For first calls: a bit for each byte of the code. */
	_Atomic unsigned char called[];
};

/** The program itself, which is never unloaded. NULL before the first call into it. */
extern ts_internal struct ts_loaded_module *_Atomic ts_program_module;

/** The slow half of ts_module_of(). */
struct ts_loaded_module *ts_find_module(void *function);

/** NULL is noted as a loss. It makes no system call for a module that it has returned before. */
static inline struct ts_loaded_module *ts_module_of(void *function)
{
	struct ts_loaded_module *program = ts_program_module;
	if (program && (uintptr_t)function - program->code_start < program->code_size)
		return program;
	return ts_find_module(function);
}

static inline void ts_publish_call(struct ts_recorded_call *call,
				   const struct ts_loaded_module *module, const void *function)
{
	call->module = module->block;
	atomic_store_explicit(&call->address, (uintptr_t)function - module->load_bias,
			      memory_order_release);
}

#endif
