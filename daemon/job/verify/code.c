#include "daemon/job/verify/code.h"

#include <elf.h>

#include "common/calls.h"
#include "common/file.h"

enum {
	BLOCK_SIZE = 1024,
	BLOCK_COUNT = 256,
	MAX_FUNCTION_SIZE = 64 << 10,
};

/* With the end of the block before it, so that no call is split. What the file lacks is zero. */
struct ts_code_block {
	uint64_t number_plus_one;
	unsigned char bytes[TS_MAX_CALL_SIZE + BLOCK_SIZE];
};

static void close_file(struct ts_code *code)
{
	if (code->is_open)
		close(code->fd);
	code->is_open = false;
}

void ts_code_deinit(struct ts_code *code)
{
	close_file(code);
	free(code->blocks);
	ts_error_destroy(code->err);
}

static void open_file(struct ts_code *code, const struct ts_binary *binary)
{
	close_file(code);
	code->binary = binary;
	const struct ts_index_info *info = ts_index_info(binary->index);
	if (!info->has_program || info->type == ET_REL ||
	    (info->machine != EM_X86_64 && info->machine != EM_386 && info->machine != EM_AARCH64))
		return;
	if (!code->blocks && !(code->blocks = malloc(BLOCK_COUNT * sizeof(*code->blocks)))) {
		code->err = &ts_enomem;
		return;
	}
	for (size_t i = 0; i < BLOCK_COUNT; i++)
		code->blocks[i].number_plus_one = 0;
	struct ts_error *err = ts_catalog_open(code->store, binary->plan->program, &code->fd);
	code->is_open = !err;
	/* The index can answer without the file, and the build then stays unverified. */
	if (err && (err->code == TS_ERROR_MISSING || err->code == TS_ERROR_UNAVAILABLE))
		ts_error_destroy(err);
	else
		code->err = err;
}

bool ts_code_is_readable(struct ts_code *code, const struct ts_binary *binary)
{
	if (!code->err && code->binary != binary)
		open_file(code, binary);
	return !code->err && code->is_open;
}

/* The end of the TS_MAX_CALL_SIZE bytes before @p address, or NULL. */
static const unsigned char *read_before(struct ts_code *code, const struct ts_binary *binary,
					uint64_t address)
{
	uint64_t last;
	bool found;
	if (!ts_code_is_readable(code, binary) ||
	    (code->err = ts_index_code_offset(binary->index, address - 1, &last, &found)) ||
	    !found || last >= binary->plan->program->size)
		return NULL;
	uint64_t number = last / BLOCK_SIZE;
	struct ts_code_block *block = &code->blocks[number % BLOCK_COUNT];
	if (block->number_plus_one != number + 1) {
		*block = (struct ts_code_block){ .number_plus_one = number + 1 };
		size_t absent = number ? 0 : TS_MAX_CALL_SIZE, size;
		code->err =
			ts_read_at(code->fd, block->bytes + absent, sizeof(block->bytes) - absent,
				   (number * BLOCK_SIZE) + absent - TS_MAX_CALL_SIZE,
				   "the stored binary", &size);
	}
	return code->err ? NULL : block->bytes + TS_MAX_CALL_SIZE + (last % BLOCK_SIZE) + 1;
}

bool ts_code_follows_call(struct ts_code *code, const struct ts_binary *binary, uint64_t address,
			  uint64_t *target_ret)
{
	const unsigned char *end = read_before(code, binary, address);
	*target_ret = 0;
	return end &&
	       ts_call_ends_at(ts_index_info(binary->index)->machine, end, address, target_ret);
}

bool ts_code_leads_into(struct ts_code *code, const struct ts_binary *binary,
			struct ts_code_function from, struct ts_code_function to)
{
	unsigned machine = ts_index_info(binary->index)->machine;
	for (uint64_t i = 1; i <= from.size && i <= MAX_FUNCTION_SIZE; i++) {
		uint64_t address = from.start + i, target;
		ts_code_follows_call(code, binary, address, &target);
		const unsigned char *end = read_before(code, binary, address);
		if (target == to.start ||
		    (end && ts_jump_target(machine, end, address) - to.start < to.size))
			return true;
	}
	return false;
}

bool ts_code_has_indirect_jump(struct ts_code *code, const struct ts_binary *binary,
			       struct ts_code_function function)
{
	for (uint64_t i = 1; i <= function.size && i <= MAX_FUNCTION_SIZE; i++) {
		const unsigned char *end = read_before(code, binary, function.start + i);
		if (end && ts_indirect_jump_ends_at(ts_index_info(binary->index)->machine, end,
						    function.start + i))
			return true;
	}
	return false;
}

bool ts_code_may_leave(struct ts_code *code, const struct ts_binary *binary,
		       struct ts_code_function function)
{
	unsigned machine = ts_index_info(binary->index)->machine;
	bool returns = false;
	for (uint64_t i = 1; i <= function.size; i++) {
		uint64_t address = function.start + i, target;
		const unsigned char *end = read_before(code, binary, address);
		if (!end || i > MAX_FUNCTION_SIZE ||
		    ts_may_branch_out(machine, end, address, function.start, function.size))
			return true;
		returns |= ts_return_ends_at(machine, end);
		uint64_t jump = ts_jump_target(machine, end, address);
		bool is_call = ts_code_follows_call(code, binary, address, &target);
		if (is_call && !target)
			return true;
		/* What only looks like a call or a jump seldom leads to code. */
		if ((is_call && read_before(code, binary, target + 1)) ||
		    (jump && jump - function.start >= function.size &&
		     read_before(code, binary, jump + 1)))
			return true;
	}
	return !returns || ts_code_has_indirect_jump(code, binary, function);
}

void ts_code_list_calls(struct ts_code *code, const struct ts_binary *binary, uint64_t start,
			uint64_t size, struct ts_pair_set *targets, uint32_t scope)
{
	for (uint64_t i = 1, target; i <= size && i <= MAX_FUNCTION_SIZE; i++)
		if (ts_code_follows_call(code, binary, start + i, &target) && target &&
		    ts_pair_set_add(targets, scope, target) == TS_NOT_FOUND)
			code->err = &ts_enomem;
}
