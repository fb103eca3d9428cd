/* Each function with its own weight, and with that of the stacks that it is in. */
#include <inttypes.h>

#include "daemon/report/frames.h"
#include "daemon/report/stack_table.h"
#include "daemon/report/timed/figures.h"

struct top_row {
	uint64_t self, total;
	struct ts_text label;
	uint32_t open; /* How often it is on the stack that is being visited. */
};

struct top {
	struct ts_stack_table table;
	struct top_row *rows; /* By label, until they are sorted. */
	size_t count;
};

static void top_deinit(struct top *top)
{
	ts_stack_table_deinit(&top->table);
	free(top->rows);
}

/* Depth first. A total is what `sum` gains while the function is on the stack, so recursion counts
 * once. */
static struct ts_error *sum_rows(const struct ts_stack_node_vector *all, struct top_row *rows)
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
		struct top_row *row = &rows[nodes[child ? child : node].frame];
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

static int heaviest_first(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	if (a->self != b->self)
		return TS_COMPARE(b->self, a->self);
	return a->total != b->total ? TS_COMPARE(b->total, a->total)
				    : ts_text_compare(a->label, b->label);
}

static struct ts_error *make_rows(struct top *top, const struct ts_report *report)
{
	top->table.identity = TS_BY_LABEL;
	struct ts_error *err = ts_stack_table_fill(&top->table, report);
	if (err)
		return err;
	size_t count = ts_string_set_size(&top->table.strings);
	top->rows = calloc(count + 1, sizeof(*top->rows));
	if (!top->rows || (err = sum_rows(&top->table.nodes, top->rows)))
		return err ? err : &ts_enomem;
	for (size_t i = 0; i < count; i++)
		top->rows[i].label = ts_string_set_get(&top->table.strings, i);
	qsort(top->rows, count, sizeof(*top->rows), heaviest_first);
	while (top->rows[top->count].total && (!report->top || top->count < report->top))
		top->count++;
	return NULL;
}

static const char *unit_of(const struct ts_report *report)
{
	return report->input->trace->values[report->value].unit;
}

static void write_weight(const struct ts_report *report, uint64_t weight, uint64_t whole)
{
	struct ts_buffer *out = &report->out->buffer;
	if (strcmp(unit_of(report), "ticks") == 0)
		ts_write_duration(out, &report->input->timed, weight, TS_COLUMN_WIDTH);
	else
		ts_buffer_format(out, " %*" PRIu64, TS_COLUMN_WIDTH - 1, weight);
	ts_buffer_format(out, " %6.1f%%", 100 * (double)weight / (double)whole);
}

struct ts_error *ts_write_top(const struct ts_report *report)
{
	ts_cleanup(top_deinit) struct top top = { 0 };
	struct ts_buffer *out = &report->out->buffer;
	struct ts_error *err = make_rows(&top, report);
	ts_buffer_format(out, "%*s %7s%*s %7s  function, by %s\n", TS_COLUMN_WIDTH, "self", "share",
			 TS_COLUMN_WIDTH, "total", "share",
			 report->input->trace->values[report->value].name);
	for (size_t i = 0; i < top.count && !err; i++) {
		write_weight(report, top.rows[i].self, top.table.total);
		write_weight(report, top.rows[i].total, top.table.total);
		ts_buffer_format(out, "  %.*s\n", TS_TEXT_ARGS(top.rows[i].label));
		err = ts_stream_pump(report->out);
	}
	return err;
}

struct ts_error *ts_write_top_json(const struct ts_report *report)
{
	ts_cleanup(top_deinit) struct top top = { 0 };
	struct ts_json *json = report->json;
	struct ts_error *err = make_rows(&top, report);
	ts_json_string(json, "unit", unit_of(report));
	ts_write_u64_json(json, "total", top.table.total);
	ts_json_begin_array(json, "functions");
	for (size_t i = 0; i < top.count && !err; i++) {
		ts_json_begin_object(json, NULL);
		ts_json_text(json, "function", top.rows[i].label);
		ts_write_u64_json(json, "self", top.rows[i].self);
		ts_write_u64_json(json, "total", top.rows[i].total);
		ts_json_end_object(json);
		err = ts_stream_pump(report->out);
	}
	ts_json_end_array(json);
	return err;
}
