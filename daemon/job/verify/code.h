/** @file
 * Finds calls and jumps in the machine code of stored programs, for x86-64, i386 and AArch64. The
 * index says where an address is in the file, and only the bytes around it are read. One file is
 * open at a time. */
#ifndef TS_CODE_H
#define TS_CODE_H

#include "daemon/job/request.h"

struct ts_code_function {
	uint64_t start, size;
	uint64_t name; /* A hash, which its PLT stub and its `.cold` part share. */
};

/** Set `store`, and zero the rest. */
struct ts_code {
	struct ts_store *store;
	struct ts_error *err; /* The first. After it, no code can be read. */

	const struct ts_binary *binary; /* Whose file was opened last. */
	int fd;
	bool is_open;
	struct ts_code_block *blocks;
};

void ts_code_deinit(struct ts_code *code);

/** False for a debug file, for another machine, and if the file has left the store. */
bool ts_code_is_readable(struct ts_code *code, const struct ts_binary *binary);

/** Whether a call ends right before @p address. @p target_ret is where it goes, or 0 if it is
 * indirect. x86 cannot be decoded backwards, so a few other addresses pass too. */
bool ts_code_follows_call(struct ts_code *code, const struct ts_binary *binary, uint64_t address,
			  uint64_t *target_ret);

/** Add to @p targets, under @p scope, where the direct calls in a function go. Of a long one, only
 * the start is read. */
void ts_code_list_calls(struct ts_code *code, const struct ts_binary *binary, uint64_t start,
			uint64_t size, struct ts_pair_set *targets, uint32_t scope);

/** Whether a direct call or jump in @p from goes into @p to. Of a long function, only the start is
 * read. */
bool ts_code_leads_into(struct ts_code *code, const struct ts_binary *binary,
			struct ts_code_function from, struct ts_code_function to);

/** Whether the function may jump through a pointer. Of a long one, only the start is read. */
bool ts_code_has_indirect_jump(struct ts_code *code, const struct ts_binary *binary,
			       struct ts_code_function function);
/** False if the function surely neither calls nor jumps to other code, nor runs into the next. */
bool ts_code_may_leave(struct ts_code *code, const struct ts_binary *binary,
		       struct ts_code_function function);

#endif
