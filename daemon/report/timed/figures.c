#include "daemon/report/timed/figures.h"

#include <inttypes.h>

void ts_write_duration(struct ts_buffer *out, const struct ts_timed_source *source, uint64_t ticks,
		       int width)
{
	if (!source->ticks_per_second) {
		ts_buffer_format(out, " %*" PRIu64 " ticks", width > 7 ? width - 7 : 0, ticks);
		return;
	}
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double value = ts_timed_seconds(source, ticks) * 1e9;
	size_t unit = 0;
	for (; value >= 999.95 && unit + 1 < TS_ARRAY_SIZE(units); unit++)
		value /= 1000;
	/* Four digits, but no fraction of a nanosecond that the clock does not give. */
	int decimals = 1 + (value < 99.995) + (value < 9.9995);
	if (!unit)
		decimals = source->ticks_per_second > 1000000000;
	int digits = width - 2 - (int)strlen(units[unit]);
	ts_buffer_format(out, " %*.*f %s", digits > 0 ? digits : 0, decimals, value, units[unit]);
}

void ts_write_function(struct ts_buffer *out, const struct ts_frame *function)
{
	ts_buffer_text(out, function->function.demangled);
	if (!function->file.size)
		return;
	ts_buffer_string(out, "  ");
	ts_buffer_text(out, function->file);
	if (function->line)
		ts_buffer_format(out, ":%" PRIu32, function->line);
}

void ts_write_function_json(struct ts_json *json, const struct ts_timed_source *source,
			    uint32_t function)
{
	const struct ts_frame *frame = &source->functions[function];
	ts_json_key(json, "id");
	ts_buffer_format(json->out, "%" PRId32, source->log->functions.data[function].id);
	ts_json_text(json, "function", frame->function.demangled);
	if (frame->file.size)
		ts_json_text(json, "file", frame->file);
	if (frame->line)
		ts_json_number(json, "line", frame->line);
}
