#include "daemon/index/earlier_line.h"

#include "daemon/index/steps.h"

struct ts_error *ts_index_earlier_line(const struct ts_index *index, uint64_t address,
				       uint64_t *ret)
{
	struct ts_index_reader reader = { .index = index };
	uint64_t base, other_base;
	uint32_t body = ts_range_at(&reader, address, &base).body;
	*ret = address;
	for (uint64_t at = address; body && !reader.err;) {
		struct ts_row row = ts_replay(&reader, ts_find_run(&reader, body, at + base));
		if (row.line)
			*ret = at;
		/* A row without a file is a gap between two sequences of the line table. */
		if (row.line || !row.file || row.offset >= at)
			break;
		at -= row.offset + 1;
		if (ts_range_at(&reader, at, &other_base).body != body || other_base != base)
			break;
	}
	return reader.err;
}
