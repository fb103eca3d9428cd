/* Folded stacks, the input of flame-graph tools: those with weight, in order of first appearance.
 */
#include "daemon/report/stack_table.h"

static struct ts_error *write_stack(const struct ts_stack_table *table, uint32_t node,
				    struct ts_stream *out)
{
	const struct ts_stack_node *nodes = table->nodes.data;
	uint32_t labels[TS_MAX_NODE_DEPTH];
	size_t count = 0;
	for (uint32_t i = node; i != TS_STACK_ROOT; i = nodes[i].parent)
		labels[count++] = nodes[i].frame;
	while (count) {
		ts_buffer_text(&out->buffer, ts_string_set_get(&table->strings, labels[--count]));
		ts_buffer_char(&out->buffer, count ? ';' : ' ');
		struct ts_error *err = ts_stream_pump(out);
		if (err)
			return err;
	}
	ts_buffer_decimal(&out->buffer, nodes[node].self);
	ts_buffer_char(&out->buffer, '\n');
	return ts_buffer_check(&out->buffer);
}

struct ts_error *ts_write_folded(const struct ts_report *report)
{
	ts_cleanup(ts_stack_table_deinit) struct ts_stack_table table = {
		.identity = TS_BY_FOLDED_LABEL
	};
	struct ts_error *err = ts_stack_table_fill(&table, report);
	for (uint32_t node = 0; node < table.nodes.size && !err; node++)
		if (table.nodes.data[node].self)
			err = write_stack(&table, node, report->out);
	return err;
}
