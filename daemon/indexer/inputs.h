/** @file
 * The files that the indexer is given, as daemon/index/protocol.h describes. */
#ifndef TS_INDEXER_INPUTS_H
#define TS_INDEXER_INPUTS_H

#include "common/buffer.h"
#include "daemon/indexer/elf/file.h"

/** Owns its files. A zeroed one is empty. */
struct ts_inputs {
	struct ts_elf *program, *debug, *dwz;
	struct ts_elf_vector dwos;
	struct ts_buffer names, addresses;
	bool wants_locals; /* The index is to have the local variables too. */
};

void ts_inputs_deinit(struct ts_inputs *inputs);

/** Open an ELF file, or make one that stands in for bitcode or a symbol map. */
ts_must_check struct ts_error *ts_open_input(int fd, struct ts_elf **ret);

enum {
	TS_ROLE_SIZE = 16
};

/** Take the next file from @p socket. @p fd_ret is -1 at its end. */
ts_must_check struct ts_error *ts_receive_file(int socket, char role[static TS_ROLE_SIZE],
					       int *fd_ret);
/** Add the files that arrive on @p socket, up to its end. */
ts_must_check struct ts_error *ts_inputs_receive(struct ts_inputs *inputs, int socket);

/** A file of the command line, open but not read yet. */
struct ts_named_input {
	struct ts_text role;
	int fd;
};
TS_DEFINE_VECTOR(ts_named_input_vector, struct ts_named_input)

void ts_named_inputs_deinit(struct ts_named_input_vector *named);
/** Open the file of an argument ROLE=PATH. */
ts_must_check struct ts_error *ts_named_inputs_open(struct ts_named_input_vector *named,
						    const char *argument);
ts_must_check struct ts_error *ts_inputs_add_named(struct ts_inputs *inputs,
						   const struct ts_named_input_vector *named);

#endif
