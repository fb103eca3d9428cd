#include "daemon/report/top.h"

#include <inttypes.h>

#include "common/clock.h"
#include "daemon/report/timed/figures.h"
#include "daemon/report/timed/latencies.h"

enum {
	MAX_MODULE_WIDTH = 24
};

void ts_top_deinit(struct ts_top *top)
{
	ts_stack_table_deinit(&top->table);
	free(top->rows);
}

/* Depth first. A total is what `sum` gains while the function is on the stack, so recursion counts
 * once. */
static struct ts_error *sum_rows(const struct ts_stack_node_vector *all, struct ts_top_row *rows)
{
	const struct ts_stack_node *nodes = all->data;
	ts_cleanup_free struct {
		uint32_t child, sibling;
	} *next = calloc(all->size, sizeof(*next));
	if (!next)
		return &ts_enomem;
	for (uint32_t i = 1; i < all->size; i++) {
		next[i].sibling = next[nodes[i].parent].child;
		next[nodes[i].parent].child = i;
	}
	uint64_t sum = 0;
	for (uint32_t node = TS_STACK_ROOT; node != TS_STACK_ROOT || next[node].child;) {
		uint32_t child = next[node].child;
		struct ts_top_row *row = &rows[nodes[child ? child : node].frame];
		if (child) {
			next[node].child = next[child].sibling;
			row->total -= row->open++ ? 0 : sum;
			row->self += nodes[child].self;
			sum += nodes[child].self;
			node = child;
		} else {
			row->total += --row->open ? 0 : sum;
			node = nodes[node].parent;
		}
	}
	return NULL;
}

struct ts_error *ts_top_fill(struct ts_top *top, const struct ts_report *report)
{
	struct ts_error *err = ts_stack_table_fill(&top->table, report);
	if (err)
		return err;
	size_t count = ts_string_set_size(&top->table.strings);
	if (!(top->rows = calloc(count + 1, sizeof(*top->rows))))
		return &ts_enomem;
	for (; top->count < count; top->count++) {
		struct ts_top_row *row = &top->rows[top->count];
		struct ts_text key = row->label =
			ts_string_set_get(&top->table.strings, top->count);
		if (top->table.identity != TS_BY_LABEL_AND_MODULE)
			continue;
		row->label = ts_text_of(key.data);
		row->module = ts_text_skip(key, row->label.size + 1);
	}
	return sum_rows(&top->table.nodes, top->rows);
}

static int heaviest_first(const void *left, const void *right, void *by_total)
{
	const struct ts_top_row *a = left, *b = right;
	int by_self = TS_COMPARE(b->self, a->self), order = TS_COMPARE(b->total, a->total);
	if (!order || (by_self && !*(bool *)by_total))
		order = by_self;
	if (!order)
		order = ts_text_compare(a->label, b->label);
	return order ? order : ts_text_compare(a->module, b->module);
}

/* A profile spans programs, each of which has its own `main`. */
static struct ts_error *make_rows(struct ts_top *top, const struct ts_report *report)
{
	bool has_modules = ts_trace_yields(report->input->trace, TS_FORM_SAMPLES);
	bool by_total = report->sort == TS_FIGURE_TOTAL;
	top->table.identity = has_modules ? TS_BY_LABEL_AND_MODULE : TS_BY_LABEL;
	struct ts_error *err = ts_top_fill(top, report);
	if (!err)
		qsort_r(top->rows, top->count, sizeof(*top->rows), heaviest_first, &by_total);
	top->count = 0;
	while (!err && top->rows[top->count].total && (!report->top || top->count < report->top))
		top->count++;
	return err;
}

void ts_write_weight(const struct ts_report *report, uint64_t weight, struct ts_buffer *out)
{
	static const struct ts_timed_source clock = { .ticks_per_second = TS_SECOND };
	const char *unit = ts_value_of(report)->unit;
	if (strcmp(unit, "ticks") == 0 && report->input->trace->timed)
		ts_write_duration(out, &report->input->timed, weight, TS_COLUMN_WIDTH);
	else if (strcmp(unit, "nanoseconds") == 0 && weight)
		ts_write_duration(out, &clock, weight, TS_COLUMN_WIDTH);
	else
		ts_buffer_format(out, " %*" PRIu64, TS_COLUMN_WIDTH - 1, weight);
}

/* 0 if no row has a module. */
static int module_width(const struct ts_top *top)
{
	size_t width = 0;
	for (size_t i = 0; i < top->count; i++)
		if (top->rows[i].module.size > width)
			width = top->rows[i].module.size;
	if (width && width < strlen("module"))
		width = strlen("module");
	return width < MAX_MODULE_WIDTH ? (int)width : MAX_MODULE_WIDTH;
}

static void write_module(struct ts_buffer *out, struct ts_text module, int width)
{
	size_t kept = width - strlen("...");
	if (module.size <= (size_t)width) {
		ts_buffer_format(out, "  %-*s", width, module.size ? module.data : "-");
		return;
	}
	while (kept && (module.data[kept] & 0xc0) == 0x80) /* Not inside a character. */
		kept--;
	ts_buffer_format(out, "  %.*s%-*s", (int)kept, module.data, width - (int)kept, "...");
}

struct ts_error *ts_write_top(const struct ts_report *report)
{
	ts_cleanup(ts_top_deinit) struct ts_top top = { 0 };
	struct ts_buffer *out = &report->out->buffer;
	struct ts_error *err = make_rows(&top, report);
	int width = module_width(&top);
	ts_buffer_format(out, "%*s %7s%*s %7s", TS_COLUMN_WIDTH, "self", "share", TS_COLUMN_WIDTH,
			 "total", "share");
	if (width)
		ts_buffer_format(out, "  %-*s", width, "module");
	ts_buffer_format(out, "  function, by %s\n", ts_value_of(report)->name);
	for (size_t i = 0; i < top.count && !err; i++) {
		const struct ts_top_row *row = &top.rows[i];
		ts_write_weight(report, row->self, out);
		ts_buffer_format(out, " %6.1f%%", ts_percent_of(row->self, top.table.total));
		ts_write_weight(report, row->total, out);
		ts_buffer_format(out, " %6.1f%%", ts_percent_of(row->total, top.table.total));
		if (width)
			write_module(out, row->module, width);
		ts_buffer_format(out, "  %.*s\n", TS_TEXT_ARGS(row->label));
		err = ts_stream_pump(report->out);
	}
	return err;
}

struct ts_error *ts_write_top_json(const struct ts_report *report)
{
	ts_cleanup(ts_top_deinit) struct ts_top top = { 0 };
	struct ts_json *json = report->json;
	struct ts_error *err = make_rows(&top, report);
	ts_json_string(json, "unit", ts_value_of(report)->unit);
	ts_write_u64_json(json, "total", top.table.total);
	ts_json_begin_array(json, "functions");
	for (size_t i = 0; i < top.count && !err; i++) {
		ts_json_begin_object(json, NULL);
		ts_json_text(json, "function", top.rows[i].label);
		if (top.rows[i].module.size)
			ts_json_text(json, "module", top.rows[i].module);
		ts_write_u64_json(json, "self", top.rows[i].self);
		ts_write_u64_json(json, "total", top.rows[i].total);
		ts_json_end_object(json);
		err = ts_stream_pump(report->out);
	}
	ts_json_end_array(json);
	return err;
}
