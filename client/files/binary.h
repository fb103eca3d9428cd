/** @file
 * Makes a local ELF file known to the daemon, with its companions, so that a request can name that
 * very file by its digest. Only what the daemon lacks is sent. */
#ifndef TS_BINARY_H
#define TS_BINARY_H

#include "client/client.h"

TS_DEFINE_VECTOR(ts_file_identity_vector, struct ts_file_identity)

/** A zeroed one is empty. */
struct ts_sent_binary {
	struct ts_digest digest;
	json_t *description; /* As GET /v1/binaries/{id} gives it. */
	/* Set if the file was just sent and other code has its build-id. The digest works. */
	struct ts_error *conflict;
	struct ts_file_identity_vector sent; /* What had to be sent for it, companions included. */
};

void ts_sent_binary_deinit(struct ts_sent_binary *binary);

enum ts_send_flags {
	TS_SEND_KEEP = 1 << 0,	  /* As data, and not as cache. */
	TS_SEND_BITCODE = 1 << 1, /* LLVM bitcode passes as well as ELF. */
	TS_SEND_ALONE = 1 << 2,	  /* No companions are looked for. */
	/* Even a local daemon is asked first whether it has the file, which must be hashed for
	 * that. */
	TS_SEND_ASKING = 1 << 3,
	TS_SEND_SYMBOL_MAP = 1 << 4,   /* A JIT's map and kallsyms pass too. */
	TS_SEND_UNREMEMBERED = 1 << 5, /* The caller adds its digest to the memo. */
};

/** Replace the contents of @p binary with what the daemon knows of the file at @p path, after
 * sending what it lacks. @p path may be a stored binary's id. Nothing is indexed yet. Errors name
 * the file. */
ts_must_check struct ts_error *ts_binary_send(struct ts_client *client, const char *path,
					      unsigned flags, struct ts_sent_binary *binary);

/** The same for a file that is open. */
ts_must_check struct ts_error *ts_binary_send_file(struct ts_client *client,
						   const struct ts_local_file *file, unsigned flags,
						   struct ts_sent_binary *binary);

/** TS_ERROR_NOT_ELF unless the file is of a kind that can be sent under those @p flags. */
ts_must_check struct ts_error *ts_binary_check_format(const struct ts_local_file *file,
						      unsigned flags);

/** Ask for the description again, since other files may have added to it. */
ts_must_check struct ts_error *ts_binary_refresh(struct ts_client *client,
						 struct ts_sent_binary *binary);

/** Wait until the binary @p id is indexed. @p path is its local file, or NULL. Its warnings are in
 * the headers of @p response, which the caller deinitializes. */
ts_must_check struct ts_error *ts_binary_await_index(struct ts_client *client, const char *id,
						     const char *path,
						     struct ts_response *response);

/** Send the file at @p path as cache, and wait until it is indexed. */
ts_must_check struct ts_error *ts_binary_send_indexed(struct ts_client *client, const char *path,
						      struct ts_digest *ret);

/** The same for a symbol map. Other text can look like one, so the caller must know what it is. */
ts_must_check struct ts_error *ts_symbol_map_send_indexed(struct ts_client *client,
							  const char *path, struct ts_digest *ret);

/** The same for a copy of the vdso or of kallsyms, which has a name but no path. */
ts_must_check struct ts_error *ts_kernel_copy_send_indexed(struct ts_client *client,
							   const struct ts_local_file *copy,
							   struct ts_digest *ret);

/** Whether @p err is the fault of one file, so that the work on others can go on. */
bool ts_error_is_about_a_file(const struct ts_error *err);

#endif
