/* The latencies of each function, as a table, CSV or JSON. */
#include <inttypes.h>

#include "daemon/report/report.h"
#include "daemon/report/timed/figures.h"
#include "daemon/report/timed/latencies.h"

struct account {
	const struct ts_report *report;
	struct ts_latency *latencies; /* By function. */
	struct ts_u32_vector rows;    /* Functions. */
};

static void account_deinit(struct account *account)
{
	free(account->latencies);
	ts_u32_vector_deinit(&account->rows);
}

static struct ts_error *make_rows(struct account *account)
{
	struct ts_timed_source source = account->report->input->timed;
	source.cut.has_no_stand_ins = true;
	size_t count = source.log->functions.size;
	struct ts_error *err =
		ts_timed_measure(&source, NULL, count, NULL, NULL, &account->latencies);
	if (err)
		return err;
	struct ts_u32_vector *rows = &account->rows;
	for (uint32_t i = 0; i < count; i++)
		if (account->latencies[i].figures[TS_FIGURE_COUNT] &&
		    !ts_u32_vector_append(rows, i))
			return &ts_enomem;
	const struct ts_report *report = account->report;
	ts_sort_latencies(account->latencies, rows, report->sort, report->descending);
	if (report->top && rows->size > report->top)
		rows->size = report->top;
	return NULL;
}

struct ts_error *ts_write_account(const struct ts_report *report)
{
	ts_cleanup(account_deinit) struct account account = { .report = report };
	struct ts_error *err = make_rows(&account);
	if (err)
		return err;
	struct ts_buffer *text = &report->out->buffer;
	for (size_t i = 0; i < TS_FIGURES; i++)
		ts_buffer_format(text, "%*s", TS_COLUMN_WIDTH, ts_figure_names[i]);
	ts_buffer_string(text, "  function\n");
	ts_vector_for_each (row, &account.rows) {
		const uint64_t *figures = account.latencies[*row].figures;
		ts_buffer_format(text, "%*" PRIu64, TS_COLUMN_WIDTH, figures[TS_FIGURE_COUNT]);
		for (size_t i = TS_FIGURE_MIN; i < TS_FIGURES; i++)
			ts_write_duration(text, &report->input->timed, figures[i], TS_COLUMN_WIDTH);
		ts_buffer_string(text, "  ");
		ts_write_function(text, &report->input->timed.functions[*row]);
		ts_buffer_char(text, '\n');
		if ((err = ts_stream_pump(report->out)))
			return err;
	}
	return ts_stream_pump(report->out);
}

/* A spreadsheet runs even a quoted field that starts like a formula, but not after a `'`. */
static void write_csv_text(struct ts_buffer *out, struct ts_text text)
{
	ts_buffer_string(out, ",\"");
	if (text.size && strchr("=+-@\t\r", text.data[0]))
		ts_buffer_char(out, '\'');
	for (size_t i = 0; i < text.size; i++)
		ts_buffer_repeat(out, text.data[i], text.data[i] == '"' ? 2 : 1);
	ts_buffer_char(out, '"');
}

static void write_csv_row(struct ts_buffer *out, const struct ts_timed_source *source,
			  uint32_t function, const uint64_t *figures)
{
	ts_buffer_format(out, "%" PRId32 ",%" PRIu64, source->log->functions.data[function].id,
			 figures[TS_FIGURE_COUNT]);
	for (size_t i = TS_FIGURE_MIN; i < TS_FIGURES; i++) {
		if (source->ticks_per_second)
			ts_buffer_format(out, ",%.15g", ts_timed_seconds(source, figures[i]));
		else
			ts_buffer_format(out, ",%" PRIu64, figures[i]);
	}
	const struct ts_frame *frame = &source->functions[function];
	write_csv_text(out, frame->function.demangled);
	write_csv_text(out, frame->file);
	ts_buffer_format(out, ",%" PRIu32 "\n", frame->line);
}

struct ts_error *ts_write_account_csv(const struct ts_report *report)
{
	ts_cleanup(account_deinit) struct account account = { .report = report };
	struct ts_error *err = make_rows(&account);
	if (err)
		return err;
	const struct ts_timed_source *source = &report->input->timed;
	ts_buffer_string(&report->out->buffer, "id,count");
	for (size_t i = TS_FIGURE_MIN; i < TS_FIGURES; i++)
		ts_buffer_format(&report->out->buffer, ",%s_%s", ts_figure_names[i],
				 source->ticks_per_second ? "seconds" : "ticks");
	ts_buffer_string(&report->out->buffer, ",function,file,line\n");
	ts_vector_for_each (row, &account.rows) {
		write_csv_row(&report->out->buffer, source, *row, account.latencies[*row].figures);
		if ((err = ts_stream_pump(report->out)))
			return err;
	}
	return ts_stream_pump(report->out);
}

struct ts_error *ts_write_account_json(const struct ts_report *report)
{
	struct ts_json *json = report->json;
	ts_cleanup(account_deinit) struct account account = { .report = report };
	struct ts_error *err = make_rows(&account);
	if (err)
		return err;
	ts_json_number(json, "ticks_per_second", report->input->timed.ticks_per_second);
	ts_json_begin_array(json, "functions");
	ts_vector_for_each (row, &account.rows) {
		ts_json_begin_object(json, NULL);
		ts_write_function_json(json, &report->input->timed, *row);
		ts_write_latency_json(json, &account.latencies[*row]);
		ts_json_end_object(json);
		if ((err = ts_stream_pump(report->out)))
			return err;
	}
	ts_json_end_array(json);
	return NULL;
}
