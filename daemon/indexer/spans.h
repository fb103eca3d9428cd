/** @file
 * Stretches of addresses, and who gets an address that several of them claim. Symbols, functions
 * and inlined calls are all settled this way. */
#ifndef TS_INDEXER_SPANS_H
#define TS_INDEXER_SPANS_H

#include "common/error.h"
#include "common/vector.h"

struct ts_span {
	uint64_t start, end;
	uint32_t item; /* The caller's number for what lies there. */
	uint32_t rank;
};

TS_DEFINE_VECTOR(ts_span_vector, struct ts_span)
#define ts_cleanup_spans ts_cleanup(ts_span_vector_deinit)

/** Sort by start, keeping the order of equals. False if memory runs out. */
ts_must_check bool ts_spans_sort(struct ts_span *spans, size_t count);

/** Replace @p ret with sorted spans that do not overlap. An address goes to the highest rank, and
 * among equals to the highest item. @p spans is left in disorder. False if memory runs out. */
ts_must_check bool ts_spans_flatten(struct ts_span *spans, size_t count,
				    struct ts_span_vector *ret);

/** The position of the first of the flat @p spans that ends after @p address, or their count. */
size_t ts_spans_search(const struct ts_span_vector *spans, uint64_t address);

/** The one of the flat @p spans that holds @p address, or NULL. */
static inline const struct ts_span *ts_spans_find(const struct ts_span_vector *spans,
						  uint64_t address)
{
	size_t i = ts_spans_search(spans, address);
	return i < spans->size && spans->data[i].start <= address ? &spans->data[i] : NULL;
}

/** Walk flat @p spans in step with an ascending @p address: return the one that holds it, or NULL,
 * and lower @p limit to where that stops being so. */
static inline const struct ts_span *ts_spans_follow(const struct ts_span_vector *spans,
						    size_t *position, uint64_t address,
						    uint64_t *limit)
{
	while (*position < spans->size && spans->data[*position].end <= address)
		++*position;
	if (*position == spans->size)
		return NULL;
	const struct ts_span *span = &spans->data[*position];
	uint64_t edge = span->start <= address ? span->end : span->start;
	if (edge < *limit)
		*limit = edge;
	return span->start <= address ? span : NULL;
}

#endif
