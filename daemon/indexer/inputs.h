/** @file
 * The files that the indexer is given, as daemon/index/protocol.h describes. */
#ifndef TS_INDEXER_INPUTS_H
#define TS_INDEXER_INPUTS_H

#include "daemon/indexer/elf/file.h"

/** Owns its files. A zeroed one is empty. */
struct ts_inputs {
	struct ts_elf *program, *debug, *dwz;
	struct ts_elf_vector dwos;
};

void ts_inputs_deinit(struct ts_inputs *inputs);

/** Add the files that arrive on @p socket, up to its end. */
ts_must_check struct ts_error *ts_inputs_receive(struct ts_inputs *inputs, int socket);
/** Add the file of an argument ROLE=PATH. */
ts_must_check struct ts_error *ts_inputs_open(struct ts_inputs *inputs, const char *argument);

#endif
