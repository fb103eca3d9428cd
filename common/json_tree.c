/* jansson's parser must never see an allocation fail. It would drop a character of the token that
 * it is reading, and then fail an assertion or read past its buffer. So the allocator jumps out of
 * the parser instead, and all that the parse has allocated is freed here. */
#include "common/json_tree.h"

#include <setjmp.h>

#include "common/vector.h"

enum {
	/* malloc's header and rounding, and the block's place in the two lists. */
	OVERHEAD_A_BLOCK = 32,
	METER_STEP = 64 << 10,
};

TS_DEFINE_VECTOR(allocation_vector, void *)

struct json_parse {
	jmp_buf escape;
	struct ts_error *err;
	const struct ts_json_meter *meter;
	size_t flags;
	uint64_t bytes, metered_bytes;
	/* What jansson frees is kept until the end, so that `allocated` stays true. */
	struct allocation_vector allocated, freed;
};

static _Thread_local struct json_parse *current;

static void *allocate(size_t size)
{
	struct json_parse *parse = current;
	if (!parse)
		return malloc(size);
	parse->bytes += size + OVERHEAD_A_BLOCK;
	if (parse->meter && parse->bytes - parse->metered_bytes >= METER_STEP) {
		parse->metered_bytes = parse->bytes;
		if ((parse->err = parse->meter->charge(parse->meter->context, parse->bytes)))
			longjmp(parse->escape, 1);
	}
	struct allocation_vector *allocated = &parse->allocated, *freed = &parse->freed;
	void *block;
	/* Freeing cannot fail, so there is always room to note that every block is freed. */
	if (!allocation_vector_reserve(allocated, 1) ||
	    !allocation_vector_reserve(freed, allocated->capacity - freed->size) ||
	    !(block = malloc(size))) {
		parse->err = &ts_enomem;
		longjmp(parse->escape, 1);
	}
	return allocated->data[allocated->size++] = block;
}

static void release(void *block)
{
	if (current && block)
		current->freed.data[current->freed.size++] = block;
	else
		free(block);
}

__attribute__((constructor)) static void install_allocator(void)
{
	json_set_alloc_funcs(allocate, release);
}

static json_t *load(struct json_parse *parse, struct ts_text text, json_error_t *fault)
{
	if (setjmp(parse->escape))
		return NULL;
	return json_loadb(text.size ? text.data : "", text.size, parse->flags, fault);
}

static struct ts_error *run(struct json_parse parse, struct ts_text text, json_error_t *fault_ret,
			    json_t **ret)
{
	current = &parse;
	*ret = load(&parse, text, fault_ret);
	current = NULL;
	ts_vector_for_each (block, parse.err ? &parse.allocated : &parse.freed)
		free(*block);
	allocation_vector_deinit(&parse.allocated);
	allocation_vector_deinit(&parse.freed);
	return parse.err;
}

struct ts_error *ts_json_parse(struct ts_text text, const struct ts_json_meter *meter,
			       json_error_t *fault_ret, json_t **ret)
{
	return run((struct json_parse){ .meter = meter, .flags = JSON_REJECT_DUPLICATES }, text,
		   fault_ret, ret);
}

json_t *ts_json_parse_reply(struct ts_text text)
{
	json_t *value;
	ts_error_destroy(run((struct json_parse){ .flags = JSON_ALLOW_NUL }, text, NULL, &value));
	return value;
}

static int append(const char *bytes, size_t size, void *out)
{
	ts_buffer_append(out, bytes, size);
	return 0;
}

/* json_dumps() leaves out a key that it has no memory for. A buffer remembers its failure. */
const char *ts_json_dump(const json_t *value, size_t flags, struct ts_buffer *out)
{
	return json_dump_callback(value, append, out, flags) ? NULL : ts_buffer_c_string(out);
}
