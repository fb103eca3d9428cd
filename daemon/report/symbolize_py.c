/* What symbolize.py prints. */
#include "daemon/report/frames.h"
#include "daemon/report/scripts.h"

struct writer {
	const struct ts_symbolize_py *script;
	struct ts_stream *out;
	void (*write)(struct writer *writer, const struct ts_event *event, uint32_t site);
	uint32_t sites_seen;
	uint64_t code_shift; /* From an offset in the file's code to its address. */
};

static bool is_in_code(const struct ts_site *site)
{
	return site->reason != TS_REASON_OUTSIDE_CODE && site->reason != TS_REASON_OUTSIDE_SEGMENTS;
}

/* Past the code, the address is the one that the code's mapping would give. */
static uint64_t address_of(const struct writer *writer, const struct ts_site *site)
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
static void write_if_repeat(struct writer *writer, const struct ts_event *event, uint32_t site)
{
	const struct ts_sites *sites = writer->script->sites;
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

static void write_line(struct writer *writer, const struct ts_event *event, uint32_t site)
{
	struct ts_buffer *out = &writer->out->buffer;
	write_clock(out, writer->script->trace, event);
	write_place(out, writer->script->sites, site);
	ts_buffer_char(out, '\n');
}

static void write_symbols(struct writer *writer, const struct ts_event *event, uint32_t number)
{
	const struct ts_symbolize_py *script = writer->script;
	const struct ts_site *site = &script->sites->all.data[number];
	struct ts_buffer *out = &writer->out->buffer;
	size_t count = 0;
	const struct ts_covering_symbol *symbols =
		is_in_code(site) ? ts_covering_find(script->symbols, site->address, &count) : NULL;
	for (size_t i = 0; i < count; i++) {
		if (script->type == TS_SYMBOLIZE_PY_SECTIONS)
			ts_buffer_string(out, ".text.");
		else if (i)
			ts_buffer_string(out, "\t\t\t\t\t");
		else
			write_clock(out, script->trace, event);
		ts_buffer_text(out, symbols[i].name);
		ts_buffer_char(out, '\n');
	}
	if (!count) {
		ts_buffer_string(out, "WARNING: Did not find function in binary. addr: ");
		ts_buffer_hex(out, address_of(writer, site));
	}
	if (!count || script->type == TS_SYMBOLIZE_PY_SECTIONS)
		ts_buffer_char(out, '\n');
}

static struct ts_error *write_events(void *context, const struct ts_event *events, size_t count)
{
	struct writer *writer = context;
	struct ts_error *err = NULL;
	for (size_t i = 0; i < count && !err; i++) {
		writer->write(writer, &events[i], ts_sites_find(writer->script->sites, &events[i]));
		err = ts_stream_pump(writer->out);
	}
	return err;
}

struct ts_error *ts_symbolize_py_write(const struct ts_symbolize_py *script, struct ts_stream *out)
{
	struct writer writer = { .script = script, .out = out, .write = write_if_repeat };
	ts_vector_for_each (site, &script->sites->all)
		if (is_in_code(site))
			writer.code_shift = site->address - site->location;
	struct ts_error *err = ts_trace_read(script->trace, write_events, &writer);
	writer.write = script->type == TS_SYMBOLIZE_PY_LINES ? write_line : write_symbols;
	return err ? err : ts_trace_read(script->trace, write_events, &writer);
}
