/* A call tree, with each thread's calls together and the threads in order of their first call. */
#include <inttypes.h>

#include "client/record/call_blocks.h"
#include "client/record/kind.h"

struct tree_writer {
	struct ts_recording *recording;
	struct ts_stream *stream;
	uint64_t count;
	uint32_t pid, tid;     /* Of the last line. */
	uint32_t module_block; /* Likewise. */
	struct ts_text module_name;
	uint32_t files_named;
	struct ts_u32_vector ended; /* The depths of calls that later ones still count. */
};

static struct ts_error *change_module(struct tree_writer *writer, uint32_t block)
{
	struct ts_recording *recording = writer->recording;
	uint32_t index;
	struct ts_error *err = ts_recording_module(recording, block, &index);
	if (err)
		return err;
	uint32_t file = recording->modules.data[index].file;
	if (file == writer->files_named)
		ts_recording_append_build_id(recording, writer->files_named++,
					     &writer->stream->buffer);
	writer->module_block = block;
	writer->module_name = ts_string_set_get(&recording->names, file);
	return NULL;
}

static size_t true_depth(struct ts_u32_vector *ended, uint32_t depth)
{
	size_t kept = 0;
	ts_vector_for_each (other, ended)
		if (*other < depth && kept < depth)
			ended->data[kept++] = *other;
	ended->size = kept;
	return depth - kept;
}

static struct ts_error *write_call(struct tree_writer *writer, const struct ts_calls_block *block,
				   const struct ts_recorded_call *call)
{
	struct ts_error *err;
	struct ts_buffer *out = &writer->stream->buffer;
	uint64_t address = call->address;
	if (!address)
		return NULL;
	uint32_t depth = call->depth;
	if (depth >= TS_MAX_RECORDING_DEPTH)
		return ts_recording_damage(writer->recording, call);
	if (!call->module)
		return ts_u32_vector_append(&writer->ended, depth) ? NULL : &ts_enomem;
	if ((!writer->count || call->module != writer->module_block) &&
	    (err = change_module(writer, call->module)))
		return err;
	if (block->pid != writer->pid || block->tid != writer->tid) {
		writer->pid = block->pid;
		writer->tid = block->tid;
		writer->ended.size = 0;
		ts_buffer_format(out, "# thread %" PRIu32 ":%" PRIu32 "\n", block->pid, block->tid);
	}
	ts_buffer_repeat(out, ' ', 2 * true_depth(&writer->ended, depth));
	ts_buffer_hex(out, address);
	ts_buffer_text(out, TS_TEXT(" ("));
	ts_buffer_text(out, writer->module_name);
	ts_buffer_text(out, TS_TEXT(")\n"));
	writer->count++;
	return ts_stream_pump(writer->stream);
}

static struct ts_error *write_block(struct tree_writer *writer, const struct ts_calls_block *block)
{
	struct ts_error *err = NULL;
	size_t count = ts_taken_slots(block);
	for (size_t i = 0; !err && i < count; i++)
		err = write_call(writer, block, &block->calls[i]);
	return err;
}

static struct ts_error *write_tree(struct ts_recording *recording, struct ts_stream *stream,
				   uint64_t *count)
{
	struct ts_error *err;
	struct tree_writer writer = { .recording = recording, .stream = stream };
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector offsets = { 0 };
	err = ts_list_call_blocks(recording, &offsets);
	for (size_t i = 0; !err && i < offsets.size; i++)
		err = write_block(&writer, ts_recording_at(recording, offsets.data[i]));
	*count += writer.count;
	ts_u32_vector_deinit(&writer.ended);
	return err;
}

const struct ts_record_kind ts_calltree_record_kind = {
	.name = "calltree",
	.recorded = TS_RECORDING_CALLTREE,
	.takes_depth = true,
	.build_flag = "-finstrument-functions",
	.write = write_tree,
};
