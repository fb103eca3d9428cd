/* The latencies of each function, as a table, CSV or JSON. */
#include <inttypes.h>

#include "daemon/report/xray/figures.h"
#include "daemon/report/xray/statistics.h"

struct account {
	const struct ts_xray_statistics *statistics;
	struct ts_xray_latency *latencies; /* By function. */
	struct ts_u32_vector rows;	   /* Functions. */
};

static void account_deinit(struct account *account)
{
	free(account->latencies);
	ts_u32_vector_deinit(&account->rows);
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct account *account = context;
	const struct ts_xray_source *source = account->statistics->source;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct ts_xray_function *functions = source->log->functions.data;
	int by_id = TS_XRAY_COMPARE(functions[a].id, functions[b].id), order = by_id;
	unsigned sort = account->statistics->sort;
	if (sort == TS_XRAY_BY_NAME)
		order = ts_xray_compare_names(&source->functions[a], &source->functions[b]);
	else if (sort < TS_XRAY_FIGURES)
		order = TS_XRAY_COMPARE(account->latencies[a].figures[sort],
					account->latencies[b].figures[sort]);
	if (!order)
		return by_id;
	return account->statistics->descending ? -order : order;
}

static struct ts_error *make_rows(struct account *account)
{
	const struct ts_xray_source *source = account->statistics->source;
	size_t count = source->log->functions.size;
	struct ts_error *err = ts_xray_measure(source, NULL, count, &account->latencies);
	if (err)
		return err;
	struct ts_u32_vector *rows = &account->rows;
	for (uint32_t i = 0; i < count; i++)
		if (account->latencies[i].figures[TS_XRAY_COUNT] && !ts_u32_vector_append(rows, i))
			return &ts_enomem;
	if (rows->size)
		qsort_r(rows->data, rows->size, sizeof(*rows->data), compare_rows, account);
	if (rows->size > account->statistics->top)
		rows->size = account->statistics->top;
	return NULL;
}

struct ts_error *ts_xray_write_account(const struct ts_xray_statistics *statistics,
				       struct ts_stream *out)
{
	ts_cleanup(account_deinit) struct account account = { .statistics = statistics };
	struct ts_error *err = make_rows(&account);
	if (err)
		return err;
	struct ts_buffer *text = &out->buffer;
	for (size_t i = 0; i < TS_XRAY_FIGURES; i++)
		ts_buffer_format(text, "%*s", TS_XRAY_COLUMN_WIDTH, ts_xray_figure_names[i]);
	ts_buffer_string(text, "  function\n");
	ts_vector_for_each (row, &account.rows) {
		const uint64_t *figures = account.latencies[*row].figures;
		ts_buffer_format(text, "%*" PRIu64, TS_XRAY_COLUMN_WIDTH, figures[TS_XRAY_COUNT]);
		for (size_t i = TS_XRAY_MIN; i < TS_XRAY_FIGURES; i++)
			ts_xray_write_duration(text, statistics->source, figures[i],
					       TS_XRAY_COLUMN_WIDTH);
		ts_buffer_string(text, "  ");
		ts_xray_write_function(text, &statistics->source->functions[*row]);
		ts_buffer_char(text, '\n');
		if ((err = ts_stream_pump(out)))
			return err;
	}
	return ts_stream_pump(out);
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

static void write_csv_row(struct ts_buffer *out, const struct ts_xray_source *source,
			  uint32_t function, const uint64_t *figures)
{
	ts_buffer_format(out, "%" PRId32 ",%" PRIu64, source->log->functions.data[function].id,
			 figures[TS_XRAY_COUNT]);
	for (size_t i = TS_XRAY_MIN; i < TS_XRAY_FIGURES; i++) {
		if (source->ticks_per_second)
			ts_buffer_format(out, ",%.15g", ts_xray_time(source, figures[i]));
		else
			ts_buffer_format(out, ",%" PRIu64, figures[i]);
	}
	const struct ts_frame *frame = &source->functions[function];
	write_csv_text(out, frame->function.demangled);
	write_csv_text(out, frame->file);
	ts_buffer_format(out, ",%" PRIu32 "\n", frame->line);
}

struct ts_error *ts_xray_write_account_csv(const struct ts_xray_statistics *statistics,
					   struct ts_stream *out)
{
	ts_cleanup(account_deinit) struct account account = { .statistics = statistics };
	struct ts_error *err = make_rows(&account);
	if (err)
		return err;
	const struct ts_xray_source *source = statistics->source;
	ts_buffer_string(&out->buffer, "id,count");
	for (size_t i = TS_XRAY_MIN; i < TS_XRAY_FIGURES; i++)
		ts_buffer_format(&out->buffer, ",%s_%s", ts_xray_figure_names[i],
				 source->ticks_per_second ? "seconds" : "ticks");
	ts_buffer_string(&out->buffer, ",function,file,line\n");
	ts_vector_for_each (row, &account.rows) {
		write_csv_row(&out->buffer, source, *row, account.latencies[*row].figures);
		if ((err = ts_stream_pump(out)))
			return err;
	}
	return ts_stream_pump(out);
}

struct ts_error *ts_xray_write_account_json(const struct ts_xray_statistics *statistics,
					    struct ts_json *json, struct ts_stream *out)
{
	ts_cleanup(account_deinit) struct account account = { .statistics = statistics };
	struct ts_error *err = make_rows(&account);
	if (err)
		return err;
	ts_json_number(json, "ticks_per_second", statistics->source->ticks_per_second);
	ts_json_begin_array(json, "functions");
	ts_vector_for_each (row, &account.rows) {
		ts_json_begin_object(json, NULL);
		ts_xray_write_function_json(json, statistics->source, *row);
		ts_xray_write_latency_json(json, &account.latencies[*row]);
		ts_json_end_object(json);
		if ((err = ts_stream_pump(out)))
			return err;
	}
	ts_json_end_array(json);
	return NULL;
}
