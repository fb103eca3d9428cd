/* A cygprofile log: each function of each file once, however many processes called it. */
#include <inttypes.h>

#include "client/record/kind.h"
#include "client/record/tracing.h"

#define TITLE "secs\tusecs\tpid:threadid\tfunc\n"

struct first_call {
	const struct ts_first_call_block *block;
	uint64_t address;
	uint32_t module;
};
TS_DEFINE_VECTOR(first_call_vector, struct first_call)

struct log_writer {
	struct ts_recording *recording;
	struct ts_buffer *out;
	struct first_call_vector calls;
	struct ts_u32_vector mapped; /* The modules whose lines no later ones have replaced. */
	struct ts_pair_set files_named;
};

static void log_writer_deinit(struct log_writer *writer)
{
	first_call_vector_deinit(&writer->calls);
	ts_u32_vector_deinit(&writer->mapped);
	ts_pair_set_deinit(&writer->files_named);
}

static const struct ts_recorded_module *module_at(const struct log_writer *writer, uint32_t index)
{
	return &writer->recording->modules.data[index];
}

static struct ts_error *collect_calls(struct log_writer *writer)
{
	ts_cleanup(ts_u64_vector_deinit) struct ts_u64_vector offsets = { 0 };
	ts_cleanup(ts_pair_set_deinit) struct ts_pair_set functions = { 0 };
	struct ts_error *err = ts_recording_list(writer->recording, TS_BLOCK_FIRST_CALL, &offsets);
	if (err)
		return err;
	ts_vector_for_each (offset, &offsets) {
		struct first_call call = { .block = ts_recording_at(writer->recording, *offset) };
		if (!(call.address = call.block->call.address))
			continue;
		if ((err = ts_recording_module(writer->recording, call.block->call.module,
					       &call.module)))
			return err;
		uint32_t number = ts_pair_set_add(&functions, module_at(writer, call.module)->file,
						  call.address);
		if (!first_call_vector_ensure(&writer->calls, number, call))
			return &ts_enomem;
	}
	return NULL;
}

static uint64_t code_start(const struct ts_recorded_module *module)
{
	return module->load_bias + module->segments[0].start;
}

static uint64_t code_end(const struct ts_recorded_module *module)
{
	return module->load_bias + module->segments[module->segment_count - 1].end;
}

static void append_mappings(struct log_writer *writer, const struct ts_recorded_module *module)
{
	for (uint32_t i = 0; i < module->segment_count; i++) {
		const struct ts_code_segment *segment = &module->segments[i];
		ts_buffer_format(writer->out,
				 "%08" PRIx64 "-%08" PRIx64 " r-xp %08" PRIx64 " %02" PRIx32
				 ":%02" PRIx32 " %" PRIu64 " %s\n",
				 module->load_bias + segment->start,
				 module->load_bias + segment->end, segment->file_offset,
				 module->device_major, module->device_minor, module->inode,
				 ts_string_set_get(&writer->recording->names, module->file).data);
		if (i == 0 && !writer->files_named.size)
			ts_buffer_string(writer->out, TITLE);
	}
}

/* The log has one address space for all processes, so modules that overlap take turns in it. */
static struct ts_error *ensure_mapped(struct log_writer *writer, uint32_t index)
{
	ts_vector_for_each (other, &writer->mapped)
		if (*other == index)
			return NULL;
	const struct ts_recorded_module *module = module_at(writer, index);
	size_t kept = 0;
	ts_vector_for_each (other, &writer->mapped)
		if (code_end(module_at(writer, *other)) <= code_start(module) ||
		    code_start(module_at(writer, *other)) >= code_end(module))
			writer->mapped.data[kept++] = *other;
	writer->mapped.size = kept;
	append_mappings(writer, module);

	size_t files = writer->files_named.size;
	uint32_t number = ts_pair_set_add(&writer->files_named, 0, module->file);
	if (number == files)
		ts_recording_append_build_id(writer->recording, module->file, writer->out);
	if (number == files && module->has_breakpoints)
		ts_buffer_format(writer->out, "# breakpoints (%s)\n",
				 ts_string_set_get(&writer->recording->names, module->file).data);
	if (number == TS_NOT_FOUND || !ts_u32_vector_append(&writer->mapped, index))
		return &ts_enomem;
	return NULL;
}

/* Line 1 is the program's, even if a library's constructors ran first: some readers take only it.
 */
static uint32_t leading_module(const struct log_writer *writer)
{
	ts_vector_for_each (call, &writer->calls)
		if (module_at(writer, call->module)->is_program)
			return call->module;
	return writer->calls.data[0].module;
}

static struct ts_error *write_first_calls(struct ts_recording *recording, struct ts_stream *stream,
					  uint64_t *count)
{
	struct ts_error *err;
	ts_cleanup(log_writer_deinit) struct log_writer writer = { .recording = recording,
								   .out = &stream->buffer };
	if ((err = collect_calls(&writer)) || !writer.calls.size ||
	    (err = ensure_mapped(&writer, leading_module(&writer))))
		return err;
	ts_vector_for_each (call, &writer.calls) {
		if ((err = ensure_mapped(&writer, call->module)) || (err = ts_stream_pump(stream)))
			return err;
		const struct ts_first_call_block *block = call->block;
		ts_buffer_format(
			writer.out,
			"%" PRIu64 " %06" PRIu64 "\t%" PRIu32 ":%" PRIu32 "\t0x%" PRIx64 "\n",
			block->microseconds / 1000000, block->microseconds % 1000000, block->pid,
			block->tid, module_at(&writer, call->module)->load_bias + call->address);
	}
	*count += writer.calls.size;
	return NULL;
}

static const char *explain_no_calls(const struct ts_recording *recording)
{
	uint32_t losses = recording->header->losses;
	if (!recording->fd || (losses & TS_LOSS_NAMESPACE))
		return NULL;
	if (losses & TS_LOSS_NO_TRACING)
		return "tracing with ptrace is forbidden or unsupported here; build the program "
		       "with -finstrument-functions, which needs none";
	if (losses & TS_LOSS_NO_SYMBOLS)
		return "its functions are not known without its symbols";
	return "no function ran that can be recorded; for stripped files of the system, give "
	       "--module";
}

const struct ts_record_kind ts_cygprofile_record_kind = {
	.name = "cygprofile",
	.recorded = TS_RECORDING_CYGPROFILE,
	.build_flag = "-finstrument-functions",
	.explain_no_calls = explain_no_calls,
	.takes_modules = true,
	.prepare = ts_start_tracer,
	.stop = ts_stop_tracer,
	.write = write_first_calls,
};
