/* symbolize.py: all that it prints, with the lines that it sends to stderr in their places. */
#include "daemon/compat/covering.h"
#include "daemon/compat/dialects.h"
#include "daemon/job/naming.h"
#include "daemon/job/reply_cache.h"
#include "daemon/report/frames.h"

enum output_type {
	NAMES,
	LINES,
	SECTIONS
};

struct script_writer {
	enum output_type type;
	const struct ts_trace *trace;
	const struct ts_sites *sites; /* With inlined frames and the names of definitions. */
	const struct ts_covering *symbols;
	struct ts_stream *out;
	void (*write)(struct script_writer *writer, const struct ts_event *event, uint32_t site);
	uint32_t sites_seen;
	uint64_t code_shift; /* From an offset in the file's code to its address. */
};

static bool is_in_code(const struct ts_site *site)
{
	return site->reason != TS_REASON_OUTSIDE_CODE && site->reason != TS_REASON_OUTSIDE_SEGMENTS;
}

/* Past the code, the address is the one that the code's mapping would give. */
static uint64_t address_of(const struct script_writer *writer, const struct ts_site *site)
{
	if (is_in_code(site) || (site->location & TS_LOCATION_UNMAPPED))
		return site->address;
	return site->location + writer->code_shift;
}

/* The two lines of `addr2line -f`, each ended by a colon. */
static void write_place(struct ts_buffer *out, const struct ts_sites *sites, uint32_t number)
{
	const struct ts_site *site = &sites->all.data[number];
	if (!site->frame_count) {
		ts_buffer_string(out, "??:??:0:");
		return;
	}
	const struct ts_frame *frame = &sites->frames.data[site->first_frame];
	ts_buffer_text(out, ts_or_unknown(frame->function.linkage));
	ts_buffer_char(out, ':');
	ts_buffer_text(out, ts_or_unknown(frame->file));
	ts_write_addr2line_line(out, frame);
	ts_buffer_char(out, ':');
}

/* Sites are numbered in order of first appearance, so a lower number is a repeat. */
static void write_if_repeat(struct script_writer *writer, const struct ts_event *event,
			    uint32_t site)
{
	const struct ts_sites *sites = writer->sites;
	struct ts_buffer *out = &writer->out->buffer;
	(void)event;
	if (site == writer->sites_seen) {
		writer->sites_seen++;
		return;
	}
	ts_buffer_string(out, "WARNING: Address ");
	ts_buffer_hex(out, address_of(writer, &sites->all.data[site]));
	ts_buffer_string(out, " (line= ");
	write_place(out, sites, site);
	ts_buffer_string(out, ") already profiled.\n");
}

static void write_clock(struct ts_buffer *out, const struct ts_trace *trace,
			const struct ts_event *event)
{
	ts_buffer_decimal(out, ts_event_seconds(event));
	ts_buffer_char(out, ' ');
	ts_buffer_decimal(out, event->microseconds);
	ts_buffer_char(out, '\t');
	ts_buffer_text(out, ts_string_set_get(&trace->threads, event->thread));
	ts_buffer_char(out, '\t');
}

static void write_line(struct script_writer *writer, const struct ts_event *event, uint32_t site)
{
	struct ts_buffer *out = &writer->out->buffer;
	write_clock(out, writer->trace, event);
	write_place(out, writer->sites, site);
	ts_buffer_char(out, '\n');
}

static void write_symbols(struct script_writer *writer, const struct ts_event *event,
			  uint32_t number)
{
	const struct ts_site *site = &writer->sites->all.data[number];
	struct ts_buffer *out = &writer->out->buffer;
	size_t count = 0;
	const struct ts_covering_symbol *symbols =
		is_in_code(site) ? ts_covering_find(writer->symbols, site->address, &count) : NULL;
	for (size_t i = 0; i < count; i++) {
		if (writer->type == SECTIONS)
			ts_buffer_string(out, ".text.");
		else if (i)
			ts_buffer_string(out, "\t\t\t\t\t");
		else
			write_clock(out, writer->trace, event);
		ts_buffer_text(out, symbols[i].name);
		ts_buffer_char(out, '\n');
	}
	if (!count) {
		ts_buffer_string(out, "WARNING: Did not find function in binary. addr: ");
		ts_buffer_hex(out, address_of(writer, site));
	}
	if (!count || writer->type == SECTIONS)
		ts_buffer_char(out, '\n');
}

static struct ts_error *write_events(void *context, const struct ts_event *events, size_t count)
{
	struct script_writer *writer = context;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++) {
		writer->write(writer, &events[i], ts_sites_find(writer->sites, &events[i]));
		err = ts_stream_pump(writer->out);
	}
	return err;
}

/* The script's output has no place for a reason, so one that holds for every call is an error. */
static struct ts_error *check_binary(const struct ts_binding *binding,
				     const struct ts_covering *symbols, bool needs_symbols)
{
	const struct ts_index_info *info = ts_index_info(binding->module.binary.index);
	if (!info->has_program && binding->module.addressing.kind != TS_LOCATION_RELATIVE)
		return ts_error_format(
			TS_ERROR_MISMATCH,
			"the log's mapping is not as large as the code of this debug "
			"file; give the program that was traced");
	if (info->is_stripped || !info->symbol_count || (needs_symbols && !symbols->extents.size))
		return ts_error_format(TS_ERROR_NO_SYMBOLS,
				       "the binary is stripped; give it as it was before strip, or "
				       "put its debug file beside it");
	return NULL;
}

static struct ts_error *produce(struct ts_trace_job *job, void *context)
{
	const struct ts_job_trace *input = &job->traces.data[0];
	const struct ts_binary *binary = &input->bindings[0].module.binary;
	ts_cleanup(ts_named_trace_deinit) struct ts_named_trace named = { 0 };
	ts_cleanup(ts_covering_deinit) struct ts_covering symbols = { 0 };
	struct script_writer writer = { .type = *(const enum output_type *)context,
					.trace = input->trace,
					.sites = &named.sites,
					.symbols = &symbols,
					.out = &job->reply->out,
					.write = write_if_repeat };
	const struct ts_resolution resolution = { .flags = TS_LOOKUP_NO_DEMANGLED |
							   TS_LOOKUP_DEFINED_NAME,
						  .inlines = true,
						  .lines = true };
	struct ts_error *err;
	if ((writer.type != LINES && (err = ts_covering_load(&symbols, binary->index))) ||
	    (err = check_binary(&input->bindings[0], &symbols, writer.type != LINES)))
		return ts_error_prefix(err, "%s",
				       *binary->plan->named->name
					       ? binary->plan->named->name
					       : input->trace->modules.data[0].name);
	if ((err = ts_name_trace(job, input, TS_FORM_CALLS, resolution, &named)))
		return err;
	job->reply->head.media_type = TS_MEDIA_TEXT;
	ts_vector_for_each (site, &named.sites.all)
		if (is_in_code(site))
			writer.code_shift = site->address - site->location;
	err = ts_trace_read(input->trace, 0, write_events, &writer);
	writer.write = writer.type == LINES ? write_line : write_symbols;
	return err ? err : ts_trace_read(input->trace, 0, write_events, &writer);
}

struct ts_error *ts_run_symbolize_py(struct ts_trace_job *job)
{
	static const char *const types[] = { "symbolize", "lineize", "orderfile", NULL };
	enum output_type type =
		ts_options_choice(&job->request->options, "output_type", types, NAMES);
	static const struct ts_trace_job_type by_symbols = {
		.name = "symbolize", .max_traces = 1, .takes = TS_FORM_CALLS, .needs_no_lines = true
	};
	if (type != LINES)
		job->type = &by_symbols;
	job->fails_on_missing = true;
	struct ts_error *err = ts_trace_job_open(job);
	return err ? err : ts_reply_from_cache(job, NULL, produce, &type);
}
